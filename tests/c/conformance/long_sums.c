/* Each size that an op may sum over is made long in turn, in float32. The values repeat along it,
 * so each addition of one long chain would round the same way. */
#include "tests/c/conformance/extremes.h"
#include "tests/c/conformance/run.h"

#include <string.h>

enum { PERIOD = 3, N_ATTEMPTS = 40 };
static const double ALLOWED = 1e-4; /* of the result's largest element */

static symbol_set axes_of(const lops_op *op, int arg) {
    symbol_set all = has_batch(op, arg) ? symbol_bit(BATCH_SYMBOL) : 0;
    EACH (axis, op->parsed[arg].n_axes)
        all |= expr_symbols(&op->pool, op->parsed[arg].axes[axis]);
    return all;
}

static symbol_set options_of(const lops_op *op) {
    symbol_set all = 0;
    EACH (arg, op->decl.n_inputs)
        if (op->args[arg].kind > LOPS_REAL ||
            (op->args[arg].kind == LOPS_INTEGER && op->args[arg].presence != LOPS_REQUIRED &&
             op->args[arg].presence != LOPS_OPTIONAL))
            all |= symbol_bit(op->parsed[arg].symbol);
    return all;
}

/* The sizes of the inputs that some result lacks or, if there are none, all of them. */
static symbol_set summed_sizes(const reference *ref, const lops_op *op) {
    symbol_set of_inputs = 0, of_all_results = ~0u;
    for (int arg = 0; arg < op->n_args; arg++)
        if (arg < op->decl.n_inputs)
            of_inputs |= axes_of(op, arg);
        else if (op->args[arg].kind == LOPS_FLOATS)
            of_all_results &= axes_of(op, arg);
    of_inputs &= ~options_of(op);
    for (int arg = 0; arg < op->n_args; arg++) /* a square cannot be long */
        if (is_square(op, arg))
            of_inputs &= ~axes_of(op, arg) | symbol_bit(BATCH_SYMBOL);
    if (ref->cubed)
        of_inputs &= ~symbol_bit(find_symbol(&op->pool, ref->cubed, (int)strlen(ref->cubed)));
    return of_inputs & ~of_all_results ? of_inputs & ~of_all_results : of_inputs;
}

static void repeat_along_long_axes(array *a, int64_t length) {
    for (int64_t axis = a->ndim - 1, step = 1; axis >= 0; step *= a->dims[axis--])
        EACH (i, a->dims[axis] > length / 4 ? a->count : 0)
            if (i / step % a->dims[axis] >= PERIOD)
                a->values[i] = a->values[i - PERIOD * step];
}

/* Equal values move alike, so a sum that cancels gets leeway in proportion to its terms. */
static void perturb_by_value(const trial *t, array *a) {
    EACH (i, a->count)
        a->values[i] *= 1 + ALLOWED * (2 * (a->values[i] * 4096 - floor(a->values[i] * 4096)) - 1);
}

static bool sums_along(const reference *ref, shape s, int symbol, worst_errors *worst) {
    trial t;
    for (int attempt = 1; !draw_trial_of_shape(&t, ref, LOPS_FLOAT32, &s); attempt++) {
        if (attempt % N_ATTEMPTS != 0)
            continue;
        if (attempt == 3 * N_ATTEMPTS)
            return complain(&t, "no trial has a long %s", t.op->pool.names[symbol]);
        s.sizes[symbol] /= 2;         /* some tensor may be too large */
        s.given = symbol_bit(symbol); /* or the op's rules may want other sizes */
    }
    int64_t length = s.sizes[symbol];
    EACH (arg, t.op->decl.n_inputs)
        if (t.op->args[arg].kind == LOPS_FLOATS && t.args[arg].values) {
            EACH (i, t.args[arg].count) /* terms of one sign do not cancel */
                t.args[arg].values[i] = fabs(t.args[arg].values[i]);
            repeat_along_long_axes(&t.args[arg], length);
        }
    compute_reference(&t, ref);
    for (int arg = t.op->decl.n_inputs; arg < t.op->n_args; arg++)
        t.args[arg].leeway = ALLOWED * fmax(largest_in(&t.args[arg]), 1);
    widen_by_sensitivity(ref, &t, perturb_by_value, 1, 1);
    bool holds = kernel_is_right(&t, ref->error, worst);
    free_trial(&t);
    return holds;
}

bool blocks_long_sums(const reference *ref, int64_t length, worst_errors *worst) {
    const lops_op *op = lops_op_find(ref->op);
    symbol_set summed =
        ref->error.roundings && ref->range != PLAIN_NETWORK ? summed_sizes(ref, op) : 0;
    bool holds = true;
    for (int symbol = 0; holds && symbol < op->pool.n_symbols; symbol++) {
        if (!(summed & symbol_bit(symbol)) || is_listed(ref->lookups, op->pool.names[symbol]))
            continue;
        shape s = {.given = ~options_of(op), .kind = SMOOTH};
        EACH (other, op->pool.n_symbols)
            s.sizes[other] = other == symbol ? length : 2;
        holds = sums_along(ref, s, symbol, worst);
    }
    return holds;
}
