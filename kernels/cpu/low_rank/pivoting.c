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

INLINE int64_t id_of(const factoring *f, int64_t row) {
    return f->row_ids ? f->row_ids[row] : f->first_id + row;
}

INLINE int64_t tag_of(const factoring *f, int64_t row) {
    return f->q.labels ? f->q.labels[row] : row;
}

INLINE int64_t rows_in_panel(const factoring *f, int64_t panel) {
    return smaller(f->q.n - panel * PANEL_WIDTH, PANEL_WIDTH);
}

/* Its columns are PANEL_WIDTH apart. */
INLINE real *row_of_H(const factoring *f, int64_t row) {
    int64_t panel = row / PANEL_WIDTH;
    return (rows_in_panel(f, panel) < PANEL_WIDTH ? f->last_panel
                                                  : f->H + panel * PANEL_WIDTH * f->max_rank) +
           row % PANEL_WIDTH;
}

size_t panel_workspace_bytes(const factoring *f) {
    return PANEL_WIDTH * (sizeof(int64_t) + larger(width_of(f), f->most_columns) * sizeof(real));
}

static row_panel open_panel(const factoring *f, int64_t panel, void *workspace) {
    int64_t top = panel * PANEL_WIDTH, *tags = workspace;
    row_panel p = {.points = (real *)(tags + PANEL_WIDTH),
                   .H = row_of_H(f, top),
                   .residuals = f->residuals + top,
                   .tags = tags,
                   .budgets = f->is_random ? f->budgets + top : NULL,
                   .scales = f->scales + top};
    for (int64_t lane = 0; lane < PANEL_WIDTH; lane++)
        tags[lane] = tag_of(f, smaller(top + lane, f->q.n - 1));
    if (f->q.X)
        rows_to_lanes(p.points, f->q.X + top * width_of(f), rows_in_panel(f, panel), width_of(f));
    return p;
}

static row_panel candidate_panel(const factoring *f, int64_t panel) {
    int64_t top = panel * PANEL_WIDTH;
    return (row_panel){.points = f->candidates.points + top * width_of(f),
                       .H = f->candidates.H + top * f->most_columns,
                       .residuals = f->candidates.residuals + top,
                       .tags = f->candidates.tags + top,
                       .budgets = f->is_random ? f->candidates.budgets + top : NULL,
                       .scales = f->candidates.scales + top};
}

/* ---- The candidates ---- */

/* At that time into the pass. */
INLINE real priority_of(const factoring *f, const row_panel *rows, int64_t i, double elapsed) {
    real residual = rows->residuals[i];
    if (!f->is_random || residual <= 0)
        return residual;
    return (real)urgency_of(rows->budgets[i], residual * f->block->rate_per_residual, elapsed,
                            sizeof(real) == sizeof(double));
}

TASK(find_priorities, factoring) {
    row_panel all = {.residuals = f.residuals, .budgets = f.budgets};
    for (int64_t row = begin; row < end; row++)
        f.priorities[row] = priority_of(&f, &all, row, 0);
}

static int compare_candidates(const void *a, const void *b) {
    return ranks_before(*(const candidate *)b, *(const candidate *)a) -
           ranks_before(*(const candidate *)a, *(const candidate *)b);
}

/* Leaves the candidates in `best`, in order, and after them the best row outside. */
static lops_status rank_rows(const factoring *f, lops_env *env) {
    int64_t count = f->n_candidates + 1;
    real least = 0;
    if (f->is_random)
        TRY(env->parallel(env, find_priorities, f, f->n_panels * PANEL_WIDTH, ELEMENTS_PER_TASK / 4,
                          0));
    clear_ranking(f->best, count);
    FOR_LANES (i, n, f->n_panels * PANEL_WIDTH)
        FOR_SET_LANES (lane, load_reals(f->priorities + i, LANES) >= least) {
            offer(f->best, count,
                  (candidate){.key = -f->priorities[i + lane], .index = id_of(f, i + lane)});
            least = isnan(f->best->key) ? 0 : (real)-f->best->key;
        }
    TRY(env->all_gather(env, f->best, f->gathered, (int32_t)(count * sizeof(candidate))));
    finish_ranking(f->gathered, env->group->n_processes, count);
    memcpy(f->best, f->gathered, count * sizeof(candidate));
    for (int64_t slot = 1; slot < count && !isnan(f->best[slot].key); slot++)
        if (f->best[slot].index == f->best[slot - 1].index)
            return env->fail(env, LOPS_ERROR_VALUE,
                             "row_ids must differ, but two rows have %" PRId64,
                             f->best[slot].index);
    return LOPS_OK;
}

