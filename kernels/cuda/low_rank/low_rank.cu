// Pivoted Cholesky column by column (Fine and Scheinberg, 2001), for all the matrices of a batch
// at once. Each column reads all of H, which a GPU has the bandwidth for. Pivots are chosen on
// the device, so the host never waits for one.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/low_rank.h"
#include "kernels/shared/top_k.h"

enum { ROWS_PER_BLOCK = 16 * BLOCK, COLUMNS_PER_REPORT = 64 };

struct survey {
    candidate best; // its key is the negated residual
    double sum;
};

template <class T> struct pivot_state {
    int64_t row; // -1 once the matrix is done
    T root, largest_diagonal;
};

template <class T> struct factoring {
    int64_t batch;
    const T *Q;
    incomplete_cholesky_frame<T> f;
    T *residuals;
    pivot_state<T> *pivots;
    survey *surveys;

    // Of the matrix of t.row, between that row and the matrix's row j.
    __device__ T entry(team t, int64_t j) const {
        int64_t i = t.row % f.n;
        if (f.kernel == GIVEN)
            return t.width ? Q[(t.row - i + j) * f.n + i] : 0;
        T sum = 0;
        for (int64_t k = t.member; t.width && k < f.width; k += t.size) {
            T x = f.X[i * f.width + k], y = f.X[j * f.width + k];
            sum += f.kernel == RBF         ? (x - y) * (x - y)
                   : f.kernel == LAPLACIAN ? std::fabs(x - y)
                                           : x * y;
        }
        sum = t.sum(sum);
        T value = f.kernel == LINEAR                       ? sum
                  : f.kernel == POLYNOMIAL || f.gamma == 0 ? 1
                                                           : std::exp(-T(f.gamma) * sum);
        T base = T(f.gamma) * sum + T(f.coef0);
        for (int64_t left = f.kernel == POLYNOMIAL ? f.degree : 0; left; left >>= 1, base *= base)
            value = left & 1 ? value * base : value;
        return t.width && f.labels && f.labels[i] != f.labels[j] ? -value : value;
    }
};

