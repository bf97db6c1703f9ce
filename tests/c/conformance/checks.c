/* All that one trial is held to: its reference, and the rules that every op shares. */
#include "tests/c/conformance/checks.h"

#include "tests/c/conformance/run.h"
#include "tests/c/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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
    return allocate_lines(bytes);
}

static void release_ration(void *user, void *memory) {
    ((ration *)user)->n_live--;
    free_lines(memory);
}

/* Fails each allocation in turn, until the call makes too few to reach the one that fails. */
static bool survives_no_memory(const trial *t) {
    run r;
    prepare_run(&r, t, SCRAMBLED, false);
    bool survives = true;
    for (int failing = 0, has_failed = true; survives && has_failed; failing++) {
        ration memory = {.n_until_failure = failing};
        lops_status status = call_with(&r, &(lops_context){.size = sizeof(lops_context),
                                                           .n_threads = 2,
                                                           .user = &memory,
                                                           .stream = NULL,
                                                           .allocate = allocate_ration,
                                                           .release = release_ration});
        has_failed = memory.n_until_failure < 0;
        survives = (status == (has_failed ? LOPS_ERROR_MEMORY : LOPS_OK) && memory.n_live == 0) ||
                   complain(t, "without allocation %d the status is %d, and %d blocks leak",
                            failing, status, memory.n_live);
    }
    free_run(&r);
    return survives;
}

bool trial_passes(const trial *t, error_model model, worst_errors *worst) {
    const lops_op *op = t->op;
    run first;
    prepare_run(&first, t, BEFORE_GUARD, false);
    bool passes = run_is_right(&first, model, worst) && repeats(&first, AFTER_GUARD, 3, false) &&
                  repeats(&first, SCRAMBLED, 2, false);
    if (passes && op->parsed[op->decl.n_inputs].in_place >= 0)
        passes = repeats(&first, random_below(2) ? SCRAMBLED : BEFORE_GUARD, 2, true);
    free_run(&first);
    if (passes && device_under_test == kDLCPU && random_below(4) == 0)
        passes = survives_no_memory(t);
    if (passes && device_under_test == kDLCPU && op->decl.traits & LOPS_CANCELLABLE &&
        random_below(3) == 0)
        passes = survives_cancel(t);
    for (int arg = 0; passes && arg < op->decl.n_inputs; arg++)
        if (op->args[arg].kind != LOPS_FLOATS && t->args[arg].values && t->args[arg].count)
            passes = refuses_bad_integers(t, arg);
    return passes;
}
