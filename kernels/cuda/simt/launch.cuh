// The shapes of parallel loop that kernels are written in. No result depends on the grid's size.
#ifndef CUDA_SIMT_LAUNCH_CUH
#define CUDA_SIMT_LAUNCH_CUH

#include "base/error.h"
#include "kernels/cuda/simt/pack.cuh"
#include "kernels/shared/ragged.h"

#include <layerops/plugin.h>

enum { WARP = 32, BLOCK = 256, MOST_DEVICES = 64 };
// Two blocks for each multiprocessor of a large card. Work is cut finer until it has so many.
enum { ENOUGH_THREADS = 1 << 16 };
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

// A pass is a loop over `n_blocks` blocks, which its operator() does one at a time.
//
// The rare paths in extended range must not slow the common ones. So three blocks must fit on a
// multiprocessor, whatever registers those would like, and a pass is never copied to the stack. The
// build defines KERNEL_NAME after the source file, for profilers.
template <class Pass>
static __global__ void __launch_bounds__(BLOCK, 3) KERNEL_NAME(const __grid_constant__ Pass pass) {
    for (int64_t block = blockIdx.x; block < pass.n_blocks; block += gridDim.x)
        pass(block);
}

template <class Pass> static lops_status launch(lops_env *env, Pass pass) {
    enum { BLOCKS_PER_PROCESSOR = 32 };
    if (pass.n_blocks == 0)
        return LOPS_OK;
    int n_processors;
    TRY(attribute_of(env, cudaDevAttrMultiProcessorCount, &n_processors));
    dim3 grid(unsigned(smaller(pass.n_blocks, n_processors * BLOCKS_PER_PROCESSOR)));
    void *args[] = {&pass};
    return status_of(
        env, cudaLaunchKernel(KERNEL_NAME<Pass>, grid, dim3(BLOCK), args, 0, stream_of(env)));
}

template <class First, class Second> struct both_passes {
    int64_t n_blocks;
    First first;
    Second second;

    __device__ void operator()(int64_t block) const {
        block < first.n_blocks ? first(block) : second(block - first.n_blocks);
    }
};

// A launch costs as much as a pass over megabytes, so passes that do not depend on each other can
// share one.
template <class First, class Second, class... Rest>
static lops_status launch(lops_env *env, First first, Second second, Rest... rest) {
    return launch(env,
                  both_passes<First, Second>{.n_blocks = first.n_blocks + second.n_blocks,
                                             .first = first,
                                             .second = second},
                  rest...);
}

template <class Pass> static Pass only_if(bool is_wanted, Pass pass) {
    pass.n_blocks *= is_wanted;
    return pass;
}

// Each kind of pass below has a function that makes one, and an `each_` that launches one alone.

// ---- body(block), on all the threads of a block together ----

template <class Body> struct block_pass {
    int64_t n_blocks;
    Body body;

    __device__ void operator()(int64_t block) const {
        body(block);
    }
};

template <class Body> static lops_status each_block(lops_env *env, int64_t n_blocks, Body body) {
    return launch(env, block_pass<Body>{.n_blocks = n_blocks, .body = body});
}

// ---- body(i), a thread for each ----

template <class Body> struct item_pass {
    int64_t n_blocks, count;
    Body body;

    __device__ void operator()(int64_t block) const {
        if (int64_t i = block * BLOCK + threadIdx.x; i < count)
            body(i);
    }
};

template <class Body> static item_pass<Body> items(int64_t count, Body body) {
    return {.n_blocks = divide_up(count, BLOCK), .count = count, .body = body};
}

template <class Body> static lops_status each(lops_env *env, int64_t count, Body body) {
    return launch(env, items(count, body));
}

// body(first, n_left) for each pack of a flat tensor.
template <int N, class Body> static lops_status each_pack(lops_env *env, int64_t count, Body body) {
    return each(env, divide_up(count, N),
                [=] __device__(int64_t i) { body(i * N, count - i * N); });
}

// ---- body(row, column) for each pack of a matrix whose width N divides ----

// A 64-bit division costs more than moving a pack does.
DEVICE int64_t quotient(int64_t a, int64_t b) {
    return (a | b) >> 32 ? a / b : uint32_t(a) / uint32_t(b);
}

template <int N, class Body> struct by_cell {
    int64_t across;
    Body body;

    __device__ void operator()(int64_t i) const {
        int64_t row = quotient(i, across);
        body(row, (i - row * across) * N);
    }
};
template <int N, class Body> using cell_pass = item_pass<by_cell<N, Body>>;

template <int N, class Body>
static cell_pass<N, Body> cells(int64_t n_rows, int64_t width, Body body) {
    return items(n_rows * (width / N), by_cell<N, Body>{.across = width / N, .body = body});
}

