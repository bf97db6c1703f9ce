/* Accuracy where random trials do not reach: every 16-bit number, extremes, and long sums. */
#include "tests/c/check.h"
#include "tests/c/conformance/run.h"

#include <stdlib.h>

/* A trial with the given sizes and zeroed arguments. Lengths make one sequence. */
static trial trial_of(const char *name, lops_dtype dtype, const char *sizes) {
    trial t = {lops_op_find(name), dtype};
    for (char *rest = (char *)sizes; *rest; rest += strspn(rest, " ")) {
        int length = name_length(rest), symbol = find_symbol(&t.op->pool, rest, length);
        t.sizes[symbol] = strtol(rest + length + 1, &rest, 10);
    }
    for (int arg = 0; arg < t.op->n_args; arg++) {
        t.args[arg].number = t.op->args[arg].preset;
        if (t.op->parsed[arg].padding >= 0)
            t.sizes[t.op->parsed[arg].padding] = LOPS_NO_INTEGER;
        int only_if = t.op->parsed[arg].only_if;
        if (lops_is_tensor(t.op->args[arg].kind) && !t.op->args[arg].is_mask &&
            (only_if < 0 || t.sizes[only_if])) {
            shape_array(&t, arg, 1, &t.args[arg]);
            allocate_array(&t.args[arg]);
        }
    }
    if (t.op->lengths >= 0)
        t.args[t.op->lengths].values[0] = (double)*size_in(&t, "n_rows");
    return t;
}

static void fill(const trial *t, const char *name, double value) {
    const array *a = array_named(t, name);
    EACH (i, a->count)
        a->values[i] = round_to(t->dtype, value);
}

/* Adds a quarter, a half and three quarters of the last place to every finite number. */
static void test_rounding(lops_dtype dtype) {
    trial sum = trial_of("affine", dtype, "n_rows=1 n_in=1 n_out=200000"), *t = &sum;
    double *W = ARRAY(W), *b = ARRAY(b), least = dtype == LOPS_FLOAT16 ? 0 : 0x1p-100;
    int64_t count = 0, n_wrong = 0;
    ARRAY(X)[0] = 0.25;
    for (double x = least; isfinite(round_to(dtype, x));) {
        double place = epsilon_of(dtype) * ldexp(1, ilogb(fmax(x, least_normal_of(dtype))));
        EACH (i, 6) {
            b[count] = i < 3 ? x : -x;
            W[count++] = (i < 3 ? 1 : -1) * (double)(i % 3 + 1) * place;
        }
        x += place;
    }
    CHECK(count > 100000 && compute_trial(t));
    const double *Y = ARRAY(Y);
    EACH (i, count)
        n_wrong += Y[i] != round_to(dtype, b[i] + W[i] / 4);
    CHECK(n_wrong == 0);
    free_trial(t);
}

static void test_mish_accuracy(lops_dtype dtype, double lowest, double tolerance) {
    trial forward = trial_of("mish", dtype, "batch=200000"), *t = &forward;
    double *X = ARRAY(X), *Y = ARRAY(Y), worst = 0;
    EACH (i, SIZE(batch))
        X[i] = round_to(dtype, lowest + (30 - lowest) * ((double)i + (i ? 0.37 : 0)) / 200000);
    CHECK(compute_trial(t));
    EACH (i, SIZE(batch))
        worst =
            fmax(worst, isnan(Y[i]) ? INFINITY : fabs(Y[i] / (X[i] * tanh(log1p(exp(X[i])))) - 1));
    printf("mish in %s errs by up to %.1e\n", lops_dtype_name(dtype), worst);
    CHECK(worst <= tolerance);
    free_trial(t);
}

