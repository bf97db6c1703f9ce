/* Scatter-add: adds rows of values into the rows of a table that indices name.
 *
 * Atomic additions would sum in a different order on each run. Instead each row of the table is
 * summed by one thread, in the order of the values. If no index repeats often, each thread scans
 * all the indices for the rows that it owns. Otherwise the indices are sorted first, which lets
 * a long sum be blocked and a 16-bit one be rounded once. */
#ifndef CPU_GATHER_SCATTER_H
#define CPU_GATHER_SCATTER_H

#include "kernels/cpu/gather/radix_sort.h"
#include "kernels/cpu/reduce/row_sum.h"

/* Y = base + values[i] at each of the rows indices[i][..]. A NULL base is zero. */
typedef struct {
    const elem *base, *values;
    const int64_t *indices;
    elem *Y;
    int64_t n_rows, width, n_values, per_value;
    sorted_indices sorted;
} scatter_job;

TASK(start_table, scatter_job) {
    if (!job.base)
        zero_elems(job.Y + begin * job.width, (end - begin) * job.width);
    else if (job.base != job.Y)
        copy_elems(job.Y + begin * job.width, job.base + begin * job.width,
                   (end - begin) * job.width);
}

/* ---- Directly: each thread owns some rows of the table, and scans all the indices ---- */

enum { HITS_AT_ONCE = 256 };

typedef struct {
    elem *to;
    const elem *from;
} hit;

INLINE void add_hits(const hit *hits, int64_t count, int64_t width) {
    for (int64_t i = 0; i < count; i++) {
        hit now = hits[i], later = hits[smaller(i + INDICES_AHEAD, count - 1)];
        FOR_LANES (column, n, width) {
            __builtin_prefetch(later.from + column);
            __builtin_prefetch(later.to + column, 1);
            store(now.to + column, load(now.to + column, n) + load(now.from + column, n), n);
        }
    }
}

TASK(add_directly, scatter_job) {
    start_table_body(job, begin, end, NULL);
    hit hits[HITS_AT_ONCE];
    int64_t count = 0;
    for (int64_t value = 0; value < job.n_values; value++)
        for (int64_t k = 0; k < job.per_value; k++) {
            /* A branch on whether the row is ours would be mispredicted half the time. The
             * index -1 becomes a row past the last, which is no thread's. */
            int64_t row = BOUNDED_INDEX(job.indices + value * job.per_value + k, job.n_rows);
            hits[count] =
                (hit){.to = job.Y + row * job.width, .from = job.values + value * job.width};
            count += (uint64_t)(row - begin) < (uint64_t)(end - begin);
            if (count == HITS_AT_ONCE) {
                add_hits(hits, count, job.width);
                count = 0;
            }
        }
    add_hits(hits, count, job.width);
}

/* ---- By sorting, which can block a long sum and round a 16-bit one once ---- */

/* A task takes the groups that start in its part. */
TASK(add_groups, scatter_job) {
    const int64_t *targets = job.sorted.targets;
    row_list rows = {.base = job.values,
                     .indices = job.sorted.sources,
                     .stride = job.width,
                     .width = job.width,
                     .n_indices = job.sorted.count,
                     .last_row = job.n_values - 1};
    while (begin > 0 && begin < end && targets[begin] == targets[begin - 1])
        begin++;
    for (int64_t next = begin; begin < end; begin = next) {
        while (next < job.sorted.count && targets[next] == targets[begin])
            next++;
        int64_t at = targets[begin] * job.width;
        sum_rows(job.Y + at, job.base ? job.base + at : NULL, rows, begin, next, workspace);
    }
}

static inline lops_status scatter(scatter_job job, lops_env *env) {
    int64_t count = job.n_values * job.per_value;
    if (ELEM_IS_REAL && repeats_at_most(SUM_BLOCK, job.indices, count)) {
        int64_t n_parts =
            smaller((count + (job.base != job.Y) * job.n_rows) / rows_per_task(job.width) + 1,
                    env->n_threads);
        return PARALLEL(env, add_directly, &job, job.n_rows, divide_up(job.n_rows, n_parts), 0);
    }
    TRY(sort_indices(env, job.indices, job.n_values, job.per_value, job.n_rows, &job.sorted));
    if (job.base != job.Y)
        TRY(PARALLEL(env, start_table, &job, job.n_rows, rows_per_task(job.width), 0));
    return PARALLEL(env, add_groups, &job, job.sorted.count, rows_per_task(job.width),
                    row_sum_bytes(job.width));
}

#endif
