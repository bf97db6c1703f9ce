// Going to a device, and what may be done there while a stream is being captured in a graph.
#ifndef CUDA_BACKEND_DEVICE_CUH
#define CUDA_BACKEND_DEVICE_CUH

#include "base/backend.h"
#include "kernels/cuda/simt/launch.cuh"

// These make the env's device current, and then put back whatever the thread had before.
lops_status enter(lops_env *env);
void leave(lops_env *env);

// While any stream is captured, CUDA refuses calls that a replay would not repeat. Setting up
// what lasts, such as a library's handle, needs no repeating, so it is done while this lives.
struct apart_from_capture {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;

    apart_from_capture() {
        cudaThreadExchangeStreamCaptureMode(&mode);
    }
    ~apart_from_capture() {
        cudaThreadExchangeStreamCaptureMode(&mode);
    }
};

#endif
