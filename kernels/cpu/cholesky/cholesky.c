/* The kernels of the Cholesky family. Each runs its recipe from
 * kernels/shared/cholesky_recipes.h on every matrix of a batch.
 *
 * This file copies matrices into the form that the steps work on (see steps.h), copies the
 * results back, and shares the batch among the threads. */
#include "kernels/cpu/cholesky/steps.h"

#include <stdatomic.h>

/* ---- Copying matrices in and out ---- */

/* Short rows lie end to end, so that a whole matrix is copied in one loop. Long rows are an odd
 * number of vectors apart, or a column would map to only a few sets of the cache. */
INLINE bool has_short_rows(int64_t n_columns) {
    return n_columns < 2 * LANES;
}

static int64_t room_bytes(bool in_lanes, int64_t n_rows, int64_t n_columns) {
    if (!in_lanes)
        return round_up(n_rows * n_columns * (int64_t)sizeof(real), VECTOR_BYTES);
    return n_rows * (has_short_rows(n_columns) ? n_columns : n_columns | 1) * VECTOR_BYTES;
}

static matrix room_for(linalg_context *ctx, const elem *result, int64_t n_rows, int64_t n_columns,
                       matrix_part part) {
    if (ELEM_IS_REAL && !ctx->in_lanes && result)
        return only(part, row_major(result + ctx->first * n_rows * n_columns, n_rows, n_columns,
                                    sizeof(real)));
    matrix m = only(
        part, row_major(ctx->room, n_rows, n_columns, ctx->in_lanes ? sizeof(vec) : sizeof(real)));
    m.down = ctx->in_lanes ? room_bytes(true, 1, n_columns) : m.down;
    ctx->room += room_bytes(ctx->in_lanes, n_rows, n_columns);
    return m;
}

/* `count` entries of each matrix, the matrices being `size` apart. Spare lanes repeat the last. */
INLINE void interleave(vec *to, const elem *from, int64_t count, int64_t size, int64_t n_matrices) {
    FOR_LANES (i, n, count) {
        vec block[LANES];
        const elem *source = from + i;
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            block[lane] = load(source, n);
            __builtin_prefetch((const void *)((uintptr_t)source + LANES * size * sizeof(elem)), 0,
                               2);
            source += lane + 1 < n_matrices ? size : 0;
        }
        transpose(block);
        UNROLL
        for (int r = 0; r < LANES; r++)
            if (r < n)
                to[i + r] = block[r];
    }
}

/* Only the vectors that reach into [first, limit) are read; the rest of the run is 0. */
INLINE void deinterleave(elem *to, const vec *from, int64_t count, int64_t first, int64_t limit,
                         int64_t size, int64_t n_matrices) {
    FOR_LANES (i, n, count) {
        vec block[LANES] = {0};
        if (i + LANES > first && i < limit) {
            UNROLL
            for (int r = 0; r < LANES; r++)
                block[r] = i + r >= first && i + r < limit ? from[i + r] : splat(0);
            transpose(block);
        }
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            if (lane < n_matrices) {
                __builtin_prefetch(
                    (const void *)((uintptr_t)(to + i) + (lane + LANES) * size * sizeof(elem)), 1,
                    2);
                store(to + lane * size + i, block[lane], n);
            }
    }
}

typedef struct {
    matrix m;
    elem *tensor;
} move_job;

TASK(read_rows, move_job) {
    for (int64_t i = begin; i < end; i++) {
        int64_t first = first_column(job.m, i);
        widen_elems(place_in(job.m, i, first), job.tensor + i * job.m.n_columns + first,
                    column_limit(job.m, i) - first);
    }
}

TASK(write_rows, move_job) {
    for (int64_t i = begin; i < end; i++) {
        int64_t first = first_column(job.m, i), limit = column_limit(job.m, i);
        elem *row = job.tensor + i * job.m.n_columns;
        if (!ELEM_IS_REAL)
            round_reals(row + first, place_in(job.m, i, first), limit - first);
        zero_elems(row, first);
        zero_elems(row + limit, job.m.n_columns - limit);
    }
}

static void read_in(linalg_context *ctx, matrix m, const elem *tensor) {
    int64_t size = m.n_rows * m.n_columns;
    tensor += ctx->first * size;
    if (!ctx->in_lanes) {
        run_parts(ctx, read_rows, &(move_job){.m = m, .tensor = (elem *)tensor}, m.n_rows,
                  rows_per_task(m.n_columns));
        return;
    }
    m = has_short_rows(m.n_columns) ? row_major(m.at, 1, size, sizeof(vec)) : m;
    for (int64_t i = 0; i < m.n_rows; i++) {
        int64_t first = first_column(m, i) / LANES * LANES,
                limit = smaller(round_up(column_limit(m, i), LANES), m.n_columns);
        interleave(place_in(m, i, first), tensor + i * m.n_columns + first, limit - first, size,
                   ctx->n_matrices);
    }
}

static void write_out(linalg_context *ctx, elem *result, matrix m) {
    int64_t size = m.n_rows * m.n_columns;
    result += ctx->first * size;
    if (!ctx->in_lanes) {
        if (!ELEM_IS_REAL || m.part != WHOLE)
            run_parts(ctx, write_rows, &(move_job){.m = m, .tensor = result}, m.n_rows,
                      rows_per_task(m.n_columns));
        return;
    }
    if (has_short_rows(m.n_columns) && m.part != WHOLE)
        fill(ctx, outside_of(m), 0);
    m = has_short_rows(m.n_columns) ? row_major(m.at, 1, size, sizeof(vec)) : m;
    for (int64_t i = 0; i < m.n_rows; i++)
        deinterleave(result + i * m.n_columns, place_in(m, i, 0), m.n_columns, first_column(m, i),
                     column_limit(m, i), size, ctx->n_matrices);
}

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

