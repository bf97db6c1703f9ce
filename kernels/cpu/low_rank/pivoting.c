/* Blocked pivoted Cholesky, in one process or several.
 *
 * The textbook method (Fine and Scheinberg, "Efficient SVM Training Using Low-Rank Kernel
 * Representations", 2001) reads all of H for each new column. Here H is read once for a block of
 * columns. A pass takes the rows with the largest residual diagonal as candidates, sends them to
 * every process, and factors only those. A residual never grows, so a candidate that beats the
 * old residual of every other row is the true pivot, and the pass ends when none does. Each
 * process then adds the new columns to its own rows. The pivots are those of the textbook
 * method. Random pivots work the same way, with the urgency of kernels/shared/low_rank.h, which
 * never grows either, in place of the residual. */
#include "kernels/cpu/low_rank/pivoting.h"

#include <stdlib.h>

enum { MOST_CANDIDATES = 480, PANELS_PER_TASK = 16, HEAD_WORDS = 5 };

INLINE int64_t id_of(const factoring *job, int64_t row) {
    return job->row_ids ? job->row_ids[row] : job->first_id + row;
}

INLINE int64_t tag_of(const factoring *job, int64_t row) {
    return job->q.labels ? job->q.labels[row] : row;
}

INLINE int64_t rows_in_panel(const factoring *job, int64_t panel) {
    return smaller(job->q.n - panel * PANEL_WIDTH, PANEL_WIDTH);
}

/* Its columns are PANEL_WIDTH apart. */
INLINE real *row_of_H(const factoring *job, int64_t row) {
    int64_t panel = row / PANEL_WIDTH;
    return (rows_in_panel(job, panel) < PANEL_WIDTH
                ? job->last_panel
                : job->H + panel * PANEL_WIDTH * job->max_rank) +
           row % PANEL_WIDTH;
}

size_t panel_workspace_bytes(const factoring *job) {
    return PANEL_WIDTH *
           (sizeof(int64_t) + larger(width_of(job), job->most_columns) * sizeof(real));
}

static row_panel open_panel(const factoring *job, int64_t panel, void *workspace) {
    int64_t top = panel * PANEL_WIDTH, *tags = workspace;
    row_panel p = {.points = (real *)(tags + PANEL_WIDTH),
                   .H = row_of_H(job, top),
                   .residuals = job->residuals + top,
                   .tags = tags,
                   .budgets = job->is_random ? job->budgets + top : NULL,
                   .scales = job->scales + top};
    for (int64_t lane = 0; lane < PANEL_WIDTH; lane++)
        tags[lane] = tag_of(job, smaller(top + lane, job->q.n - 1));
    if (job->q.X)
        rows_to_lanes(p.points, job->q.X + top * width_of(job), rows_in_panel(job, panel),
                      width_of(job));
    return p;
}

static row_panel candidate_panel(const factoring *job, int64_t panel) {
    int64_t top = panel * PANEL_WIDTH;
    return (row_panel){.points = job->candidates.points + top * width_of(job),
                       .H = job->candidates.H + top * job->most_columns,
                       .residuals = job->candidates.residuals + top,
                       .tags = job->candidates.tags + top,
                       .budgets = job->is_random ? job->candidates.budgets + top : NULL,
                       .scales = job->candidates.scales + top};
}

/* ---- The candidates ---- */

/* At that time into the pass. */
INLINE real priority_of(const factoring *job, const row_panel *rows, int64_t i, double elapsed) {
    real residual = rows->residuals[i];
    if (!job->is_random || residual <= 0)
        return residual;
    return (real)urgency_of(rows->budgets[i], residual * job->block->rate_per_residual, elapsed,
                            sizeof(real) == sizeof(double));
}

TASK(find_priorities, factoring) {
    row_panel all = {.residuals = job.residuals, .budgets = job.budgets};
    for (int64_t row = begin; row < end; row++)
        job.priorities[row] = priority_of(&job, &all, row, 0);
}

static int compare_candidates(const void *a, const void *b) {
    return ranks_before(*(const candidate *)b, *(const candidate *)a) -
           ranks_before(*(const candidate *)a, *(const candidate *)b);
}