static void find_own_candidates(const factoring *f) {
    candidate outside = f->best[f->n_candidates];
    real least = isnan(outside.key) ? 0 : (real)-outside.key;
    memset(f->own_rows, 0xFF, f->n_candidates * sizeof(int64_t));
    FOR_LANES (i, n, f->n_panels * PANEL_WIDTH)
        FOR_SET_LANES (lane, load_reals(f->priorities + i, LANES) >= least) {
            candidate row = {.key = -f->priorities[i + lane], .index = id_of(f, i + lane)};
            const candidate *found =
                ranks_before(row, outside)
                    ? bsearch(&row, f->best, f->n_candidates, sizeof row, compare_candidates)
                    : NULL;
            if (found)
                f->own_rows[found - f->best] = i + lane;
        }
}

INLINE int64_t exchanged_width(const factoring *f) {
    return HEAD_WORDS + width_of(f) + f->rank;
}

/* Each process writes its own candidates and zeros for the rest, so a sum over the processes gives
 * every process all of them. */
TASK(send_candidates, factoring) {
    memset(f.exchanged + begin * exchanged_width(&f), 0,
           (end - begin) * exchanged_width(&f) * sizeof(double));
    for (int64_t slot = begin; slot < end; slot++) {
        int64_t row = f.own_rows[slot];
        double *out = f.exchanged + slot * exchanged_width(&f);
        if (row < 0)
            continue;
        const real *h = row_of_H(&f, row);
        *out++ = (uint32_t)((uint64_t)tag_of(&f, row) >> 32);
        *out++ = (uint32_t)tag_of(&f, row);
        *out++ = f.residuals[row];
        *out++ = f.is_random ? f.budgets[row] : 0;
        *out++ = f.scales[row];
        for (int64_t k = 0; k < width_of(&f); k++)
            *out++ = f.q.X[row * width_of(&f) + k];
        for (int64_t k = 0; k < f.rank; k++)
            *out++ = h[k * PANEL_WIDTH];
    }
}

TASK(receive_candidates, factoring) {
    for (int64_t slot = begin * PANEL_WIDTH; slot < end * PANEL_WIDTH; slot++) {
        row_panel p = candidate_panel(&f, slot / PANEL_WIDTH);
        int64_t lane = slot % PANEL_WIDTH;
        const double *in = f.exchanged + smaller(slot, f.n_candidates - 1) * exchanged_width(&f);
        p.residuals[lane] =
            slot < f.n_candidates && !isnan(f.best[slot].key) ? (real)in[2] : CHOSEN;
        if (f.is_random)
            p.budgets[lane] = in[3];
        p.scales[lane] = (real)in[4];
        p.tags[lane] = (int64_t)((uint64_t)in[0] << 32 | (uint64_t)in[1]);
        in += HEAD_WORDS;
        for (int64_t k = 0; k < width_of(&f); k++)
            p.points[k * PANEL_WIDTH + lane] = (real)*in++;
        for (int64_t k = 0; k < f.rank; k++)
            p.H[k * PANEL_WIDTH + lane] = (real)*in++;
    }
}

static lops_status share_candidates(const factoring *f, lops_env *env) {
    int64_t grain = rows_per_task(4 * exchanged_width(f));
    find_own_candidates(f);
    TRY(env->parallel(env, send_candidates, f, f->n_candidates, grain, 0));
    TRY(env->all_reduce(env, f->exchanged, f->n_candidates * exchanged_width(f), LOPS_SUM));
    return env->parallel(env, receive_candidates, f, divide_up(f->n_candidates, PANEL_WIDTH),
                         divide_up(grain, PANEL_WIDTH), 0);
}

