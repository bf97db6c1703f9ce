/* Walks the table and holds every op, in every type, to its float64 reference and to the rules
 * that all ops share. Prints each op's worst error in each type, as docs/accuracy.md has them.
 *
 *     conformance [TRIALS [OP]]
 */
#include "tests/c/check.h"
#include "tests/c/conformance/run.h"

#include <inttypes.h>
#include <stdlib.h>

DECLARE_LIST(references, reference);

enum { ROUNDINGS = 16 };

static double worst_error; /* relative to the largest element of its result, or to 1 */

/* One rounding to the storage type, and a few in the arithmetic type at the result's own scale. */
static bool result_is_right(const trial *t, int arg, const tensor *got) {
    const array *wanted = &t->args[arg];
    bool is_floats = t->op->args[arg].kind == LOPS_FLOATS;
    double scale = 1, longest = 1;
    EACH (i, wanted->count)
        scale = fmax(scale, isfinite(wanted->values[i]) ? fabs(wanted->values[i]) : 0);
    EACH (symbol, t->op->pool.n_symbols) /* a long sum that cancels still errs like its terms */
        longest = fmax(longest, (double)t->sizes[symbol]);
    double slack = ROUNDINGS * epsilon_of(t->dtype == LOPS_FLOAT64 ? LOPS_FLOAT64 : LOPS_FLOAT32) *
                   (scale + sqrt(longest));
    EACH (i, wanted->count) {
        double x = read_element(got, i), y = wanted->values[i];
        double tolerance =
            is_floats ? slack + epsilon_of(t->dtype) / 2 * fmax(fabs(y), least_normal_of(t->dtype))
                      : 0;
        worst_error = fmax(worst_error, is_floats && isfinite(x) ? fabs(x - y) / scale : 0);
        if (!(isnan(y) ? isnan(x)
                       : x == (is_floats ? round_to(t->dtype, y) : y) || fabs(x - y) <= tolerance))
            return complain(t, "element %" PRId64 " of %s is %.17g, not %.17g", i,
                            t->op->args[arg].name, x, y);
    }
    return true;
}

static bool matches_reference(run *r) {
    const trial *t = r->trial;
    bool matches = execute_run(r, 1) == LOPS_OK || complain(t, "%s", lops_last_error());
    for (int arg = t->op->decl.n_inputs; matches && arg < t->op->n_args; arg++)
        matches = !t->args[arg].values || result_is_right(t, arg, tensor_of(r, arg));
    return matches;
}

/* Other layouts, integer types and threads must change no bit, and no byte outside the results. */
static bool repeats(run *first, placement where, int32_t n_threads, bool in_place) {
    const trial *t = first->trial;
    run again;
    prepare_run(&again, t, where, in_place);
    bool same = execute_run(&again, n_threads) == LOPS_OK || complain(t, "%s", lops_last_error());
    for (int arg = t->op->decl.n_inputs; same && arg < t->op->n_args; arg++) {
        if (!t->args[arg].values)
            continue;
        EACH (i, t->args[arg].count) {
            double x = read_element(tensor_of(first, arg), i),
                   y = read_element(tensor_of(&again, arg), i);
            same &= isnan(x) ? isnan(y) != 0 : x == y && !signbit(x) == !signbit(y);
        }
        if (!same || !gaps_are_untouched(tensor_of(&again, arg)))
            same = complain(t, "%s %s in placement %d on %d threads%s", t->op->args[arg].name,
                            same ? "spills" : "differs", where, n_threads,
                            in_place ? ", in place" : "");
    }
    free_run(&again);
    return same;
}

static bool refuses(const trial *t, int arg, int64_t position, double value, lops_status wanted) {
    double *slot = &t->args[arg].values[position], original = *slot;
    run r;
    *slot = value;
    prepare_run(&r, t, BEFORE_GUARD, false);
    *slot = original;
    bool refused = execute_run(&r, 2) == wanted && strstr(lops_last_error(), t->op->args[arg].name);
    for (int result = t->op->decl.n_inputs; result < t->op->n_args; result++)
        refused &= !r.tensors[result].memory || !errors_spare_results() ||
                   is_untouched(&r.tensors[result]);
    free_run(&r);
    return refused || complain(t, "%g at %" PRId64 " of %s was not refused cleanly: %s", value,
                               position, t->op->args[arg].name, lops_last_error());
}

static bool refuses_bad_integers(const trial *t, int arg) {
    const array *a = &t->args[arg];
    int64_t position = random_below(a->count), least = 0, most;
    double value = a->values[position];
    bool has_least = evaluate_bound(t, t->op->parsed[arg].least, &least);
    switch (t->op->args[arg].kind) {
    case LOPS_LENGTHS:
        return refuses(t, arg, position, (double)least - 1, LOPS_ERROR_VALUE) &&
               refuses(t, arg, position, value - 1, LOPS_ERROR_VALUE) &&
               refuses(t, arg, position, value + 1, LOPS_ERROR_INDEX) &&
               refuses(t, arg, position, 2e9, LOPS_ERROR_INDEX);
    case LOPS_POSITIONS:
        return refuses(t, arg, position, value < 0 ? -2 : -1, LOPS_ERROR_INDEX) &&
               refuses(t, arg, position, t->args[t->op->lengths].values[position / a->dims[1]],
                       LOPS_ERROR_INDEX);
    default:
        return (!has_least || refuses(t, arg, position, (double)least - 1, LOPS_ERROR_INDEX)) &&
               (!evaluate_bound(t, t->op->parsed[arg].most, &most) ||
                refuses(t, arg, position, (double)most + 1, LOPS_ERROR_INDEX));
    }
}