/* Leaves the candidates in `best`, in order, and after them the best row outside. */
static lops_status rank_rows(const factoring *job, lops_env *env) {
    int64_t count = job->n_candidates + 1;
    real least = 0;
    if (job->is_random)
        TRY(PARALLEL(env, find_priorities, job, job->n_panels * PANEL_WIDTH, ELEMENTS_PER_TASK / 4,
                     0));
    clear_ranking(job->best, count);
    FOR_LANES (i, n, job->n_panels * PANEL_WIDTH)
        FOR_SET_LANES (lane, load_reals(job->priorities + i, LANES) >= least) {
            offer(job->best, count,
                  (candidate){.key = -job->priorities[i + lane], .index = id_of(job, i + lane)});
            least = isnan(job->best->key) ? 0 : (real)-job->best->key;
        }
    TRY(env->all_gather(env, job->best, job->gathered, (int32_t)(count * sizeof(candidate))));
    finish_ranking(job->gathered, env->group->n_processes, count);
    memcpy(job->best, job->gathered, count * sizeof(candidate));
    for (int64_t slot = 1; slot < count && !isnan(job->best[slot].key); slot++)
        if (job->best[slot].index == job->best[slot - 1].index)
            return env->fail(env, LOPS_ERROR_VALUE,
                             "row_ids must differ, but two rows have %" PRId64,
                             job->best[slot].index);
    return LOPS_OK;
}

static void find_own_candidates(const factoring *job) {
    candidate outside = job->best[job->n_candidates];
    real least = isnan(outside.key) ? 0 : (real)-outside.key;
    memset(job->own_rows, 0xFF, job->n_candidates * sizeof(int64_t));
    FOR_LANES (i, n, job->n_panels * PANEL_WIDTH)
        FOR_SET_LANES (lane, load_reals(job->priorities + i, LANES) >= least) {
            candidate row = {.key = -job->priorities[i + lane], .index = id_of(job, i + lane)};
            const candidate *found =
                ranks_before(row, outside)
                    ? bsearch(&row, job->best, job->n_candidates, sizeof row, compare_candidates)
                    : NULL;
            if (found)
                job->own_rows[found - job->best] = i + lane;
        }
}

INLINE int64_t exchanged_width(const factoring *job) {
    return HEAD_WORDS + width_of(job) + job->rank;
}

/* Each process writes its own candidates and zeros for the rest, so a sum over the processes gives
 * every process all of them. */
TASK(send_candidates, factoring) {
    memset(job.exchanged + begin * exchanged_width(&job), 0,
           (end - begin) * exchanged_width(&job) * sizeof(double));
    for (int64_t slot = begin; slot < end; slot++) {
        int64_t row = job.own_rows[slot];
        double *out = job.exchanged + slot * exchanged_width(&job);
        if (row < 0)
            continue;
        const real *h = row_of_H(&job, row);
        *out++ = (uint32_t)((uint64_t)tag_of(&job, row) >> 32);
        *out++ = (uint32_t)tag_of(&job, row);
        *out++ = job.residuals[row];
        *out++ = job.is_random ? job.budgets[row] : 0;
        *out++ = job.scales[row];
        for (int64_t k = 0; k < width_of(&job); k++)
            *out++ = job.q.X[row * width_of(&job) + k];
        for (int64_t k = 0; k < job.rank; k++)
            *out++ = h[k * PANEL_WIDTH];
    }
}

TASK(receive_candidates, factoring) {
    for (int64_t slot = begin * PANEL_WIDTH; slot < end * PANEL_WIDTH; slot++) {
        row_panel p = candidate_panel(&job, slot / PANEL_WIDTH);
        int64_t lane = slot % PANEL_WIDTH;
        const double *in =
            job.exchanged + smaller(slot, job.n_candidates - 1) * exchanged_width(&job);
        p.residuals[lane] =
            slot < job.n_candidates && !isnan(job.best[slot].key) ? (real)in[2] : CHOSEN;
        if (job.is_random)
            p.budgets[lane] = in[3];
        p.scales[lane] = (real)in[4];
        p.tags[lane] = (int64_t)((uint64_t)in[0] << 32 | (uint64_t)in[1]);
        in += HEAD_WORDS;
        for (int64_t k = 0; k < width_of(&job); k++)
            p.points[k * PANEL_WIDTH + lane] = (real)*in++;
        for (int64_t k = 0; k < job.rank; k++)
            p.H[k * PANEL_WIDTH + lane] = (real)*in++;
    }
}