/* ---- A batch ---- */

typedef struct {
    void (*recipe)(linalg_context *ctx, const void *frame);
    const void *frame;
    recipe_needs needs;
    linalg_context ctx;
    _Atomic int64_t *first_fault; /* as a row of all the matrices together */
} batch_job;

TASK(run_on_groups, batch_job) {
    for (int64_t group = begin; group < end && !is_stopped(&job.ctx); group++) {
        linalg_context ctx = job.ctx;
        ctx.first = group * lanes_of(&ctx);
        ctx.n_matrices = smaller(lanes_of(&ctx), job.needs.batch - ctx.first);
        ctx.room = workspace;
        job.recipe(&ctx, job.frame);
        if (job.needs.info)
            memcpy(job.needs.info + ctx.first, ctx.failures, ctx.n_matrices * sizeof(int32_t));
        for (int64_t lane = has_failed(&ctx) ? 0 : LANES; lane < ctx.n_matrices; lane++) {
            int64_t fault = (ctx.first + lane) * job.needs.n + ctx.failures[lane] - 1,
                    seen = *job.first_fault;
            while (ctx.failures[lane] && fault < seen &&
                   !atomic_compare_exchange_weak(job.first_fault, &seen, fault)) {
            }
        }
    }
}

static int64_t room_for_all(recipe_needs needs, bool in_lanes) {
    int64_t sides = room_bytes(in_lanes, needs.n, needs.k);
    int64_t operands =
        needs.n_squares * room_bytes(in_lanes, needs.n, needs.n) + needs.n_sides * sides;
    return (ELEM_IS_REAL && !in_lanes ? 0 : operands) + needs.n_spare_sides * sides +
           needs.n_spare_squares * room_bytes(in_lanes, needs.n, needs.n) + VECTOR_BYTES;
}

/* Whether to interleave the matrices. That costs the same however many lanes are idle, so a small
 * batch is interleaved only if its matrices are tiny. The interleaved copies must also fit the L2
 * cache. The choice depends on the shape alone, so that the bits do not change with the threads. */
static bool suits_lanes(recipe_needs needs) {
    enum { CACHE_BYTES = 1 << 20 };
    int64_t n_idle = round_up(needs.batch, LANES) - needs.batch,
            most = 16 + (MOST_IN_LANES - 16) * needs.batch / (needs.batch + 2 * n_idle);
    return needs.n <= most && needs.k <= 16 + most / 4 && room_for_all(needs, true) <= CACHE_BYTES;
}

static lops_status run_recipe(void (*recipe)(linalg_context *, const void *), const void *frame,
                              recipe_needs needs, lops_env *env) {
    _Atomic int64_t first_fault = INT64_MAX;
    batch_job job = {.recipe = recipe,
                     .frame = frame,
                     .needs = needs,
                     .ctx = {.in_lanes = suits_lanes(needs), .env = env},
                     .first_fault = &first_fault};
    if (!job.ctx.in_lanes)
        TRY(prepare_openblas(&job.ctx.blas));
    int64_t n_groups = divide_up(needs.batch, lanes_of(&job.ctx)),
            bytes = room_for_all(needs, job.ctx.in_lanes);
    bool is_large = !job.ctx.in_lanes && needs.n * (needs.n + needs.k) >= 128 * 128;
    bool has_own_threads = is_large && job.ctx.blas->get_num_threads() > 1;
    /* Giving each thread whole matrices needs no synchronisation. Large matrices that do not divide
     * evenly among the threads come last, with all the threads working on each. */
    int64_t n_shared = has_own_threads                             ? n_groups
                       : is_large && n_groups < 8 * env->n_threads ? n_groups % env->n_threads
                                                                   : 0;
    TRY(PARALLEL(env, run_on_groups, &job, n_groups - n_shared,
                 rows_per_task((needs.n + 2) * (needs.n + needs.k) * lanes_of(&job.ctx)), bytes));
    if (n_shared) {
        void *room = env->scratch(env, bytes, 1);
        if (!room)
            return LOPS_ERROR_MEMORY;
        TRY(prepare_openblas(&job.ctx.blas));
        job.ctx.threads = has_own_threads ? NULL : env;
        run_on_groups(&job, n_groups - n_shared, n_groups, room);
    }
    if (!needs.message || first_fault == INT64_MAX)
        return LOPS_OK;
    return env->fail(env, LOPS_ERROR_LINALG, needs.message, first_fault / needs.n,
                     first_fault % needs.n);
}

#define STEPS(name, type, ...) static void name(linalg_context *ctx, type frame, ##__VA_ARGS__)
#define RECIPE(op, ...)                                                                            \
    STEPS(op##_steps, op##_frame);                                                                 \
    static void op##_recipe(linalg_context *ctx, const void *frame) {                              \
        op##_steps(ctx, *(const op##_frame *)frame);                                               \
    }                                                                                              \
    static recipe_needs op##_needs(op##_frame frame) {                                             \
        recipe_needs needs = __VA_ARGS__;                                                          \
        needs.batch = frame.batch;                                                                 \
        needs.n = frame.n;                                                                         \
        return needs;                                                                              \
    }                                                                                              \
    KERNEL(op) {                                                                                   \
        return run_recipe(op##_recipe, frame, op##_needs(*frame), env);                            \
    }                                                                                              \
    STEPS(op##_steps, op##_frame)

#include "kernels/shared/cholesky_recipes.h"
