/* Runs a trial where it lies. Writing to an input faults. */
#include "tests/c/conformance/run.h"

const DLDeviceType device_under_test = kDLCPU;

bool errors_spare_results(void) {
    return true;
}

lops_status execute_run(run *r, int32_t n_threads) {
    for (int arg = 0; arg < LOPS_MAX_ARGS; arg++)
        if (r->tensors[arg].memory && !is_written(r, arg))
            freeze_tensor(&r->tensors[arg]);
    return call_with(r, &(lops_context){sizeof(lops_context), n_threads});
}
