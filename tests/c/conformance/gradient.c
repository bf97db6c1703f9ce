/* Holds a backward to the slope of its forward along a random direction of each input. */
#include "tests/c/conformance/checks.h"
#include "tests/c/conformance/run.h"

#include <stdlib.h>
#include <string.h>

static const double STEP = 1e-7, TOLERANCE = 1e-5;

static int arg_named(const lops_op *op, const char *name) {
    for (int arg = 0; arg < op->n_args; arg++)
        if (strcmp(op->args[arg].name, name) == 0)
            return arg;
    return -1;
}

/* The forward's argument of which this one of the backward is the gradient, or -1. */
static int argument_of_gradient(const trial *forward, const char *name) {
    return name[0] == 'd' && arg_named(forward->op, name) < 0 ? arg_named(forward->op, name + 1)
                                                              : -1;
}

static bool link_backward(const trial *forward, trial *backward) {
    const lops_op *op = lops_op_find(forward->op->decl.backward);
    *backward = (trial){.op = op, .dtype = LOPS_FLOAT64};
    for (int arg = 0; arg < op->n_args; arg++) {
        const char *name = op->args[arg].name;
        array *a = &backward->args[arg];
        int saved = arg_named(forward->op, name), primal = argument_of_gradient(forward, name);
        if (op->args[arg].kind == LOPS_FLAG && saved < 0) {
            continue; /* one that asks for another convention than the plain derivative */
        } else if (!lops_is_tensor(op->args[arg].kind) && op->args[arg].kind != LOPS_REAL) {
            backward->sizes[op->parsed[arg].symbol] = *size_in(forward, name);
        } else if (primal >= 0) {
            *a = forward->args[primal];
            allocate_array(a);
            EACH (i, a->count)
                a->values[i] = random_real();
        } else if (saved >= 0) {
            *a = forward->args[saved];
            if (a->values) {
                allocate_array(a);
                memcpy(a->values, forward->args[saved].values, a->count * sizeof(double));
            }
        } else {
            return complain(forward, "nothing gives its backward's %s", name);
        }
    }
    return true;
}

/* The sum of the forward's results, weighted by the gradients that the backward got for them. */
static double loss_at(trial *forward, const trial *backward, array *input, const double *direction,
                      double step) {
    double *original = input->values, loss = 0;
    allocate_array(input);
    EACH (i, input->count)
        input->values[i] = original[i] + step * direction[i];
    bool ran = compute_trial(forward);
    EACH (arg, backward->op->decl.n_inputs) {
        int primal = argument_of_gradient(forward, backward->op->args[arg].name);
        EACH (i, primal >= 0 ? backward->args[arg].count : 0)
            loss += backward->args[arg].values[i] * forward->args[primal].values[i];
    }
    free(input->values);
    input->values = original;
    return ran ? loss : NAN;
}

bool gradient_agrees(trial *t) {
    EACH (arg, t->op->n_args)
        if (t->op->parsed[arg].only_if >= 0 && !t->args[arg].values) {
            t->sizes[t->op->parsed[arg].only_if] = true;
            allocate_array(&t->args[arg]);
        }
    if (!compute_trial(t))
        return false;
    trial backward;
    bool agrees = link_backward(t, &backward) && compute_trial(&backward);
    for (int arg = backward.op->decl.n_inputs; agrees && arg < backward.op->n_args; arg++) {
        array *input = &t->args[argument_of_gradient(t, backward.op->args[arg].name)];
        if (!input->values)
            continue;
        double *direction = calloc(input->count + 1, sizeof(double)), claimed = 0;
        EACH (i, input->count) {
            direction[i] = random_real();
            claimed += direction[i] * backward.args[arg].values[i];
        }
        double slope = (loss_at(t, &backward, input, direction, STEP) -
                        loss_at(t, &backward, input, direction, -STEP)) /
                       (2 * STEP);
        free(direction);
        if (!(fabs(slope - claimed) <= TOLERANCE * (1 + fabs(slope))))
            agrees = complain(t, "%s gives a slope of %.9g, not %.9g", backward.op->args[arg].name,
                              claimed, slope);
    }
    free_trial(&backward);
    return agrees;
}
