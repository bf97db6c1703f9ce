/* Sums of a table's rows, and sums into them. */
#include "kernels/cpu/common/sort.h"
#include "kernels/cpu/row_sum.h"

LOPS_FRAME(gather_frame, struct {
    const elem *table;
    const int64_t *indices;
    elem *Y;
    int64_t n_bags, bag_size, width;
});

TASK(sum_bags, gather_frame) {
    row_list rows = {f.table, f.indices, f.width, f.width};
    for (int64_t bag = begin; bag < end; bag++)
        sum_rows(f.Y + bag * f.width, NULL, rows, bag * f.bag_size, (bag + 1) * f.bag_size, workspace);
}

KERNEL(gather_add, gather_frame) {
    return env->parallel(env, sum_bags, f, f->n_bags, rows_per_task(f->width * (f->bag_size + 1)), row_sum_bytes(f->width));
}

/* Y = base + the values at their targets. A NULL base is zero. */
typedef struct {
    const elem *base, *values;
    elem *Y;
    int64_t n_rows, width;
    sorted_indices sorted;
} scatter_job;

INLINE void start_rows(scatter_job f, int64_t begin, int64_t end) {
    if (!f.base)
        zero_elems(f.Y + begin * f.width, (end - begin) * f.width);
    else if (f.base != f.Y)
        copy_elems(f.Y + begin * f.width, f.base + begin * f.width, (end - begin) * f.width);
}

TASK(start_table, scatter_job) {
    start_rows(f, begin, end);
}

/* A task takes the groups that start in its part. */
TASK(add_groups, scatter_job) {
    const int64_t *targets = f.sorted.targets;
    row_list rows = {f.values, f.sorted.sources, f.width, f.width};
    while (begin > 0 && begin < end && targets[begin] == targets[begin - 1])
        begin++;
    for (int64_t next = begin; begin < end; begin = next) {
        while (next < f.sorted.count && targets[next] == targets[begin])
            next++;
        int64_t at = targets[begin] * f.width;
        sum_rows(f.Y + at, f.base ? f.base + at : NULL, rows, begin, next, workspace);
    }
}

static lops_status scatter(scatter_job f, const int64_t *indices, int64_t n_values, int64_t per_value, lops_env *env) {
    TRY(sort_indices(env, indices, n_values, per_value, f.n_rows, &f.sorted));
    if (f.base != f.Y)
        TRY(env->parallel(env, start_table, &f, f.n_rows, rows_per_task(f.width), 0));
    return env->parallel(env, add_groups, &f, f.sorted.count, rows_per_task(f.width), row_sum_bytes(f.width));
}

LOPS_FRAME(gather_backward_frame, struct {
    const elem *dY;
    const int64_t *indices;
    elem *dtable;
    int64_t n_bags, bag_size, n_rows, width;
});

KERNEL(gather_add_backward, gather_backward_frame) {
    return scatter((scatter_job){NULL, f->dY, f->dtable, f->n_rows, f->width}, f->indices, f->n_bags, f->bag_size, env);
}

LOPS_FRAME(scatter_frame, struct {
    const elem *table, *values;
    const int64_t *indices;
    elem *Y;
    int64_t n_values, n_rows, width;
});

KERNEL(scatter_add, scatter_frame) {
    return scatter((scatter_job){f->table, f->values, f->Y, f->n_rows, f->width}, f->indices, f->n_values, 1, env);
}
