// The sum, mean and maximum of each sequence of a ragged batch, as the segmented reductions of
// segments.cuh, and their gradients.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/reduce/segments.cuh"
#include "kernels/shared/reduce.h"

// ---- Sum and mean ----

template <class T, int N>
static lops_status pool(reduce_sum_frame<T> frame, bool is_mean, lops_env *env) {
    return reduce_segments<reals<T, N>, N>(
        env, sequences_of(frame), frame.width,
        [=] __device__(int64_t row, int64_t column) {
            return load<N>(frame.X + row * frame.width + column);
        },
        [=] __device__(span s, int64_t column, reals<T, N> sum) {
            if (is_mean && s.limit > s.first)
                FOR_PACK (k)
                    sum[k] /= s.limit - s.first;
            store(frame.Y + s.sequence * frame.width + column, sum);
            FOR_PACK (k)
                if (is_mean && !std::isfinite(sum[k]))
                    redo_mean(frame.Y + s.sequence * frame.width + column + k,
                              frame.X + s.first * frame.width + column + k, s.limit - s.first,
                              frame.width);
        });
}

template <class T, int N>
static lops_status spread(reduce_sum_backward_frame<T> frame, bool is_mean, lops_env *env) {
    return each_ragged_cell<N>(
        env, {.offsets = frame.offsets, .n_sequences = frame.n_sequences}, 0, frame.n_rows,
        frame.width, [=] __device__(int64_t row, int64_t column, span s) {
            reals<T, N> d = load<N>(frame.dY + s.sequence * frame.width + column);
            if (is_mean)
                FOR_PACK (k)
                    d[k] /= s.limit - s.first;
            store(frame.dX + row * frame.width + column, d);
        });
}

KERNEL(reduce_sum, frame.width) {
    return pool<T, N>(frame, false, env);
}

KERNEL(reduce_sum_backward, frame.width) {
    return spread<T, N>(frame, false, env);
}

KERNEL(reduce_mean, frame.width) {
    return pool<T, N>(frame, true, env);
}

KERNEL(reduce_mean_backward, frame.width) {
    return spread<T, N>(frame, true, env);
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

KERNEL(reduce_max, frame.width) {
    return reduce_segments<maxima<T, N>, N>(
        env, sequences_of(frame), frame.width,
        [=] __device__(int64_t row, int64_t column) {
            maxima<T, N> only = {.value = load<N>(frame.X + row * frame.width + column), .row = {}};
            FOR_PACK (k)
                only.row[k] = uint32_t(row);
            return only;
        },
        [=] __device__(span s, int64_t column, maxima<T, N> best) {
            pack<int32_t, N> which;
            FOR_PACK (k)
                which[k] = s.limit > s.first ? int32_t(best.row[k] - uint32_t(s.first)) : -1;
            store(frame.Y + s.sequence * frame.width + column, best.value);
            write(frame.which + s.sequence * frame.width + column, which);
        });
}

KERNEL(reduce_max_backward, frame.width) {
    return each_ragged_cell<N>(
        env, {.offsets = frame.offsets, .n_sequences = frame.n_sequences}, 0, frame.n_rows,
        frame.width, [=] __device__(int64_t row, int64_t column, span s) {
            pack<T, N> d = read<N>(frame.dY + s.sequence * frame.width + column);
            pack<int32_t, N> which = read<N>(frame.which + s.sequence * frame.width + column);
            FOR_PACK (k)
                d[k] = which[k] == row - s.first ? d[k] : T{};
            write(frame.dX + row * frame.width + column, d);
        });
}