static lops_status share_candidates(const factoring *job, lops_env *env) {
    int64_t grain = rows_per_task(4 * exchanged_width(job));
    find_own_candidates(job);
    TRY(PARALLEL(env, send_candidates, job, job->n_candidates, grain, 0));
    TRY(env->all_reduce(env, job->exchanged, job->n_candidates * exchanged_width(job), LOPS_SUM));
    return PARALLEL(env, receive_candidates, job, divide_up(job->n_candidates, PANEL_WIDTH),
                    divide_up(grain, PANEL_WIDTH), 0);
}

/* ---- The pivots of a pass ---- */

/* The slot of the next pivot, or -1 if a row that is no candidate may come first. */
static int64_t next_pivot(const factoring *job, double elapsed) {
    candidate winner = job->best[job->n_candidates];
    int64_t found = -1;
    for (int64_t slot = 0; slot < job->n_candidates; slot++) {
        candidate row = {.key = -priority_of(job, &job->candidates, slot, elapsed),
                         .index = job->best[slot].index};
        if (row.key < 0 && !(row.key > winner.key) && ranks_before(row, winner)) {
            winner = row;
            found = slot;
        }
    }
    return found;
}

TASK(extend_candidates, factoring) {
    for (int64_t panel = begin; panel < end; panel++)
        extend_panel(&job.q, candidate_panel(&job, panel), job.block, job.block->count - 1,
                     job.block->count, NULL);
}

/* `own_rows` gets each pivot's row, or -1. */
static lops_status pivot_among_candidates(const factoring *job, int64_t *own_rows, lops_env *env) {
    pivot_block *block = job->block;
    block->first = job->rank;
    block->count = 0;
    double elapsed = 0;
    for (int64_t slot; block->count < smaller(MOST_PIVOTS, job->most_columns - job->rank) &&
                       (slot = next_pivot(job, elapsed)) >= 0;) {
        row_panel p = candidate_panel(job, slot / PANEL_WIDTH);
        int64_t j = block->count++, lane = slot % PANEL_WIDTH;
        for (int64_t k = 0; k < width_of(job); k++)
            block->points[j][k] = p.points[k * PANEL_WIDTH + lane];
        for (int64_t k = 0; k < job->rank + j; k++)
            block->negated_rows[j][k] = -p.H[k * PANEL_WIDTH + lane];
        block->tags[j] = p.tags[lane];
        assert(p.residuals[lane] > 0);
        block->roots[j] = (real)sqrt(p.residuals[lane]);
        if (job->is_random)
            elapsed += block->waits[j] =
                p.budgets[lane] / (p.residuals[lane] * block->rate_per_residual);
        job->pivots[job->rank + j] = job->best[slot].index;
        p.residuals[lane] = CHOSEN;
        if ((own_rows[j] = job->own_rows[slot]) >= 0)
            job->residuals[own_rows[j]] = CHOSEN;
        TRY(PARALLEL(env, extend_candidates, job, divide_up(job->n_candidates, PANEL_WIDTH),
                     rows_per_task(PANEL_WIDTH * (exchanged_width(job) + j) / 2), 0));
    }
    return LOPS_OK;
}

/* ---- A pass over this process's rows ---- */

TASK(extend_own_rows, factoring) {
    double *sums = job.threshold > 0 ? job.sums + begin / PANELS_PER_TASK * MOST_PIVOTS : NULL;
    if (sums)
        memset(sums, 0, MOST_PIVOTS * sizeof(double));
    for (int64_t panel = begin; panel < end; panel++)
        extend_panel(&job.q, open_panel(&job, panel, workspace), job.block, 0, job.block->count,
                     sums);
}

/* A pivot's own row was skipped by extend_own_rows, so its new entries are copied from the
 * candidates. Its residual is added to the sums of the columns that came before it was chosen. */
static void write_own_pivots(const factoring *job, const int64_t *own_rows, double *sums) {
    for (int64_t j = 0; j < job->block->count; j++) {
        double residual = 0;
        for (int64_t k = own_rows[j] < 0 ? -1 : j; k >= 0; k--) {
            real entry =
                k == j ? job->block->roots[j] : -job->block->negated_rows[j][job->rank + k];
            row_of_H(job, own_rows[j])[(job->rank + k) * PANEL_WIDTH] = entry;
            sums[k] += residual;
            residual += (double)entry * entry;
        }
    }
}

