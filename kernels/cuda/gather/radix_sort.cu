// A stable least-significant-digit radix sort (Satish, Harris and Garland, "Designing Efficient
// Sorting Algorithms for Manycore GPUs", 2009). Each pass counts the digits of every tile, scans
// the counts, and moves the items. One warp owns a tile and moves its items in order, which
// keeps the sort stable.
#include "kernels/cuda/gather/radix_sort.cuh"

#include "kernels/cuda/simt/scan.cuh"

enum { DIGIT_BITS = 8, N_DIGITS = 1 << DIGIT_BITS, SORT_TILE = 16 * WARP };

struct sort_pass {
    const int64_t *indices; // the input, until there are pairs
    int64_t per_source;
    const sorted_pair *from;
    int64_t count, n_tiles;
    int shift;
    int64_t *places; // [digits, tiles]: counts, and once scanned, where each of those goes

    __device__ sorted_pair pair_at(int64_t i) const {
        return from ? from[i]
                    : sorted_pair{.target = indices[i], .source = quotient(i, per_source)};
    }
};

// Without `to`, only counts.
static lops_status deal(lops_env *env, sort_pass p, sorted_pair *to) {
    return each_block(env, divide_up(p.n_tiles, BLOCK / WARP), [=] __device__(int64_t block) {
        __shared__ int64_t next_of_warp[BLOCK / WARP][N_DIGITS];
        int64_t tile = block * (BLOCK / WARP) + threadIdx.x / WARP,
                *next = next_of_warp[threadIdx.x / WARP];
        unsigned lane = threadIdx.x % WARP;
        if (tile >= p.n_tiles)
            return;
        for (unsigned digit = lane; digit < N_DIGITS; digit += WARP)
            next[digit] = to ? p.places[digit * p.n_tiles + tile] : 0;
        __syncwarp();
        for (int64_t first = tile * SORT_TILE; first < smaller((tile + 1) * SORT_TILE, p.count);
             first += WARP) {
            bool has_pair = first + lane < p.count;
            sorted_pair pair = has_pair ? p.pair_at(first + lane) : sorted_pair{};
            unsigned digit =
                has_pair ? unsigned((pair.target + 1) >> p.shift) % N_DIGITS : unsigned(N_DIGITS);
            unsigned alike = __match_any_sync(ALL_LANES, digit),
                     rank = __popc(alike & ((1u << lane) - 1));
            if (has_pair && to)
                to[next[digit] + rank] = pair;
            __syncwarp();
            if (has_pair && rank == 0)
                next[digit] += __popc(alike);
            __syncwarp();
        }
        for (unsigned digit = lane; digit < N_DIGITS && !to; digit += WARP)
            p.places[digit * p.n_tiles + tile] = next[digit];
    });
}

lops_status sort_indices(lops_env *env, const int64_t *indices, int64_t n_sources,
                         int64_t per_source, int64_t n_targets, groups *sorted) {
    int64_t count = n_sources * per_source;
    sort_pass p = {.indices = indices,
                   .per_source = per_source,
                   .from = nullptr,
                   .count = count,
                   .n_tiles = divide_up(count, SORT_TILE),
                   .shift = 0,
                   .places = nullptr};
    sorted_pair *halves;
    TRY(allocate(env, &halves, (n_targets < N_DIGITS ? 1 : 2) * count));
    TRY(allocate(env, &p.places, N_DIGITS * p.n_tiles + 1));
    for (; p.shift == 0 || n_targets >> p.shift; p.shift += DIGIT_BITS) {
        sorted_pair *to = p.from == halves ? halves + count : halves;
        TRY(deal(env, p, nullptr));
        TRY(scan(env, p.places, N_DIGITS * p.n_tiles, stored_counts{.counts = p.places}));
        TRY(deal(env, p, to));
        p.from = to;
    }
    *sorted = {.count = count, .n_rows = count, .longest = count, .pairs = p.from};
    return LOPS_OK;
}
