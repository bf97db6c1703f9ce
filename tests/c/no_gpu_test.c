/* Without a GPU, a CUDA call says what is missing: no_gpu_test WITH_MODULE */
#include "tests/c/check.h"

#include <layerops/ops.h>

int main(int argc, char **argv) {
    bool has_module = strcmp(argv[argc - 1], "1") == 0;
    float value = -1;
    DLTensor X = LOPS_CPU_TENSOR(&value, LOPS_FLOAT32, 1);
    X.device.device_type = kDLCUDA;
    CHECK(lops_relu(&X, &X, NULL) == LOPS_ERROR_SYSTEM && value == -1);
    const char *error = lops_last_error();
    CHECK(has_module ? strstr(error, "relu: the NVIDIA driver is missing") ||
                           strstr(error, "no CUDA-capable device")
                     : strstr(error, "relu: the CUDA module is missing") != NULL);
    for (int32_t i = 0; i < lops_op_count(); i++)
        CHECK(lops_op_runs_on(lops_op_at(i), kDLCUDA) == has_module);
    CHECK(lops_collect_deferred() == LOPS_OK);
    return report_checks();
}