/* Only afterwards is it known whether the threshold was met before the last of the columns. */
static lops_status add_columns(factoring *job, bool *is_done, lops_env *env) {
    int64_t own_rows[MOST_PIVOTS];
    double sums[MOST_PIVOTS] = {0};
    TRY(share_candidates(job, env));
    TRY(pivot_among_candidates(job, own_rows, env));
    TRY(PARALLEL(env, extend_own_rows, job, job->n_panels, PANELS_PER_TASK,
                 panel_workspace_bytes(job)));
    write_own_pivots(job, own_rows, sums);
    if (job->threshold > 0) {
        for (int64_t i = 0; i < divide_up(job->n_panels, PANELS_PER_TASK) * MOST_PIVOTS; i++)
            sums[i % MOST_PIVOTS] += job->sums[i];
        TRY(env->all_reduce(env, sums, MOST_PIVOTS, LOPS_SUM));
    }
    for (int64_t j = 0; j < job->block->count && !*is_done; j++)
        *is_done = ++job->rank == job->most_columns || sums[j] < job->threshold;
    return LOPS_OK;
}

/* ---- A factorization ---- */

TASK(start_own_rows, factoring) {
    for (int64_t panel = begin; panel < end; panel++)
        start_panel(&job.q, open_panel(&job, panel, workspace));
    for (int64_t row = begin * PANEL_WIDTH; job.is_random && row < end * PANEL_WIDTH; row++)
        job.budgets[row] = first_budget(job.seed, id_of(&job, smaller(row, job.q.n - 1)));
}

TASK(restore_rows, factoring) {
    for (int64_t panel = begin; panel < end; panel++) {
        memcpy(workspace, row_of_H(&job, panel * PANEL_WIDTH),
               job.rank * PANEL_WIDTH * sizeof(real));
        lanes_to_rows(job.H + panel * PANEL_WIDTH * job.max_rank, rows_in_panel(&job, panel),
                      job.max_rank, workspace, job.rank);
        real *rows = job.H + panel * PANEL_WIDTH * job.max_rank;
        for (int64_t i = 0; job.q.kernel.shift && i < rows_in_panel(&job, panel) * job.max_rank;
             i++)
            set_real(rows, i, shifted(rows[i], job.q.kernel.shift));
    }
}

static lops_status start_residuals(const factoring *job, lops_env *env) {
    return PARALLEL(env, start_own_rows, job, job->n_panels, PANELS_PER_TASK,
                    panel_workspace_bytes(job));
}

/* Starts again, carefully and scaled, if the diagonal of a product's kernel is out of range. */
static lops_status bring_into_range(factoring *job, lops_env *env) {
    bool is_double = sizeof(real) == sizeof(double);
    double largest = 0, binade = INT32_MIN;
    vec most = splat(0);
    FOR_LANES (row, n, job->q.n) {
        vec size = magnitude(load_reals(job->residuals + row, n));
        most = pick(beats(size, most), size, most);
    }
    for (int lane = 0; lane < LANES; lane++)
        largest = fmax(largest, isnan(most[lane]) ? INFINITY : most[lane]);
    TRY(env->all_reduce(env, &largest, 1, LOPS_MAX));
    if (!job->q.kernel.is_careful && is_plain_binade(ilogb(largest), is_double))
        return LOPS_OK;
    for (int64_t row = 0; row < job->q.n; row++) {
        const real *x = job->q.X + row * width_of(job);
        extended diagonal = kernel_at_any_scale(job->q.kernel.function, x, 1, x, 1);
        binade = is_finite(diagonal) && diagonal != 0 ? fmax(binade, binade_of(diagonal)) : binade;
    }
    TRY(env->all_reduce(env, &binade, 1, LOPS_MAX));
    job->q.kernel.is_careful = true;
    job->q.kernel.shift = shift_for_binade((int64_t)binade, is_double);
    job->threshold = ldexp(job->threshold, -2 * job->q.kernel.shift);
    return start_residuals(job, env);
}

