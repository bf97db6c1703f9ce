// The steps of kernels/shared/cholesky_recipes.h for large matrices, one or many at once: each is a
// launch, or a call to cuBLAS or cuSOLVER. After an error they do nothing, and `status` keeps it.
#ifndef CUDA_CHOLESKY_STEPS_CUH
#define CUDA_CHOLESKY_STEPS_CUH

#include "kernels/cuda/cholesky/thread_group.cuh"
#include "kernels/cuda/product/blas.cuh"

struct linalg_context {
    multiplier blas;
    cudaDataType type; // of the arithmetic
    int32_t *failure;  // one for each matrix
    // The matrices at hand. Of several, each has all its operands in a room, `step` bytes after the
    // one before, and views are of the first.
    int64_t index = 0, count = 1, step = 0;
    char *room = nullptr;
    lops_status status = LOPS_OK;
    char *solver_workspace = nullptr;
    int32_t *any_failure = nullptr;
};

template <class Arg> DEVICE Arg moved_by(int64_t, Arg arg) {
    return arg;
}

DEVICE matrix moved_by(int64_t bytes, matrix m) {
    m.at += bytes;
    return m;
}

template <class R, class Step, class... Args>
static __global__ void __launch_bounds__(BLOCK)
    layerops_cholesky_step(thread_group<R> first, int64_t room_bytes, Step step, Args... args) {
    unsigned n_blocks = unsigned(first.size / BLOCK), i = blockIdx.x / n_blocks;
    thread_group<R> team = {.size = first.size,
                            .member = blockIdx.x % n_blocks * BLOCK + threadIdx.x,
                            .index = first.index + i,
                            .failure = first.failure + i};
    step(&team, moved_by(i * room_bytes, args)...);
}

// Launches a step of thread_group.cuh on enough blocks for `count` entries of each matrix.
template <class R, class Step, class... Args>
static void launch_step(linalg_context *ctx, int64_t count, Step step, Args... args) {
    enum { ENTRIES_PER_BLOCK = 4 * BLOCK, MOST_BLOCKS = 4096 };
    int64_t n_blocks = smaller(count / ENTRIES_PER_BLOCK + 1, MOST_BLOCKS);
    thread_group<R> team = {
        .size = n_blocks * BLOCK, .member = 0, .index = ctx->index, .failure = ctx->failure};
    void *pointers[] = {&team, &ctx->step, &step, &args...};
    if (ctx->status == LOPS_OK)
        ctx->status = status_of(ctx->blas.env,
                                cudaLaunchKernel(layerops_cholesky_step<R, Step, Args...>,
                                                 dim3(unsigned(n_blocks * ctx->count)), dim3(BLOCK),
                                                 pointers, 0, stream_of(ctx->blas.env)));
}

#define GROUP_STEP(name)                                                                           \
    struct name##_step {                                                                           \
        template <class... Args> __device__ void operator()(Args... args) const {                  \
            name(args...);                                                                         \
        }                                                                                          \
    }

GROUP_STEP(read_in);
GROUP_STEP(write_out);

static inline int64_t plain_room_bytes(int64_t n_rows, int64_t n_columns, int64_t item_bytes) {
    return round_up(n_rows * n_columns * item_bytes, PACK_BYTES);
}

// Whether the steps work on the tensors themselves.
template <class T> static bool is_in_place(const linalg_context *ctx) {
    return std::is_same_v<T, real_of<T>> && ctx->count == 1;
}

template <class T>
static matrix room_for(linalg_context *ctx, const T *result, int64_t n_rows, int64_t n_columns,
                       matrix_part part) {
    if (is_in_place<T>(ctx) && result)
        return only(part, row_major(result + ctx->index * n_rows * n_columns, n_rows, n_columns,
                                    sizeof(T)));
    matrix m = only(part, row_major(ctx->room, n_rows, n_columns, sizeof(real_of<T>)));
    ctx->room += plain_room_bytes(n_rows, n_columns, sizeof(real_of<T>));
    return m;
}

template <class T> static void read_in(linalg_context *ctx, matrix m, const T *tensor) {
    launch_step<real_of<T>>(ctx, m.n_rows * m.n_columns, read_in_step{}, m, tensor);
}

template <class T> static void write_out(linalg_context *ctx, T *result, matrix m) {
    if (!is_in_place<T>(ctx) || m.part != WHOLE)
        launch_step<real_of<T>>(ctx, m.n_rows * m.n_columns, write_out_step{}, result, m);
}

template <class R> static void write_state(linalg_context *ctx, R *state, matrix m) {
    launch_step<R>(ctx, 1, write_out_step{}, state, m);
}

template <class T>
static matrix borrow(linalg_context *ctx, const T *tensor, int64_t n_rows, int64_t n_columns,
                     matrix_part part) {
    matrix m = room_for(ctx, tensor, n_rows, n_columns, part);
    if (!is_in_place<T>(ctx))
        read_in(ctx, m, tensor);
    return m;
}

void fill(linalg_context *ctx, matrix m, double value);
void fill_if_failed(linalg_context *ctx, matrix m, double value);
void assign(linalg_context *ctx, matrix to, double factor, matrix from);
void fail_on_diagonal(linalg_context *ctx, matrix T, double value);
// These two wait for the stream, and tell whether it is so of any matrix.
bool has_failed(linalg_context *ctx);
bool can_grow(linalg_context *ctx, matrix added);
void add_jitter(linalg_context *ctx, matrix A, matrix added, double factor);
void add_product(linalg_context *ctx, matrix C, double alpha, matrix A, matrix B, double beta);
void solve(linalg_context *ctx, matrix T, matrix X);
void factor(linalg_context *ctx, matrix A); // always of the same size in one context
void factor_backward(linalg_context *ctx, matrix L, matrix D);

#endif
