/* Holds ops, in every type, to their float64 references and to the rules that all ops share: at
 * the shapes that their family names, and in random trials. Prints each op's error model and its
 * worst errors, which docs/accuracy.md sums up.
 *
 *     conformance [TRIALS [NAME]]
 *
 * With fewer than 24 trials, it takes that share of the named shapes, and other ones for each op
 * and type. NAME is a family, or an op, which brings its backward. LAYEROPS_TEST_SEED changes the
 * values. */
#include "tests/c/check.h"
#include "tests/c/conformance/checks.h"
#include "tests/c/conformance/extremes.h"
#include "tests/c/conformance/run.h"
#include "tests/c/conformance/shapes.h"

#include <stdlib.h>

DECLARE_LIST(references, reference);

#define EACH_REFERENCE(listed)                                                                     \
    for (const reference *const *listed = __start_references; listed < __stop_references; listed++)

static const char *seed;

/* An op draws the same trials alone as among the others. The hash is FNV-1a. */
static uint64_t seed_by_name(const char *op, lops_dtype dtype) {
    char text[256];
    snprintf(text, sizeof text, "%s %s %s", op, lops_dtype_name(dtype), seed);
    uint64_t hash = 0xCBF29CE484222325u;
    for (const char *letter = text; *letter; letter++)
        hash = (hash ^ (unsigned char)*letter) * 0x100000001B3u;
    seed_random(hash);
    return hash;
}

static bool conforms(trial *t, const reference *ref, worst_errors *worst) {
    compute_reference(t, ref);
    bool passes = trial_passes(t, ref->error, worst);
    free_trial(t);
    return passes;
}

static bool conforms_at_shape(const reference *ref, lops_dtype dtype, const shape *s,
                              worst_errors *worst) {
    trial t;
    EACH (attempt, 1000)
        if (draw_trial_of_shape(&t, ref, dtype, s))
            return conforms(&t, ref, worst);
    return complain(&t, "the op does not take a shape that its family names");
}

static bool conforms_in_type(const reference *ref, lops_dtype dtype, int n_trials,
                             worst_errors *worst) {
    enum { TRIALS_FOR_ALL_SHAPES = 24 };
    bool passes = true;
    int64_t turn = (int64_t)(seed_by_name(ref->op, dtype) % TRIALS_FOR_ALL_SHAPES);
    for (const char *const *line = ref->shapes; *line; line++) {
        shape shapes[MOST_SHAPES_IN_LINE];
        EACH (i, shapes_in_line(*line, lops_op_find(ref->op), dtype, shapes)) {
            turn = turn % TRIALS_FOR_ALL_SHAPES + n_trials;
            if (turn >= TRIALS_FOR_ALL_SHAPES)
                passes = passes && conforms_at_shape(ref, dtype, &shapes[i], worst);
        }
    }
    for (int i = 0; passes && i < n_trials; i++) {
        trial t;
        while (!draw_trial(&t, ref, dtype, i % 4 < 2 ? SMOOTH : (flavour)(i % 4 - 1),
                           i % 3 ? 1e5 : 1e7)) {
        }
        passes = conforms(&t, ref, worst);
    }
    return passes;
}

static bool has_right_gradient(const reference *ref, int n_trials) {
    bool passes = true;
    for (int i = 0; passes && i < n_trials; i++) {
        trial t;
        while (!draw_trial(&t, ref, LOPS_FLOAT64, SMOOTH, 5000)) {
        }
        passes = gradient_agrees(&t);
        free_trial(&t);
    }
    return passes;
}

static double share_of_bound(const worst_errors *of_each_type) {
    double most = 0;
    EACH (dtype, N_FLOAT_DTYPES)
        most = fmax(most, of_each_type[dtype].of_bound);
    return 100 * most;
}