lops_status factor_in_passes(factoring *job, int64_t *bad_row, lops_env *env) {
    double trace = 0;
    TRY(start_residuals(job, env));
    if (job->q.kernel.function.kind < RBF)
        TRY(bring_into_range(job, env));
    for (int64_t row = 0; row < job->n_panels * PANEL_WIDTH; row++) {
        if (row < job->q.n && !isfinite(job->residuals[row])) {
            *bad_row = id_of(job, row);
            return LOPS_ERROR_VALUE;
        }
        job->residuals[row] = row >= job->q.n           ? CHOSEN
                              : job->residuals[row] > 0 ? job->residuals[row]
                                                        : 0;
        job->scales[row] =
            (real)rounding_scale(job->residuals[row], sizeof(real) == sizeof(double));
        trace += row < job->q.n ? job->residuals[row] : 0;
        job->largest_diagonal = job->residuals[row] > job->largest_diagonal ? job->residuals[row]
                                                                            : job->largest_diagonal;
    }
    TRY(env->all_reduce(env, &trace, 1, LOPS_SUM));
    TRY(env->all_reduce(env, &job->largest_diagonal, 1, LOPS_MAX));
    job->block->rate_per_residual = rate_per_residual(job->largest_diagonal);
    for (bool is_done = trace < job->threshold || job->most_columns == 0; !is_done;) {
        TRY(env->progress(env, job->rank, job->most_columns));
        TRY(rank_rows(job, env));
        if (!(job->best->key < 0))
            break;
        TRY(add_columns(job, &is_done, env));
    }
    for (int64_t column = job->rank; column < job->max_rank; column++)
        job->pivots[column] = -1;
    return PARALLEL(env, restore_rows, job, job->n_panels, PANELS_PER_TASK,
                    panel_workspace_bytes(job));
}

int64_t lay_out(factoring *job, int64_t all_rows, int64_t n_processes, void *room) {
    job->n_panels = divide_up(job->q.n, PANEL_WIDTH);
    job->most_columns = smaller(job->max_rank, all_rows);
    job->n_candidates = smaller(smaller(larger(all_rows / 32, 48), MOST_CANDIDATES), all_rows);
    int64_t n_slots = round_up(job->n_candidates, PANEL_WIDTH),
            width = all_rows ? width_of(job) : 0, row = width + job->most_columns;
    room_plan plan = {.start = room};
    job->residuals = take_room(&plan, job->n_panels * PANEL_WIDTH, sizeof(real));
    job->scales = take_room(&plan, job->n_panels * PANEL_WIDTH, sizeof(real));
    int64_t n_budgets = job->is_random ? job->n_panels * PANEL_WIDTH : 0;
    job->budgets = take_room(&plan, n_budgets, sizeof(double));
    job->priorities = job->is_random ? take_room(&plan, n_budgets, sizeof(real)) : job->residuals;
    job->last_panel = take_room(&plan, job->most_columns * PANEL_WIDTH, sizeof(real));
    job->sums =
        take_room(&plan, divide_up(job->n_panels, PANELS_PER_TASK) * MOST_PIVOTS, sizeof(double));
    job->gathered = take_room(&plan, n_processes * (job->n_candidates + 1), sizeof(candidate));
    job->best = take_room(&plan, job->n_candidates + 1, sizeof(candidate));
    job->own_rows = take_room(&plan, job->n_candidates, sizeof(int64_t));
    job->exchanged = take_room(&plan, job->n_candidates * (HEAD_WORDS + row), sizeof(double));
    job->candidates.points = take_room(&plan, n_slots * width, sizeof(real));
    job->candidates.H = take_room(&plan, n_slots * job->most_columns, sizeof(real));
    job->candidates.residuals = take_room(&plan, n_slots, sizeof(real));
    job->candidates.scales = take_room(&plan, n_slots, sizeof(real));
    job->candidates.tags = take_room(&plan, n_slots, sizeof(int64_t));
    job->candidates.budgets = take_room(&plan, n_slots, sizeof(double));
    job->block = take_room(&plan, 1, sizeof(pivot_block));
    for (int64_t j = 0; j < smaller(MOST_PIVOTS, job->most_columns); j++) {
        real *point = take_room(&plan, row, sizeof(real));
        if (room) {
            job->block->points[j] = point;
            job->block->negated_rows[j] = point + width;
        }
    }
    return plan.bytes;
}
