// Blocked pivoted Cholesky, for all the matrices of a batch at once.
// kernels/cpu/low_rank/pivoting.c explains the method. A pass is three launches:
//
//   1. Rows are dealt out to many groups, and each group finds its two largest priorities:
//   residuals,
//      or for random pivots urgencies.
//   2. A block takes the best of the groups' winners as candidates, and pivots among them for as
//      long as it beats every row outside.
//   3. Every row gets its entries in all the new columns, as one tiled product.
//
// The host never waits to learn how far a pass got. Each finds at least one pivot, so it queues one
// for each column, or until word arrives that all are found. The passes after that do nothing.
#include "kernels/cuda/backend/verdicts.cuh"
#include "kernels/cuda/low_rank/factoring.cuh"
#include "kernels/cuda/reduce/segments.cuh"
#include "kernels/shared/top_k.h"

// With so many groups, the two best rows of one are seldom both among the candidates.
enum { MOST_GROUPS = 2048, N_CANDIDATES = 64, MOST_PIVOTS = TILE_COLUMNS };

struct survey {
    candidate best, second; // their keys are negated priorities
    double sum;

    __device__ survey merged_with(survey other) const {
        bool leads = ranks_before(best, other.best);
        candidate loser = leads ? other.best : best, runner_up = leads ? second : other.second;
        return {.best = leads ? best : other.best,
                .second = ranks_before(loser, runner_up) ? loser : runner_up,
                .sum = sum + other.sum};
    }
};

template <class Read> DEVICE survey survey_of(team t, Read read_one) {
    survey found = {.best = vacancy(), .second = vacancy(), .sum = 0};
    for (int64_t i = t.member; i < t.width; i += t.size)
        found = found.merged_with(read_one(i));
    return t.merged(found, [](survey a, survey b) { return a.merged_with(b); });
}

// A matrix's latest pass.
struct pass_state {
    int64_t first_column, n_pivots;
    bool is_finished;
};

template <class T> struct pivoter {
    factoring<T> job;
    int64_t n_groups, most_pivots; // the second is for a pass
    survey *surveys;
    pass_state *states;
    T *triangles;            // for each matrix, the pivots' own entries in the new columns
    verdict *news;           // null if the host does not listen
    double *budgets, *waits; // for random pivots: each row's, and the time before each of a pass's

    __device__ double rate_of(int64_t index, T residual) const {
        return residual * rate_per_residual(job.largest_diagonals[index]);
    }
    // At that time into the pass.
    __device__ double priority(int64_t index, T residual, double budget, double elapsed) const {
        return budgets && residual > 0
                   ? urgency_of(budget, rate_of(index, residual), elapsed, job.IS_DOUBLE)
                   : residual;
    }
    __device__ double budget_of(int64_t index, int64_t row) const {
        return budgets ? budgets[index * job.frame.n + row] : 0;
    }

    __device__ double threshold() const {
        return std::ldexp(job.frame.threshold, -2 * job.shift());
    }
    __device__ T &triangle_at(int64_t index, int64_t i, int64_t j) const {
        return triangles[(index * most_pivots + i) * most_pivots + j];
    }
};

// ---- 1. The groups ----

template <class T> static lops_status survey_groups(lops_env *env, pivoter<T> p) {
    int64_t n = p.job.frame.n;
    return each_row<1>(
        env, p.job.batch * p.n_groups, divide_up(n, p.n_groups), [=] __device__(team t) {
            int64_t index = t.row / p.n_groups;
            t.width = t.width && !p.states[index].is_finished ? t.width : 0;
            survey found = survey_of(t, [&](int64_t i) {
                int64_t row = i * p.n_groups + t.row % p.n_groups;
                T residual = row < n ? p.job.residuals[index * n + row] : T(CHOSEN);
                if (residual < 0)
                    return survey{.best = vacancy(), .second = vacancy(), .sum = 0};
                double priority = p.priority(index, residual, p.budget_of(index, row), 0);
                return survey{
                    .best = {.key = -priority, .index = row}, .second = vacancy(), .sum = residual};
            });
            if (t.width && t.member == 0)
                p.surveys[t.row] = found;
        });
}

// ---- 2. The pivots ----

// Batcher's bitonic sort (1968), best first, by a whole block. The count is a power of two.
DEVICE void sort_candidates(candidate *all, unsigned count) {
    for (unsigned run = 2; run <= count; run *= 2)
        for (unsigned apart = run / 2; apart > 0; apart /= 2) {
            for (unsigned i = threadIdx.x; i < count; i += BLOCK) {
                if (i & apart)
                    continue;
                candidate low = all[i], high = all[i + apart];
                if (ranks_before(high, low) == !(i & run)) {
                    all[i] = high;
                    all[i + apart] = low;
                }
            }
            __syncthreads();
        }
}

