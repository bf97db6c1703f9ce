/* Cosine similarities and Euclidean distances between all rows of A and all rows of B. tiled.c
 * computes the scores, and gradients.c has the backward. */
#include "kernels/cpu/distance/tiled.h"

typedef struct {
    distance_plan p;
    elem *Y;
} distance_job;

TASK(store_scores, distance_job) {
    scored_tile t = score_nth_tile(&job.p, begin, workspace);
    for (int64_t i = 0; i < t.n_rows; i++)
        round_reals(job.Y + (t.top + i) * job.p.n_b + t.left, t.scores + i * job.p.tile_columns,
                    t.n_columns);
}

static lops_status score_all(distance_job job, lops_env *env) {
    TRY(plan_distances(&job.p, false, env));
    return PARALLEL(env, store_scores, &job, count_tiles(&job.p), 1, tile_workspace_bytes(&job.p));
}

KERNEL(cosine_similarity) {
    return score_all((distance_job){.p = PLAN_OF(*frame, COSINE), .Y = frame->Y}, env);
}

KERNEL(euclidean_distance) {
    return score_all((distance_job){.p = PLAN_OF(*frame, EUCLIDEAN), .Y = frame->Y}, env);
}
