/* Sums of rows, for every op that adds rows up.
 *
 * One long chain of additions loses accuracy, so rows are summed in blocks and the blocks' sums
 * are added in double (blocked summation: Higham, Accuracy and Stability of Numerical
 * Algorithms, ch. 4). Each row is read once from start to end, which the hardware can prefetch. */
#ifndef CPU_REDUCE_ROW_SUM_H
#define CPU_REDUCE_ROW_SUM_H

#include "kernels/cpu/kernel.h"

/* Up to this many rows are summed in the arithmetic type, and sums of such blocks in double. */
enum { SUM_BLOCK = 128, ROWS_AT_ONCE = 4, INDICES_AHEAD = 8 };

/* A sum along a row, in blocks. Spare lanes must hold zeros. */
typedef struct {
    vec total, block;
} running_sum;

INLINE void add_along(running_sum *sum, int64_t column, vec v) {
    sum->block += v;
    if (!LIKELY((column / LANES + 1) % SUM_BLOCK != 0))
        *sum = (running_sum){.total = sum->total + sum->block};
}

/* Row i starts at base + indices[i]*stride, or at base + i*stride without indices. */
typedef struct {
    const elem *base;
    const int64_t *indices;
    int64_t stride, width;
    int64_t n_indices; /* how far it is safe to look ahead */
    int64_t last_row;  /* that an index may name */
} row_list;

/* One to ROWS_AT_ONCE rows. They are added to each other first, so that the running sums are read
 * and written once for all of them. */
typedef struct {
    const elem *rows[ROWS_AT_ONCE], *upcoming[ROWS_AT_ONCE];
    int64_t count;
} row_group;

INLINE row_group group_at(row_list list, int64_t first, int64_t end) {
    row_group group = {.count = smaller(end - first, ROWS_AT_ONCE)};
    UNROLL
    for (int r = 0; r < ROWS_AT_ONCE; r++) {
        int64_t i = smaller(first + r, end - 1);
        if (list.indices) {
            uint64_t later = list.indices[smaller(i + INDICES_AHEAD, list.n_indices - 1)];
            group.rows[r] =
                list.base + BOUNDED_INDEX(list.indices + i, list.last_row) * list.stride;
            group.upcoming[r] =
                (const elem *)((uintptr_t)list.base + later * list.stride * sizeof(elem));
        } else {
            group.rows[r] = list.base + i * list.stride;
            group.upcoming[r] = ahead_of(group.rows[r]);
        }
    }
    return group;
}

INLINE vec load_from_group(row_group group, int r, int64_t column, int64_t n, bool prefetches) {
    if (prefetches)
        __builtin_prefetch(group.upcoming[r] + column);
    return load(group.rows[r] + column, n);
}

INLINE vec sum_of_group(row_group group, int64_t column, int64_t n, bool prefetches) {
    vec sum = load_from_group(group, 0, column, n, prefetches);
    UNROLL
    for (int r = 1; r < ROWS_AT_ONCE; r++)
        if (r < group.count)
            sum += load_from_group(group, r, column, n, prefetches);
    return sum;
}

INLINE void add_group(vec *sums, bool is_first, row_group group, int64_t width) {
    FOR_LANES (column, n, width) {
        vec added = sum_of_group(group, column, n, true);
        *sums = is_first ? added : *sums + added;
        sums++;
    }
}

/* sums = the rows [begin, end), of which there are at most SUM_BLOCK. */
INLINE void sum_block(vec *sums, row_list list, int64_t begin, int64_t end) {
    if (begin == end)
        memset(sums, 0, vectors_in(list.width) * sizeof(vec));
    for (int64_t first = begin; first < end; first += ROWS_AT_ONCE) {
        if (end - first >= ROWS_AT_ONCE) /* with a count that the compiler knows */
            add_group(sums, first == begin, group_at(list, first, first + ROWS_AT_ONCE),
                      list.width);
        else
            add_group(sums, first == begin, group_at(list, first, end), list.width);
    }
}

/* A workspace of this size holds running sums, and then totals in double. */
INLINE size_t row_sum_bytes(int64_t width) {
    return vectors_in(width) * (sizeof(vec) + LANES * sizeof(double));
}

INLINE double *cleared_totals(vec *workspace, int64_t width) {
    return memset(workspace + vectors_in(width), 0, width * sizeof(double));
}

INLINE void add_to_totals(double *totals, const vec *sums, int64_t width) {
    for (int64_t column = 0; column < width; column++)
        totals[column] += ((const real *)sums)[column];
}

INLINE void totals_to_sums(vec *sums, const double *totals, int64_t width) {
    for (int64_t column = 0; column < width; column++)
        ((real *)sums)[column] = (real)totals[column];
}

INLINE void store_group(elem *out, const elem *plus, row_group group, int64_t width) {
    enum { LINE = 64 / sizeof(elem) };
    int64_t left = 0;
    for (; left + LINE <= width; left += LINE) { /* so that each line is prefetched only once */
        __builtin_prefetch(ahead_of(out + left), 1);
        UNROLL
        for (int64_t column = left; column < left + LINE; column += LANES) {
            vec sum = sum_of_group(group, column, LANES, column == left);
            store(out + column, plus ? sum + load(plus + column, LANES) : sum, LANES);
        }
    }
    for (int64_t column = left, n = width - left; n > 0; column += LANES, n -= LANES) {
        vec sum = sum_of_group(group, column, n, true);
        stream_out(out + column, plus ? sum + load(plus + column, n) : sum, n);
    }
}

/* out = plus + the rows [begin, end), rounded once. `plus` may be NULL or `out`. */
INLINE void sum_rows(elem *out, const elem *plus, row_list list, int64_t begin, int64_t end,
                     vec *workspace) {
    if (end > begin && end - begin <= ROWS_AT_ONCE) {
        if (end - begin == ROWS_AT_ONCE) /* with a count that the compiler knows */
            store_group(out, plus, group_at(list, begin, begin + ROWS_AT_ONCE), list.width);
        else
            store_group(out, plus, group_at(list, begin, end), list.width);
        return;
    }
    double *totals = end - begin > SUM_BLOCK ? cleared_totals(workspace, list.width) : NULL;
    do {
        sum_block(workspace, list, begin, smaller(begin + SUM_BLOCK, end));
        if (totals)
            add_to_totals(totals, workspace, list.width);
        begin += SUM_BLOCK;
    } while (begin < end);
    if (totals)
        totals_to_sums(workspace, totals, list.width);
    FOR_LANES (column, n, list.width) {
        vec sum = workspace[column / LANES];
        stream_out(out + column, plus ? sum + load(plus + column, n) : sum, n);
    }
}

#endif