static void test_mish_limits(lops_dtype dtype) {
    const double x[] = {-INFINITY, -1024, 23, 1024, 32768, INFINITY};
    trial trials[] = {trial_of("mish", dtype, "batch=6"),
                      trial_of("mish_backward", dtype, "batch=6")};
    fill(&trials[1], "dY", 3);
    for (trial *t = trials; t < trials + 2; t++) {
        memcpy(ARRAY(X), x, sizeof x);
        t->args[t->op->decl.n_inputs - 1].number = INFINITY;
        CHECK(compute_trial(t));
        EACH (i, 6)
            CHECK(t == trials ? ARRAY(Y)[i] == fmax(x[i], 0) : ARRAY(dX)[i] == (x[i] > 0 ? 3 : 0));
        free_trial(t);
    }
}

/* Equal terms are the worst case: each addition rounds the same way. */
static bool sums_accurately(const char *op, lops_dtype dtype, const char *sizes, const char *terms,
                            const char *ones, double term, double wanted) {
    trial t = trial_of(op, dtype, sizes);
    fill(&t, terms, term);
    if (ones)
        fill(&t, ones, 1);
    bool is_accurate =
        compute_trial(&t) && fabs(t.args[t.op->decl.n_inputs].values[0] / wanted - 1) < 1e-4;
    free_trial(&t);
    return is_accurate;
}

static void test_long_sums(void) {
    CHECK(sums_accurately("reduce_mean", LOPS_FLOAT32, "n_rows=1000000 width=1 n_sequences=1", "X",
                          NULL, 0.1, 0.1));
    CHECK(sums_accurately("gather_add", LOPS_FLOAT32, "n_rows=1 width=1 n_bags=1 bag_size=1000000",
                          "table", NULL, 0.1, 1e5));
    CHECK(sums_accurately("scatter_add", LOPS_FLOAT32, "n_rows=1 width=1 n_values=1000000",
                          "values", NULL, 0.1, 1e5));
    CHECK(sums_accurately("affine", LOPS_FLOAT32, "n_rows=1 n_out=1 n_in=1000000", "X", "W", 0.1,
                          1e5));
    CHECK(sums_accurately("gemm", LOPS_FLOAT32, "M=1 N=1 K=1000000", "A", "B", 0.1, 1e5));
    CHECK(sums_accurately("reduce_sum", LOPS_BFLOAT16, "n_rows=1000 width=1 n_sequences=1", "X",
                          NULL, 1, 1000));
    CHECK(sums_accurately("scatter_add", LOPS_BFLOAT16, "n_rows=1 width=1 n_values=500", "values",
                          NULL, 1, 500));
}

/* The last rows of a batch, alone. In a ragged batch they are the second of two sequences. */
static bool ignores_its_batch(const char *op, lops_dtype dtype, const char *sizes, int64_t n_all,
                              int64_t n_last) {
    char text[2][128];
    bool is_ragged = lops_op_find(op)->lengths >= 0;
    const char *rows = lops_op_find(op)->parsed[0].batched ? "batch" : "n_rows";
    snprintf(text[0], sizeof text[0], "%s %s=%d %s", sizes, rows, (int)n_all,
             is_ragged ? "n_sequences=2" : "");
    snprintf(text[1], sizeof text[1], "%s %s=%d %s", sizes, rows, (int)n_last,
             is_ragged ? "n_sequences=1" : "");
    trial all = trial_of(op, dtype, text[0]), last = trial_of(op, dtype, text[1]);
    int result = all.op->decl.n_inputs;
    for (int arg = 0; arg < result; arg++) {
        array *a = &all.args[arg], *b = &last.args[arg];
        EACH (i, all.op->args[arg].kind == LOPS_FLOATS ? a->count : 0)
            a->values[i] = round_to(dtype, random_real());
        if (arg == all.op->lengths)
            memcpy(a->values, (double[]){(double)(n_all - n_last), (double)n_last},
                   2 * sizeof(double));
        else if (a->values)
            memcpy(b->values, a->values + a->count - b->count, b->count * sizeof(double));
    }
    const array *a = &all.args[result], *b = &last.args[result];
    bool is_same =
        compute_trial(&all) && compute_trial(&last) &&
        memcmp(b->values, a->values + a->count - b->count, b->count * sizeof(double)) == 0;
    free_trial(&all);
    free_trial(&last);
    return is_same;
}

