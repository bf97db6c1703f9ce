// Windows of rows, for seq2col and the encoder block. `windows` holds the rows from `base` on.
#ifndef CUDA_SEQ2COL_WINDOWS_CUH
#define CUDA_SEQ2COL_WINDOWS_CUH

#include "kernels/cuda/simt/launch.cuh"

struct windowing {
    ragged batch; // half of a sequence's extra rows lie on either side of it, and hold zeros
    int64_t window, width;

    __host__ __device__ int64_t n_columns() const {
        return (2 * window + 1) * width;
    }

    // The sequence's rows in X, with `begin` at the middle of that row's window.
    __device__ span source_of(int64_t row, span s) const {
        int64_t before = s.sequence * batch.extra;
        return {.sequence = s.sequence,
                .first = s.first - before,
                .limit = s.limit - before - batch.extra,
                .begin = row - before - batch.extra / 2};
    }
};

template <int N, class W, class T> struct window_maker {
    windowing w;
    W *windows;
    int64_t base, stride;
    const T *X;

    __device__ void operator()(int64_t row, int64_t column, span s) const {
        s = w.source_of(row, s);
        int64_t from = (s.begin - w.window) * w.width + column; // neighbouring rows are contiguous
        bool is_inside = from >= s.first * w.width && from < s.limit * w.width;
        write(windows + (row - base) * stride + column,
              is_inside ? convert<W>(read<N>(X + from)) : pack<W, N>{});
    }
};

// The pass that writes the windows of the rows [base, end), `stride` elements apart.
template <int N, class W, class T>
static auto windows_of(windowing w, const T *X, int64_t base, int64_t end, W *windows,
                       int64_t stride) {
    return ragged_cells<N>(
        w.batch, base, end, w.n_columns(),
        window_maker<N, W, T>{.w = w, .windows = windows, .base = base, .stride = stride, .X = X});
}

template <int N, class W, class T> struct window_folder {
    windowing w;
    const W *windows;
    int64_t base;
    T *dX;
    const T *plus;

    __device__ void operator()(int64_t row, int64_t column, span s) const {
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
    }
};

// The pass for dX = plus + each row's gradients in the windows that hold it, for the rows
// [begin, end).
template <int N, class W, class T>
static auto folded(windowing w, const W *windows, int64_t base, T *dX, const T *plus, int64_t begin,
                   int64_t end) {
    return ragged_cells<N>(
        w.batch, begin, end, w.width,
        window_folder<N, W, T>{.w = w, .windows = windows, .base = base, .dX = dX, .plus = plus});
}

#endif