// Gives each team its candidate, and returns the best row outside and the sum of all residuals.
template <class T>
DEVICE survey draw_candidates(const pivoter<T> &p, int64_t index, team t, candidate *own,
                              candidate *winners) {
    const survey *surveys = p.surveys + index * p.n_groups;
    unsigned count = 1;
    while (count < p.n_groups)
        count *= 2;
    for (unsigned i = threadIdx.x; i < count; i += BLOCK)
        winners[i] = i < p.n_groups ? surveys[i].best : vacancy();
    __syncthreads();
    sort_candidates(winners, count);
    *own = t.row < count ? winners[t.row] : vacancy();
    survey outside = {.best = count > N_CANDIDATES ? winners[N_CANDIDATES] : vacancy(),
                      .second = vacancy(),
                      .sum = 0};
    return outside.merged_with(survey_of(block_over(p.n_groups), [&](int64_t i) {
        return survey{.best = surveys[i].second, .second = vacancy(), .sum = surveys[i].sum};
    }));
}

// Each candidate has a team. What they compute only serves to choose: step 3 computes it again, so
// that equal rows get equal bits whether they were candidates or not.
template <class T> DEVICE void choose_pivots(const pivoter<T> &p, int64_t index) {
    enum { TEAM = BLOCK / N_CANDIDATES };
    __shared__ union {
        candidate winners[MOST_GROUPS];
        T columns[MOST_PIVOTS][N_CANDIDATES];
    } room;
    __shared__ unsigned seat_of_pivot;
    __shared__ T residual_of_pivot;
    __shared__ double wait;
    const incomplete_cholesky_frame<T> &frame = p.job.frame;
    pass_state state = p.states[index];
    int64_t rank = frame.rank[index], most = smaller(p.most_pivots, frame.max_rank - rank),
            n_pivots = 0;
    team t = {.size = TEAM, .member = int(threadIdx.x % TEAM), .row = threadIdx.x / TEAM};
    candidate own;
    survey outside = draw_candidates(p, index, t, &own, room.winners);
    bool goes_on = outside.sum >= p.threshold(), is_seated = !std::isnan(own.key);
    T residual = is_seated ? p.job.residuals[index * frame.n + own.index] : 0;
    double budget = is_seated ? p.budget_of(index, own.index) : 0, elapsed = 0;
    for (; goes_on && n_pivots < most; n_pivots++) {
        candidate pivot = block_over(0).merged(
            own, [](candidate a, candidate b) { return ranks_before(a, b) ? a : b; });
        if (n_pivots && !ranks_before(pivot, outside.best))
            break;
        goes_on = pivot.key < 0;
        if (!goes_on)
            break;
        if (own.index == pivot.index && t.member == 0) {
            seat_of_pivot = unsigned(t.row);
            residual_of_pivot = residual;
            wait = p.waits[index * p.most_pivots + n_pivots] = budget / p.rate_of(index, residual);
            frame.pivots[index * frame.max_rank + rank + n_pivots] = pivot.index;
            for (int64_t k = 0; k <= n_pivots; k++)
                p.triangle_at(index, n_pivots, k) =
                    k < n_pivots ? room.columns[k][t.row] : std::sqrt(residual);
        }
        __syncthreads();
        T root = std::sqrt(residual_of_pivot);
        budget = budget_after(budget, p.rate_of(index, residual), wait);
        elapsed += wait;
        t.width = own.index != pivot.index && !std::isnan(own.key);
        blocked_sum<T> known;
        for (int64_t k = t.member; t.width && k < rank; k += TEAM)
            known += p.job.row_of_H(index, own.index)[k] * p.job.row_of_H(index, pivot.index)[k];
        for (int64_t k = t.member; t.width && k < n_pivots; k += TEAM)
            known += room.columns[k][t.row] * room.columns[k][seat_of_pivot];
        T sum = p.job.compare(t, own.index, pivot.index), all_known = t.sum(known.value());
        T h = t.width ? (p.job.entry(index, own.index, pivot.index, sum) - all_known) / root : 0;
        residual = t.width
                       ? p.job.unless_noise(residual - h * h, index, own.index, rank + n_pivots + 1)
                       : 0;
        own = t.width ? candidate{.key = -p.priority(index, residual, budget, elapsed),
                                  .index = own.index}
                      : vacancy();
        if (t.member == 0)
            room.columns[n_pivots][t.row] = h;
    }
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    frame.rank[index] += n_pivots;
    bool is_finished = !goes_on || rank + n_pivots == smaller(frame.max_rank, frame.n);
    p.states[index] = {n_pivots ? rank : state.first_column, n_pivots, is_finished};
    if (is_finished && p.news)
        atomicAdd(&p.news->n_finished, 1ull);
}