static void test_batch_independence(lops_dtype dtype) {
    for (int64_t n_last = 1; n_last < 200; n_last = 3 * n_last + 2) {
        CHECK(ignores_its_batch("affine", dtype, "n_in=333 n_out=53", 801, n_last));
        CHECK(ignores_its_batch("affine", dtype, "n_in=512 n_out=100", 801, n_last));
        CHECK(ignores_its_batch("encoder_block", dtype,
                                "width=21 n_out=21 n_pieces=3 window=2 residual=1", 801, n_last));
        if (dtype == LOPS_FLOAT32 || dtype == LOPS_FLOAT64)
            CHECK(ignores_its_batch("winograd_encoder_block", dtype,
                                    "width=333 n_out=21 n_pieces=2 padding=3", 801, n_last));
        CHECK(ignores_its_batch("layer_norm", dtype, "width=21", 801, n_last));
        CHECK(ignores_its_batch("reduce_sum", dtype, "width=19", 3001, 17 * n_last));
    }
}

static void test_norm_of_an_offset_row(void) {
    trial norm = trial_of("layer_norm", LOPS_FLOAT32, "batch=2 width=768"), *t = &norm;
    fill(t, "X", 1000.1);
    fill(t, "gain", 1);
    EACH (i, 384)
        ARRAY(X)[768 + 2 * i] += 0.125;
    CHECK(compute_trial(t));
    int64_t n_wrong = 0;
    EACH (i, 768)
        n_wrong += ARRAY(Y)[i] != 0 || !(fabs(ARRAY(Y)[768 + i] - (i % 2 ? -1 : 1)) < 2e-6);
    CHECK(n_wrong == 0);
    free_trial(t);
}

static void test_order_of_overflowed_distances(lops_dtype dtype, double largest_power) {
    trial search = trial_of("nearest", dtype, "n_a=1 n_b=4 width=1 k=4 metric=1"), *t = &search;
    const double shares[] = {1.5, 0x1.fffp-1, 1.25, 0}, order[] = {3, 1, 2, 0};
    ARRAY(A)[0] = -largest_power;
    EACH (i, 4)
        ARRAY(B)[i] = shares[i] * largest_power;
    CHECK(compute_trial(t) && isinf(ARRAY(scores)[2]));
    EACH (i, 4)
        CHECK(ARRAY(indices)[i] == order[i]);
    free_trial(t);
}

/* A rough product on the matrix units cannot tell these rows apart. The last of each 1,000 wins. */
static void test_a_search_among_near_ties(void) {
    enum { N_A = 65, WIDTH = 33 };
    trial search = trial_of("nearest", LOPS_FLOAT32, "n_a=65 n_b=3000 width=33 k=3 metric=2"),
          *t = &search;
    fill(t, "A", 1);
    fill(t, "B", 1);
    EACH (i, 3)
        ARRAY(B)[(2999 - 1000 * i) * WIDTH] += ldexp(1, -12 - (int)i);
    CHECK(compute_trial(t));
    int n_right = 0;
    EACH (i, N_A * 3)
        n_right += ARRAY(indices)[i] == (double)(2999 - 1000 * (i % 3));
    CHECK(n_right == N_A * 3);
    free_trial(t);
}

/* Each point has a close partner far from the centre, where a product would cancel. */
static void test_the_kernel_of_close_pairs(void) {
    enum { N = 70, WIDTH = 65 };
    trial pairs = trial_of("kernel_matrix", LOPS_FLOAT32,
                           "batch=1 n_a=70 n_b=70 width=65 kernel=2 degree=1"),
          *t = &pairs;
    EACH (i, N * WIDTH) {
        ARRAY(A)[i] = (double)random_below(1000);
        ARRAY(B)[i] = ARRAY(A)[i] + (i % WIDTH ? 0 : 0.5);
    }
    CHECK(compute_trial(t));
    int n_right = 0;
    EACH (i, N)
        n_right += fabs(ARRAY(Y)[i * N + i] - exp(-0.25)) < 1e-6;
    CHECK(n_right == N);
    free_trial(t);
}