template <class T> static lops_status start_residuals(lops_env *env, factoring<T> job) {
    int64_t n = job.f.n, n_rows = job.batch * n, width = job.Q ? n : job.f.width;
    int32_t *faults, *of_matrix;
    TRY(allocate(env, &faults, n_rows));
    TRY(each_row<1>(env, n_rows, larger(width, 1), [=] __device__(team t) {
        T nan_if_not_finite = 0;
        for (int64_t k = t.member; t.width && k < width; k += t.size)
            nan_if_not_finite += 0 * (job.Q ? job.Q : job.f.X)[t.row * width + k];
        nan_if_not_finite = t.sum(nan_if_not_finite);
        T diagonal = job.entry(t, t.row % n) + nan_if_not_finite;
        if (t.width && t.member == 0) {
            faults[t.row] = !std::isfinite(diagonal);
            job.residuals[t.row] = diagonal > 0 ? diagonal : 0;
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

template <class Read> DEVICE survey survey_of(team t, Read read) {
    auto merge = [](survey a, survey b) {
        return survey{ranks_before(a.best, b.best) ? a.best : b.best, a.sum + b.sum};
    };
    survey found = {vacancy(), 0};
    for (int64_t i = t.member; i < t.width; i += t.size)
        found = merge(found, read(i));
    return t.merged(found, merge);
}

template <class T>
static lops_status choose_pivots(lops_env *env, factoring<T> job, int64_t column) {
    int64_t n = job.f.n, n_parts = divide_up(n, ROWS_PER_BLOCK);
    TRY(each_row<1>(env, job.batch * n_parts, smaller(n, ROWS_PER_BLOCK), [=] __device__(team t) {
        survey found = survey_of(t, [&](int64_t i) {
            int64_t row = t.row % n_parts * ROWS_PER_BLOCK + i;
            double residual = row < n ? job.residuals[t.row / n_parts * n + row] : T(CHOSEN);
            return residual < 0 ? survey{vacancy(), 0} : survey{{-residual, row}, residual};
        });
        if (t.width && t.member == 0)
            job.surveys[t.row] = found;
    }));
    return each_row<1>(env, job.batch, n_parts, [=] __device__(team t) {
        survey found =
            survey_of(t, [&](int64_t part) { return job.surveys[t.row * n_parts + part]; });
        if (!t.width || t.member != 0 || job.f.rank[t.row] < column)
            return;
        T residual = T(-found.best.key),
          largest = column ? job.pivots[t.row].largest_diagonal : residual;
        bool goes_on = found.sum >= job.f.threshold &&
                       residual > largest * rounding_level(column, sizeof(T) == sizeof(double));
        job.pivots[t.row] = {goes_on ? found.best.index : -1, std::sqrt(residual), largest};
        job.f.pivots[t.row * job.f.max_rank + column] = job.pivots[t.row].row;
        job.f.rank[t.row] += goes_on;
    });
}

template <class T> static lops_status add_column(lops_env *env, factoring<T> job, int64_t column) {
    int64_t n = job.f.n, stride = job.f.max_rank;
    return each_row<1>(env, job.batch * n, 1 + column + job.f.width, [=] __device__(team t) {
        pivot_state<T> pivot = job.pivots[t.width ? t.row / n : 0];
        t.width = t.width && pivot.row >= 0 && job.residuals[t.row] >= 0;
        T known = 0;
        for (int64_t k = t.member; t.width && k < column; k += t.size)
            known +=
                job.f.H[t.row * stride + k] * job.f.H[(t.row - t.row % n + pivot.row) * stride + k];
        known = t.sum(known);
        T h = (job.entry(t, pivot.row) - known) / pivot.root;
        if (!t.width || t.member != 0)
            return;
        bool is_pivot = t.row % n == pivot.row;
        T rest = job.residuals[t.row] - h * h;
        job.f.H[t.row * stride + column] = is_pivot ? pivot.root : h;
        job.residuals[t.row] = is_pivot ? T(CHOSEN) : rest > 0 ? rest : 0;
    });
}

template <class T> static lops_status factor_all(lops_env *env, factoring<T> job) {
    int64_t n = job.f.n, most_columns = smaller(job.f.max_rank, n);
    TRY(allocate(env, &job.residuals, job.batch * n));
    TRY(allocate(env, &job.pivots, job.batch));
    TRY(allocate(env, &job.surveys, job.batch * divide_up(n, ROWS_PER_BLOCK)));
    TRY(start_residuals(env, job));
    TRY(clear(env, job.f.H, job.batch * n * job.f.max_rank));
    TRY(clear(env, job.f.rank, job.batch));
    TRY_CUDA(cudaMemsetAsync(job.f.pivots, 0xFF, job.batch * job.f.max_rank * sizeof(int64_t),
                             stream_of(env)));
    for (int64_t column = 0; column < most_columns; column++) {
        if (column % COLUMNS_PER_REPORT == 0 && !env->defers_checks) {
            int64_t rank;
            TRY(fetch(env, &rank, job.f.rank));
            TRY(env->progress(env, column, most_columns));
            if (rank < column && job.batch == 1)
                break;
        }
        TRY(choose_pivots(env, job, column));
        TRY(add_column(env, job, column));
    }
    return LOPS_OK;
}

WIDE_KERNEL(pivoted_cholesky) {
    incomplete_cholesky_frame<T> given = {};
    given.kernel = GIVEN;
    given.n = f.n;
    given.max_rank = f.max_rank;
    given.threshold = f.threshold;
    given.H = f.H;
    given.pivots = f.pivots;
    given.rank = f.rank;
    return factor_all<T>(env, {f.batch, f.Q, given});
}

WIDE_KERNEL(incomplete_cholesky) {
    TRY(check_kernel_options(f.gamma, f.coef0, sizeof(T) == sizeof(double), env));
    return factor_all<T>(env, {1, nullptr, f});
}
