/* The kernels of the Cholesky family. Each runs its recipe from
 * kernels/shared/cholesky_recipes.h on every matrix of a batch.
 *
 * This file chooses the form that the steps work on (see steps.h), and shares the batch among the
 * threads. */
#include "kernels/cpu/cholesky/microtile.h"
#include "kernels/cpu/cholesky/operands.h"
#include "kernels/cpu/product/split_matmul.h"

#include <stdatomic.h>

typedef struct {
    void (*recipe)(linalg_context *ctx, const void *frame);
    const void *frame;
    recipe_needs needs;
    linalg_context ctx;
    int64_t n_stripes;            /* of each matrix's right-hand sides */
    _Atomic int64_t *first_fault; /* as a row of all the matrices together */
} batch_job;

/* In whole strips, and nearly equal. */
static int64_t start_of_stripe(int64_t stripe, int64_t n_stripes, int64_t k) {
    return stripe == n_stripes ? k : k / STRIP * stripe / n_stripes * STRIP;
}

/* A group is the matrices that fill the lanes, or a plain matrix, or one stripe of its sides. */
TASK(run_on_groups, batch_job) {
    for (int64_t group = begin; group < end && !is_stopped(&job.ctx); group++) {
        linalg_context ctx = job.ctx;
        ctx.first = group / job.n_stripes * lanes_of(&ctx);
        ctx.n_matrices = smaller(lanes_of(&ctx), job.needs.batch - ctx.first);
        ctx.splitting_room = workspace;
        ctx.room = (char *)workspace + ctx.splitting_bytes;
        if (job.needs.has_stripes) {
            int64_t stripe = group % job.n_stripes;
            ctx.left = start_of_stripe(stripe, job.n_stripes, job.needs.k);
            ctx.width = start_of_stripe(stripe + 1, job.n_stripes, job.needs.k) - ctx.left;
        }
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
    if (ELEM_IS_REAL && !in_lanes) /* only a result that lies by columns needs a copy */
        operands = needs.has_stripes ? sides : 0;
    return operands + needs.n_spare_sides * sides +
           needs.n_spare_squares * room_bytes(in_lanes, needs.n, needs.n) + VECTOR_BYTES;
}

static bool solves_one_column(recipe_needs needs) {
    return needs.has_stripes && needs.k == 1;
}

/* Whether to interleave the matrices. That costs the same however many lanes are idle, so a small
 * batch is interleaved only if its matrices are tiny. The interleaved copies must also fit the L2
 * cache. The choice depends on the shape alone, so that the bits do not change with the threads. */
static bool suits_lanes(recipe_needs needs) {
    enum { CACHE_BYTES = 1 << 20 };
    /* A plain matrix has leaves of its own for the factor, and for a solve with one column. */
    int64_t alone = solves_one_column(needs) || (needs.n_squares == 1 && needs.k == 0) ? 8 : 16,
            when_full = solves_one_column(needs) ? 32 : MOST_IN_LANES;
    int64_t n_idle = round_up(needs.batch, LANES) - needs.batch,
            most = alone + (when_full - alone) * needs.batch / (needs.batch + 2 * n_idle);
    return needs.n <= most && needs.k <= 16 + most / 4 && room_for_all(needs, true) <= CACHE_BYTES;
}

/* A stripe stays in cache from the copy in to the copy out, and is wide enough to repay reading the
 * triangle again. Stripes are equal work, so an odd number of them would leave a thread idle. */
static int64_t count_stripes(recipe_needs needs) {
    enum { WIDTH = 256, ELEMENTS = 8192, LEAST_WORK = 1 << 17 };
    int64_t n = larger(needs.n, 1), count = divide_up(needs.k, larger(WIDTH, ELEMENTS / n));
    bool is_worth_sharing = needs.k >= 2 * STRIP && n * needs.k >= LEAST_WORK / n;
    return count + (is_worth_sharing && needs.batch * count % 2);
}

static lops_status run_recipe(void (*recipe)(linalg_context *, const void *), const void *frame,
                              recipe_needs needs, lops_env *env) {
    _Atomic int64_t first_fault = INT64_MAX;
    bool in_lanes = suits_lanes(needs), lacks_memory = false;
    batch_job job = {.recipe = recipe,
                     .frame = frame,
                     .needs = needs,
                     .ctx = {.in_lanes = in_lanes, .env = env, .lacks_memory = &lacks_memory},
                     .n_stripes = needs.has_stripes && !in_lanes ? count_stripes(needs) : 1,
                     .first_fault = &first_fault};
    if (!in_lanes)
        TRY(prepare_openblas(&job.ctx.blas));
    if (job.n_stripes > 1) /* from here on, the needs of the widest group */
        needs.k = needs.k / job.n_stripes + 2 * STRIP;
    int64_t side = larger(needs.n, needs.k);
    if (!in_lanes && repays_splitting(needs.n, needs.n, side))
        job.ctx.splitting_bytes = split_matmul_bytes(side, side);
    int64_t n_groups = divide_up(needs.batch, lanes_of(&job.ctx)) * job.n_stripes,
            bytes = job.ctx.splitting_bytes + room_for_all(needs, in_lanes);
    bool is_large = !in_lanes && needs.n * (needs.n + needs.k) >= 128 * 128 &&
                    !(solves_one_column(needs) && needs.n <= COLUMN_LEAF);
    bool has_own_threads = is_large && job.ctx.blas->get_num_threads() > 1;
    /* Giving each thread whole groups needs no synchronisation. Large matrices that do not divide
     * evenly among the threads come last, with all the threads working on each. */
    bool has_leftovers = is_large && job.n_stripes == 1 && n_groups < 8 * env->n_threads;
    int64_t n_shared = has_own_threads ? n_groups : has_leftovers ? n_groups % env->n_threads : 0;
    int64_t work = (needs.n + 2) * (needs.n + needs.k) * lanes_of(&job.ctx);
    int64_t most = rows_per_task(solves_one_column(needs) && !in_lanes ? work / 4 : work),
            n_alone = n_groups - n_shared, n_tasks = divide_up(n_alone, most);
    /* A batch of a few tasks notices an uneven share. */
    int64_t grain = n_tasks > 1
                        ? divide_up(n_alone, round_up(n_tasks, smaller(n_tasks, env->n_threads)))
                        : most;
    TRY(PARALLEL(env, run_on_groups, &job, n_alone, grain, bytes));
    if (n_shared) {
        void *room = env->scratch(env, bytes, 1);
        if (!room)
            return LOPS_ERROR_MEMORY;
        TRY(prepare_openblas(&job.ctx.blas));
        job.ctx.threads = has_own_threads ? NULL : env;
        run_on_groups(&job, n_groups - n_shared, n_groups, room);
        if (lacks_memory)
            return LOPS_ERROR_MEMORY;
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
