// A kernel function, and the sums over a tile of pairs of rows that it starts from.
#ifndef CUDA_KERNEL_MATRIX_TILES_CUH
#define CUDA_KERNEL_MATRIX_TILES_CUH

#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/kernel_function.h"

// What one coordinate adds to the product or the distance of two points.
template <class R> DEVICE R term_of(int64_t kind, R x, R y) {
    return kind == LAPLACIAN ? std::fabs(x - y) : is_of_distance(kind) ? (x - y) * (x - y) : x * y;
}

// factor·e⁻ˢ. An exponential that would be subnormal is taken in halves.
template <class R> DEVICE R times_decay(R factor, R s) {
    bool is_halved = s > (sizeof(R) == sizeof(float) ? 80 : 700);
    R part = std::exp(is_halved ? -s / 2 : -s);
    return is_halved ? factor * part * part : factor * part;
}

// The kernels of a distance are multiplied by `lift`.
template <class R> DEVICE R value_of_sum(kernel_function k, R sum, R lift = 1) {
    if (k.kind == LINEAR)
        return sum;
    if (k.kind == POLYNOMIAL) {
        R base = R(k.gamma) * sum + R(k.coef0), power = 1;
        for (int64_t left = k.degree; left; left >>= 1, base *= base)
            power = left & 1 ? power * base : power;
        return power;
    }
    if (k.gamma == 0)
        return lift;
    if (!is_matern(k.kind))
        return times_decay(lift, R(k.gamma) * sum);
    R s = std::fmin(R(k.gamma * matern_root(k.kind)) * std::sqrt(sum), R(2000));
    return times_decay(lift * (1 + R(k.degree > 0) * s + R(k.degree > 1) * s * s / 3), s);
}

enum {
    ROWS_PER_WARP = 8,
    TILE_ROWS = BLOCK / WARP * ROWS_PER_WARP,
    TILE_COLUMNS = WARP,
    TILE_DEPTH = WARP
};

// The columns' points are an odd number of entries apart, so that the lanes read different banks.
template <class R> struct tile_room {
    alignas(PACK_BYTES) R rows[TILE_ROWS][TILE_DEPTH];
    R columns[TILE_COLUMNS][TILE_DEPTH + 1];
};

// For this warp's rows of the tile and this lane's column, the sums of term(x, y) along the two
// points. row_at and column_at say where a point starts.
template <class R, class RowAt, class ColumnAt, class Term>
DEVICE pack<R, ROWS_PER_WARP> sums_along(tile_room<R> &room, int64_t n_rows, RowAt row_at,
                                         int64_t n_columns, ColumnAt column_at, int64_t length,
                                         Term term) {
    constexpr int N = ROWS_PER_WARP;
    unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    pack<double, N> totals = {};
    for (int64_t k = lane; k - lane < length; k += TILE_DEPTH) {
        for (unsigned i = warp; i < TILE_ROWS; i += BLOCK / WARP)
            room.rows[i][lane] = i < n_rows && k < length ? R(row_at(i)[k]) : 0;
        for (unsigned j = warp; j < TILE_COLUMNS; j += BLOCK / WARP)
            room.columns[j][lane] = j < n_columns && k < length ? R(column_at(j)[k]) : 0;
        __syncthreads();
        pack<R, N> sums = {};
        UNROLL_BY(8)
        for (int step = 0; step < TILE_DEPTH && lane < n_columns; step++)
            for (int i = 0; i < N; i++)
                sums[i] += term(room.rows[warp * N + i][step], room.columns[lane][step]);
        totals += convert<double>(sums);
        __syncthreads();
    }
    return convert<R>(totals);
}

#endif