static void print_row(const reference *ref, const worst_errors *worst) {
    printf(ref->error.roundings ? "| %s | %d%s | %s |" : "| %s | exact | |", ref->op,
           ref->error.roundings, ref->error.is_relative ? ", relative" : "",
           ref->error.sums ? ref->error.sums : "");
    EACH (dtype, N_FLOAT_DTYPES) {
        bool is_taken = lops_op_find(ref->op)->decl.dtypes & LOPS_DTYPE_BIT(dtype);
        printf(!is_taken                   ? " |"
               : worst[dtype].of_scale > 0 ? " %.0e |"
                                           : " 0 |",
               worst[dtype].of_scale);
    }
    printf(" %.0f%% |", share_of_bound(worst));
}

static void test_op(const reference *ref, int n_trials) {
    const lops_op *op = lops_op_find(ref->op);
    CHECK(lops_op_runs_on(op, device_under_test));
    worst_errors worst[N_FLOAT_DTYPES] = {0};
    for (int dtype = 0; dtype < N_FLOAT_DTYPES; dtype++)
        if (op->decl.dtypes & LOPS_DTYPE_BIT(dtype))
            CHECK(conforms_in_type(ref, (lops_dtype)dtype, n_trials, &worst[dtype]));
    worst_errors scaled[N_FLOAT_DTYPES] = {0}, distorted[N_FLOAT_DTYPES] = {0}, summed = {0};
    CHECK(holds_at_any_scale(ref, 4 + n_trials / 3, scaled));
    CHECK(follows_condition(ref, 6 + n_trials / 3, distorted));
    CHECK(blocks_long_sums(ref, 1 << (n_trials < 4 ? 10 : n_trials < 48 ? 14 : 20), &summed));
    print_row(ref, worst);
    printf(" %.0f%% | %.0f%% |", share_of_bound(scaled), share_of_bound(distorted));
    printf(summed.of_scale > 0 ? " %.0e |\n" : " |\n", summed.of_scale);
    if (op->decl.backward)
        CHECK(has_right_gradient(ref, n_trials));
}

/* Whichever ops are selected, none may lack a reference, and no named shape may be misspelt. */
static void check_references(void) {
    EACH (i, lops_op_count()) {
        const char *name = lops_op_at((int32_t)i)->decl.name;
        bool is_found = false;
        EACH_REFERENCE (listed)
            is_found |= strcmp((*listed)->op, name) == 0;
        if (!is_found)
            printf("%s has no reference\n", name);
        n_failed += !is_found;
    }
    EACH_REFERENCE (listed)
        for (const char *const *line = (*listed)->shapes; *line; line++) {
            bool is_used = false;
            EACH_REFERENCE (other)
                is_used |= (*other)->shapes == (*listed)->shapes &&
                           line_applies(*line, lops_op_find((*other)->op));
            if (!is_used)
                printf("no op of %s has the sizes \"%s\"\n", (*listed)->file, *line);
            n_failed += !is_used;
        }
}

static bool is_selected(const reference *ref, const char *name) {
    char file[256];
    snprintf(file, sizeof file, "/%s.c", name);
    const lops_op *op = lops_op_find(name);
    return strcmp(strrchr(ref->file, '/'), file) == 0 || strcmp(ref->op, name) == 0 ||
           (op && op->decl.backward && strcmp(ref->op, op->decl.backward) == 0);
}

int main(int argc, char **argv) {
    if (!lops_cpu_isa()) {
        printf("%s\n", lops_last_error());
        return SKIPPED;
    }
    int n_trials = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 100;
    seed = getenv("LAYEROPS_TEST_SEED") ? getenv("LAYEROPS_TEST_SEED") : "0";
    printf("%s, named shapes and %d random trials for each op and type, LAYEROPS_TEST_SEED=%s\n",
           device_under_test == kDLCPU ? lops_cpu_isa() : "CUDA", n_trials, seed);
    check_references();
    EACH_REFERENCE (listed)
        if (argc <= 2 || is_selected(*listed, argv[2]))
            test_op(*listed, n_trials);
    if (n_passed + n_failed == 0) {
        printf("there is no op or family named %s\n", argv[2]);
        return 1;
    }
    return report_checks();
}
