/* The steps that copy a recipe's operands into the form that the other steps work on (see steps.h),
 * and its results back. That form depends on the sizes alone, so a tensor's layout changes no bit.
 */
#ifndef CPU_CHOLESKY_OPERANDS_H
#define CPU_CHOLESKY_OPERANDS_H

#include "kernels/cpu/cholesky/steps.h"

/* ---- Tensors ---- */

INLINE lops_matrices dense_matrices(const elem *tensor, int64_t n_rows, int64_t n_columns) {
    return (lops_matrices){.first = (char *)tensor,
                           .next = n_rows * n_columns * (int64_t)sizeof(elem),
                           .down = n_columns * (int64_t)sizeof(elem),
                           .across = sizeof(elem)};
}

INLINE lops_matrices strided_matrices(const lops_matrices *tensor, int64_t n_rows,
                                      int64_t n_columns) {
    return *tensor;
}

/* Of either kind of field in a frame. */
#define MATRICES_OF(tensor, n_rows, n_columns)                                                     \
    _Generic(tensor,                                                                               \
        strided_elem *: strided_matrices,                                                          \
        const strided_elem *: strided_matrices,                                                    \
        default: dense_matrices)(tensor, n_rows, n_columns)

/* The part of a tensor that `m` stands for. In lanes, that of the first lane. */
INLINE matrix counterpart_of(const linalg_context *ctx, matrix m, lops_matrices tensor) {
    int64_t left = m.part == WHOLE ? ctx->left : 0;
    m.at = tensor.first + ctx->first * tensor.next + left * tensor.across;
    m.down = tensor.down;
    m.across = tensor.across;
    return m;
}

INLINE bool lies_by_rows(matrix stored) {
    return stored.across == sizeof(elem);
}

/* ---- Room ---- */

/* Short rows lie end to end, so that a whole matrix is copied in one loop. Long rows are an odd
 * number of vectors apart, or a column would map to only a few sets of the cache. */
INLINE bool has_short_rows(int64_t n_columns) {
    return n_columns < 2 * LANES;
}

static int64_t row_bytes(bool in_lanes, int64_t n_columns) {
    int64_t bytes = n_columns * (int64_t)(in_lanes ? sizeof(vec) : sizeof(real));
    return has_short_rows(n_columns) ? bytes : (divide_up(bytes, VECTOR_BYTES) | 1) * VECTOR_BYTES;
}

static int64_t room_bytes(bool in_lanes, int64_t n_rows, int64_t n_columns) {
    return round_up(n_rows * row_bytes(in_lanes, n_columns), VECTOR_BYTES);
}

/* The tensor's own memory if it has the right form. */
static matrix room_for_matrices(linalg_context *ctx, lops_matrices tensor, int64_t n_rows,
                                int64_t n_columns, matrix_part part) {
    int64_t width = part == WHOLE && ctx->width ? ctx->width : n_columns;
    matrix m = {.at = ctx->room,
                .n_rows = n_rows,
                .n_columns = width,
                .down = row_bytes(ctx->in_lanes, width),
                .across = ctx->in_lanes ? sizeof(vec) : sizeof(real),
                .part = part};
    if (ELEM_IS_REAL && !ctx->in_lanes && tensor.first && tensor.across == m.across &&
        tensor.down == n_columns * m.across)
        return counterpart_of(ctx, m, tensor);
    ctx->room += room_bytes(ctx->in_lanes, n_rows, width);
    return m;
}

/* ---- In lanes ---- */

typedef struct {
    matrix m, stored;
    int64_t next; /* bytes from one lane's stored matrix to the next one's */
} copy_job;

/* Turns both so that the stored rows run along memory, and joins short rows into one. */
INLINE copy_job in_runs(copy_job job) {
    int64_t n_rows = job.m.n_rows, n_columns = job.m.n_columns;
    if (!lies_by_rows(job.stored)) {
        job.m = transposed(job.m);
        job.stored = transposed(job.stored);
    } else if (has_short_rows(n_columns) && job.stored.down == n_columns * job.stored.across) {
        job.m = row_major(job.m.at, 1, n_rows * n_columns, sizeof(vec));
    }
    return job;
}