/* Rounding that leaned one way would leave an error of a thousand last places. */
static void test_many_small_downdates(void) {
    enum { K = 4000 };
    trial downdate = trial_of("cholesky_update", LOPS_FLOAT64, "batch=1 n=2 k=4000 downdate=1"),
          *t = &downdate;
    const double L[] = {40000, 0, 30000, 50000};
    double squares = 0, products = 0, *V = ARRAY(V);
    memcpy(ARRAY(L), L, sizeof L);
    EACH (i, K) {
        V[i] = random_real();
        V[K + i] = random_real();
        squares += V[i] * V[i];
        products += V[i] * V[K + i];
    }
    double first = sqrt(L[0] * L[0] - squares), below = (L[0] * L[2] - products) / first,
           allowed = 200 * epsilon_of(LOPS_FLOAT64);
    CHECK(compute_trial(t) && fabs(ARRAY(M)[0] / first - 1) < allowed &&
          fabs(ARRAY(M)[2] / below - 1) < allowed);
    free_trial(t);
}

/* So many pairs would cancel that the product squares differences instead. */
static void test_distances_in_far_clusters(void) {
    enum { N = 200, WIDTH = 24 };
    trial pairs = trial_of("euclidean_distance", LOPS_FLOAT32, "n_a=200 n_b=200 width=24"),
          *t = &pairs;
    free(array_named(t, "weights")->values);
    array_named(t, "weights")->values = NULL;
    EACH (i, N)
        ARRAY(A)[i * WIDTH] = ARRAY(B)[i * WIDTH] = (double)(i % 2 * 4000000 + i);
    CHECK(compute_trial(t));
    int n_right = 0;
    EACH (i, N * N) {
        double wanted = fabs(ARRAY(A)[i / N * WIDTH] - ARRAY(B)[i % N * WIDTH]);
        n_right += fabs(ARRAY(Y)[i] - wanted) <= 1e-6 * wanted;
    }
    CHECK(n_right == N * N);
    free_trial(t);
}

/* The slope is 3·gamma·(gamma·a·b)²·a, and without the first gamma that underflows. */
static void test_a_slope_that_underflows(void) {
    const double gaps[] = {10.5, 12}; /* the second is beyond the plain kernel's range */
    for (int i = 0; i < LOPS_COUNT(gaps); i++) {
        trial slope = trial_of("kernel_matrix_backward", LOPS_FLOAT32,
                               "n_a=1 n_b=1 width=1 kernel=2 degree=1"),
              *t = &slope;
        fill(t, "dY", 0x1p120);
        fill(t, "A", gaps[i]);
        double wanted = -2 * gaps[i] * 0x1p120 * exp(-gaps[i] * gaps[i]);
        CHECK(compute_trial(t) && fabs(ARRAY(dA)[0] / wanted - 1) < 1e-5);
        free_trial(t);
    }
}

static void test_a_subnormal_diagonal(const char *sizes) {
    trial solve = trial_of("triangular_solve", LOPS_FLOAT32, sizes), *t = &solve;
    fill(t, "T", 0x1p-130);
    fill(t, "B", 0x1p-130);
    CHECK(compute_trial(t) && ARRAY(X)[0] == 1 && ARRAY(X)[2] == 0);
    free_trial(t);
}

static void test_the_gradient_of_a_subnormal_factor(void) {
    trial backward = trial_of("cholesky_backward", LOPS_FLOAT32, "batch=1 n=1"), *t = &backward;
    fill(t, "dL", 0x1p-120);
    fill(t, "L", 0x1p-130);
    CHECK(compute_trial(t) && ARRAY(dA)[0] == 0x1p9);
    free_trial(t);
}

static lops_status run_once(trial *t) {
    run r;
    prepare_run(&r, t, BEFORE_GUARD, false);
    lops_status status = execute_run(&r, 1);
    free_run(&r);
    free_trial(t);
    return status;
}

