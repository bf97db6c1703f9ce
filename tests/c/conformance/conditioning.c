/* A stable kernel errs no more than the problem itself moves when its inputs are rounded. How far
 * it moves is measured, by running the reference on inputs that are perturbed in their last places,
 * and the error model is widened by a multiple of that. */
#include "tests/c/conformance/extremes.h"
#include "tests/c/conformance/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N_PERTURBATIONS = 4, ROUNDINGS = 12, ALLOWED_MULTIPLE = 4 };

typedef enum { OFFSET, GRADED, NEARLY_DEPENDENT, N_DISTORTIONS } distortion;

/* A square stays symmetric. */
static void distort(trial *t, int arg, distortion how, int bits) {
    array *a = &t->args[arg];
    int64_t width = a->ndim > 1 ? a->dims[a->ndim - 1] : 1,
            height = a->ndim > 1 ? a->dims[a->ndim - 2] : a->count, chosen = random_below(height),
            period = random_below(2) ? height / 3 + 1 : 1 + random_below(2);
    EACH (i, a->count) {
        int64_t row = i / width % height, column = i % width;
        double *x = &a->values[i];
        if (how == OFFSET)
            *x += ldexp(1, bits);
        else if (is_square(t->op, arg))
            *x = ldexp(*x, -bits / 2 * ((row == chosen) + (column == chosen)));
        else if (how == GRADED)
            *x = row % period == chosen % period ? ldexp(*x, -2 * bits) : *x;
        else if (row > 0)
            *x = x[-row * width] + ldexp(*x, -bits);
        *x = round_to(stored_dtype(t, arg), *x);
    }
}

bool widen_by_sensitivity(const reference *ref, trial *t, void (*perturb)(const trial *, array *),
                          int n_turns, double multiple) {
    bool is_telling = true;
    EACH (turn, n_turns) {
        trial moved = with_new_results(t);
        EACH (arg, t->op->decl.n_inputs) {
            array *a = &moved.args[arg];
            if (t->op->args[arg].kind != LOPS_FLOATS || !a->values)
                continue;
            allocate_array(a);
            memcpy(a->values, t->args[arg].values, a->count * sizeof(double));
            perturb(t, a);
        }
        moved.noise = ROUNDINGS * arithmetic_epsilon_of(t->dtype);
        ref->compute(&moved);
        EACH (arg, t->op->n_args) {
            array *a = &t->args[arg];
            bool is_floats = t->op->args[arg].kind == LOPS_FLOATS;
            if (arg < t->op->decl.n_inputs) {
                free(is_floats ? moved.args[arg].values : NULL);
                continue;
            }
            EACH (i, a->values ? a->count : 0) {
                double change = fabs(moved.args[arg].values[i] - a->values[i]);
                is_telling &= is_floats ? isfinite(change) != 0 : change == 0;
                a->leeway = fmax(a->leeway, multiple * change);
            }
            is_telling &= !is_floats || !a->values || a->leeway <= fmax(largest_in(a), 1) / 16;
            /* A result that cancels whatever the inputs are shows no sensitivity. */
            is_telling &= !is_floats || arg > t->op->decl.n_inputs || largest_in(a) > 1e-12;
        }
        free_results(&moved);
    }
    return is_telling;
}

void round_again(const trial *t, array *a) {
    EACH (i, a->count)
        a->values[i] *= 1 + ROUNDINGS * random_real() * arithmetic_epsilon_of(t->dtype);
}

bool follows_condition(const reference *ref, int n_trials, worst_errors *worst) {
    bool holds = true;
    int n_telling = 0;
    EACH (i, N_FLOAT_DTYPES * n_trials) {
        lops_dtype dtype = (lops_dtype)(i % N_FLOAT_DTYPES);
        if (!holds || !(lops_op_find(ref->op)->decl.dtypes & LOPS_DTYPE_BIT(dtype)))
            continue;
        trial t;
        while (!draw_trial(&t, ref, dtype, SMOOTH, random_below(4) ? 1e4 : 1e6)) {
        }
        distortion how = (distortion)(i / N_FLOAT_DTYPES % N_DISTORTIONS);
        int digits = -ilogb(epsilon_of(dtype)),
            bits = (int)(digits / 4 + random_below(digits / 3 + 1));
        bits /= ref->range == PLAIN_NETWORK ? 3 : 1; /* its layers multiply the distortions */
        EACH (arg, t.op->decl.n_inputs)
            if (t.op->args[arg].kind == LOPS_FLOATS && t.args[arg].values && t.args[arg].count &&
                random_below(2))
                distort(&t, (int)arg, how, bits);
        if (is_accepted(&t)) { /* it may refuse what is now singular */
            compute_reference(&t, ref);
            if (widen_by_sensitivity(ref, &t, round_again, N_PERTURBATIONS, ALLOWED_MULTIPLE)) {
                holds = kernel_is_right(&t, ref->error, &worst[dtype]) ||
                        complain(&t, "that was with distortion %d by %d bits", how, bits);
                n_telling++;
            }
        }
        free_trial(&t);
    }
    if (!n_telling)
        printf("no distorted trial of %s tells anything\n", ref->op);
    return holds && n_telling;
}