/* The vectors of a row that reach into its part. Spare lanes repeat the last matrix. */
INLINE void interleave(copy_job job, int64_t row, int64_t n_matrices) {
    int64_t first = first_column(job.m, row) / LANES * LANES,
            limit = smaller(round_up(column_limit(job.m, row), LANES), job.m.n_columns);
    FOR_LANES (j, n, limit - first) {
        vec block[LANES];
        const char *source = place_in(job.stored, row, first + j);
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            block[lane] = load((const elem *)source, n);
            __builtin_prefetch((const void *)((uintptr_t)source + LANES * job.next), 0, 2);
            source += lane + 1 < n_matrices ? job.next : 0;
        }
        transpose(block);
        UNROLL
        for (int r = 0; r < LANES; r++)
            if (r < n)
                *(vec *)place_in(job.m, row, first + j + r) = block[r];
    }
}

/* What lies outside the part is not read, and becomes 0. */
INLINE void deinterleave(copy_job job, int64_t row, int64_t n_matrices) {
    int64_t first = first_column(job.m, row), limit = column_limit(job.m, row);
    FOR_LANES (j, n, job.m.n_columns) {
        vec block[LANES] = {0};
        if (j + LANES > first && j < limit) {
            UNROLL
            for (int r = 0; r < LANES; r++)
                block[r] = j + r >= first && j + r < limit ? *(vec *)place_in(job.m, row, j + r)
                                                           : splat(0);
            transpose(block);
        }
        char *to = place_in(job.stored, row, j);
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            if (lane < n_matrices) {
                __builtin_prefetch((const void *)((uintptr_t)to + (lane + LANES) * job.next), 1, 2);
                store((elem *)(to + lane * job.next), block[lane], n);
            }
    }
}

/* ---- One matrix ---- */

TASK(read_rows, copy_job) {
    for (int64_t i = begin; i < end; i++) {
        int64_t first = first_column(job.m, i);
        widen_elems(place_in(job.m, i, first), place_in(job.stored, i, first),
                    column_limit(job.m, i) - first);
    }
}

TASK(write_rows, copy_job) {
    for (int64_t i = begin; i < end; i++) {
        int64_t first = first_column(job.m, i), limit = column_limit(job.m, i);
        elem *row = place_in(job.stored, i, 0);
        if (job.m.at != job.stored.at)
            round_reals(row + first, place_in(job.m, i, first), limit - first);
        zero_elems(row, first);
        zero_elems(row + limit, job.m.n_columns - limit);
    }
}

/* The same rows of a matrix that is stored by columns, in squares that are transposed in registers.
 * Some entries outside a triangle come along. */
TASK(read_columns, copy_job) {
    int64_t first = first_column(job.m, begin);
    FOR_LANES (j, n_columns, column_limit(job.m, end - 1) - first)
        FOR_LANES (i, n_rows, end - begin) {
            vec block[LANES];
            load_transposed(block, place_in(job.stored, begin + i, first + j), job.stored.across,
                            n_columns, n_rows, true);
            UNROLL
            for (int r = 0; r < LANES; r++)
                if (r < n_rows)
                    store_reals(place_in(job.m, begin + i + r, first + j), block[r], n_columns);
        }
}

TASK(write_columns, copy_job) {
    assert(job.m.part == WHOLE);
    FOR_LANES (j, n_columns, job.m.n_columns)
        FOR_LANES (i, n_rows, end - begin) {
            vec block[LANES];
            load_transposed(block, place_in(job.m, begin + i, j), job.m.down, n_rows, n_columns,
                            false);
            UNROLL
            for (int r = 0; r < LANES; r++)
                if (r < n_columns)
                    store(place_in(job.stored, begin + i, j + r), block[r], n_rows);
        }
}

/* Columns that lie end to end, and are too short for a transposition in registers. The compiler
 * makes vector code of each constant height. */