// ---- 3. The new columns ----

struct tile {
    int64_t index, top, n_rows, n_pivots;
    const int64_t *pivots;
};

template <class T> DEVICE void add_columns(const pivoter<T> &p, tile at, int64_t rank) {
    __shared__ tile_room<T> room;
    __shared__ T columns[TILE_ROWS][MOST_PIVOTS + 1];
    const factoring<T> &job = p.job;
    unsigned lane = threadIdx.x % WARP, first = threadIdx.x / WARP * ROWS_PER_WARP;
    T *H = job.row_of_H(at.index, 0);
    auto against_pivots = [&](const T *M, int64_t stride, int64_t length, int64_t kind) {
        return sums_along(
            room, at.n_rows, [&](int64_t i) { return M + (at.top + i) * stride; }, at.n_pivots,
            [&](int64_t j) { return M + at.pivots[j] * stride; }, length,
            [&](T x, T y) { return term_of(kind, x, y); });
    };
    auto known = against_pivots(H, job.frame.max_rank, rank, LINEAR);
    auto sums = against_pivots(job.frame.X, job.frame.width, job.frame.width, job.frame.kernel);
    UNROLL
    for (int i = 0; i < ROWS_PER_WARP; i++)
        if (first + i < at.n_rows && lane < at.n_pivots)
            columns[first + i][lane] =
                job.entry(at.index, at.top + first + i, at.pivots[lane], sums[i]) - known[i];
    for (unsigned j = threadIdx.x / WARP; j < at.n_pivots; j += BLOCK / WARP)
        room.columns[j][lane] = lane <= j ? p.triangle_at(at.index, j, lane) : 0;
    __syncthreads();

    if (int64_t row = at.top + threadIdx.x;
        threadIdx.x < at.n_rows) { // a triangular solve for each row
        T *h = columns[threadIdx.x], residual = job.residuals[at.index * job.frame.n + row];
        double budget = p.budget_of(at.index, row);
        for (int j = 0; j < at.n_pivots; j++) {
            if (p.budgets)
                budget = budget_after(budget, p.rate_of(at.index, residual),
                                      p.waits[at.index * p.most_pivots + j]);
            T rest = h[j], root = room.columns[j][j];
            for (int k = 0; k < j; k++)
                rest -= h[k] * room.columns[j][k];
            h[j] = residual < 0 ? 0 : row == at.pivots[j] ? root : rest / root;
            residual = residual < 0 || row == at.pivots[j]
                           ? T(CHOSEN)
                           : job.unless_noise(residual - h[j] * h[j], at.index, row, rank + j + 1);
        }
        job.residuals[at.index * job.frame.n + row] = residual;
        if (p.budgets)
            p.budgets[at.index * job.frame.n + row] = budget;
    }
    __syncthreads();
    for (unsigned i = first; i < first + ROWS_PER_WARP && i < at.n_rows && lane < at.n_pivots; i++)
        H[(at.top + i) * job.frame.max_rank + rank + lane] = columns[i][lane];
    __syncthreads();
}

template <class T> static lops_status make_pass(lops_env *env, pivoter<T> p) {
    TRY(survey_groups(env, p));
    TRY(each_block(env, p.job.batch, [=] __device__(int64_t index) {
        if (!p.states[index].is_finished)
            choose_pivots(p, index);
        else if (threadIdx.x == 0)
            p.states[index].n_pivots = 0;
    }));
    int64_t n = p.job.frame.n, n_tiles = divide_up(n, TILE_ROWS);
    return each_block(env, p.job.batch * n_tiles, [=] __device__(int64_t block) {
        int64_t index = quotient(block, n_tiles), top = (block - index * n_tiles) * TILE_ROWS;
        pass_state state = p.states[index];
        const int64_t *pivots =
            p.job.frame.pivots + index * p.job.frame.max_rank + state.first_column;
        if (state.n_pivots)
            add_columns(p,
                        {.index = index,
                         .top = top,
                         .n_rows = smaller(n - top, TILE_ROWS),
                         .n_pivots = state.n_pivots,
                         .pivots = pivots},
                        state.first_column);
    });
}