typedef struct {
    int n_until_failure, n_live;
} ration;

static void *allocate_ration(void *user, size_t bytes) {
    ration *r = user;
    if (r->n_until_failure-- == 0)
        return NULL;
    r->n_live++;
    return aligned_alloc(64, bytes);
}

static void release_ration(void *user, void *memory) {
    ((ration *)user)->n_live--;
    free(memory);
}

/* Fails each allocation in turn, until the call makes too few to reach the one that fails. */
static bool survives_no_memory(const trial *t) {
    run r;
    prepare_run(&r, t, SCRAMBLED, false);
    bool survives = true;
    for (int failing = 0, has_failed = true; survives && has_failed; failing++) {
        ration memory = {failing};
        lops_status status = call_with(&r, &(lops_context){sizeof(lops_context), 2, &memory, NULL,
                                                           allocate_ration, release_ration});
        has_failed = memory.n_until_failure < 0;
        survives = (status == (has_failed ? LOPS_ERROR_MEMORY : LOPS_OK) && memory.n_live == 0) ||
                   complain(t, "without allocation %d the status is %d, and %d blocks leak",
                            failing, status, memory.n_live);
    }
    free_run(&r);
    return survives;
}

static bool trial_passes(const trial *t) {
    const lops_op *op = t->op;
    run first;
    prepare_run(&first, t, BEFORE_GUARD, false);
    bool passes = matches_reference(&first) && repeats(&first, AFTER_GUARD, 3, false) &&
                  repeats(&first, SCRAMBLED, 2, false);
    if (passes && op->parsed[op->decl.n_inputs].in_place >= 0)
        passes = repeats(&first, random_below(2) ? SCRAMBLED : BEFORE_GUARD, 2, true);
    free_run(&first);
    if (passes && device_under_test == kDLCPU && random_below(4) == 0)
        passes = survives_no_memory(t);
    for (int arg = 0; passes && arg < op->decl.n_inputs; arg++)
        if (op->args[arg].kind != LOPS_FLOATS && t->args[arg].values && t->args[arg].count)
            passes = refuses_bad_integers(t, arg);
    return passes;
}

static void hear_claims(trial *t) {
    compute_trial(t);
    for (int arg = t->op->decl.n_inputs; arg < t->op->n_args; arg++) {
        t->args[arg].claimed = t->args[arg].values;
        allocate_array(&t->args[arg]);
    }
}

static bool conforms(const reference *ref, lops_dtype dtype, int n_trials) {
    bool passes = true;
    for (int i = 0; passes && i < n_trials; i++) {
        trial t;
        while (!draw_trial(&t, ref, dtype, i % 4 < 2 ? SMOOTH : (flavour)(i % 4 - 1),
                           i % 3 ? 1e5 : 1e7)) {
        }
        if (ref->has_near_ties)
            hear_claims(&t);
        ref->compute(&t);
        passes = trial_passes(&t);
        free_trial(&t);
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

static void test_op(const lops_op *op, int n_trials) {
    const reference *ref = NULL;
    for (const reference *const *listed = __start_references; listed < __stop_references; listed++)
        ref = strcmp((*listed)->op, op->decl.name) == 0 ? *listed : ref;
    if (!ref)
        printf("%s has no reference\n", op->decl.name);
    CHECK(ref && lops_op_runs_on(op, device_under_test));
    double errors[N_FLOAT_DTYPES] = {0};
    for (int dtype = 0; ref && dtype < N_FLOAT_DTYPES; dtype++) {
        seed_random(1000003 * strlen(op->decl.doc) +
                    dtype); /* the same alone as among the others */
        if (op->decl.dtypes & LOPS_DTYPE_BIT(dtype))
            CHECK(conforms(ref, (lops_dtype)dtype, n_trials));
        errors[dtype] = worst_error;
        worst_error = 0;
    }
    printf("| %s |", op->decl.name);
    EACH (dtype, N_FLOAT_DTYPES)
        printf(!(op->decl.dtypes & LOPS_DTYPE_BIT(dtype)) ? " |"
               : errors[dtype] > 0                        ? " %.0e |"
                                                          : " 0 |",
               errors[dtype]);
    printf("\n");
    if (ref && op->decl.backward)
        CHECK(has_right_gradient(ref, n_trials));
}

int main(int argc, char **argv) {
    if (!lops_cpu_isa()) {
        printf("%s\n", lops_last_error());
        return SKIPPED;
    }
    int n_trials = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 100;
    printf("%s, %d trials an op and type\n", device_under_test == kDLCPU ? lops_cpu_isa() : "CUDA",
           n_trials);
    EACH (i, lops_op_count()) {
        const lops_op *op = lops_op_at((int32_t)i);
        if (argc <= 2 || strcmp(argv[2], op->decl.name) == 0)
            test_op(op, n_trials);
    }
    CHECK(n_passed > 0);
    return report_checks();
}
