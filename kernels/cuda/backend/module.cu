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
const device_backend lops_cuda_backend = {.size = sizeof(device_backend),
                                          .version = BACKEND_VERSION,
                                          .alignment = PACK_BYTES,
                                          .enter = enter,
                                          .leave = end_call,
                                          .allocate = allocate_on_stream,
                                          .release = release_on_stream,
                                          .allocate_lasting = allocate_lasting,
                                          .release_lasting = release_lasting,
                                          .copy = copy_view,
                                          .check = check_indices,
                                          .upload = upload,
                                          .wait = wait_for_verdict,
                                          .take_overdue = take_overdue,
                                          .collect = collect_deferred};

const lops_module *lops_plugin(void) {
    static const lops_module module = {
        .size = sizeof module,
        .abi_version = LOPS_ABI_VERSION,
        .ops = nullptr,
        .n_ops = 0,
        .kernels = __start_lops_cuda_kernels,
        .n_kernels = int32_t(__stop_lops_cuda_kernels - __start_lops_cuda_kernels)};
    return &module;
}
}
