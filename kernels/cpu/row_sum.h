/* Sums of rows. Each row is read once, from end to end, which is what the prefetcher follows. */
#ifndef CPU_ROW_SUM_H
#define CPU_ROW_SUM_H

#include "kernels/cpu/kernel.h"

/* Up to this many rows are summed in the arithmetic type, and sums of such blocks in double. */
enum { SUM_BLOCK = 128, ROWS_AT_ONCE = 4, PICKS_AHEAD = 8 };

/* Row i starts at base + picks[i]*stride, or at base + i*stride without picks. */
typedef struct {
    const elem *base;
    const int64_t *picks;
    int64_t stride, width;
    int64_t n_picks; /* how far it is safe to look ahead */
} row_list;

/* One to ROWS_AT_ONCE rows, which share a trip through the running sums. */
typedef struct {
    const elem *rows[ROWS_AT_ONCE], *upcoming[ROWS_AT_ONCE];
    int64_t count;
} row_group;

INLINE row_group group_at(row_list list, int64_t first, int64_t end) {
    row_group group = {.count = smaller(end - first, ROWS_AT_ONCE)};
    UNROLL
    for (int r = 0; r < ROWS_AT_ONCE; r++) {
        int64_t i = smaller(first + r, end - 1);
        group.rows[r] = list.base + (list.picks ? list.picks[i] : i) * list.stride;
        group.upcoming[r] =
            list.picks
                ? list.base + list.picks[smaller(i + PICKS_AHEAD, list.n_picks - 1)] * list.stride
                : ahead_of(group.rows[r]);
    }
    return group;
}

INLINE vec load_from_group(row_group group, int r, int64_t column, int64_t n) {
    __builtin_prefetch(group.upcoming[r] + column);
    return load(group.rows[r] + column, n);
}

INLINE vec sum_of_group(row_group group, int64_t column, int64_t n) {
    vec sum = load_from_group(group, 0, column, n);
    UNROLL
    for (int r = 1; r < ROWS_AT_ONCE; r++)
        if (r < group.count)
            sum += load_from_group(group, r, column, n);
    return sum;
}

/* sums = the rows [begin, end), of which there are at most SUM_BLOCK. */
INLINE void sum_block(vec *sums, row_list list, int64_t begin, int64_t end) {
    if (begin == end)
        memset(sums, 0, vectors_in(list.width) * sizeof(vec));
    for (int64_t first = begin; first < end; first += ROWS_AT_ONCE) {
        row_group group = group_at(list, first, end);
        vec *sum = sums;
        FOR_LANES (column, n, list.width) {
            vec added = sum_of_group(group, column, n);
            *sum = first == begin ? added : *sum + added;
            sum++;
        }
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

/* out = plus + the rows [begin, end), rounded once. `plus` may be NULL or `out`. */
INLINE void sum_rows(elem *out, const elem *plus, row_list list, int64_t begin, int64_t end,
                     vec *workspace) {
    if (end > begin && end - begin <= ROWS_AT_ONCE) {
        row_group group = group_at(list, begin, end);
        FOR_LANES (column, n, list.width) {
            vec sum = sum_of_group(group, column, n);
            stream_out(out + column, plus ? sum + load(plus + column, n) : sum, n);
        }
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
