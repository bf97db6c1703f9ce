// The steps of kernels/shared/cholesky_recipes.h for one large matrix: each is a launch, or a call
// to cuBLAS or cuSOLVER. After an error they do nothing, and `status` keeps it.
#ifndef CUDA_CHOLESKY_STEPS_CUH
#define CUDA_CHOLESKY_STEPS_CUH

#include "kernels/cuda/cholesky/thread_group.cuh"
#include "kernels/cuda/product/blas.cuh"

struct linalg_context {
    multiplier blas;
    cudaDataType type; // of the arithmetic
    int64_t index;
    int32_t *failure;
    char *room;
    lops_status status;
    char *solver_workspace;
};

template <class R, class Step, class... Args>
static __global__ void __launch_bounds__(BLOCK)
    run_step(thread_group<R> team, Step step, Args... args) {
    team.member = int64_t(blockIdx.x) * BLOCK + threadIdx.x;
    step(&team, args...);
}

// Launches a step of thread_group.cuh on enough blocks for `count` entries.
template <class R, class Step, class... Args>
static void launch_step(linalg_context *ctx, int64_t count, Step step, Args... args) {
    enum { ENTRIES_PER_BLOCK = 4 * BLOCK, MOST_BLOCKS = 4096 };
    int64_t n_blocks = smaller(count / ENTRIES_PER_BLOCK + 1, MOST_BLOCKS);
    thread_group<R> team = {n_blocks * BLOCK, 0, ctx->index, ctx->failure};
    void *pointers[] = {&team, &step, &args...};
    if (ctx->status == LOPS_OK)
        ctx->status = status_of(
            ctx->blas.env, cudaLaunchKernel(run_step<R, Step, Args...>, dim3(unsigned(n_blocks)),
                                            dim3(BLOCK), pointers, 0, stream_of(ctx->blas.env)));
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

template <class T>
static matrix room_for(linalg_context *ctx, const T *result, int64_t n_rows, int64_t n_columns,
                       matrix_part part) {
    if (std::is_same_v<T, real_of<T>> && result)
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
    if (!std::is_same_v<T, real_of<T>> || m.part != WHOLE)
        launch_step<real_of<T>>(ctx, m.n_rows * m.n_columns, write_out_step{}, result, m);
}

template <class T>
static matrix borrow(linalg_context *ctx, const T *tensor, int64_t n_rows, int64_t n_columns,
                     matrix_part part) {
    matrix m = room_for(ctx, tensor, n_rows, n_columns, part);
    if (!std::is_same_v<T, real_of<T>>)
        read_in(ctx, m, tensor);
    return m;
}

void fill(linalg_context *ctx, matrix m, double value);
void fill_if_failed(linalg_context *ctx, matrix m, double value);
void assign(linalg_context *ctx, matrix to, double factor, matrix from);
void fail_on_diagonal(linalg_context *ctx, matrix T, double value);
bool has_failed(linalg_context *ctx);             // waits for the stream
bool can_grow(linalg_context *ctx, matrix added); // so does this
void add_jitter(linalg_context *ctx, matrix A, matrix added, double factor);
void add_product(linalg_context *ctx, matrix C, double alpha, matrix A, matrix B, double beta);
void solve(linalg_context *ctx, matrix T, matrix X);
void factor(linalg_context *ctx, matrix A); // always of the same size in one context
void factor_backward(linalg_context *ctx, matrix L, matrix D);

#endif
