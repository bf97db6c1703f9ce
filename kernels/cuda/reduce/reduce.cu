// The sum, mean and maximum of each sequence of a ragged batch, as the segmented reductions of
// segments.cuh, and their gradients.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/reduce/segments.cuh"
#include "kernels/shared/reduce.h"

// ---- Sum and mean ----

template <class T, int N>
static lops_status pool(reduce_sum_frame<T> f, bool is_mean, lops_env *env) {
    return reduce_segments<reals<T, N>, N>(
        env,
        sequences{
            .count = f.n_sequences, .n_rows = f.n_rows, .longest = f.n_rows, .offsets = f.offsets},
        f.width,
        [=] __device__(int64_t row, int64_t column) {
            return load<N>(f.X + row * f.width + column);
        },
        [=] __device__(span s, int64_t column, reals<T, N> sum) {
            if (is_mean && s.limit > s.first)
                FOR_PACK (k)
                    sum[k] /= s.limit - s.first;
            store(f.Y + s.sequence * f.width + column, sum);
            FOR_PACK (k)
                if (is_mean && !std::isfinite(sum[k]))
                    redo_mean(f.Y + s.sequence * f.width + column + k,
                              f.X + s.first * f.width + column + k, s.limit - s.first, f.width);
        });
}

template <class T, int N>
static lops_status spread(reduce_sum_backward_frame<T> f, bool is_mean, lops_env *env) {
    return each_ragged_cell<N>(env, {.offsets = f.offsets, .n_sequences = f.n_sequences}, 0,
                               f.n_rows, f.width,
                               [=] __device__(int64_t row, int64_t column, span s) {
                                   reals<T, N> d = load<N>(f.dY + s.sequence * f.width + column);
                                   if (is_mean)
                                       FOR_PACK (k)
                                           d[k] /= s.limit - s.first;
                                   store(f.dX + row * f.width + column, d);
                               });
}

KERNEL(reduce_sum, f.width) {
    return pool<T, N>(f, false, env);
}

KERNEL(reduce_sum_backward, f.width) {
    return spread<T, N>(f, false, env);
}

KERNEL(reduce_mean, f.width) {
    return pool<T, N>(f, true, env);
}

KERNEL(reduce_mean_backward, f.width) {
    return spread<T, N>(f, true, env);
}

// ---- Max ----

template <class T, int N> struct maxima {
    reals<T, N> value;
    pack<uint32_t, N> row; // the low bits, which are enough within one sequence

    // In any order: on a tie the earlier row wins.
    __device__ maxima &operator+=(const maxima &other) {
        FOR_PACK (k)
            if (beats(other.value[k], value[k]) ||
                (!beats(value[k], other.value[k]) && int32_t(other.row[k] - row[k]) < 0)) {
                value[k] = other.value[k];
                row[k] = other.row[k];
            }
        return *this;
    }
};

KERNEL(reduce_max, f.width) {
    return reduce_segments<maxima<T, N>, N>(
        env,
        sequences{
            .count = f.n_sequences, .n_rows = f.n_rows, .longest = f.n_rows, .offsets = f.offsets},
        f.width,
        [=] __device__(int64_t row, int64_t column) {
            maxima<T, N> only = {.value = load<N>(f.X + row * f.width + column), .row = {}};
            FOR_PACK (k)
                only.row[k] = uint32_t(row);
            return only;
        },
        [=] __device__(span s, int64_t column, maxima<T, N> best) {
            pack<int32_t, N> which;
            FOR_PACK (k)
                which[k] = s.limit > s.first ? int32_t(best.row[k] - uint32_t(s.first)) : -1;
            store(f.Y + s.sequence * f.width + column, best.value);
            write(f.which + s.sequence * f.width + column, which);
        });
}

KERNEL(reduce_max_backward, f.width) {
    return each_ragged_cell<N>(
        env, {.offsets = f.offsets, .n_sequences = f.n_sequences}, 0, f.n_rows, f.width,
        [=] __device__(int64_t row, int64_t column, span s) {
            pack<T, N> d = read<N>(f.dY + s.sequence * f.width + column);
            pack<int32_t, N> which = read<N>(f.which + s.sequence * f.width + column);
            FOR_PACK (k)
                d[k] = which[k] == row - s.first ? d[k] : T{};
            write(f.dX + row * f.width + column, d);
        });
}
