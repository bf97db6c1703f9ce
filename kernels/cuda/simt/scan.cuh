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

// put(i, the sum of read_count(j) for j < i), for i from 0 to `count`. Each tile goes on from its
// own start, or from 0. With `tile_sums`, it writes only those.
template <class Read, class Put> struct scan_pass {
    int64_t n_blocks, count;
    Read read_count;
    Put put;
    int64_t *starts, *tile_sums;

    __device__ void operator()(int64_t tile) const {
        int64_t first = tile * SCAN_TILE + threadIdx.x * SCANNED_PER_THREAD,
                counts[SCANNED_PER_THREAD], sum = 0;
        UNROLL
        for (int k = 0; k < SCANNED_PER_THREAD; k++)
            sum = capped_sum(sum, counts[k] = first + k < count ? read_count(first + k) : 0);
        sum = capped_sum(sum_before_thread(sum), starts ? starts[tile] : 0);
        UNROLL
        for (int k = 0; k < SCANNED_PER_THREAD; k++) {
            if (!tile_sums && first + k <= count)
                put(first + k, sum);
            sum = capped_sum(sum, counts[k]);
        }
        if (tile_sums && threadIdx.x == BLOCK - 1)
            tile_sums[tile] = sum;
    }
};

template <class Read, class Put>
static scan_pass<Read, Put> running_sums(int64_t count, Read read_count, Put put) {
    return {
        .n_blocks = count / SCAN_TILE + 1, .count = count, .read_count = read_count, .put = put};
}

// An array, to read counts from or to put sums in.
struct stored_counts {
    int64_t *counts;

    __device__ int64_t operator()(int64_t i) const {
        return counts[i];
    }
    __device__ void operator()(int64_t i, int64_t sum) const {
        counts[i] = sum;
    }
};

template <class Read>
static lops_status scan(lops_env *env, int64_t *totals, int64_t count, Read read_count);

// Does all that must come before the pass is launched.
template <class Pass> static lops_status find_starts(lops_env *env, Pass *pass) {
    if (pass->n_blocks == 1)
        return LOPS_OK;
    Pass summing = *pass;
    TRY(allocate(env, &summing.tile_sums, pass->n_blocks + 1));
    TRY(launch(env, summing));
    pass->starts = summing.tile_sums;
    return scan(env, pass->starts, pass->n_blocks, stored_counts{.counts = pass->starts});
}

// Writes count + 1 totals. It may be in place.
template <class Read>
static lops_status scan(lops_env *env, int64_t *totals, int64_t count, Read read_count) {
    auto pass = running_sums(count, read_count, stored_counts{.counts = totals});
    TRY(find_starts(env, &pass));
    return launch(env, pass);
}

#endif
