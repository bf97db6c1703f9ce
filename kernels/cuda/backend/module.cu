// What the module exports: its kernels, and the backend with which the runtime feeds them.
#include "base/lists.h"
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/backend/memory.cuh"

static void end_call(lops_env *env) {
    abandon_verdict(env);
    leave(env);
}

extern "C" {

DECLARE_LIST(lops_cuda_kernels, lops_kernel);

LOPS_API extern const device_backend lops_cuda_backend;
const device_backend lops_cuda_backend = {sizeof(device_backend),
                                          BACKEND_VERSION,
                                          PACK_BYTES,
                                          enter,
                                          end_call,
                                          allocate_on_stream,
                                          release_on_stream,
                                          allocate_lasting,
                                          release_lasting,
                                          copy_view,
                                          check_indices,
                                          upload,
                                          wait_for_verdict,
                                          take_overdue,
                                          collect_deferred};

const lops_module *lops_plugin(void) {
    static const lops_module module = {
        sizeof module,
        LOPS_ABI_VERSION,
        nullptr,
        0,
        __start_lops_cuda_kernels,
        int32_t(__stop_lops_cuda_kernels - __start_lops_cuda_kernels)};
    return &module;
}
}
