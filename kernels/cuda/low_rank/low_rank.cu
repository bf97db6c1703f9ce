// Pivoted Cholesky column by column (Fine and Scheinberg, 2001), for all the matrices of a batch
// at once. Each column reads all of H, which a GPU has the bandwidth for. Pivots are chosen on
// the device, so the host never waits for one.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/kernel_function.h"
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

// What the diagonal of a product's kernel says of its range. Both start as all ones.
struct diagonal_range {
    static constexpr int64_t TOP = INT32_MAX;
    unsigned long long below_top; // TOP less the largest binade
    unsigned long long has_finite_squares;

    __device__ int64_t binade() const {
        return ~below_top ? TOP - int64_t(below_top) : 0;
    }
};

template <class T> struct factoring {
    static constexpr bool IS_DOUBLE = sizeof(T) == sizeof(double);
    int64_t batch;
    const T *Q;
    incomplete_cholesky_frame<T> f;
    kernel_function kernel;
    bool has_odd_gamma;
    diagonal_range *range; // only for the kernels of a product
    T *residuals;
    pivot_state<T> *pivots;
    survey *surveys;

    // Then the entries are computed in extended range, and divided by 4^shift.
    __device__ bool is_careful() const {
        return has_odd_gamma || (range && !(range->has_finite_squares &&
                                            is_plain_binade(range->binade(), IS_DOUBLE)));
    }
    __device__ int shift() const {
        return range && is_careful() ? shift_for_binade(range->binade(), IS_DOUBLE) : 0;
    }

    // The product or distance of two points.
    __device__ T compare(team t, int64_t i, int64_t j) const {
        blocked_sum<T> sum;
        for (int64_t k = t.member; t.width && k < f.width; k += t.size) {
            T x = f.X[i * f.width + k], y = f.X[j * f.width + k];
            sum += f.kernel == RBF         ? (x - y) * (x - y)
                   : f.kernel == LAPLACIAN ? std::fabs(x - y)
                                           : x * y;
        }
        return t.sum(sum.value());
    }

    // Of the matrix of t.row, between that row and the matrix's row j. The first member gets it.
    __device__ T entry(team t, int64_t j) const {
        int64_t i = t.row % f.n;
        if (f.kernel == GIVEN)
            return t.width ? Q[(t.row - i + j) * f.n + i] : 0;
        T sum = compare(t, i, j);
        T value = f.kernel == LINEAR                       ? sum
                  : f.kernel == POLYNOMIAL || f.gamma == 0 ? 1
                                                           : std::exp(-T(f.gamma) * sum);
        T base = T(f.gamma) * sum + T(f.coef0);
        for (int64_t left = f.kernel == POLYNOMIAL ? f.degree : 0; left; left >>= 1, base *= base)
            value = left & 1 ? value * base : value;
        if (t.width && t.member == 0 && is_careful())
            value = T(double(
                shifted(kernel_at_any_scale(kernel, f.X + i * f.width, 1, f.X + j * f.width, 1),
                        -2 * shift())));
        return t.width && f.labels && f.labels[i] != f.labels[j] ? -value : value;
    }
};

template <class T> static lops_status find_range(lops_env *env, factoring<T> job) {
    TRY_CUDA(cudaMemsetAsync(job.range, 0xFF, sizeof *job.range, stream_of(env)));
    return each_row<1>(env, job.f.n, larger(job.f.width, 1), [=] __device__(team t) {
        T squares = job.compare(t, t.row, t.row);
        if (!t.width || t.member != 0)
            return;
        const T *x = job.f.X + t.row * job.f.width;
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
    unsigned long long *second; // the first row of the second label
    int32_t *has_third;
    TRY(allocate(env, &second, 1));
    TRY(allocate(env, &has_third, 1));
    TRY_CUDA(cudaMemsetAsync(second, 0xFF, sizeof *second, stream_of(env)));
    TRY(clear(env, has_third, 1));
    TRY(each(env, n, [=] __device__(int64_t i) {
        if (labels[i] != labels[0])
            atomicMin(second, (unsigned long long)i);
    }));
    TRY(each(env, n, [=] __device__(int64_t i) {
        if (~*second && labels[i] != labels[0] && labels[i] != labels[*second])
            *has_third = 1;
    }));
    return refuse_first_fault(env, has_third, 1, LOPS_ERROR_VALUE, BAD_LABELS);
}

template <class T>
static lops_status check_definite(lops_env *env, incomplete_cholesky_frame<T> f,
                                  kernel_function kernel) {
    int32_t *is_indefinite;
    TRY(allocate(env, &is_indefinite, 1));
    TRY(clear(env, is_indefinite, 1));
    TRY(each(env, f.n, [=] __device__(int64_t row) {
        extended root = *f.rank ? element_at(f.H, f.pivots[0] * f.max_rank) : 0;
        if (exceeds_diagonal(kernel, f.X + row * f.width, f.H + row * f.max_rank, *f.rank,
                             root * root))
            *is_indefinite = 1;
    }));
    return refuse_first_fault(env, is_indefinite, 1, LOPS_ERROR_VALUE, INDEFINITE_KERNEL);
}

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
        bool goes_on = found.sum >= std::ldexp(job.f.threshold, -2 * job.shift()) &&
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
    TRY(check_kernel_options(f.gamma, f.coef0, env));
    if (f.labels)
        TRY(check_labels(env, f.labels, f.n));
    factoring<T> job = {1, nullptr, f, KERNEL_FUNCTION(f)};
    job.has_odd_gamma = !has_plain_gamma(job.kernel, job.IS_DOUBLE);
    if (f.kernel >= RBF)
        return factor_all(env, job);
    TRY(allocate(env, &job.range, 1));
    TRY(find_range(env, job));
    TRY(factor_all(env, job));
    TRY(each(env, f.n * f.max_rank, [=] __device__(int64_t i) {
        if (int shift = job.shift())
            f.H[i] = std::ldexp(f.H[i], shift);
    }));
    return may_be_indefinite(job.kernel) ? check_definite(env, f, job.kernel) : LOPS_OK;
}
