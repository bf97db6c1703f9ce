// Segmented reduction: combines the rows of each segment, in a fixed order and without atomics,
// however unequal the segments are.
//
// A thread for each segment would be slow on a long one, so partial results are computed first,
// as a tree. The first level has a "head" at every multiple of FAN rows, which combines the next
// FAN rows, or as many of them as are in the same segment. The second level has a head at every
// multiple of FAN² rows, which combines FAN heads of the first, and so on. A thread then walks
// along its segment, always taking the largest head that starts where it stands. That takes at
// most FAN steps on each level, and each row is read once.
//
// Where there are too few heads or segments to fill the card, several threads of a block share each
// walk, as its lanes. Their number depends on the shapes alone.
#ifndef CUDA_REDUCE_SEGMENTS_CUH
#define CUDA_REDUCE_SEGMENTS_CUH

#include "kernels/cuda/simt/launch.cuh"

enum { FAN_BITS = 6, FAN = 1 << FAN_BITS, MOST_LEVELS = 10 };

// A layout gives `count` segments over `n_rows` rows, none longer than `longest`.

struct sequences {
    int64_t count, n_rows, longest;
    const int64_t *offsets;

    __device__ span at(int64_t s) const {
        return {.sequence = s, .first = offsets[s], .limit = offsets[s + 1]};
    }
    __device__ int64_t limit_around(int64_t row) const {
        return ragged{.offsets = offsets, .n_sequences = count}.around(row).limit;
    }
};

template <class Frame> sequences sequences_of(const Frame &frame) {
    return {.count = frame.n_sequences,
            .n_rows = frame.n_rows,
            .longest = frame.n_rows,
            .offsets = frame.offsets};
}

struct equal_segments {
    int64_t count, n_rows, longest;

    __device__ span at(int64_t s) const {
        return {.sequence = s, .first = s * longest, .limit = (s + 1) * longest};
    }
    __device__ int64_t limit_around(int64_t row) const {
        return (quotient(row, longest) + 1) * longest;
    }
};

template <class State> struct partial {
    State value;
    bool has_value;

    __device__ void operator+=(State more) {
        if (has_value)
            value += more;
        else
            *this = {.value = more, .has_value = true};
    }
};

// finish(segment, column, the sum with += of read_cell(row, column) over its rows); State{} if it
// has none. It is a pass for one `stage`: a level of heads, or after those the segments.
template <class State, int N, class Layout, class Read, class Finish> struct reduction {
    Layout layout;
    int64_t across;
    Read read_cell;
    Finish finish;
    State *heads[MOST_LEVELS + 1]; // by level, from 1; each is [multiples, packs in a row]
    int n_levels, stage, n_lanes;
    int64_t n_blocks, n_cells;

    int n_stages() const {
        return n_levels + 1;
    }

    lops_status make_room(lops_env *env) {
        for (int64_t step = FAN; 4 * step < layout.longest; step *= FAN)
            TRY(allocate(env, &heads[++n_levels], divide_up(layout.n_rows, step) * across));
        return LOPS_OK;
    }

    // The stages count from 0.
    reduction at_stage(int wanted) const {
        reduction r = *this;
        int64_t n_parts = divide_up(layout.n_rows, int64_t(1) << wanted * FAN_BITS),
                n_walks = wanted < n_levels ? divide_up(n_parts, FAN) : layout.count;
        r.stage = wanted;
        r.n_cells = n_walks * across;
        int64_t usual_steps =
            wanted < n_levels ? int64_t(FAN) : layout.n_rows / larger(layout.count, 1);
        for (r.n_lanes = 1; r.n_lanes < WARP && 2 * r.n_lanes <= usual_steps &&
                            r.n_cells * r.n_lanes < ENOUGH_THREADS;)
            r.n_lanes *= 2;
        r.n_blocks = divide_up(r.n_cells * r.n_lanes, BLOCK);
        return r;
    }

    // One lane's share of the rows [row, limit), through the heads of the earlier stages.
    __device__ partial<State> walk(int64_t row, int64_t limit, int64_t place, int lane) const {
        partial<State> total = {};
        for (int level = 0, bits = 0; row < limit; level++, bits += FAN_BITS) {
            int64_t next_head = ((row - 1) | ((int64_t(FAN) << bits) - 1)) + 1,
                    stop = level == stage ? limit : smaller(next_head, limit);
            if (level == 0) {
                UNROLL_BY(4) // for more loads in flight
                for (int64_t i = row + lane; i < stop; i += n_lanes)
                    total += read_cell(i, place * N);
            } else {
                for (int64_t i = (row >> bits) + lane; i << bits < stop; i += n_lanes)
                    total += heads[level][i * across + place];
            }
            row = stop;
        }
        return total;
    }

    // Neighbouring threads take neighbouring packs of a row, so a cell's lanes are far apart.
    __device__ void operator()(int64_t block) const {
        __shared__ partial<State> of_thread[BLOCK];
        unsigned apart = BLOCK / n_lanes, lane = threadIdx.x / apart;
        int64_t cell = block * apart + threadIdx.x % apart, index = quotient(cell, across),
                place = cell - index * across, top = index << (stage + 1) * FAN_BITS;
        span s = cell >= n_cells ? span{}
                 : stage == n_levels
                     ? layout.at(index)
                     : span{.sequence = 0,
                            .first = top,
                            .limit = smaller(top + (int64_t(FAN) << stage * FAN_BITS),
                                             layout.limit_around(top))};
        partial<State> total = walk(s.first, s.limit, place, lane);
        if (n_lanes > 1) {
            of_thread[threadIdx.x] = total;
            __syncthreads();
            for (unsigned other = threadIdx.x + apart; lane == 0 && other < BLOCK; other += apart)
                if (of_thread[other].has_value)
                    total += of_thread[other].value;
            __syncthreads();
        }
        if (lane == 0 && cell < n_cells && stage == n_levels)
            finish(s, place * N, total.value);
        else if (lane == 0 && cell < n_cells)
            heads[stage + 1][cell] = total.value;
    }
};

template <class State, int N, class Layout, class Read, class Finish>
static reduction<State, N, Layout, Read, Finish> reduction_of(Layout layout, int64_t width,
                                                              Read read_cell, Finish finish) {
    return {.layout = layout, .across = width / N, .read_cell = read_cell, .finish = finish};
}

template <class Reduction> static lops_status run_stages(lops_env *env, Reduction r) {
    TRY(r.make_room(env));
    for (int stage = 0; stage < r.n_stages(); stage++)
        TRY(launch(env, r.at_stage(stage)));
    return LOPS_OK;
}

template <class State, int N, class Layout, class Read, class Finish>
static lops_status reduce_segments(lops_env *env, Layout layout, int64_t width, Read read_cell,
                                   Finish finish) {
    return run_stages(env, reduction_of<State, N>(layout, width, read_cell, finish));
}

template <int N, class T>
static lops_status sum_columns(lops_env *env, T *sums, const T *X, int64_t n_rows, int64_t width) {
    return reduce_segments<reals<T, N>, N>(
        env, equal_segments{.count = 1, .n_rows = n_rows, .longest = n_rows}, width,
        [=] __device__(int64_t row, int64_t column) { return load<N>(X + row * width + column); },
        [=] __device__(span, int64_t column, reals<T, N> sum) { store(sums + column, sum); });
}

#endif
