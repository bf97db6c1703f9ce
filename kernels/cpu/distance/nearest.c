/* Exact k-nearest-neighbour search by brute force, without storing all the scores.
 *
 * A band of queries is scored against B one tile at a time, and each query keeps its k best in a
 * heap. The tile's scores only rule rows out. Those that might enter the heap are scored again
 * directly, so the ranking does not depend on the tiling. If there are too few bands to keep the
 * threads busy, B is cut into shards with separate heaps, which are merged at the end.
 *
 * On the matrix units a rough product will do to rule rows out, unless so many rows are nearly as
 * good as the best that it lets them through. */
#include "kernels/cpu/distance/tiled.h"
#include "kernels/shared/top_k.h"

/* Scoring one pair directly costs about what a rough product saves on so many. */
enum { PAIRS_PER_DIRECT_SCORE = 64 };

typedef struct {
    nearest_frame frame;
    distance_plan p;
    int64_t n_shards;
    candidate *heaps;
    lops_env *env;
} nearest_job;

/* An empty heap would let in each row that is the best so far, and against few rows of B, scoring
 * those again is most of the work. So a small k starts from the tile's own kth best key. Either
 * score of a pair may err, so the margin is taken twice. */
INLINE real first_limit(const distance_plan *p, const real *scores, int64_t count, int64_t k) {
    real sign = (real)key_of(p->m.metric, 1);
    vec kth = splat(-INFINITY);
    for (int64_t place = 0; place < k; place++) {
        vec least = splat(INFINITY);
        FOR_LANES (j, n, count) {
            vec key = load_reals(scores + j, LANES) * sign;
            least =
                pick((key > kth) & (key < least) & (lane_numbers() < (lane_int)smaller(n, LANES)),
                     key, least);
        }
        UNROLL
        for (lane_int apart = 1; apart < LANES; apart *= 2) {
            vec other = permute(least, lane_numbers() ^ apart);
            least = pick(other < least, other, least);
        }
        kth = least;
    }
    return (real)cutoff_above(p->m.metric, cutoff_above(p->m.metric, kth[0]));
}

/* Returns how many rows it scored again in vain. */
static int64_t rank_row(const distance_plan *p, scored_tile t, int64_t i, candidate *heap,
                        int64_t k, const int32_t *allowed) {
    const real *scores = t.scores + i * p->tile_columns;
    int64_t metric = p->m.metric, n_in_vain = 0;
    real sign = (real)key_of(metric, 1), limit = (real)cutoff_above(metric, heap->key);
    if (isnan(limit) && k <= 8 && p->uses_products && !p->is_rough && metric != DOT && !allowed)
        limit = first_limit(p, scores, t.n_columns, k);
    FOR_LANES (j, n, t.n_columns)
        FOR_SET_LANES (lane, ~(load_reals(scores + j, n) * sign > limit) &
                                 (lane_numbers() < (lane_int)smaller(n, LANES))) {
            int64_t index = t.left + j + lane;
            if (allowed && !allowed[index])
                continue;
            real score = p->uses_products ? score_of(p->m, p->A + (t.top + i) * p->m.width,
                                                     p->B + index * p->m.width)
                                          : scores[j + lane];
            n_in_vain += key_of(metric, score) >= heap->key;
            offer(heap, k, (candidate){.key = key_of(metric, score), .index = index});
            limit = isnan(heap->key) ? limit : (real)cutoff_above(metric, heap->key);
        }
    return n_in_vain;
}

TASK(search_shard, nearest_job) {
    int64_t k = job.frame.k, top = begin / job.n_shards * job.p.tile_rows,
            shard = begin % job.n_shards;
    int64_t across = divide_up(job.p.n_b, job.p.tile_columns);
    for (int64_t query = top; query < smaller(top + job.p.tile_rows, job.p.n_a); query++)
        clear_ranking(job.heaps + (query * job.n_shards + shard) * k, k);
    int64_t first = across * shard / job.n_shards,
            count = across * (shard + 1) / job.n_shards - first;
    for (int64_t n = 0, first_rough = 1; n < count && !job.env->is_cancelled(job.env); n++) {
        job.p.is_rough = job.p.n_parts > 1 && n >= first_rough;
        scored_tile t = score_tile(&job.p, top, (first + n) * job.p.tile_columns, workspace);
        int64_t n_in_vain = 0;
        for (int64_t i = 0; i < t.n_rows; i++)
            n_in_vain += rank_row(&job.p, t, i, job.heaps + ((top + i) * job.n_shards + shard) * k,
                                  k, job.frame.allowed);
        if (job.p.is_rough && n_in_vain > t.n_rows * t.n_columns / PAIRS_PER_DIRECT_SCORE)
            first_rough = 4 * n + 16;
    }
}

TASK(report_rankings, nearest_job) {
    for (int64_t query = begin, k = job.frame.k; query < end; query++) {
        candidate *best = job.heaps + query * job.n_shards * k;
        finish_ranking(best, job.n_shards, k);
        if (leaves_range(job.frame.metric, best, k, LEAST_NORMAL_REAL) &&
            !job.env->is_cancelled(job.env))
            rank_at_any_scale(job.frame.metric, best, k, job.p.A + query * job.p.m.width, job.p.B,
                              job.p.n_b, job.p.m.width, job.frame.allowed);
        for (int64_t i = 0; i < k; i++) {
            candidate found = as_reported(job.frame.metric, best[i]);
            store(job.frame.scores + query * k + i, splat((real)found.key), 1);
            job.frame.indices[query * k + i] = found.index;
        }
    }
}

KERNEL(nearest) {
    enum { HEAP_BYTES_PER_THREAD = 2 << 20 };
    int64_t n_b = rows_to_search(frame->n_b, frame->width, frame->k, frame->allowed);
    nearest_job job = {.frame = *frame,
                       .p = {.m = {.metric = frame->metric, .width = frame->width},
                             .A = frame->A,
                             .B = frame->B,
                             .n_a = frame->n_a,
                             .n_b = n_b},
                       .env = env};
    TRY(plan_distances(&job.p, false, env));
    int64_t n_bands = divide_up(frame->n_a, job.p.tile_rows), n_threads = env->n_threads;
    int64_t affordable =
        n_threads * HEAP_BYTES_PER_THREAD / (frame->n_a * frame->k * (int64_t)sizeof(candidate));
    int64_t wanted = n_threads > 1 ? divide_up(4 * n_threads, n_bands) : 1;
    job.n_shards =
        larger(smaller(smaller(wanted, affordable), divide_up(frame->n_b, job.p.tile_columns)), 1);
    job.n_shards -= job.n_shards > n_threads ? job.n_shards % n_threads : 0;
    if (!(job.heaps = env->scratch(env, frame->n_a * job.n_shards * frame->k, sizeof(candidate))))
        return LOPS_ERROR_MEMORY;
    TRY(PARALLEL(env, search_shard, &job, n_bands * job.n_shards, 1, tile_workspace_bytes(&job.p)));
    return PARALLEL(env, report_rankings, &job, frame->n_a,
                    rows_per_task(16 * job.n_shards * frame->k), 0);
}