static void test_an_indefinite_matrix(void) {
    trial factor = trial_of("pivoted_cholesky", LOPS_FLOAT64, "batch=1 n=3 max_rank=3"),
          *t = &factor;
    memcpy(ARRAY(Q), (double[]){4, 0, 0, 1, 2, 0, 1, 2, 1}, 9 * sizeof(double));
    CHECK_FAILS(run_once(t), LOPS_ERROR_LINALG, "the residual of row 2 is negative");
}

static lops_status run_without(const char *op, const char *sizes, const char *absent) {
    trial t = trial_of(op, LOPS_FLOAT32, sizes);
    set_presence(&t, absent, false);
    return run_once(&t);
}

static void test_optional_inputs_that_go_together(void) {
    const char *stack = "n_rows=2 n_sequences=1 width=2 n_pieces=1";
    const char *words =
        "n_words=1 n_tables=8 width=2 n_out=2 n_pieces=1 with_vectors=1 n_vectors=1 "
        "n_rows1=1 n_rows2=1 n_rows3=1 n_rows4=1 n_rows5=1 n_rows6=1 n_rows7=1 n_rows8=1";
    CHECK_FAILS(run_without("maxout_window_encoder", stack, "W3"), LOPS_ERROR_VALUE, "each block");
    CHECK_FAILS(run_without("maxout_window_encoder", stack, "b4"), LOPS_ERROR_VALUE, "each block");
    CHECK_FAILS(run_without("multi_hash_embed", words, "table5"), LOPS_ERROR_VALUE, "its table");
    CHECK_FAILS(run_without("multi_hash_embed", words, "vector_W"), LOPS_ERROR_VALUE,
                "go together");
}

/* Two tokens, and two moves of that kind. */
static trial small_network(const char *op, const char *more_sizes, double kind) {
    char sizes[128];
    snprintf(sizes, sizeof sizes,
             "n_rows=2 n_sequences=1 n_features=1 n_hidden=1 n_pieces=1 n_moves=2 %s", more_sizes);
    trial t = trial_of(op, LOPS_FLOAT32, sizes);
    fill(&t, "kinds", kind);
    return t;
}

static void test_what_the_decoders_refuse(void) {
    enum { SHIFT = 0, BEGIN = 1 };
    const char *steps = "n_vectors=1 n_steps=2 n_rounds=2";
    trial t = small_network("arc_eager_decode", "width=1", SHIFT);
    fill(&t, "b", INFINITY);
    CHECK_FAILS(run_once(&t), LOPS_ERROR_VALUE, "not finite");
    t = small_network("arc_eager_explore", steps, SHIFT);
    fill(&t, "move_b", NAN);
    CHECK_FAILS(run_once(&t), LOPS_ERROR_VALUE, "not finite");
    t = small_network("arc_eager_learn", "n_vectors=1 n_steps=2 n_rounds=2 width=1", SHIFT);
    fill(&t, "b", -INFINITY); /* which a relu would hide */
    CHECK_FAILS(run_once(&t), LOPS_ERROR_VALUE, "not finite");
    t = small_network("arc_eager_explore", steps, SHIFT);
    fill(&t, "gold_heads", 7);
    CHECK_FAILS(run_once(&t), LOPS_ERROR_VALUE, "must form trees");
    t = small_network("biluo_explore", steps, BEGIN);
    fill(&t, "gold_kinds", BEGIN);
    CHECK_FAILS(run_once(&t), LOPS_ERROR_VALUE, "must form whole entities");
}

static void test_a_polynomial_slope_with_a_large_gamma(void) {
    trial slope = trial_of("kernel_matrix_backward", LOPS_FLOAT32,
                           "n_a=1 n_b=1 width=1 kernel=1 degree=3"),
          *t = &slope;
    array_named(t, "gamma")->number = 0x1p60;
    fill(t, "dY", 1);
    fill(t, "A", 0x1p-60);
    fill(t, "B", 0x1p-50);
    CHECK(compute_trial(t) && ARRAY(dB)[0] == 3 * 0x1p-100 && ARRAY(dA)[0] == 3 * 0x1p-90);
    free_trial(t);
}

