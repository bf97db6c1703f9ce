/* The steps that treat each entry of a matrix by itself. */
#include "kernels/cpu/cholesky/microtile.h"

typedef struct {
    matrix to, from;
    real number;
} entries_job;

/* Turns both so that the rows of the first run along memory. */
static entries_job along_memory(matrix to, matrix from, double number) {
    bool flips = to.across > to.down && to.n_rows > 1;
    return (entries_job){
        .to = transposed_if(flips, to), .from = transposed_if(flips, from), .number = (real)number};
}

TASK(fill_rows, entries_job) {
    for (int64_t i = begin; i < end; i++)
        FOR_LANES (j, n, column_limit(job.to, i) - first_column(job.to, i))
            store_reals(place_in(job.to, i, first_column(job.to, i) + j), splat(job.number), n);
}

static void fill_where(linalg_context *ctx, matrix m, double value, ivec where) {
    if (!ctx->in_lanes) {
        entries_job job = along_memory(m, m, value);
        run_parts(ctx, fill_rows, &job, job.to.n_rows, rows_per_task(job.to.n_columns));
        return;
    }
    for (int64_t i = 0; i < m.n_rows; i++)
        for (int64_t j = first_column(m, i); j < column_limit(m, i); j++)
            VECTOR_AT(m, i, j) = pick(where, splat((real)value), VECTOR_AT(m, i, j));
}

void fill(linalg_context *ctx, matrix m, double value) {
    fill_where(ctx, m, value, splat_int(-1));
}

bool has_failed(linalg_context *ctx) {
    int32_t any = 0;
    for (int64_t lane = 0; lane < LANES; lane++)
        any |= ctx->failures[lane];
    return any;
}

void fill_if_failed(linalg_context *ctx, matrix m, double value) {
    if (has_failed(ctx))
        fill_where(ctx, m, value, load_int32s(ctx->failures, LANES) != 0);
}

TASK(assign_rows, entries_job) {
    for (int64_t i = begin; i < end; i++) {
        int64_t first = first_column(job.to, i);
        FOR_LANES (j, n, column_limit(job.to, i) - first)
            store_reals(place_in(job.to, i, first + j),
                        job.number * load_reals(place_in(job.from, i, first + j), n), n);
    }
}

TASK(assign_transposing, entries_job) {
    int64_t first = first_column(job.to, begin);
    FOR_LANES (j, n_columns, column_limit(job.to, end - 1) - first)
        FOR_LANES (i, n_rows, end - begin) {
            vec block[LANES];
            load_transposed(block, place_in(job.from, begin + i, first + j), job.from.across,
                            n_columns, n_rows, false);
            UNROLL
            for (int r = 0; r < LANES; r++)
                if (r < n_rows)
                    store_reals(place_in(job.to, begin + i + r, first + j), job.number * block[r],
                                n_columns);
        }
}

void assign(linalg_context *ctx, matrix to, double factor, matrix from) {
    if (!ctx->in_lanes) {
        entries_job job = along_memory(to, from, factor);
        bool transposes = job.from.across != sizeof(real);
        run_parts(ctx, transposes ? assign_transposing : assign_rows, &job, job.to.n_rows,
                  round_up(rows_per_task(job.to.n_columns), 2 * LANES));
        return;
    }
    for (int64_t i = 0; i < to.n_rows; i++)
        for (int64_t j = first_column(to, i); j < column_limit(to, i); j++)
            VECTOR_AT(to, i, j) = (real)factor * VECTOR_AT(from, i, j);
}

void fail_on_diagonal(linalg_context *ctx, matrix T, double value) {
    ivec failures = splat_int(0);
    for (int64_t i = T.n_rows - 1; i >= 0; i--) {
        vec entry = spread(T, i, i, ctx->in_lanes);
        failures = pick_int(isnan(value) ? entry != entry : entry == (real)value, splat_int(i + 1),
                            failures);
    }
    store_int32s(ctx->failures, failures, LANES);
}

bool can_grow(linalg_context *ctx, matrix added) {
    for (int64_t lane = 0; lane < lanes_of(ctx); lane++)
        if (ctx->failures[lane] && is_growing((&REAL_AT(added, 0, 0))[lane]))
            return true;
    return false;
}

/* A matrix that has not failed keeps its amount, and so comes out the same again. */
void add_jitter(linalg_context *ctx, matrix A, matrix added, double factor) {
    for (int64_t lane = 0; lane < lanes_of(ctx); lane++) {
        double mean = 0;
        for (int64_t i = 0; i < A.n_rows; i++)
            mean += (&REAL_AT(A, i, i))[lane] / (double)A.n_rows;
        real *amount = &REAL_AT(added, 0, 0) + lane;
        *amount = ctx->failures[lane] ? (real)jitter_amount(factor, mean, sizeof(real)) : *amount;
        for (int64_t i = 0; i < A.n_rows; i++)
            (&REAL_AT(A, i, i))[lane] += *amount;
        ctx->failures[lane] = 0;
    }
}