// ---- The threshold ----

// Only a pass's start sees the sum of all residuals, so the last may have gone too far. Before a
// column, that sum was larger by the column's squares.
template <class T> static lops_status cut_back_to_threshold(lops_env *env, pivoter<T> p) {
    incomplete_cholesky_frame<T> frame = p.job.frame;
    int64_t batch = p.job.batch, width = p.most_pivots;
    double *sums; // for each matrix, of those columns' squares, and then of the residuals
    TRY(allocate(env, &sums, batch * (width + 1)));
    TRY((reduce_segments<double, 1>(
        env, equal_segments{.count = batch, .n_rows = batch * frame.n, .longest = frame.n},
        width + 1,
        [=] __device__(int64_t row, int64_t j) {
            int64_t column = p.states[quotient(row, frame.n)].first_column + j;
            double h = column < frame.max_rank ? frame.H[row * frame.max_rank + column] : 0;
            return j < width ? h * h : std::fmax(double(p.job.residuals[row]), 0.0);
        },
        [=] __device__(span s, int64_t j, double sum) {
            sums[s.sequence * (width + 1) + j] = sum;
        })));
    TRY(each(env, batch, [=] __device__(int64_t index) {
        const double *own = sums + index * (width + 1);
        int64_t first = p.states[index].first_column, &rank = frame.rank[index];
        for (double sum = own[width];
             rank > first && (sum += own[rank - 1 - first]) < p.threshold();)
            frame.pivots[index * frame.max_rank + --rank] = -1;
    }));
    return each_cell<1>(env, batch * frame.n, width, [=] __device__(int64_t row, int64_t j) {
        if (int64_t column = frame.rank[quotient(row, frame.n)] + j; column < frame.max_rank)
            frame.H[row * frame.max_rank + column] = 0;
    });
}

template <class T> static lops_status start_passes(lops_env *env, pivoter<T> p) {
    int64_t n = p.job.frame.n;
    TRY(each(env, p.budgets ? p.job.batch * n : 0,
             [=] __device__(int64_t i) { p.budgets[i] = first_budget(p.job.frame.seed, i % n); }));
    return each_row<1>(env, p.job.batch, larger(n, 1), [=] __device__(team t) {
        T largest = 0;
        for (int64_t i = t.member; t.width && i < n; i += t.size)
            largest = std::fmax(largest, p.job.residuals[t.row * n + i]);
        largest = t.merged(largest, [](T a, T b) { return std::fmax(a, b); });
        if (t.width && t.member == 0) {
            p.states[t.row] = {};
            p.job.largest_diagonals[t.row] = largest;
        }
    });
}

template <class T> lops_status factor_in_blocks(lops_env *env, factoring<T> job) {
    int64_t batch = job.batch, n = job.frame.n, most_columns = smaller(job.frame.max_rank, n);
    TRY(clear(env, job.frame.H, batch * n * job.frame.max_rank));
    TRY(clear(env, job.frame.rank, batch));
    TRY_CUDA(cudaMemsetAsync(job.frame.pivots, 0xFF, batch * job.frame.max_rank * sizeof(int64_t),
                             stream_of(env)));
    pivoter<T> p = {.job = job,
                    .n_groups = smaller(n, MOST_GROUPS),
                    .most_pivots = smaller(most_columns, MOST_PIVOTS)};
    p.news = static_cast<verdict *>(notes_of(env)->verdict);
    TRY(allocate(env, &p.surveys, batch * p.n_groups));
    TRY(allocate(env, &p.triangles, batch * p.most_pivots * p.most_pivots));
    TRY(allocate(env, &p.states, batch));
    TRY(allocate(env, &p.waits, batch * p.most_pivots));
    if (job.frame.pivoting == RANDOM)
        TRY(allocate(env, &p.budgets, batch * n));
    TRY(start_passes(env, p));
    for (int64_t pass = 0; pass < most_columns; pass++) {
        if (p.news && int64_t(__atomic_load_n(&p.news->n_finished, __ATOMIC_RELAXED)) == batch)
            break;
        TRY(env->progress(env, pass, most_columns));
        TRY(make_pass(env, p));
    }
    return job.frame.threshold > 0 && most_columns ? cut_back_to_threshold(env, p) : LOPS_OK;
}

template lops_status factor_in_blocks(lops_env *, factoring<float>);
template lops_status factor_in_blocks(lops_env *, factoring<double>);