/* ---- The pivots of a pass ---- */

/* The slot of the next pivot, or -1 if a row that is no candidate may come first. */
static int64_t next_pivot(const factoring *f, double elapsed) {
    candidate winner = f->best[f->n_candidates];
    int64_t found = -1;
    for (int64_t slot = 0; slot < f->n_candidates; slot++) {
        candidate row = {.key = -priority_of(f, &f->candidates, slot, elapsed),
                         .index = f->best[slot].index};
        if (row.key < 0 && !(row.key > winner.key) && ranks_before(row, winner)) {
            winner = row;
            found = slot;
        }
    }
    return found;
}

TASK(extend_candidates, factoring) {
    for (int64_t panel = begin; panel < end; panel++)
        extend_panel(&f.q, candidate_panel(&f, panel), f.block, f.block->count - 1, f.block->count,
                     NULL);
}

/* `own_rows` gets each pivot's row, or -1. */
static lops_status pivot_among_candidates(const factoring *f, int64_t *own_rows, lops_env *env) {
    pivot_block *block = f->block;
    block->first = f->rank;
    block->count = 0;
    double elapsed = 0;
    for (int64_t slot; block->count < smaller(MOST_PIVOTS, f->most_columns - f->rank) &&
                       (slot = next_pivot(f, elapsed)) >= 0;) {
        row_panel p = candidate_panel(f, slot / PANEL_WIDTH);
        int64_t j = block->count++, lane = slot % PANEL_WIDTH;
        for (int64_t k = 0; k < width_of(f); k++)
            block->points[j][k] = p.points[k * PANEL_WIDTH + lane];
        for (int64_t k = 0; k < f->rank + j; k++)
            block->negated_rows[j][k] = -p.H[k * PANEL_WIDTH + lane];
        block->tags[j] = p.tags[lane];
        block->roots[j] = (real)sqrt(p.residuals[lane]);
        if (f->is_random)
            elapsed += block->waits[j] =
                p.budgets[lane] / (p.residuals[lane] * block->rate_per_residual);
        f->pivots[f->rank + j] = f->best[slot].index;
        p.residuals[lane] = CHOSEN;
        if ((own_rows[j] = f->own_rows[slot]) >= 0)
            f->residuals[own_rows[j]] = CHOSEN;
        TRY(env->parallel(env, extend_candidates, f, divide_up(f->n_candidates, PANEL_WIDTH),
                          rows_per_task(PANEL_WIDTH * (exchanged_width(f) + j) / 2), 0));
    }
    return LOPS_OK;
}

/* ---- A pass over this process's rows ---- */

TASK(extend_own_rows, factoring) {
    double *sums = f.threshold > 0 ? f.sums + begin / PANELS_PER_TASK * MOST_PIVOTS : NULL;
    if (sums)
        memset(sums, 0, MOST_PIVOTS * sizeof(double));
    for (int64_t panel = begin; panel < end; panel++)
        extend_panel(&f.q, open_panel(&f, panel, workspace), f.block, 0, f.block->count, sums);
}

/* A pivot's own row was skipped by extend_own_rows, so its new entries are copied from the
 * candidates. Its residual is added to the sums of the columns that came before it was chosen. */
static void write_own_pivots(const factoring *f, const int64_t *own_rows, double *sums) {
    for (int64_t j = 0; j < f->block->count; j++) {
        double residual = 0;
        for (int64_t k = own_rows[j] < 0 ? -1 : j; k >= 0; k--) {
            real entry = k == j ? f->block->roots[j] : -f->block->negated_rows[j][f->rank + k];
            row_of_H(f, own_rows[j])[(f->rank + k) * PANEL_WIDTH] = entry;
            sums[k] += residual;
            residual += (double)entry * entry;
        }
    }
}