INLINE void move_short_columns(real *restrict rows, int64_t down, real *restrict columns,
                               int64_t width, const int height, const bool moves_out) {
    for (int64_t j = 0; j < width; j++)
        UNROLL
    for (int i = 0; i < height; i++)
        if (moves_out)
            columns[j * height + i] = rows[i * down + j];
        else
            rows[i * down + j] = columns[j * height + i];
}

INLINE bool moves_short_columns(copy_job job, const bool moves_out) {
    int64_t height = job.m.n_rows;
    if (!ELEM_IS_REAL || job.m.part != WHOLE || height < 2 || height > ROW_LEAF ||
        job.stored.down != sizeof(elem) || job.stored.across != height * job.stored.down)
        return false;
    UNROLL
    for (int each = 2; each <= ROW_LEAF; each++)
        if (each == height)
            move_short_columns(place_in(job.m, 0, 0), job.m.down / (int64_t)sizeof(real),
                               place_in(job.stored, 0, 0), job.m.n_columns, each, moves_out);
    return true;
}

/* Columns are cut into pieces of several cache lines. */
static void copy_plainly(linalg_context *ctx, lops_task *by_rows, lops_task *by_columns,
                         copy_job job) {
    if (job.m.n_columns == 1 && job.stored.down == sizeof(elem)) { /* as one row */
        job.m = transposed(job.m);
        job.stored = transposed(job.stored);
    }
    int64_t grain = rows_per_task(job.m.n_columns);
    if (lies_by_rows(job.stored))
        run_parts(ctx, by_rows, &job, job.m.n_rows, grain);
    else
        run_parts(ctx, by_columns, &job, job.m.n_rows, round_up(grain, 32));
}

/* ---- The steps ---- */

static void read_matrices(linalg_context *ctx, matrix m, lops_matrices tensor) {
    copy_job job = {.m = m, .stored = counterpart_of(ctx, m, tensor), .next = tensor.next};
    if (!ctx->in_lanes) {
        if (!moves_short_columns(job, false))
            copy_plainly(ctx, read_rows, read_columns, job);
        return;
    }
    job = in_runs(job);
    for (int64_t row = 0; row < job.m.n_rows; row++)
        interleave(job, row, ctx->n_matrices);
}

static void write_matrices(linalg_context *ctx, lops_matrices result, matrix m) {
    copy_job job = {.m = m, .stored = counterpart_of(ctx, m, result), .next = result.next};
    if (!ctx->in_lanes) {
        if ((m.at != job.stored.at || m.part != WHOLE) && !moves_short_columns(job, true))
            copy_plainly(ctx, write_rows, write_columns, job);
        return;
    }
    job = in_runs(job);
    if (job.m.part == WHOLE && m.part != WHOLE) /* its rows were joined */
        fill(ctx, outside_of(m), 0);
    for (int64_t row = 0; row < job.m.n_rows; row++)
        deinterleave(job, row, ctx->n_matrices);
}

#define room_for(ctx, result, n_rows, n_columns, part)                                             \
    room_for_matrices(ctx, MATRICES_OF(result, n_rows, n_columns), n_rows, n_columns, part)
#define read_in(ctx, m, tensor)                                                                    \
    read_matrices(ctx, m, MATRICES_OF(tensor, (m).n_rows, (m).n_columns))
#define write_out(ctx, result, m)                                                                  \
    write_matrices(ctx, MATRICES_OF(result, (m).n_rows, (m).n_columns), m)

static void write_state(linalg_context *ctx, real *state, matrix m) {
    memcpy(state + ctx->first, m.at, ctx->n_matrices * sizeof(real));
}

static matrix borrow(linalg_context *ctx, const elem *tensor, int64_t n_rows, int64_t n_columns,
                     matrix_part part) {
    matrix m = room_for(ctx, tensor, n_rows, n_columns, part);
    if (!ELEM_IS_REAL || ctx->in_lanes)
        read_in(ctx, m, tensor);
    return m;
}

#endif
