// Windows of rows, for seq2col and the encoder block. `windows` holds the rows from `base` on.
#ifndef CUDA_SEQ2COL_WINDOWS_CUH
#define CUDA_SEQ2COL_WINDOWS_CUH

#include "kernels/cuda/simt/launch.cuh"

struct windowing {
    ragged batch;
    int64_t window, width;

    __host__ __device__ int64_t n_columns() const {
        return (2 * window + 1) * width;
    }
};

template <int N, class W, class T>
static lops_status make_windows(lops_env *env, windowing w, W *windows, const T *X, int64_t base,
                                int64_t end) {
    return each_ragged_cell<N>(
        env, w.batch, base, end, w.n_columns(),
        [=] __device__(int64_t row, int64_t column, span s) {
            int64_t from = (row - w.window) * w.width + column; // neighbouring rows are contiguous
            bool is_inside = from >= s.first * w.width && from < s.limit * w.width;
            write(windows + (row - base) * w.n_columns() + column,
                  is_inside ? convert<W>(read<N>(X + from)) : pack<W, N>{});
        });
}

// dX = plus + each row's gradients in the windows that hold it, for the rows [begin, end).
template <int N, class W, class T>
static lops_status fold_windows(lops_env *env, windowing w, const W *windows, int64_t base, T *dX,
                                const T *plus, int64_t begin, int64_t end) {
    return each_ragged_cell<N>(
        env, w.batch, begin, end, w.width, [=] __device__(int64_t row, int64_t column, span s) {
            enum { SUM_BLOCK = 256 };
            reals<T, N> total = plus ? load<N>(plus + row * w.width + column) : reals<T, N>{};
            int64_t limit = smaller(row + w.window + 1, s.limit);
            for (int64_t holder = larger(row - w.window, s.first); holder < limit;) {
                reals<T, N> sum = {};
                for (int64_t stop = smaller(holder + SUM_BLOCK, limit); holder < stop; holder++)
                    sum += load<N>(windows + (holder - base) * w.n_columns() +
                                   (row - holder + w.window) * w.width + column);
                total += sum;
            }
            store(dX + row * w.width + column, total);
        });
}

#endif