/* Only afterwards is it known whether the threshold was met before the last of the columns. */
static lops_status add_columns(factoring *f, bool *is_done, lops_env *env) {
    int64_t own_rows[MOST_PIVOTS];
    double sums[MOST_PIVOTS] = {0};
    TRY(share_candidates(f, env));
    TRY(pivot_among_candidates(f, own_rows, env));
    TRY(env->parallel(env, extend_own_rows, f, f->n_panels, PANELS_PER_TASK,
                      panel_workspace_bytes(f)));
    write_own_pivots(f, own_rows, sums);
    if (f->threshold > 0) {
        for (int64_t i = 0; i < divide_up(f->n_panels, PANELS_PER_TASK) * MOST_PIVOTS; i++)
            sums[i % MOST_PIVOTS] += f->sums[i];
        TRY(env->all_reduce(env, sums, MOST_PIVOTS, LOPS_SUM));
    }
    for (int64_t j = 0; j < f->block->count && !*is_done; j++)
        *is_done = ++f->rank == f->most_columns || sums[j] < f->threshold;
    return LOPS_OK;
}

/* ---- A factorization ---- */

TASK(start_own_rows, factoring) {
    for (int64_t panel = begin; panel < end; panel++)
        start_panel(&f.q, open_panel(&f, panel, workspace));
    for (int64_t row = begin * PANEL_WIDTH; f.is_random && row < end * PANEL_WIDTH; row++)
        f.budgets[row] = first_budget(f.seed, id_of(&f, smaller(row, f.q.n - 1)));
}

TASK(restore_rows, factoring) {
    for (int64_t panel = begin; panel < end; panel++) {
        memcpy(workspace, row_of_H(&f, panel * PANEL_WIDTH), f.rank * PANEL_WIDTH * sizeof(real));
        lanes_to_rows(f.H + panel * PANEL_WIDTH * f.max_rank, rows_in_panel(&f, panel), f.max_rank,
                      workspace, f.rank);
        real *rows = f.H + panel * PANEL_WIDTH * f.max_rank;
        for (int64_t i = 0; f.q.kernel.shift && i < rows_in_panel(&f, panel) * f.max_rank; i++)
            set_real(rows, i, shifted(rows[i], f.q.kernel.shift));
    }
}

static lops_status start_residuals(const factoring *f, lops_env *env) {
    return env->parallel(env, start_own_rows, f, f->n_panels, PANELS_PER_TASK,
                         panel_workspace_bytes(f));
}

/* Starts again, carefully and scaled, if the diagonal of a product's kernel is out of range. */
static lops_status bring_into_range(factoring *f, lops_env *env) {
    bool is_double = sizeof(real) == sizeof(double);
    double largest = 0, binade = INT32_MIN;
    vec most = splat(0);
    FOR_LANES (row, n, f->q.n) {
        vec size = magnitude(load_reals(f->residuals + row, n));
        most = pick(beats(size, most), size, most);
    }
    for (int lane = 0; lane < LANES; lane++)
        largest = fmax(largest, isnan(most[lane]) ? INFINITY : most[lane]);
    TRY(env->all_reduce(env, &largest, 1, LOPS_MAX));
    if (!f->q.kernel.is_careful && is_plain_binade(ilogb(largest), is_double))
        return LOPS_OK;
    for (int64_t row = 0; row < f->q.n; row++) {
        const real *x = f->q.X + row * width_of(f);
        extended diagonal = kernel_at_any_scale(f->q.kernel.function, x, 1, x, 1);
        binade = is_finite(diagonal) && diagonal != 0 ? fmax(binade, binade_of(diagonal)) : binade;
    }
    TRY(env->all_reduce(env, &binade, 1, LOPS_MAX));
    f->q.kernel.is_careful = true;
    f->q.kernel.shift = shift_for_binade((int64_t)binade, is_double);
    f->threshold = ldexp(f->threshold, -2 * f->q.kernel.shift);
    return start_residuals(f, env);
}

