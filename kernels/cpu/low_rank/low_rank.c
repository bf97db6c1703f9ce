/* The kernels of incomplete_cholesky and pivoted_cholesky. They set up a factorization for
 * pivoting.c: over the processes' rows for the first, and for each matrix of a batch for the
 * second. */
#include "kernels/cpu/low_rank/pivoting.h"
#include "kernels/shared/semidefinite.h"

/* ---- Kernel matrices ---- */

static lops_status number_rows(factoring *job, int64_t *all_rows, lops_env *env) {
    const lops_collectives *group = env->group;
    struct {
        int64_t count, largest_id;
        uint64_t sum_of_ids;
    } own = {.count = job->q.n, .largest_id = -1}, all = {.count = 0, .largest_id = -1},
      *each = env->scratch(env, group->n_processes, sizeof own);
    if (!each)
        return LOPS_ERROR_MEMORY;
    if ((job->row_ids = group->row_ids) && group->n_row_ids != job->q.n)
        return env->fail(env, LOPS_ERROR_VALUE,
                         "there are %" PRId64 " row_ids, but X has %" PRId64 " rows",
                         group->n_row_ids, job->q.n);
    for (int64_t row = 0; job->row_ids && row < job->q.n; row++) {
        if (job->row_ids[row] < 0)
            return env->fail(env, LOPS_ERROR_VALUE,
                             "row_ids must be at least 0, but row_ids[%" PRId64 "] is not", row);
        own.largest_id = larger(own.largest_id, job->row_ids[row]);
        own.sum_of_ids += job->row_ids[row];
    }
    TRY(env->all_gather(env, &own, each, sizeof own));
    int64_t n_numbered = 0;
    for (int32_t process = 0; process < group->n_processes; process++) {
        job->first_id = process == group->process ? all.count : job->first_id;
        all.count += each[process].count;
        all.largest_id = larger(all.largest_id, each[process].largest_id);
        all.sum_of_ids += each[process].sum_of_ids;
        n_numbered += each[process].largest_id >= 0 ? each[process].count : 0;
    }
    *all_rows = all.count;
    /* Distinct numbers below the count are all of them, which is cheap to check. */
    if (n_numbered &&
        (n_numbered < all.count || (all.largest_id < all.count &&
                                    2 * all.sum_of_ids != (uint64_t)all.count * (all.count - 1))))
        return env->fail(env, LOPS_ERROR_VALUE,
                         "row_ids must give each row of every process a number of its own");
    return LOPS_OK;
}

/* Up to three of the values that have been seen. */
typedef struct {
    int64_t count, values[3];
} distinct_labels;

static void note_labels(distinct_labels *seen, const int64_t *labels, int64_t count) {
    for (int64_t i = 0; i < count && seen->count < 3; i++)
        if ((seen->count < 1 || labels[i] != seen->values[0]) &
            (seen->count < 2 || labels[i] != seen->values[1]))
            seen->values[seen->count++] = labels[i];
}

static lops_status check_labels(const int64_t *labels, int64_t n, lops_env *env) {
    distinct_labels own = {0}, all = {0},
                    *each = env->scratch(env, env->group->n_processes, sizeof own);
    if (!each)
        return LOPS_ERROR_MEMORY;
    note_labels(&own, labels, n);
    TRY(env->all_gather(env, &own, each, sizeof own));
    for (int32_t process = 0; process < env->group->n_processes; process++)
        note_labels(&all, each[process].values, each[process].count);
    return all.count < 3 ? LOPS_OK : env->fail(env, LOPS_ERROR_VALUE, BAD_LABELS);
}

static lops_status check_definite(const factoring *job, lops_env *env) {
    extended largest = shifted(job->largest_diagonal, 2 * job->q.kernel.shift);
    for (int64_t row = 0; row < job->q.n; row++)
        if (exceeds_diagonal(job->q.kernel.function, job->q.X + row * width_of(job),
                             job->H + row * job->max_rank, job->rank, largest))
            return env->fail(env, LOPS_ERROR_VALUE, INDEFINITE_KERNEL);
    return LOPS_OK;
}

KERNEL(incomplete_cholesky) {
    TRY(check_kernel_options(frame->gamma, frame->coef0, env));
    if (frame->labels)
        TRY(check_labels(frame->labels, frame->n, env));
    factoring job = {.q = {.kernel = {.function = KERNEL_FUNCTION(*frame)},
                           .n = frame->n,
                           .X = frame->X,
                           .labels = frame->labels},
                     .max_rank = frame->max_rank,
                     .threshold = frame->threshold,
                     .is_random = frame->pivoting == RANDOM,
                     .seed = frame->seed,
                     .H = frame->H,
                     .pivots = frame->pivots};
    job.q.kernel.is_careful =
        !has_plain_gamma(job.q.kernel.function, sizeof(real) == sizeof(double));
    int64_t all_rows = 0, bad_row = -1;
    TRY(number_rows(&job, &all_rows, env));
    void *room = env->scratch(env, lay_out(&job, all_rows, env->group->n_processes, NULL), 1);
    if (!room)
        return LOPS_ERROR_MEMORY;
    lay_out(&job, all_rows, env->group->n_processes, room);
    lops_status status = factor_in_passes(&job, &bad_row, env);
    *frame->rank = job.rank;
    if (status == LOPS_OK && may_be_indefinite(job.q.kernel.function))
        return check_definite(&job, env);
    return bad_row < 0 ? status : env->fail(env, status, BAD_POINT, bad_row);
}

