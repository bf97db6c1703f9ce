// Takes the place of the toolkit's header, so that a C++ compiler builds the .cu files unchanged.
// The types and the host functions' declarations are the real ones.
#ifndef EMULATOR_CUDA_RUNTIME_H
#define EMULATOR_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>
#include <utility>

#undef __global__
#undef __device__
#undef __host__
#undef __shared__
#undef __launch_bounds__
#define __global__
#define __device__
#define __host__
#define __shared__ static // blocks run one at a time
#define __launch_bounds__(threads)

#pragma GCC visibility push(default)

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator {
[[noreturn]] void fault(const char *what);
void run_grid(dim3 grid, dim3 block, const std::function<void()> &thread);
// Runs the work now or, during a capture, whenever the graph is launched.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
void wait_for_block(int line);
// Waits for the warp, and returns what each of its lanes brought.
const uint64_t *meet_warp(unsigned mask, uint64_t brought);
} // namespace emulator

#pragma GCC visibility pop

template <class... Params, size_t... I>
static std::tuple<Params...> copy_arguments(void **args, std::index_sequence<I...>) {
    return {*static_cast<Params *>(args[I])...};
}

template <class... Params>
static cudaError_t cudaLaunchKernel(void (*kernel)(Params...), dim3 grid, dim3 block, void **args,
                                    size_t shared_bytes, cudaStream_t stream) {
    static_assert((sizeof(Params) + ... + 0) <= 4096, "a kernel's parameters are limited to 4 KB");
    if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > 1024 || shared_bytes)
        return cudaErrorInvalidConfiguration;
    auto copied = copy_arguments<Params...>(args, std::index_sequence_for<Params...>{});
    return emulator::enqueue(
        stream, [=] { emulator::run_grid(grid, block, [&] { std::apply(kernel, copied); }); });
}

template <class T>
static cudaError_t cudaMemcpyFromSymbol(void *to, const T &symbol, size_t bytes) {
    return cudaMemcpy(to, &symbol, bytes, cudaMemcpyDeviceToHost);
}

template <class T>
static cudaError_t cudaMemcpyToSymbol(T &symbol, const void *from, size_t bytes) {
    return cudaMemcpy(&symbol, from, bytes, cudaMemcpyHostToDevice);
}

#define __syncthreads() emulator::wait_for_block(__LINE__)

static inline void __syncwarp() {
    emulator::meet_warp(~0u, 0);
}

template <class T> static T __shfl_xor_sync(unsigned mask, T value, int distance) {
    return T(emulator::meet_warp(mask, value)[(threadIdx.x ^ distance) % 32]);
}

template <class T> static T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
    const uint64_t *lanes = emulator::meet_warp(mask, value);
    return threadIdx.x % 32 >= distance ? T(lanes[threadIdx.x % 32 - distance]) : value;
}

static inline unsigned __match_any_sync(unsigned mask, unsigned value) {
    const uint64_t *lanes = emulator::meet_warp(mask, value);
    unsigned alike = 0;
    for (int lane = 0; lane < 32; lane++)
        alike |= unsigned(lanes[lane] == value) << lane;
    return alike;
}

static inline unsigned __ballot_sync(unsigned mask, bool holds) {
    unsigned alike = __match_any_sync(mask, holds);
    return holds ? alike : ~alike;
}

static inline int __ffs(unsigned bits) {
    return __builtin_ffs(int(bits));
}

static inline int __popc(unsigned bits) {
    return __builtin_popcount(bits);
}

// Threads take turns only at barriers, so any update is atomic. There are none for floats.

static inline unsigned long long atomicMin(unsigned long long *place, unsigned long long value) {
    return std::exchange(*place, value < *place ? value : *place);
}

static inline unsigned atomicCAS(unsigned *place, unsigned expected, unsigned value) {
    return std::exchange(*place, *place == expected ? value : *place);
}

#endif
