// What the emulator's own files share.
#ifndef EMULATOR_STREAM_H
#define EMULATOR_STREAM_H

#include <cuda_runtime.h>

#include <functional>

namespace emulator {
// Runs the work now or, during a capture, whenever the graph is launched.
__attribute__((visibility("default"))) cudaError_t enqueue(cudaStream_t stream,
                                                           std::function<void()> work);
} // namespace emulator

#endif
