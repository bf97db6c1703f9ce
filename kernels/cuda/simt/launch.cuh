// The shapes of parallel loop that kernels are written in. No result depends on the grid's size.
#ifndef CUDA_SIMT_LAUNCH_CUH
#define CUDA_SIMT_LAUNCH_CUH

#include "base/error.h"
#include "kernels/cuda/simt/pack.cuh"
#include "kernels/shared/ragged.h"

#include <layerops/plugin.h>

enum { WARP = 32, BLOCK = 256, MOST_DEVICES = 64 };
constexpr unsigned ALL_LANES = 0xFFFFFFFF;

static inline lops_status status_of(lops_env *env, cudaError_t error) {
    if (error == cudaSuccess)
        return LOPS_OK;
    cudaGetLastError(); // or it would be blamed on the next call
    return env->fail(env,
                     error == cudaErrorMemoryAllocation ? LOPS_ERROR_MEMORY : LOPS_ERROR_SYSTEM,
                     "CUDA: %s", cudaGetErrorString(error));
}
#define TRY_CUDA(call) TRY(status_of(env, call))

static inline cudaStream_t stream_of(const lops_env *env) {
    return static_cast<cudaStream_t>(env->stream);
}

static inline lops_status attribute_of(lops_env *env, cudaDeviceAttr attribute, int *value) {
    return status_of(env, cudaDeviceGetAttribute(value, attribute, env->device.device_id));
}

template <class T> static lops_status allocate(lops_env *env, T **memory, int64_t count) {
    *memory = static_cast<T *>(env->scratch(env, count, sizeof(T)));
    return *memory ? LOPS_OK : LOPS_ERROR_MEMORY;
}

template <class T> static lops_status clear(lops_env *env, T *memory, int64_t count) {
    return status_of(env, cudaMemsetAsync(memory, 0, count * sizeof(T), stream_of(env)));
}

// Waits for the stream.
template <class T> static lops_status fetch(lops_env *env, T *to_host, const T *from) {
    TRY_CUDA(cudaMemcpyAsync(to_host, from, sizeof(T), cudaMemcpyDeviceToHost, stream_of(env)));
    return status_of(env, cudaStreamSynchronize(stream_of(env)));
}

template <class Body>
static __global__ void __launch_bounds__(BLOCK) run_blocks(int64_t n_blocks, Body body) {
    for (int64_t block = blockIdx.x; block < n_blocks; block += gridDim.x)
        body(block);
}

// body(block), on all the threads of a block together.
template <class Body> static lops_status each_block(lops_env *env, int64_t n_blocks, Body body) {
    enum { BLOCKS_PER_PROCESSOR = 32 };
    if (n_blocks == 0)
        return LOPS_OK;
    int n_processors;
    TRY(attribute_of(env, cudaDevAttrMultiProcessorCount, &n_processors));
    dim3 grid(unsigned(smaller(n_blocks, n_processors * BLOCKS_PER_PROCESSOR)));
    void *args[] = {&n_blocks, &body};
    return status_of(
        env, cudaLaunchKernel(run_blocks<Body>, grid, dim3(BLOCK), args, 0, stream_of(env)));
}

// body(i), a thread for each.
template <class Body> static lops_status each(lops_env *env, int64_t count, Body body) {
    return each_block(env, divide_up(count, BLOCK), [=] __device__(int64_t block) {
        if (int64_t i = block * BLOCK + threadIdx.x; i < count)
            body(i);
    });
}

// body(first, n_left) for each pack of a flat tensor.
template <int N, class Body> static lops_status each_pack(lops_env *env, int64_t count, Body body) {
    return each(env, divide_up(count, N),
                [=] __device__(int64_t i) { body(i * N, count - i * N); });
}

// A 64-bit division costs more than moving a pack does.
DEVICE int64_t quotient(int64_t a, int64_t b) {
    return (a | b) >> 32 ? a / b : uint32_t(a) / uint32_t(b);
}

