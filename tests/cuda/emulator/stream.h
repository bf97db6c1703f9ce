// What the emulator's own files share.
#ifndef EMULATOR_STREAM_H
#define EMULATOR_STREAM_H

#include "counts.h"
#include <cuda_runtime.h>

#include <functional>

#pragma GCC visibility push(default)
namespace emulator {
// Counts a launch. It runs now, at the next wait, or whenever the graph being captured is launched.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
bool is_capturing();
// For a call that a replay would not repeat. It fails during a capture, unless the thread has
// leave.
cudaError_t act_at_once();
} // namespace emulator
#pragma GCC visibility pop

#endif
