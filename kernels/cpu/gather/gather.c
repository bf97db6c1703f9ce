/* Embeddings: sums of a table's rows, and their gradient, which adds into those rows.
 *
 * hash_embed finds each id's rows by hashing it, so it needs no vocabulary (Miranda et al.,
 * "Multi hash embeddings in spaCy", 2022). */
#include "kernels/shared/gather.h"
#include "kernels/cpu/gather/scatter.h"

TASK(sum_bags, gather_add_frame) {
    row_list rows = {.base = f.table,
                     .indices = f.indices,
                     .stride = f.width,
                     .width = f.width,
                     .n_indices = f.n_bags * f.bag_size,
                     .last_row = f.n_rows - 1};
    for (int64_t bag = begin; bag < end; bag++)
        sum_rows(f.Y + bag * f.width, NULL, rows, bag * f.bag_size, (bag + 1) * f.bag_size,
                 workspace);
}

/* Padding has become -1. A bag's other indices are listed after the running sums. */
TASK(sum_padded_bags, gather_add_frame) {
    int64_t *kept = (int64_t *)((char *)workspace + row_sum_bytes(f.width));
    for (int64_t bag = begin; bag < end; bag++) {
        int64_t count = 0;
        for (int64_t i = bag * f.bag_size; i < (bag + 1) * f.bag_size; i++) {
            kept[count] = f.indices[i];
            count += kept[count] >= 0;
        }
        row_list rows = {.base = f.table,
                         .indices = kept,
                         .stride = f.width,
                         .width = f.width,
                         .n_indices = count,
                         .last_row = f.n_rows - 1};
        sum_rows(f.Y + bag * f.width, NULL, rows, 0, count, workspace);
    }
}

KERNEL(gather_add) {
    return env->parallel(env, f->padding_index ? sum_padded_bags : sum_bags, f, f->n_bags,
                         rows_per_task(f->width * (f->bag_size + 1)),
                         row_sum_bytes(f->width) +
                             (f->padding_index ? f->bag_size * sizeof(int64_t) : 0));
}

KERNEL(gather_add_backward) {
    return scatter((scatter_job){.base = NULL,
                                 .values = f->dY,
                                 .indices = f->indices,
                                 .Y = f->dtable,
                                 .n_rows = f->n_rows,
                                 .width = f->width,
                                 .n_values = f->n_bags,
                                 .per_value = f->bag_size},
                   env);
}

KERNEL(scatter_add) {
    return scatter((scatter_job){.base = f->table,
                                 .values = f->values,
                                 .indices = f->indices,
                                 .Y = f->Y,
                                 .n_rows = f->n_rows,
                                 .width = f->width,
                                 .n_values = f->n_values,
                                 .per_value = 1},
                   env);
}

/* ---- Hash embedding: the same two kernels, on the rows that ids hash to ---- */

TASK(hash_span, hash_rows_frame) {
    for (int64_t i = begin; i < end; i++)
        rows_of_id(f.ids[i], f.seed, f.n_rows, f.rows + i * ROWS_PER_ID);
}

KERNEL(hash_rows) {
    return env->parallel(env, hash_span, f, f->batch, 1024, 0);
}

static const int64_t *hash_ids(const int64_t *ids, int64_t count, int64_t seed, int64_t n_rows,
                               lops_env *env) {
    hash_rows_frame f = {.ids = ids,
                         .rows = env->scratch(env, count, ROWS_PER_ID * sizeof(int64_t)),
                         .batch = count,
                         .n_rows = n_rows,
                         .seed = seed};
    return f.rows && hash_rows_body(&f, env) == LOPS_OK ? f.rows : NULL;
}

KERNEL(hash_embed) {
    const int64_t *rows = hash_ids(f->ids, f->batch, f->seed, f->n_rows, env);
    gather_add_frame gather = {.table = f->table,
                               .indices = rows,
                               .Y = f->Y,
                               .n_rows = f->n_rows,
                               .width = f->width,
                               .n_bags = f->batch,
                               .bag_size = ROWS_PER_ID};
    return rows ? gather_add_body(&gather, env) : LOPS_ERROR_MEMORY;
}

KERNEL(hash_embed_backward) {
    const int64_t *rows = hash_ids(f->ids, f->batch, f->seed, f->n_rows, env);
    scatter_job job = {.base = NULL,
                       .values = f->dY,
                       .indices = rows,
                       .Y = f->dtable,
                       .n_rows = f->n_rows,
                       .width = f->width,
                       .n_values = f->batch,
                       .per_value = ROWS_PER_ID};
    return rows ? scatter(job, env) : LOPS_ERROR_MEMORY;
}