template <int N, class Body>
static lops_status each_cell(lops_env *env, int64_t n_rows, int64_t width, Body body) {
    return launch(env, cells<N>(n_rows, width, body));
}

// ---- body(row, column, sequence) over the rows [begin, end) of a ragged batch ----

struct ragged {
    const int64_t *offsets;
    int64_t n_sequences;
    int64_t extra = 0; // the rows that each sequence has beyond its length

    __device__ int64_t start_of(int64_t s) const {
        return offsets[s] + s * extra;
    }
    __device__ span around(int64_t row) const {
        int64_t s = last_sequence_by(offsets, n_sequences, row, extra);
        return {.sequence = s, .first = start_of(s), .limit = start_of(s + 1)};
    }
};

// A thread keeps its column for a few rows, so that one search for the sequence serves them all.
template <class Body> struct by_sequence {
    ragged batch;
    int64_t begin, end, rows_per_thread;
    Body body;

    __device__ void operator()(int64_t group, int64_t column) const {
        int64_t top = begin + group * rows_per_thread;
        span s = batch.around(top);
        for (int64_t row = top; row < smaller(top + rows_per_thread, end); row++) {
            if (row == s.limit)
                s = batch.start_of(s.sequence + 2) > row
                        ? span{.sequence = s.sequence + 1,
                               .first = row,
                               .limit = batch.start_of(s.sequence + 2)}
                        : batch.around(row);
            body(row, column, s);
        }
    }
};
template <int N, class Body> using ragged_pass = cell_pass<N, by_sequence<Body>>;

template <int N, class Body>
static ragged_pass<N, Body> ragged_cells(ragged batch, int64_t begin, int64_t end, int64_t width,
                                         Body body) {
    int64_t rows_per_thread = smaller((end - begin) * (width / N) / ENOUGH_THREADS + 1, 8);
    return cells<N>(divide_up(end - begin, rows_per_thread), width,
                    by_sequence<Body>{.batch = batch,
                                      .begin = begin,
                                      .end = end,
                                      .rows_per_thread = rows_per_thread,
                                      .body = body});
}

template <int N, class Body>
static lops_status each_ragged_cell(lops_env *env, ragged batch, int64_t begin, int64_t end,
                                    int64_t width, Body body) {
    return launch(env, ragged_cells<N>(batch, begin, end, width, body));
}

// ---- body(team) for each row ----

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

    // Makes each member's writes visible to the others. The whole block must call it.
    __device__ void sync() const {
        size <= WARP ? __syncwarp() : __syncthreads();
    }

    // Whether this member is the one to write the row again, once all have written it.
    __device__ bool redoes(bool is_needed) const {
        sync();
        return is_needed && member == 0 && width > 0;
    }

    template <class R> __device__ R sum(R value) const {
        return merged(value, [](R a, R b) { return a + b; });
    }
};

DEVICE team warp_over(int64_t width) {
    return {.size = WARP, .member = int(threadIdx.x % WARP), .row = 0, .width = width};
}

DEVICE team block_over(int64_t width) {
    return {.size = BLOCK, .member = int(threadIdx.x), .row = 0, .width = width};
}

// body(i) on all the lanes of a warp, for each i.
template <class Body> static lops_status each_warp(lops_env *env, int64_t count, Body body) {
    return each(env, count * WARP, [=] __device__(int64_t thread) { body(thread / WARP); });
}

#define FOR_COLUMNS(column, t)                                                                     \
    for (int64_t column = (t).member * N; column < (t).width; column += (t).size * N)

template <class Body> struct row_pass {
    int64_t n_blocks, n_rows, width;
    int size;
    Body body;

    __device__ void operator()(int64_t block) const {
        int64_t row = block * (BLOCK / size) + threadIdx.x / size;
        body(team{.size = size,
                  .member = int(threadIdx.x % size),
                  .row = row,
                  .width = row < n_rows ? width : 0});
    }
};

// A team has a member for every few packs.
template <int N, class Body> static row_pass<Body> rows(int64_t n_rows, int64_t width, Body body) {
    enum { PACKS_PER_MEMBER = 4 };
    int size = 1;
    while (size < BLOCK && size * N * PACKS_PER_MEMBER < width)
        size *= 2;
    return {.n_blocks = divide_up(n_rows, BLOCK / size),
            .n_rows = n_rows,
            .width = width,
            .size = size,
            .body = body};
}

template <int N, class Body>
static lops_status each_row(lops_env *env, int64_t n_rows, int64_t width, Body body) {
    return launch(env, rows<N>(n_rows, width, body));
}

#endif
