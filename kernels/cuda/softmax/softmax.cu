// The softmax down each column of each sequence, and its gradient. One segmented reduction finds
// both the maximum and the sum (Milakov and Gimelshein, "Online normalizer calculation for
// softmax", 2018).
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/reduce/segments.cuh"

template <class T, int N> struct normalizer {
    reals<T, N> highest, sum; // of exp(x - highest)

    __device__ normalizer &operator+=(const normalizer &other) {
        FOR_PACK (k) {
            auto gap = other.highest[k] == highest[k] ? 0 : other.highest[k] - highest[k];
            auto factor = std::exp(-std::abs(gap));
            sum[k] = gap > 0 ? sum[k] * factor + other.sum[k] : sum[k] + other.sum[k] * factor;
            highest[k] = gap > 0 ? other.highest[k] : highest[k];
        }
        return *this;
    }
};

// write_cell(the cell's index, the sum of read_cell(index) over its column of its sequence)
template <class State, int N, class Frame, class Read, class Write>
static lops_status with_column_totals(lops_env *env, Frame frame, Read read_cell,
                                      Write write_cell) {
    State *totals;
    TRY(allocate(env, &totals, frame.n_sequences * frame.width / N));
    TRY((reduce_segments<State, N>(
        env, sequences_of(frame), frame.width,
        [=] __device__(int64_t row, int64_t column) {
            return read_cell(row * frame.width + column);
        },
        [=] __device__(span s, int64_t column, State total) {
            totals[(s.sequence * frame.width + column) / N] = total;
        })));
    return each_ragged_cell<N>(
        env, {.offsets = frame.offsets, .n_sequences = frame.n_sequences}, 0, frame.n_rows,
        frame.width, [=] __device__(int64_t row, int64_t column, span s) {
            write_cell(row * frame.width + column, totals[(s.sequence * frame.width + column) / N]);
        });
}

KERNEL(ragged_softmax, frame.width) {
    return with_column_totals<normalizer<T, N>, N>(
        env, frame,
        [=] __device__(int64_t i) {
            normalizer<T, N> only = {.highest = load<N>(frame.X + i), .sum = {}};
            FOR_PACK (k)
                only.sum[k] = std::isfinite(only.highest[k]) ? 1 : only.highest[k] < 0 ? 0 : NAN;
            return only;
        },
        [=] __device__(int64_t i, normalizer<T, N> all) {
            reals<T, N> x = load<N>(frame.X + i);
            FOR_PACK (k)
                x[k] = all.sum[k] == 0 ? 0 : std::exp(x[k] - all.highest[k]) / all.sum[k];
            store(frame.Y + i, x);
        });
}

KERNEL(ragged_softmax_backward, frame.width) {
    return with_column_totals<reals<T, N>, N>(
        env, frame,
        [=] __device__(int64_t i) {
            reals<T, N> d = load<N>(frame.dY + i), y = load<N>(frame.Y + i);
            FOR_PACK (k)
                d[k] *= y[k];
            return d;
        },
        [=] __device__(int64_t i, reals<T, N> sum) {
            reals<T, N> d = load<N>(frame.dY + i), y = load<N>(frame.Y + i);
            FOR_PACK (k)
                d[k] = y[k] * d[k] - y[k] * sum[k];
            store(frame.dX + i, d);
        });
}
