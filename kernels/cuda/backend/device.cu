// The start and the end of a call on a device.
#include "kernels/cuda/backend/device.cuh"

#include <cuda.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#ifndef DRIVER_LIBRARY
# define DRIVER_LIBRARY "libcuda.so.1"
#endif

// The runtime cannot tell device 0 from no device, and going back to device 0 would create a
// context there, which takes hundreds of megabytes. The driver can.
struct driver_contexts {
    void *library = dlopen(DRIVER_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    decltype(&cuCtxGetCurrent) get =
        reinterpret_cast<decltype(get)>(dlsym(library, "cuCtxGetCurrent"));
    decltype(&cuCtxSetCurrent) set =
        reinterpret_cast<decltype(set)>(dlsym(library, "cuCtxSetCurrent"));
};

static const driver_contexts &driver() {
    static const driver_contexts found;
    return found;
}

static lops_status switch_to_device(lops_env *env, void **previous_context) {
    int n_devices = 0, device = env->device.device_id;
    cudaError_t error = cudaGetDeviceCount(&n_devices);
    if (error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary)
        return env->fail(env, LOPS_ERROR_SYSTEM,
                         "the NVIDIA driver is missing, or too old for CUDA %d",
                         CUDART_VERSION / 1000);
    TRY_CUDA(error); // so the runtime has loaded the driver
    if (device < 0 || device >= smaller(n_devices, MOST_DEVICES))
        return env->fail(env, LOPS_ERROR_SYSTEM, "there is no cuda:%d among the %d devices", device,
                         n_devices);
    CUcontext previous = nullptr;
    driver().get(&previous);
    *previous_context = previous;
    return status_of(env, cudaSetDevice(device));
}

// A profiler shows all that a call launches, cuBLAS's kernels too, within a range of the op's name.
lops_status enter(lops_env *env) {
    device_notes *notes = notes_of(env);
    TRY(switch_to_device(env, &notes->previous_context));
    nvtxRangePushA(env->op);
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    lops_status status = status_of(env, cudaStreamIsCapturing(stream_of(env), &capture));
    notes->is_captured = capture != cudaStreamCaptureStatusNone;
    if (status != LOPS_OK)
        leave(env);
    return status;
}

void leave(lops_env *env) {
    nvtxRangePop();
    driver().set(static_cast<CUcontext>(notes_of(env)->previous_context));
}
