// Takes the place of the toolkit's header, so that a C++ compiler builds the .cu files unchanged.
// The types and the host functions' declarations are the real ones.
#ifndef EMULATOR_CUDA_RUNTIME_H
#define EMULATOR_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <utility>

#undef __global__
#undef __device__
#undef __host__
#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#define __global__
#define __device__
#define __host__
#define __shared__ static // blocks run one at a time
#define __launch_bounds__(...)
#define __grid_constant__

#pragma GCC visibility push(default)

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator {
[[noreturn]] void fault(const char *what);

// A kernel and its arguments without their types. A module has hundreds of kernels, and the less
// is instantiated for each, the sooner it compiles.
struct erased_kernel {
    void (*function)();
    void (*invoke)(void (*function)(), void **args);
    size_t n_args;
    const size_t *arg_bytes;
};
cudaError_t launch(erased_kernel kernel, dim3 grid, dim3 block, void **args, size_t shared_bytes,
                   cudaStream_t stream);

// Moves on from forward to reversed order of threads, then to shuffled, and round again.
void change_order();
void wait_for_block(int line);
// Waits for the warp, and returns what each of its lanes brought.
const uint64_t *meet_warp(unsigned mask, uint64_t brought);
} // namespace emulator

#pragma GCC visibility pop

template <class Indices, class... Params> struct invoker;
template <size_t... I, class... Params> struct invoker<std::index_sequence<I...>, Params...> {
    static void invoke(void (*function)(), void **args) {
        reinterpret_cast<void (*)(Params...)>(function)(*static_cast<Params *>(args[I])...);
    }
};

template <class... Params>
static cudaError_t cudaLaunchKernel(void (*kernel)(Params...), dim3 grid, dim3 block, void **args,
                                    size_t shared_bytes, cudaStream_t stream) {
    static_assert((sizeof(Params) + ... + 0) <= 4096, "a kernel's parameters are limited to 4 KB");
    const size_t arg_bytes[] = {sizeof(Params)...};
    return emulator::launch({reinterpret_cast<void (*)()>(kernel),
                             invoker<std::index_sequence_for<Params...>, Params...>::invoke,
                             sizeof...(Params), arg_bytes},
                            grid, block, args, shared_bytes, stream);
}

template <class T> static void __stwb(T *place, T value) {
    *place = value;
}

static inline void __threadfence_system() {}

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

static inline unsigned long long atomicAdd(unsigned long long *place, unsigned long long value) {
    return std::exchange(*place, *place + value);
}

static inline unsigned atomicCAS(unsigned *place, unsigned expected, unsigned value) {
    return std::exchange(*place, *place == expected ? value : *place);
}

#endif