/* ---- A batch of stored matrices ---- */

typedef struct {
    lops_env env; /* first, so that it leads back here */
    lops_env *whole;
    void *workspace;
} lone_env;

static lops_status run_here(lops_env *env, lops_task *task, const void *job, int64_t n_items,
                            int64_t grain, size_t workspace_bytes) {
    for (int64_t begin = 0; begin < n_items; begin += grain)
        task(job, begin, smaller(begin + grain, n_items), ((lone_env *)env)->workspace);
    return LOPS_OK;
}

static lops_status go_on_unless_cancelled(lops_env *env, int64_t done, int64_t total) {
    lops_env *whole = ((lone_env *)env)->whole;
    return whole->is_cancelled(whole) ? LOPS_ERROR_CANCELLED : LOPS_OK;
}

static double sum_of_squares(const real *h, int64_t count) {
    vec squares = splat(0);
    FOR_LANES (j, n, count)
        squares = mul_add(load_reals(h + j, n), load_reals(h + j, n), squares);
    return sum_lanes(squares)[0];
}

/* Or -1. The factorization has made such a residual 0. */
static int64_t first_negative_row(const factoring *job, const pivoted_cholesky_frame *frame,
                                  int64_t index, extended *room) {
    for (int64_t row = 0; row < frame->n; row++)
        if (job->residuals[row] == 0 &&
            looks_negative(sum_of_squares(job->H + row * frame->max_rank, job->rank),
                           job->q.Q[row * frame->n + row], job->largest_diagonal,
                           sizeof(real) == sizeof(double)) &&
            !is_due_to_rounding(*frame, index, row, room))
            return row;
    return -1;
}

/* The first row of each kind of fault in a matrix, or -1. */
typedef struct {
    int64_t not_finite, negative;
} bad_rows;

typedef struct {
    pivoted_cholesky_frame frame;
    lops_env *env;
    int64_t room_bytes, check_bytes; /* for a factorization, and after that for its check */
    bad_rows *faults;
} stored_job;

static lops_status factor_stored(const stored_job *batch, int64_t index, char *room,
                                 lops_env *env) {
    const pivoted_cholesky_frame *frame = &batch->frame;
    factoring job = {.q = {.kernel = {.function = {.kind = GIVEN}},
                           .n = frame->n,
                           .Q = frame->Q + index * frame->n * frame->n},
                     .max_rank = frame->max_rank,
                     .threshold = frame->threshold,
                     .is_random = frame->pivoting == RANDOM,
                     .seed = frame->seed,
                     .H = frame->H + index * frame->n * frame->max_rank,
                     .pivots = frame->pivots + index * frame->max_rank};
    bad_rows *fault = &batch->faults[index];
    *fault = (bad_rows){.not_finite = -1, .negative = -1};
    lay_out(&job, frame->n, 1, room);
    lops_status status = factor_in_passes(&job, &fault->not_finite, env);
    frame->rank[index] = job.rank;
    if (status == LOPS_OK)
        fault->negative =
            first_negative_row(&job, frame, index, (extended *)(room + batch->room_bytes));
    return fault->not_finite < 0 ? status : LOPS_OK;
}

TASK(factor_each_alone, stored_job) {
    lone_env lone = {.env = *job.env,
                     .whole = job.env,
                     .workspace = (char *)workspace + job.room_bytes + job.check_bytes};
    lone.env.parallel = run_here;
    lone.env.progress = go_on_unless_cancelled;
    for (int64_t index = begin; index < end; index++)
        factor_stored(&job, index, workspace, &lone.env); /* only a cancel can fail it */
}

static lops_status report_faults(const bad_rows *faults, int64_t batch, lops_env *env) {
    for (int64_t index = 0; index < batch; index++)
        if (faults[index].not_finite >= 0)
            return env->fail(env, LOPS_ERROR_VALUE, BAD_MATRIX, index, faults[index].not_finite);
    for (int64_t index = 0; index < batch; index++)
        if (faults[index].negative >= 0)
            return env->fail(env, LOPS_ERROR_LINALG, NOT_SEMIDEFINITE, index,
                             faults[index].negative);
    return LOPS_OK;
}

KERNEL(pivoted_cholesky) {
    factoring sizes = {.q = {.kernel = {.function = {.kind = GIVEN}}, .n = frame->n},
                       .max_rank = frame->max_rank,
                       .is_random = frame->pivoting == RANDOM};
    stored_job job = {.frame = *frame,
                      .env = env,
                      .room_bytes = lay_out(&sizes, frame->n, 1, NULL),
                      .check_bytes = round_up(smaller(frame->max_rank, frame->n) * sizeof(extended),
                                              VECTOR_BYTES),
                      .faults = env->scratch(env, frame->batch, sizeof(bad_rows))};
    if (!job.faults)
        return LOPS_ERROR_MEMORY;
    if (frame->batch >= env->n_threads && frame->n <= 1024) {
        TRY(PARALLEL(env, factor_each_alone, &job, frame->batch,
                     rows_per_task((frame->n + 16) * (frame->n + 16)),
                     job.room_bytes + job.check_bytes + panel_workspace_bytes(&sizes)));
    } else {
        void *room = env->scratch(env, job.room_bytes + job.check_bytes, 1);
        for (int64_t index = 0; index < frame->batch; index++)
            TRY(room ? factor_stored(&job, index, room, env) : LOPS_ERROR_MEMORY);
    }
    return report_faults(job.faults, frame->batch, env);
}
