// Exact k-nearest-neighbour search by brute force, a tile of pairs at a time. Each query's
// scores are cut into shards, and a warp keeps the k best of a shard in a heap. The heaps are
// merged at the end.
#include "kernels/cuda/distance/scores.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/top_k.h"

enum { TILE_PAIRS = 1 << 22, MOST_TILE_ROWS = 1024, MOST_SHARDS = 64 };

// The tile's columns start at the row `left` of all of B.
template <class T, int N, class R>
static lops_status sift(lops_env *env, distance_plan<T, N> tile, const R *scores, int64_t left,
                        candidate *heaps, int64_t n_shards, int64_t k, const int32_t *allowed) {
    measure<T> m = tile.m;
    return each_warp(env, tile.n_a * n_shards, [=] __device__(int64_t index) {
        team t = warp_over(m.width);
        candidate *heap = heaps + index * k;
        int64_t i = index / n_shards;
        for (int64_t first = index % n_shards * WARP; first < tile.n_b; first += n_shards * WARP) {
            int64_t j = first + t.member;
            bool may_enter =
                j < tile.n_b && (!allowed || allowed[left + j]) &&
                !(key_of(m.metric, scores[i * tile.n_b + j]) > cutoff_above(m.metric, heap->key));
            for (unsigned lanes = __ballot_sync(ALL_LANES, may_enter); lanes; lanes &= lanes - 1) {
                j = first + __ffs(lanes) - 1;
                R score = R(m.template score<N>(t, tile.A + i * m.width, tile.B + j * m.width));
                if (t.member == 0)
                    offer(heap, k, {.key = key_of(m.metric, score), .index = left + j});
            }
            __syncwarp();
        }
    });
}

KERNEL(nearest, frame.width) {
    frame.n_b = rows_to_search(frame.n_b, frame.width, frame.k, frame.allowed);
    distance_plan<T, N> all = {.m = {.metric = frame.metric, .width = frame.width},
                               .A = frame.A,
                               .B = frame.B,
                               .n_a = frame.n_a,
                               .n_b = frame.n_b};
    bool uses_products = suits_products(frame.n_a, frame.n_b, frame.width);
    int64_t most_rows = TILE_PAIRS / (uses_products ? frame.width : 1),
            n_rows = even_part(frame.n_a, smaller(MOST_TILE_ROWS, most_rows), 1);
    int64_t n_columns = even_part(frame.n_b, smaller(TILE_PAIRS / n_rows, most_rows), 1);
    int64_t n_shards = larger(smaller(smaller(4 * MOST_TILE_ROWS / n_rows, MOST_SHARDS),
                                      frame.n_b / (16 * WARP + 16 * frame.k)),
                              1);
    factors<R> a = {.rows = nullptr, .sizes = nullptr, .count = n_rows, .width = frame.width},
               b = {.rows = nullptr, .sizes = nullptr, .count = n_columns, .width = frame.width};
    multiplier blas = {.env = env};
    candidate *heaps;
    R *scores;
    TRY(allocate(env, &heaps, n_rows * n_shards * frame.k));
    TRY(allocate(env, &scores, n_rows * n_columns));
    if (uses_products) {
        TRY(find_centre(env, &all));
        TRY(a.make_room(env));
        TRY(b.make_room(env));
    }
    for (int64_t top = 0; top < frame.n_a; top += n_rows) {
        distance_plan<T, N> tile = all;
        tile.A += top * frame.width;
        tile.n_a = a.count = smaller(n_rows, frame.n_a - top);
        TRY(each(env, tile.n_a * n_shards * frame.k,
                 [=] __device__(int64_t i) { heaps[i] = vacancy(); }));
        if (uses_products)
            TRY(make_factors(env, tile, tile.A, a));
        for (int64_t left = 0; left < frame.n_b && !env->is_cancelled(env); left += n_columns) {
            tile.B = frame.B + left * frame.width;
            tile.n_b = b.count = smaller(n_columns, frame.n_b - left);
            if (uses_products)
                TRY(make_factors(env, tile, tile.B, b));
            TRY(uses_products ? score_by_product(blas, tile, a, b, scores, scores)
                              : score_directly(env, tile, scores));
            TRY(sift(env, tile, scores, left, heaps, n_shards, frame.k, frame.allowed));
        }
        if (env->is_cancelled(env))
            return LOPS_ERROR_CANCELLED;
        TRY(each(env, tile.n_a, [=] __device__(int64_t i) {
            candidate *best = heaps + i * n_shards * frame.k;
            finish_ranking(best, n_shards, frame.k);
            if (leaves_range(frame.metric, best, frame.k, LEAST_NORMAL_OF(R)))
                rank_at_any_scale(frame.metric, best, frame.k, tile.A + i * frame.width, frame.B,
                                  frame.n_b, frame.width, frame.allowed);
        }));
        TRY(each_cell<1>(env, tile.n_a, frame.k, [=] __device__(int64_t i, int64_t place) {
            candidate best = as_reported(frame.metric, heaps[i * n_shards * frame.k + place]);
            frame.scores[(top + i) * frame.k + place] = T(R(best.key));
            frame.indices[(top + i) * frame.k + place] = best.index;
        }));
    }
    return LOPS_OK;
}