lops_status factor_in_passes(factoring *f, int64_t *bad_row, lops_env *env) {
    double trace = 0;
    TRY(start_residuals(f, env));
    if (f->q.kernel.function.kind < RBF)
        TRY(bring_into_range(f, env));
    for (int64_t row = 0; row < f->n_panels * PANEL_WIDTH; row++) {
        if (row < f->q.n && !isfinite(f->residuals[row])) {
            *bad_row = id_of(f, row);
            return LOPS_ERROR_VALUE;
        }
        f->residuals[row] = row >= f->q.n ? CHOSEN : f->residuals[row] > 0 ? f->residuals[row] : 0;
        f->scales[row] = (real)scale_of_row(f->residuals[row], sizeof(real) == sizeof(double));
        trace += row < f->q.n ? f->residuals[row] : 0;
        f->largest_diagonal =
            f->residuals[row] > f->largest_diagonal ? f->residuals[row] : f->largest_diagonal;
    }
    TRY(env->all_reduce(env, &trace, 1, LOPS_SUM));
    TRY(env->all_reduce(env, &f->largest_diagonal, 1, LOPS_MAX));
    f->block->rate_per_residual = rate_per_residual(f->largest_diagonal);
    for (bool is_done = trace < f->threshold || f->most_columns == 0; !is_done;) {
        TRY(env->progress(env, f->rank, f->most_columns));
        TRY(rank_rows(f, env));
        if (!(f->best->key < 0))
            break;
        TRY(add_columns(f, &is_done, env));
    }
    for (int64_t column = f->rank; column < f->max_rank; column++)
        f->pivots[column] = -1;
    return env->parallel(env, restore_rows, f, f->n_panels, PANELS_PER_TASK,
                         panel_workspace_bytes(f));
}

static void *take_room(uintptr_t *room, int64_t count, int64_t item_bytes) {
    *room += round_up(count * item_bytes, VECTOR_BYTES);
    return (void *)(*room - round_up(count * item_bytes, VECTOR_BYTES));
}

int64_t lay_out(factoring *f, int64_t all_rows, int64_t n_processes, void *room) {
    f->n_panels = divide_up(f->q.n, PANEL_WIDTH);
    f->most_columns = smaller(f->max_rank, all_rows);
    f->n_candidates = smaller(smaller(larger(all_rows / 32, 48), MOST_CANDIDATES), all_rows);
    int64_t n_slots = round_up(f->n_candidates, PANEL_WIDTH), width = all_rows ? width_of(f) : 0,
            row = width + f->most_columns;
    uintptr_t next = (uintptr_t)room;
    f->residuals = take_room(&next, f->n_panels * PANEL_WIDTH, sizeof(real));
    f->scales = take_room(&next, f->n_panels * PANEL_WIDTH, sizeof(real));
    int64_t n_budgets = f->is_random ? f->n_panels * PANEL_WIDTH : 0;
    f->budgets = take_room(&next, n_budgets, sizeof(double));
    f->priorities = f->is_random ? take_room(&next, n_budgets, sizeof(real)) : f->residuals;
    f->last_panel = take_room(&next, f->most_columns * PANEL_WIDTH, sizeof(real));
    f->sums =
        take_room(&next, divide_up(f->n_panels, PANELS_PER_TASK) * MOST_PIVOTS, sizeof(double));
    f->gathered = take_room(&next, n_processes * (f->n_candidates + 1), sizeof(candidate));
    f->best = take_room(&next, f->n_candidates + 1, sizeof(candidate));
    f->own_rows = take_room(&next, f->n_candidates, sizeof(int64_t));
    f->exchanged = take_room(&next, f->n_candidates * (HEAD_WORDS + row), sizeof(double));
    f->candidates.points = take_room(&next, n_slots * width, sizeof(real));
    f->candidates.H = take_room(&next, n_slots * f->most_columns, sizeof(real));
    f->candidates.residuals = take_room(&next, n_slots, sizeof(real));
    f->candidates.scales = take_room(&next, n_slots, sizeof(real));
    f->candidates.tags = take_room(&next, n_slots, sizeof(int64_t));
    f->candidates.budgets = take_room(&next, n_slots, sizeof(double));
    f->block = take_room(&next, 1, sizeof(pivot_block));
    for (int64_t j = 0; j < smaller(MOST_PIVOTS, f->most_columns); j++) {
        real *point = take_room(&next, row, sizeof(real));
        if (room) {
            f->block->points[j] = point;
            f->block->negated_rows[j] = point + width;
        }
    }
    return (int64_t)(next - (uintptr_t)room);
}
