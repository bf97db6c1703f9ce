// The low-rank factorizations: their checks, their range, and the diagonal from which pivoting.cu
// starts.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/low_rank/factoring.cuh"
#include "kernels/shared/semidefinite.h"

template <class T> static lops_status find_range(lops_env *env, factoring<T> job) {
    TRY_CUDA(cudaMemsetAsync(job.range, 0xFF, sizeof *job.range, stream_of(env)));
    return each_row<1>(env, job.frame.n, larger(job.frame.width, 1), [=] __device__(team t) {
        T squares = job.compare(t, t.row, t.row);
        if (!t.width || t.member != 0)
            return;
        const T *x = job.frame.X + t.row * job.frame.width;
        extended diagonal = IS_SAFE_SUM(T, squares) ? kernel_of_sum(job.kernel, squares)
                                                    : kernel_at_any_scale(job.kernel, x, 1, x, 1);
        if (!std::isfinite(squares))
            atomicMin(&job.range->has_finite_squares, 0ull);
        if (is_finite(diagonal) && !(diagonal == 0))
            atomicMin(&job.range->below_top,
                      (unsigned long long)(diagonal_range::TOP - binade_of(diagonal)));
    });
}

static lops_status check_labels(lops_env *env, const int64_t *labels, int64_t n) {
    int64_t *second; // the first row of the second label
    TRY(allocate(env, &second, 1));
    TRY(inspect(
        env, n,
        [=] __device__(int64_t i) {
            return finding{.where = labels[i] != labels[0] ? i : finding::NONE};
        },
        [=] __device__(finding found) { *second = found.where; }));
    return refuse_first(env, n, LOPS_ERROR_VALUE, BAD_LABELS, [=] __device__(int64_t i) {
        return labels[i] != labels[0] && labels[i] != labels[smaller(*second, i)];
    });
}

template <class T> static lops_status check_definite(lops_env *env, factoring<T> job) {
    incomplete_cholesky_frame<T> frame = job.frame;
    return refuse_first(
        env, frame.n, LOPS_ERROR_VALUE, INDEFINITE_KERNEL, [=] __device__(int64_t row) {
            return exceeds_diagonal(job.kernel, frame.X + row * frame.width,
                                    frame.H + row * frame.max_rank, *frame.rank,
                                    shifted(*job.largest_diagonals, 2 * job.shift()));
        });
}

// All the rows are looked at together. The few suspects of a matrix then take turns in its room.
template <class T>
static lops_status check_semidefinite(lops_env *env, pivoted_cholesky_frame<T> frame,
                                      const T *largest_diagonals) {
    int64_t most_columns = smaller(frame.max_rank, frame.n);
    bool *is_suspect;
    extended *rooms;
    TRY(allocate(env, &is_suspect, frame.batch * frame.n));
    TRY(allocate(env, &rooms, frame.batch * most_columns));
    TRY(each_row<1>(env, frame.batch * frame.n, larger(most_columns, 1), [=] __device__(team t) {
        double squares = 0;
        for (int64_t j = t.member; t.width && j < most_columns; j += t.size)
            squares +=
                double(frame.H[t.row * frame.max_rank + j]) * frame.H[t.row * frame.max_rank + j];
        squares = t.sum(squares);
        if (t.width && t.member == 0)
            is_suspect[t.row] =
                looks_negative(squares, frame.Q[t.row * frame.n + t.row % frame.n],
                               largest_diagonals[t.row / frame.n], sizeof(T) == sizeof(double));
    }));
    return refuse_first(
        env, frame.batch, LOPS_ERROR_LINALG, NOT_SEMIDEFINITE, [=] __device__(int64_t index) {
            for (int64_t row = 0; row < frame.n; row++)
                if (is_suspect[index * frame.n + row] &&
                    !is_due_to_rounding(frame, index, row, rooms + index * most_columns))
                    return row + 1;
            return int64_t(0);
        });
}

