/* Runs a trial on the last CUDA device, real or emulated, on a stream of its own.
 * In half of the runs, checks are deferred and then collected. */
#include "tests/c/conformance/run.h"

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const DLDeviceType device_under_test = kDLCUDA;

static bool defers_checks; /* in the latest run */

bool errors_spare_results(void) {
    return !defers_checks;
}

static void insist(bool holds, const char *what) {
    if (!holds) {
        printf("%s; the last error was \"%s\"\n", what, lops_last_error());
        exit(1);
    }
}

#define MUST(call) insist((call) == cudaSuccess, #call " fails")

static void move_to_device(tensor *x, int device, void **copy) {
    MUST(cudaMalloc(copy, x->bytes));
    MUST(cudaMemcpy(*copy, x->memory, x->bytes, cudaMemcpyHostToDevice));
    x->dl.data = x->dl.data ? *copy : NULL;
    x->dl.device = (DLDevice){kDLCUDA, device};
}

static void move_back(tensor *x, void *copy, bool may_change) {
    char *landing = may_change ? x->memory : malloc(x->bytes);
    MUST(cudaMemcpy(landing, copy, x->bytes, cudaMemcpyDeviceToHost));
    insist(memcmp(landing, x->memory, x->bytes) == 0, "an input was written");
    if (!may_change)
        free(landing);
    MUST(cudaFree(copy));
    x->dl.data = x->dl.data ? x->memory : NULL;
    x->dl.device = (DLDevice){kDLCPU, 0};
}

lops_status execute_run(run *r, int32_t n_threads) {
    defers_checks = random_below(2);
    int n_devices, current;
    void *copies[LOPS_MAX_ARGS] = {0};
    cudaStream_t stream;
    MUST(cudaGetDeviceCount(&n_devices));
    MUST(cudaSetDevice(n_devices - 1));
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    EACH (arg, LOPS_MAX_ARGS)
        if (r->tensors[arg].memory)
            move_to_device(&r->tensors[arg], n_devices - 1, &copies[arg]);
    MUST(cudaDeviceSynchronize());
    MUST(cudaSetDevice(0));

    lops_status status = call_with(
        r, &(lops_context){sizeof(lops_context), .stream = stream, .defer_checks = defers_checks});
    if (status == LOPS_OK)
        status = lops_collect_deferred();
    insist(cudaGetDevice(&current) == cudaSuccess && current == 0,
           "the current device was changed");

    MUST(cudaStreamSynchronize(stream));
    MUST(cudaStreamDestroy(stream));
    for (int arg = 0; arg < LOPS_MAX_ARGS; arg++)
        if (copies[arg])
            move_back(&r->tensors[arg], copies[arg], is_written(r, arg));
    if (status != LOPS_OK) {
        char *message = strdup(lops_last_error());
        insist(call_with(r, NULL) == status && strcmp(message, lops_last_error()) == 0, message);
        free(message);
    }
    return status;
}
