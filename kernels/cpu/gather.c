/* Sums of a table's rows, and sums into them. */
#include "kernels/cpu/scatter.h"

LOPS_FRAME(
    gather_frame, struct {
        const elem *table;
        const int64_t *indices;
        elem *Y;
        int64_t n_bags, bag_size, width;
    });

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

LOPS_FRAME(
    gather_backward_frame, struct {
        const elem *dY;
        const int64_t *indices;
        elem *dtable;
        int64_t n_bags, bag_size, n_rows, width;
    });

KERNEL(gather_add_backward, gather_backward_frame) {
    return scatter((scatter_job){NULL, f->dY, f->indices, f->dtable, f->n_rows, f->width, f->n_bags,
                                 f->bag_size},
                   env);
}

LOPS_FRAME(
    scatter_frame, struct {
        const elem *table, *values;
        const int64_t *indices;
        elem *Y;
        int64_t n_values, n_rows, width;
    });

KERNEL(scatter_add, scatter_frame) {
    return scatter(
        (scatter_job){f->table, f->values, f->indices, f->Y, f->n_rows, f->width, f->n_values, 1},
        env);
}
