/* Embeddings: sums of a table's rows, and their gradient, which adds into those rows.
 *
 * hash_embed finds each id's rows by hashing it, so it needs no vocabulary (Miranda et al.,
 * "Multi hash embeddings in spaCy", 2022). */
#include "kernels/shared/gather.h"
#include "kernels/cpu/gather/scatter.h"

TASK(sum_bags, gather_add_frame) {
    row_list rows = {.base = job.table,
                     .indices = job.indices,
                     .stride = job.width,
                     .width = job.width,
                     .n_indices = job.n_bags * job.bag_size,
                     .last_row = job.n_rows - 1};
    for (int64_t bag = begin; bag < end; bag++)
        sum_rows(job.Y + bag * job.width, NULL, rows, bag * job.bag_size, (bag + 1) * job.bag_size,
                 workspace);
}

/* Padding has become -1. A bag's other indices are listed after the running sums. */
TASK(sum_padded_bags, gather_add_frame) {
    int64_t *kept = (int64_t *)((char *)workspace + row_sum_bytes(job.width));
    for (int64_t bag = begin; bag < end; bag++) {
        int64_t count = 0;
        for (int64_t i = bag * job.bag_size; i < (bag + 1) * job.bag_size; i++) {
            kept[count] = job.indices[i];
            count += kept[count] >= 0;
        }
        row_list rows = {.base = job.table,
                         .indices = kept,
                         .stride = job.width,
                         .width = job.width,
                         .n_indices = count,
                         .last_row = job.n_rows - 1};
        sum_rows(job.Y + bag * job.width, NULL, rows, 0, count, workspace);
    }
}

KERNEL(gather_add) {
    return env->parallel(env, frame->padding_index ? sum_padded_bags : sum_bags,
                         JOB_FOR(sum_bags, frame), frame->n_bags,
                         rows_per_task(frame->width * (frame->bag_size + 1)),
                         row_sum_bytes(frame->width) +
                             (frame->padding_index ? frame->bag_size * sizeof(int64_t) : 0));
}

KERNEL(gather_add_backward) {
    return scatter((scatter_job){.base = NULL,
                                 .values = frame->dY,
                                 .indices = frame->indices,
                                 .Y = frame->dtable,
                                 .n_rows = frame->n_rows,
                                 .width = frame->width,
                                 .n_values = frame->n_bags,
                                 .per_value = frame->bag_size},
                   env);
}

KERNEL(scatter_add) {
    return scatter((scatter_job){.base = frame->table,
                                 .values = frame->values,
                                 .indices = frame->indices,
                                 .Y = frame->Y,
                                 .n_rows = frame->n_rows,
                                 .width = frame->width,
                                 .n_values = frame->n_values,
                                 .per_value = 1},
                   env);
}

/* ---- Hash embedding: the same two kernels, on the rows that ids hash to ---- */

TASK(hash_span, hash_rows_frame) {
    for (int64_t i = begin; i < end; i++)
        rows_of_id(job.ids[i], job.seed, job.n_rows, job.rows + i * ROWS_PER_ID);
}

KERNEL(hash_rows) {
    return PARALLEL(env, hash_span, frame, frame->batch, 1024, 0);
}

static const int64_t *hash_ids(const int64_t *ids, int64_t count, int64_t seed, int64_t n_rows,
                               lops_env *env) {
    hash_rows_frame frame = {.ids = ids,
                             .rows = env->scratch(env, count, ROWS_PER_ID * sizeof(int64_t)),
                             .batch = count,
                             .n_rows = n_rows,
                             .seed = seed};
    return frame.rows && hash_rows_body(&frame, env) == LOPS_OK ? frame.rows : NULL;
}

KERNEL(hash_embed) {
    const int64_t *rows = hash_ids(frame->ids, frame->batch, frame->seed, frame->n_rows, env);
    gather_add_frame gather = {.table = frame->table,
                               .indices = rows,
                               .Y = frame->Y,
                               .n_rows = frame->n_rows,
                               .width = frame->width,
                               .n_bags = frame->batch,
                               .bag_size = ROWS_PER_ID};
    return rows ? gather_add_body(&gather, env) : LOPS_ERROR_MEMORY;
}

KERNEL(hash_embed_backward) {
    const int64_t *rows = hash_ids(frame->ids, frame->batch, frame->seed, frame->n_rows, env);
    scatter_job job = {.base = NULL,
                       .values = frame->dY,
                       .indices = rows,
                       .Y = frame->dtable,
                       .n_rows = frame->n_rows,
                       .width = frame->width,
                       .n_values = frame->batch,
                       .per_value = ROWS_PER_ID};
    return rows ? scatter(job, env) : LOPS_ERROR_MEMORY;
}
