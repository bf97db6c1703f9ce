// Exclusive prefix sums of counts that are not negative. They saturate at INT64_MAX. The method
// is reduce-then-scan: sum each tile, scan those sums, and then scan each tile from its start.
#ifndef CUDA_SIMT_SCAN_CUH
#define CUDA_SIMT_SCAN_CUH

#include "kernels/cuda/simt/launch.cuh"

enum { SCANNED_PER_THREAD = 8, SCAN_TILE = BLOCK * SCANNED_PER_THREAD };

DEVICE int64_t capped_sum(int64_t a, int64_t b) {
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

// The sum of the earlier threads' values.
DEVICE int64_t sum_before_thread(int64_t value) {
    __shared__ int64_t of_warp[BLOCK / WARP];
    unsigned lane = threadIdx.x % WARP;
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        int64_t earlier = __shfl_up_sync(ALL_LANES, value, distance);
        value = lane >= distance ? capped_sum(value, earlier) : value;
    }
    if (lane == WARP - 1)
        of_warp[threadIdx.x / WARP] = value;
    value = __shfl_up_sync(ALL_LANES, value, 1);
    value = lane ? value : 0;
    __syncthreads();
    for (unsigned warp = 0; warp < threadIdx.x / WARP; warp++)
        value = capped_sum(value, of_warp[warp]);
    __syncthreads();
    return value;
}

// Each tile goes on from its own start, or from 0; either output may be absent.
template <class Read>
static lops_status scan_tiles(lops_env *env, int64_t count, Read read_count, const int64_t *starts,
                              int64_t *totals, int64_t *tile_sums) {
    return each_block(env, count / SCAN_TILE + 1, [=] __device__(int64_t tile) {
        int64_t first = tile * SCAN_TILE + threadIdx.x * SCANNED_PER_THREAD,
                counts[SCANNED_PER_THREAD], sum = 0;
        UNROLL
        for (int k = 0; k < SCANNED_PER_THREAD; k++)
            sum = capped_sum(sum, counts[k] = first + k < count ? read_count(first + k) : 0);
        sum = capped_sum(sum_before_thread(sum), starts ? starts[tile] : 0);
        UNROLL
        for (int k = 0; k < SCANNED_PER_THREAD; k++) {
            if (totals && first + k <= count)
                totals[first + k] = sum;
            sum = capped_sum(sum, counts[k]);
        }
        if (tile_sums && threadIdx.x == BLOCK - 1)
            tile_sums[tile] = sum;
    });
}

struct stored_counts {
    const int64_t *counts;

    __device__ int64_t operator()(int64_t i) const {
        return counts[i];
    }
};

// totals[i] = the sum of read_count(j) for j < i, for i from 0 to `count`. It may be in place.
template <class Read>
static lops_status scan(lops_env *env, int64_t *totals, int64_t count, Read read_count) {
    int64_t *starts = nullptr, n_tiles = count / SCAN_TILE + 1;
    if (n_tiles > 1) {
        TRY(allocate(env, &starts, n_tiles + 1));
        TRY(scan_tiles(env, count, read_count, nullptr, nullptr, starts));
        TRY(scan(env, starts, n_tiles, stored_counts{starts}));
    }
    return scan_tiles(env, count, read_count, starts, totals, nullptr);
}

#endif