// body(row, column) for each pack of a matrix whose width N divides.
template <int N, class Body>
static lops_status each_cell(lops_env *env, int64_t n_rows, int64_t width, Body body) {
    int64_t across = width / N;
    return each(env, n_rows * across, [=] __device__(int64_t i) {
        int64_t row = quotient(i, across);
        body(row, (i - row * across) * N);
    });
}

struct ragged {
    const int64_t *offsets;
    int64_t n_sequences;

    __device__ span around(int64_t row) const {
        int64_t s = last_sequence_by(offsets, n_sequences, row, 0);
        return {s, offsets[s], offsets[s + 1]};
    }
};

// body(row, column, sequence) over the rows [begin, end). A thread keeps its column for a few
// rows, so that one search for the sequence serves them all.
template <int N, class Body>
static lops_status each_ragged_cell(lops_env *env, ragged batch, int64_t begin, int64_t end,
                                    int64_t width, Body body) {
    enum { ROWS_PER_THREAD = 8 };
    return each_cell<N>(
        env, divide_up(end - begin, ROWS_PER_THREAD), width,
        [=] __device__(int64_t group, int64_t column) {
            int64_t top = begin + group * ROWS_PER_THREAD;
            span s = batch.around(top);
            for (int64_t row = top; row < smaller(top + ROWS_PER_THREAD, end); row++) {
                if (row == s.limit)
                    s = batch.offsets[s.sequence + 2] > row
                            ? span{s.sequence + 1, row, batch.offsets[s.sequence + 2]}
                            : batch.around(row);
                body(row, column, s);
            }
        });
}

// The threads that share a row: a power of two of them, up to a block.
struct team {
    int size, member;
    int64_t row, width; // a team past the last row has no width, but must still join the merges

    // Combines the members' values. All get the same bits if `merge` is commutative.
    template <class V, class Merge> __device__ V merged(V value, Merge merge) const {
        for (int distance = 1; distance < size && distance < WARP; distance *= 2) {
            V other;
            unsigned words[sizeof(V) / 4];
            memcpy(words, &value, sizeof(V));
            for (unsigned &word : words)
                word = __shfl_xor_sync(ALL_LANES, word, distance);
            memcpy(&other, words, sizeof(V));
            value = merge(value, other);
        }
        if (size <= WARP)
            return value;
        __shared__ V of_warp[BLOCK / WARP];
        if (threadIdx.x % WARP == 0)
            of_warp[threadIdx.x / WARP] = value;
        __syncthreads();
        const V *ours = of_warp + (threadIdx.x - member) / WARP;
        value = ours[0];
        for (int warp = 1; warp < size / WARP; warp++)
            value = merge(value, ours[warp]);
        __syncthreads(); // before the next merge overwrites them
        return value;
    }

    // Whether this member is the one to write the row again, once all have written it. The whole
    // block must ask.
    __device__ bool redoes(bool is_needed) const {
        size <= WARP ? __syncwarp() : __syncthreads();
        return is_needed && member == 0 && width > 0;
    }

    template <class R> __device__ R sum(R value) const {
        return merged(value, [](R a, R b) { return a + b; });
    }
};

DEVICE team warp_over(int64_t width) {
    return {WARP, int(threadIdx.x % WARP), 0, width};
}

// body(i) on all the lanes of a warp, for each i.
template <class Body> static lops_status each_warp(lops_env *env, int64_t count, Body body) {
    return each(env, count * WARP, [=] __device__(int64_t thread) { body(thread / WARP); });
}

#define FOR_COLUMNS(column, t)                                                                     \
    for (int64_t column = (t).member * N; column < (t).width; column += (t).size * N)

// body(team) for each row, with a member for every few packs.
template <int N, class Body>
static lops_status each_row(lops_env *env, int64_t n_rows, int64_t width, Body body) {
    enum { PACKS_PER_MEMBER = 4 };
    int size = 1;
    while (size < BLOCK && size * N * PACKS_PER_MEMBER < width)
        size *= 2;
    return each_block(env, divide_up(n_rows, BLOCK / size), [=] __device__(int64_t block) {
        int64_t row = block * (BLOCK / size) + threadIdx.x / size;
        body(team{size, int(threadIdx.x % size), row, row < n_rows ? width : 0});
    });
}

#endif
