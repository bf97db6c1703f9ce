/* Sums of a table's rows, and sums into them. */
#include "kernels/cpu/scatter.h"
#include "kernels/hash.h"

TASK(sum_bags, gather_frame) {
    row_list rows = {f.table, f.indices, f.width, f.width, f.n_bags * f.bag_size};
    for (int64_t bag = begin; bag < end; bag++)
        sum_rows(f.Y + bag * f.width, NULL, rows, bag * f.bag_size, (bag + 1) * f.bag_size,
                 workspace);
}

KERNEL(gather_add, gather_frame) {
    return env->parallel(env, sum_bags, f, f->n_bags, rows_per_task(f->width * (f->bag_size + 1)),
                         row_sum_bytes(f->width));
}

KERNEL(gather_add_backward, gather_backward_frame) {
    return scatter((scatter_job){NULL, f->dY, f->indices, f->dtable, f->n_rows, f->width, f->n_bags,
                                 f->bag_size},
                   env);
}

KERNEL(scatter_add, scatter_frame) {
    return scatter(
        (scatter_job){f->table, f->values, f->indices, f->Y, f->n_rows, f->width, f->n_values, 1},
        env);
}

/* ---- Hash embedding: the same two kernels, on the rows that ids hash to ---- */

typedef struct {
    const int64_t *ids;
    int64_t *rows;
    int64_t seed, n_rows;
} hash_job;

TASK(hash_span, hash_job) {
    for (int64_t i = begin; i < end; i++)
        rows_of_id(f.ids[i], f.seed, f.n_rows, f.rows + i * ROWS_PER_ID);
}

static const int64_t *hash_ids(const int64_t *ids, int64_t count, int64_t seed, int64_t n_rows,
                               lops_env *env) {
    hash_job job = {ids, env->scratch(env, count, ROWS_PER_ID * sizeof(int64_t)), seed, n_rows};
    return job.rows && env->parallel(env, hash_span, &job, count, 1024, 0) == LOPS_OK ? job.rows
                                                                                      : NULL;
}

KERNEL(hash_embed, hash_embed_frame) {
    const int64_t *rows = hash_ids(f->ids, f->batch, f->seed, f->n_rows, env);
    gather_frame gather = {f->table, rows, f->Y, f->batch, ROWS_PER_ID, f->width};
    return rows ? gather_add_body(&gather, env) : LOPS_ERROR_MEMORY;
}

KERNEL(hash_embed_backward, hash_embed_backward_frame) {
    const int64_t *rows = hash_ids(f->ids, f->batch, f->seed, f->n_rows, env);
    gather_backward_frame gather = {f->dY,       rows,      f->dtable, f->batch,
                                    ROWS_PER_ID, f->n_rows, f->width};
    return rows ? gather_add_backward_body(&gather, env) : LOPS_ERROR_MEMORY;
}