template <class T> static lops_status start_residuals(lops_env *env, factoring<T> job) {
    int64_t n = job.frame.n, n_rows = job.batch * n, width = job.Q ? n : job.frame.width;
    int32_t *faults, *of_matrix;
    TRY(allocate(env, &faults, n_rows));
    TRY(each_row<1>(env, n_rows, larger(width, 1), [=] __device__(team t) {
        T nan_if_not_finite = 0;
        for (int64_t k = t.member; t.width && k < (job.Q ? t.row % n : width); k += t.size)
            nan_if_not_finite += 0 * (job.Q ? job.Q : job.frame.X)[t.row * width + k];
        nan_if_not_finite = t.sum(nan_if_not_finite);
        T squares = job.compare(t, t.row, t.row);
        if (t.width && t.member == 0) {
            T diagonal = job.entry(t.row / n, t.row % n, t.row % n, squares) + nan_if_not_finite;
            faults[t.row] = !std::isfinite(diagonal);
            job.residuals[t.row] = diagonal > 0 ? diagonal : 0;
            job.scales[t.row] = T(rounding_scale(diagonal, job.IS_DOUBLE));
        }
    }));
    if (!job.Q)
        return refuse_first_fault(env, faults, n, LOPS_ERROR_VALUE, BAD_POINT);
    TRY(allocate(env, &of_matrix, job.batch));
    TRY(each_row<1>(env, job.batch, n, [=] __device__(team t) {
        int32_t first = INT32_MAX;
        for (int64_t i = t.member; i < t.width && first == INT32_MAX; i += t.size)
            first = faults[t.row * n + i] ? int32_t(i + 1) : first;
        first = t.merged(first, [](int32_t a, int32_t b) { return a < b ? a : b; });
        if (t.row < job.batch && t.member == 0)
            of_matrix[t.row] = first == INT32_MAX ? 0 : first;
    }));
    return refuse_first_fault(env, of_matrix, job.batch, LOPS_ERROR_VALUE, BAD_MATRIX);
}

template <class T> static lops_status factor_all(lops_env *env, factoring<T> *job) {
    TRY(allocate(env, &job->residuals, job->batch * job->frame.n));
    TRY(allocate(env, &job->scales, job->batch * job->frame.n));
    TRY(allocate(env, &job->largest_diagonals, job->batch));
    TRY(start_residuals(env, *job));
    return factor_in_blocks(env, *job);
}

WIDE_KERNEL(pivoted_cholesky) {
    incomplete_cholesky_frame<T> given = {};
    given.kernel = GIVEN;
    given.n = frame.n;
    given.max_rank = frame.max_rank;
    given.threshold = frame.threshold;
    given.pivoting = frame.pivoting;
    given.seed = frame.seed;
    given.H = frame.H;
    given.pivots = frame.pivots;
    given.rank = frame.rank;
    factoring<T> job = {.batch = frame.batch, .Q = frame.Q, .frame = given};
    TRY(factor_all(env, &job));
    return check_semidefinite(env, frame, job.largest_diagonals);
}

WIDE_KERNEL(incomplete_cholesky) {
    TRY(check_kernel_options(frame.gamma, frame.coef0, env));
    if (frame.labels)
        TRY(check_labels(env, frame.labels, frame.n));
    factoring<T> job = {.batch = 1, .Q = nullptr, .frame = frame, .kernel = KERNEL_FUNCTION(frame)};
    job.has_odd_gamma = !has_plain_gamma(job.kernel, job.IS_DOUBLE);
    if (frame.kernel >= RBF)
        return factor_all(env, &job);
    TRY(allocate(env, &job.range, 1));
    TRY(find_range(env, job));
    TRY(factor_all(env, &job));
    TRY(each(env, frame.n * frame.max_rank, [=] __device__(int64_t i) {
        if (int shift = job.shift())
            frame.H[i] = std::ldexp(frame.H[i], shift);
    }));
    return may_be_indefinite(job.kernel) ? check_definite(env, job) : LOPS_OK;
}