static void test_a_row_whose_square_overflows(void) {
    trial system = trial_of("woodbury_solve", LOPS_FLOAT64, "n=1 rank=1 k=1"), *t = &system;
    fill(t, "H", 1e200);
    fill(t, "diagonal", 1);
    fill(t, "B", 1e300);
    CHECK(compute_trial(t) && fabs(ARRAY(X)[0] / 1e-100 - 1) < 1e-15);
    free_trial(t);
}

/* The deviation is 2²⁰⁰, so the result fits but the inverse_std does not. */
static void test_an_inverse_std_that_underflows(void) {
    trial block = trial_of("encoder_block", LOPS_FLOAT32,
                           "n_rows=1 n_sequences=1 width=1 n_out=2 n_pieces=1 for_backward=1"),
          *t = &block;
    fill(t, "X", 0x1p100);
    fill(t, "gain", 1);
    fill(t, "mask", 1);
    ARRAY(W)[0] = 0x1p101;
    CHECK(compute_trial(t) && ARRAY(Y)[0] == 1 && ARRAY(Y)[1] == -1 &&
          isnan(ARRAY(inverse_std)[0]));
    free_trial(t);
}

/* An axis that holds nothing may be of any length, and must not be walked. */
static void test_huge_empty_axes(void) {
    trial search = trial_of("nearest", LOPS_FLOAT32, "n_a=1 n_b=1000000000000000 width=0 k=3"),
          *t = &search;
    CHECK(compute_trial(t));
    EACH (i, 3)
        CHECK(ARRAY(indices)[i] == (double)i && ARRAY(scores)[i] == 0);
    free_trial(t);

    const char *sizes =
        "n_rows=5 n_sequences=1 width=0 n_out=2 n_pieces=2 window=4000000000000000000";
    trial forward = trial_of("encoder_block", LOPS_FLOAT32, sizes);
    t = &forward;
    fill(t, "shift", 7);
    fill(t, "mask", 1);
    CHECK(compute_trial(t) && ARRAY(Y)[9] == 7);
    free_trial(t);

    trial backward = trial_of("encoder_block_backward", LOPS_FLOAT32, sizes);
    t = &backward;
    fill(t, "dY", 1);
    fill(t, "mask", 1);
    CHECK(compute_trial(t) && ARRAY(dshift)[1] == 5);
    free_trial(t);
}

int main(void) {
    if (!lops_cpu_isa())
        return SKIPPED;
    test_rounding(LOPS_FLOAT16);
    test_rounding(LOPS_BFLOAT16);
    test_mish_accuracy(LOPS_FLOAT32, -91.8, 1e-6);
    test_mish_accuracy(LOPS_FLOAT64, -700, 2e-15);
    test_long_sums();
    test_norm_of_an_offset_row();
    test_order_of_overflowed_distances(LOPS_FLOAT32, 0x1p127);
    test_order_of_overflowed_distances(LOPS_FLOAT64, 0x1p1023);
    test_a_search_among_near_ties();
    test_the_kernel_of_close_pairs();
    test_many_small_downdates();
    test_distances_in_far_clusters();
    test_a_polynomial_slope_with_a_large_gamma();
    test_a_slope_that_underflows();
    test_a_subnormal_diagonal("batch=16 n=3 k=2");
    test_a_subnormal_diagonal("batch=1 n=70 k=2");
    test_the_gradient_of_a_subnormal_factor();
    test_an_indefinite_matrix();
    test_optional_inputs_that_go_together();
    test_what_the_decoders_refuse();
    test_a_row_whose_square_overflows();
    test_an_inverse_std_that_underflows();
    test_huge_empty_axes();
    for (int dtype = 0; dtype < N_FLOAT_DTYPES; dtype++) {
        test_mish_limits((lops_dtype)dtype);
        if (device_under_test == kDLCPU)
            test_batch_independence((lops_dtype)dtype);
    }
    return report_checks();
}
