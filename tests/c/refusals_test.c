/* Values that only a kernel can tell are bad. Each is refused with a message that says where. */
#include "tests/c/check.h"

#include <layerops/ops.h>
#include <math.h>

#define DOUBLES(values, ...) (&(DLTensor[]){LOPS_CPU_TENSOR(values, LOPS_FLOAT64, __VA_ARGS__)}[0])
#define INT64S(values, ...) (&(DLTensor[]){LOPS_CPU_TENSOR(values, LOPS_INT64, __VA_ARGS__)}[0])

static double out[8];
static int64_t pivots[2], ranks[2];

static void test_matrices(void) {
    double A[] = {1, 0, 0, 1, 1, 2, 2, 1}, weights[] = {1, -1};
    CHECK_FAILS(lops_cholesky(DOUBLES(A, 2, 2, 2), false, DOUBLES(out, 2, 2, 2), NULL),
                LOPS_ERROR_LINALG, "matrix 1 of A is not positive definite");
    CHECK(strstr(lops_last_error(), "at row 1"));
    CHECK_FAILS(lops_euclidean_distance(DOUBLES(A, 2, 2), DOUBLES(A, 2, 2), DOUBLES(weights, 2),
                                        DOUBLES(out, 2, 2), NULL),
                LOPS_ERROR_VALUE, "weights[1] is not");
    A[6] = INFINITY;
    CHECK_FAILS(lops_pivoted_cholesky(DOUBLES(A, 2, 2, 2), 1, 0, "greedy", 0, DOUBLES(out, 2, 2, 1),
                                      INT64S(pivots, 2, 1), INT64S(ranks, 2), NULL),
                LOPS_ERROR_VALUE, "matrix 1 has a NaN or an infinity in row 1");
}

static lops_status solve(double *H, double *diagonal) {
    return lops_woodbury_solve(DOUBLES(H, 2, 1), DOUBLES(diagonal, 2), DOUBLES(diagonal, 2),
                               DOUBLES(out, 2), NULL);
}

static void test_woodbury(void) {
    CHECK_FAILS(solve((double[]){1, 1}, (double[]){1, 0}), LOPS_ERROR_VALUE, "diagonal[1] is not");
    CHECK_FAILS(solve((double[]){1, NAN}, (double[]){1, 1}), LOPS_ERROR_LINALG, "the capacitance");
}

/* A group of one process never communicates. */
static bool reduce_nothing(void *user, double *values, int32_t count, lops_reduction reduction) {
    return false;
}

static bool gather_nothing(void *user, const void *mine, void *all, int32_t bytes) {
    return false;
}

static lops_status factor(double *X, double gamma, const int64_t *ids, int64_t n_ids) {
    lops_collectives group = {.size = sizeof group,
                              .n_processes = 1,
                              .all_reduce = reduce_nothing,
                              .all_gather = gather_nothing,
                              .row_ids = ids,
                              .n_row_ids = n_ids};
    DLTensor rank = lops_cpu_tensor(ranks, LOPS_INT64, 0, NULL);
    return lops_incomplete_cholesky(
        DOUBLES(X, 2, 1), 2, NULL, "rbf", gamma, 0, 3, 0, "greedy", 0, DOUBLES(out, 2, 2),
        INT64S(pivots, 2), &rank,
        &(lops_context){.size = sizeof(lops_context), .collectives = &group});
}

static void test_incomplete_cholesky(void) {
    double X[] = {0, 1};
    CHECK(factor(X, 1, (int64_t[]){7, 4}, 2) == LOPS_OK && pivots[0] * pivots[1] == 7 * 4);
    CHECK_FAILS(factor(X, INFINITY, NULL, 0), LOPS_ERROR_VALUE, "gamma and coef0 must be finite");
    CHECK_FAILS(factor((double[]){0, NAN}, 1, NULL, 0), LOPS_ERROR_VALUE, "row 1 has a NaN");
    CHECK_FAILS(factor(X, 1, (int64_t[]){0}, 1), LOPS_ERROR_VALUE, "1 row_ids, but X has 2 rows");
    CHECK_FAILS(factor(X, 1, (int64_t[]){0, -1}, 2), LOPS_ERROR_VALUE, "row_ids[1] is not");
    CHECK_FAILS(factor(X, 1, (int64_t[]){1, 1}, 2), LOPS_ERROR_VALUE, "a number of its own");
    CHECK_FAILS(factor(X, 1, (int64_t[]){5, 5}, 2), LOPS_ERROR_VALUE, "two rows have 5");
}

static lops_status factor_polynomial(int64_t *labels, double coef0) {
    double X[] = {0, 1, 2};
    DLTensor rank = lops_cpu_tensor(ranks, LOPS_INT64, 0, NULL);
    return lops_incomplete_cholesky(DOUBLES(X, 3, 1), 2, INT64S(labels, 3), "polynomial", 1, coef0,
                                    1, 0, "greedy", 0, DOUBLES(out, 3, 2), INT64S(pivots, 2), &rank,
                                    NULL);
}

static void test_kernel_matrices(void) {
    CHECK_FAILS(factor_polynomial((int64_t[]){5, 0, -5}, 1), LOPS_ERROR_VALUE,
                "two distinct values");
    CHECK_FAILS(factor_polynomial((int64_t[]){5, 0, 5}, -1), LOPS_ERROR_VALUE, "coef0 is negative");
    CHECK(factor_polynomial((int64_t[]){5, 0, 5}, -1e-30) == LOPS_OK);
}

#define FLOATS(values, ...) (&(DLTensor[]){LOPS_CPU_TENSOR(values, LOPS_FLOAT32, __VA_ARGS__)}[0])
#define HALVES(values, ...) (&(DLTensor[]){LOPS_CPU_TENSOR(values, LOPS_FLOAT16, __VA_ARGS__)}[0])

static lops_status step_with(const DLTensor *mom1, const DLTensor *mom2, double eps) {
    uint16_t weight = 0x3C00 /* 1 */, gradient = 0;
    return lops_adam(HALVES(&weight, 1), HALVES(&gradient, 1), mom1, mom2, 1e-3, 0.9, 0.999, eps, 1,
                     0, HALVES(&weight, 1), mom1, mom2, NULL);
}

static void test_moments(void) {
    uint16_t halves[2] = {0};
    float mom1 = 1e-26f, mom2 = 0;
    CHECK_FAILS(step_with(HALVES(halves, 1), HALVES(halves + 1, 1), 1e-8), LOPS_ERROR_TYPE,
                "cast it once");
    CHECK_FAILS(step_with(FLOATS(&mom1, 1), FLOATS(&mom2, 1), 1e-30), LOPS_ERROR_VALUE,
                "mom2 has lost a value to underflow");
    CHECK(step_with(FLOATS(&mom1, 1), FLOATS(&mom2, 1), 1e-8) == LOPS_OK);
    mom1 = 1; /* no gradient would have left these two */
    CHECK(step_with(FLOATS(&mom1, 1), FLOATS(&mom2, 1), 1e-30) == LOPS_OK);
}

int main(void) {
    test_matrices();
    test_woodbury();
    test_incomplete_cholesky();
    test_kernel_matrices();
    test_moments();
    return report_checks();
}
