// Segmented reduction: combines the rows of each segment, in a fixed order and without atomics,
// however unequal the segments are.
//
// A thread for each segment would be slow on a long one, so partial results are computed first,
// as a tree. The first level has a "head" at every multiple of FAN rows, which combines the next
// FAN rows, or as many of them as are in the same segment. The second level has a head at every
// multiple of FAN² rows, which combines FAN heads of the first, and so on. A thread then walks
// along its segment, always taking the largest head that starts where it stands. That takes at
// most FAN steps on each level, and each row is read once.
#ifndef CUDA_REDUCE_SEGMENTS_CUH
#define CUDA_REDUCE_SEGMENTS_CUH

#include "kernels/cuda/simt/launch.cuh"

enum { FAN_BITS = 6, FAN = 1 << FAN_BITS, MOST_LEVELS = 10 };

// A layout gives `count` segments over `n_rows` rows, none longer than `longest`.

struct sequences {
    int64_t count, n_rows, longest;
    const int64_t *offsets;

    __device__ span at(int64_t s) const {
        return {s, offsets[s], offsets[s + 1]};
    }
    __device__ int64_t limit_around(int64_t row) const {
        return ragged{offsets, count}.around(row).limit;
    }
};

struct equal_segments {
    int64_t count, n_rows, longest;

    __device__ span at(int64_t s) const {
        return {s, s * longest, (s + 1) * longest};
    }
    __device__ int64_t limit_around(int64_t row) const {
        return (quotient(row, longest) + 1) * longest;
    }
};

template <class State> struct heads {
    State *levels[MOST_LEVELS + 1]; // from 1; each is [multiples, packs in a row]
    int n_levels;
    int64_t across;

    // Joins the rows [row, limit) with +=, in order, through the heads up to `top`.
    template <class Read>
    __device__ State walk(int64_t row, int64_t limit, int64_t place, int top, Read read_row) const {
        State total = {};
        for (bool is_first = true; row < limit; is_first = false) {
            int level = 0;
            while (level < top && (row >> level * FAN_BITS) % FAN == 0)
                level++;
            State next =
                level ? levels[level][(row >> level * FAN_BITS) * across + place] : read_row(row);
            if (is_first)
                total = next;
            else
                total += next;
            row += int64_t(1) << level * FAN_BITS;
        }
        return total;
    }
};

// finish(segment, column, the join of read_cell(row, column) over its rows); State{} if it has
// none.
template <class State, int N, class Layout, class Read, class Finish>
static lops_status reduce_segments(lops_env *env, Layout layout, int64_t width, Read read_cell,
                                   Finish finish) {
    heads<State> h = {{}, 0, width / N};
    for (int64_t step = FAN; step < layout.longest; step *= FAN) {
        int64_t n_heads = divide_up(layout.n_rows, step);
        TRY(allocate(env, &h.levels[++h.n_levels], n_heads * h.across));
        TRY(each_cell<N>(env, n_heads, width, [=] __device__(int64_t head, int64_t column) {
            int64_t row = head * step, limit = smaller(row + step, layout.limit_around(row));
            h.levels[h.n_levels][head * h.across + column / N] =
                h.walk(row, limit, column / N, h.n_levels - 1,
                       [&](int64_t r) { return read_cell(r, column); });
        }));
    }
    return each_cell<N>(env, layout.count, width, [=] __device__(int64_t segment, int64_t column) {
        span s = layout.at(segment);
        finish(s, column, h.walk(s.first, s.limit, column / N, h.n_levels, [&](int64_t r) {
            return read_cell(r, column);
        }));
    });
}

// sums[column] = the sum of read_cell(row, column) over all the rows.
template <int N, class T, class Read>
static lops_status sum_columns(lops_env *env, T *sums, int64_t n_rows, int64_t width,
                               Read read_cell) {
    return reduce_segments<reals<T, N>, N>(
        env, equal_segments{1, n_rows, n_rows}, width, read_cell,
        [=] __device__(span, int64_t column, reals<T, N> sum) { store(sums + column, sum); });
}

#endif
