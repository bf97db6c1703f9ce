// The steps of kernels/cholesky.h for one large matrix: each is a launch, or a call to cuBLAS or
// cuSOLVER. After an error they do nothing, and `status` keeps it.
#ifndef CUDA_WORKBENCH_CUH
#define CUDA_WORKBENCH_CUH

#include "kernels/cuda/blas.cuh"
#include "kernels/cuda/crew.cuh"

struct workbench {
    multiplier blas;
    cudaDataType type; // of the arithmetic
    int64_t index;
    int32_t *failure;
    char *room;
    lops_status status;
    char *solver_workspace;
};

template <class R, class Step, class... Args>
static __global__ void __launch_bounds__(BLOCK) run_step(crew<R> team, Step step, Args... args) {
    team.member = int64_t(blockIdx.x) * BLOCK + threadIdx.x;
    step(&team, args...);
}

// A crew's step, on enough blocks for `count` entries.
template <class R, class Step, class... Args>
static void launch_step(workbench *w, int64_t count, Step step, Args... args) {
    enum { ENTRIES_PER_BLOCK = 4 * BLOCK, MOST_BLOCKS = 4096 };
    int64_t n_blocks = smaller(count / ENTRIES_PER_BLOCK + 1, MOST_BLOCKS);
    crew<R> team = {n_blocks * BLOCK, 0, w->index, w->failure};
    void *pointers[] = {&team, &step, &args...};
    if (w->status == LOPS_OK)
        w->status = status_of(w->blas.env,
                              cudaLaunchKernel(run_step<R, Step, Args...>, dim3(unsigned(n_blocks)),
                                               dim3(BLOCK), pointers, 0, stream_of(w->blas.env)));
}

#define CREW_STEP(name)                                                                            \
    struct name##_step {                                                                           \
        template <class... Args> __device__ void operator()(Args... args) const {                  \
            name(args...);                                                                         \
        }                                                                                          \
    }

CREW_STEP(read_in);
CREW_STEP(write_out);

static inline int64_t plain_room_bytes(int64_t n_rows, int64_t n_columns, int64_t item_bytes) {
    return round_up(n_rows * n_columns * item_bytes, PACK_BYTES);
}

template <class T>
static matrix room_for(workbench *w, const T *result, int64_t n_rows, int64_t n_columns,
                       matrix_part part) {
    if (std::is_same_v<T, real_of<T>> && result)
        return only(
            part, row_major(result + w->index * n_rows * n_columns, n_rows, n_columns, sizeof(T)));
    matrix m = only(part, row_major(w->room, n_rows, n_columns, sizeof(real_of<T>)));
    w->room += plain_room_bytes(n_rows, n_columns, sizeof(real_of<T>));
    return m;
}

template <class T> static void read_in(workbench *w, matrix m, const T *tensor) {
    launch_step<real_of<T>>(w, m.n_rows * m.n_columns, read_in_step{}, m, tensor);
}

template <class T> static void write_out(workbench *w, T *result, matrix m) {
    if (!std::is_same_v<T, real_of<T>> || m.part != WHOLE)
        launch_step<real_of<T>>(w, m.n_rows * m.n_columns, write_out_step{}, result, m);
}

template <class T>
static matrix borrow(workbench *w, const T *tensor, int64_t n_rows, int64_t n_columns,
                     matrix_part part) {
    matrix m = room_for(w, tensor, n_rows, n_columns, part);
    if (!std::is_same_v<T, real_of<T>>)
        read_in(w, m, tensor);
    return m;
}

void fill(workbench *w, matrix m, double value);
void fill_if_failed(workbench *w, matrix m, double value);
void assign(workbench *w, matrix to, double factor, matrix from);
void fail_on_diagonal(workbench *w, matrix T, double value);
bool has_failed(workbench *w); // waits for the stream
void add_jitter(workbench *w, matrix A, matrix added, double factor);
void add_product(workbench *w, matrix C, double alpha, matrix A, matrix B, double beta);
void solve(workbench *w, matrix T, matrix X);
void factor(workbench *w, matrix A); // always of the same size on one workbench
void unfactor(workbench *w, matrix L, matrix D);

#endif
