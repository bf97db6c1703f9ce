/* Most ops have scaling laws: with some inputs times powers of two, the results are times powers of
 * two. layer_norm, for one, gives the same for 2X and 4·eps. The laws are found by trying the
 * reference, and then followed to the ends of each type's range. The reference stays at ordinary
 * values, so it cannot overflow where a kernel does. */
#include "base/sizes.h"
#include "tests/c/conformance/extremes.h"
#include "tests/c/conformance/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LAWS = 256, MOST_IN_LAW = 4, N_SAMPLES = 12, MOST_WITNESSES = 48 };
/* Among more inputs than this, there are too many ways to choose more than two. */
enum { MOST_SEARCHED = 10 };

/* The exponent of each input and result, for a step of the law. */
typedef struct {
    int of[LOPS_MAX_ARGS];
} law;

typedef struct {
    const reference *ref;
    trial *t;
    /* The choices of a small network often stay the same by chance, so its laws must hold here too.
     */
    trial witnesses[MOST_WITNESSES];
    int n_laws, n_supports, n_witnesses;
    law laws[MOST_LAWS];
    unsigned supports[MOST_LAWS]; /* the inputs of each law that this trial has shown */
} search;

static bool can_scale(const trial *t, int arg) {
    const lops_arg *declared = &t->op->args[arg];
    return declared->kind == LOPS_REAL ? !declared->most
                                       : declared->kind == LOPS_FLOATS && t->args[arg].values;
}

static void scale_inputs(trial *t, const law *l, int steps) {
    EACH (arg, t->op->decl.n_inputs) {
        double factor = ldexp(1, l->of[arg] * steps);
        t->args[arg].number *= factor;
        EACH (i, l->of[arg] && t->args[arg].values ? t->args[arg].count : 0)
            t->args[arg].values[i] *= factor;
    }
}

/* Whether the reference follows the law for that many steps. With `learns`, the results' exponents
 * are taken from it first. */
static bool follows(const reference *ref, trial *t, law *l, int steps, bool learns) {
    trial scaled = with_new_results(t);
    scale_inputs(&scaled, l, steps);
    ref->compute(&scaled);
    scale_inputs(&scaled, l, -steps);
    bool holds = true;
    for (int arg = t->op->decl.n_inputs; holds && arg < t->op->n_args; arg++) {
        const array *plain = &t->args[arg], *moved = &scaled.args[arg];
        double largest = largest_in(plain);
        if (learns && can_scale(t, arg)) {
            bool has_size = largest > 0 && largest_in(moved) > 0;
            l->of[arg] = has_size ? (int)lround(log2(largest_in(moved) / largest) / steps) : 0;
            holds = has_size || arg > t->op->decl.n_inputs; /* zeros follow any law */
        }
        EACH (i, plain->values ? plain->count : 0) {
            double x = plain->values[i], y = ldexp(moved->values[i], -l->of[arg] * steps);
            holds &= isnan(x) ? isnan(y) != 0 : fabs(x - y) <= 1e-13 * largest;
        }
    }
    free_results(&scaled);
    return holds;
}

static void note_law(search *s, law l, unsigned support) {
    if (s->n_supports == MOST_LAWS || !follows(s->ref, s->t, &l, 1, true))
        return;
    EACH (i, s->n_witnesses)
        if (!follows(s->ref, &s->witnesses[i], &l, i % 2 ? 6 : -6, false))
            return;
    s->supports[s->n_supports++] = support;
    EACH (i, s->n_laws)
        if (memcmp(&l, &s->laws[i], sizeof l) == 0)
            return;
    if (s->n_laws < MOST_LAWS)
        s->laws[s->n_laws++] = l;
}

/* Tries each way to give `n_more` of the inputs from `arg` on an exponent. They are even, so that
 * a square root has a whole one. */
static void try_laws(search *s, law l, unsigned support, int arg, int n_more) {
    EACH (i, s->n_supports)
        if ((support & s->supports[i]) == s->supports[i])
            return;
    if (n_more == 0)
        note_law(s, l, support);
    for (; n_more > 0 && arg < s->t->op->decl.n_inputs; l.of[arg++] = 0)
        for (l.of[arg] = support ? -4 : 2; can_scale(s->t, arg) && l.of[arg] <= 4; l.of[arg] += 2)
            if (l.of[arg])
                try_laws(s, l, support | 1u << arg, arg + 1, n_more - 1);
}

/* From several trials, since the laws depend on the options. */
static void find_laws(search *s) {
    s->n_witnesses = s->ref->range == PLAIN_NETWORK ? MOST_WITNESSES : 0;
    EACH (i, s->n_witnesses) {
        while (!draw_trial(&s->witnesses[i], s->ref, LOPS_FLOAT64, SMOOTH, 1e5)) {
        }
        compute_reference(&s->witnesses[i], s->ref);
    }
    EACH (sample, N_SAMPLES) {
        trial t;
        while (!draw_trial_of_shape(&t, s->ref, LOPS_FLOAT64,
                                    &(shape){.kind = sample % 3 ? SMOOTH : COARSE, .least = 2})) {
        }
        compute_reference(&t, s->ref);
        s->t = &t;
        s->n_supports = 0;
        int n_scalable = 0;
        EACH (arg, t.op->decl.n_inputs)
            n_scalable += can_scale(&t, (int)arg);
        for (int size = 1; size <= (n_scalable <= MOST_SEARCHED ? MOST_IN_LAW : 2); size++)
            try_laws(s, (law){.of = {0}}, 0, 0, size);
        free_trial(&t);
    }
    EACH (i, s->n_witnesses)
        free_trial(&s->witnesses[i]);
}

static double smallest_in(const array *a) {
    double smallest = INFINITY;
    EACH (i, a->values ? a->count : 0)
        smallest = a->values[i] != 0 ? fmin(smallest, fabs(a->values[i])) : smallest;
    return smallest;
}

/* The most steps after which the inputs and the results' largest elements are normal numbers. */
static int most_steps(const reference *ref, const trial *t, const double *direction) {
    enum { HEADROOM = 12 };
    double most = 2100, total = 0;
    for (int arg = 0; arg < t->op->n_args; arg++) {
        if (!can_scale(t, arg) || direction[arg] == 0)
            continue;
        const array *a = &t->args[arg];
        bool is_input = arg < t->op->decl.n_inputs;
        lops_dtype dtype = a->values ? stored_dtype(t, arg) : LOPS_FLOAT64;
        double largest = a->values ? largest_in(a) : fabs(a->number),
               smallest = is_input && a->values ? smallest_in(a) : largest,
               lowest = ilogb(least_normal_of(dtype)), highest = 1 - lowest;
        if (!is_input && ref->range != WHOLE_RANGE && dtype != LOPS_FLOAT16)
            highest -= HEADROOM;
        if (!is_input) /* its errors are those of a result near 1 */
            largest = fmax(1.01 * largest, 1);
        if (direction[arg] > 0 && largest > 0)
            most = fmin(most, (highest - ilogb(largest)) / direction[arg]);
        if (direction[arg] < 0 && smallest < INFINITY)
            most = fmin(most, (lowest - (smallest > 0 ? ilogb(smallest) : 0)) / direction[arg]);
        total += is_input ? fabs(direction[arg]) : 0;
    }
    if (ref->range >= PLAIN_PRODUCTS)
        most = fmin(most, (t->dtype == LOPS_FLOAT64 ? 1000 : 100) / total);
    return (int)most;
}

/* A random sum of the laws that hold for this trial. */
static bool draw_direction(search *s, trial *t, law *sum) {
    *sum = (law){.of = {0}};
    for (int64_t i = random_below(3); i >= 0; i--)
        for (int attempt = 0; attempt < 8; attempt++) {
            law *l = &s->laws[random_below(s->n_laws)];
            if (!follows(s->ref, t, l, 6, false) || !follows(s->ref, t, l, -6, false))
                continue;
            int times = (int)(1 + random_below(2)) * (random_below(2) ? 1 : -1);
            EACH (arg, t->op->n_args)
                sum->of[arg] += times * l->of[arg];
            break;
        }
    int64_t largest = 0;
    EACH (arg, t->op->n_args)
        largest = larger(largest, abs(sum->of[arg]));
    /* A law of a piecewise op may hold only nearby. */
    return largest && follows(s->ref, t, sum, (int)(1 + 96 / largest), false);
}

static bool holds_along(const reference *ref, trial *t, const law *l, worst_errors *worst) {
    double direction[LOPS_MAX_ARGS];
    EACH (arg, t->op->n_args)
        direction[arg] = l->of[arg];
    int most = most_steps(ref, t, direction);
    bool holds = true;
    for (int turn = 0; holds && most > 0 && turn < 3; turn++) {
        int steps = turn ? 1 + (int)random_below(most) : most;
        EACH (arg, t->op->n_args)
            t->args[arg].exponent = l->of[arg] * steps;
        if (ref->has_near_ties)
            compute_reference(t, ref);
        holds = kernel_is_right(t, ref->error, worst);
    }
    return holds;
}

/* An elementwise op needs no law: its reference has the range for one element. */
static bool holds_elementwise(const reference *ref, lops_dtype dtype, worst_errors *worst) {
    trial t;
    while (!draw_trial(&t, ref, dtype, SMOOTH, 1e4)) {
    }
    int highest = -ilogb(least_normal_of(dtype)) - 1;
    EACH (arg, t.op->decl.n_inputs)
        EACH (i, can_scale(&t, (int)arg) ? t.args[arg].count : 0) {
            int exponent =
                (int)(random_below(2) ? random_below(12) : random_below(2 * highest) - highest);
            t.args[arg].values[i] = round_to(dtype, ldexp(t.args[arg].values[i], exponent));
        }
    compute_reference(&t, ref);
    if (!ref->error.is_relative) /* the largest element may be a small slope times a huge factor */
        widen_by_sensitivity(ref, &t, round_again, 4, 0.25);
    bool holds = kernel_is_right(&t, ref->error, worst);
    free_trial(&t);
    return holds;
}

static bool is_elementwise(const reference *ref) {
    const lops_op *op = lops_op_find(ref->op);
    EACH (arg, op->n_args)
        if (op->parsed[arg].n_axes > 0)
            return false;
    return op->decl.n_results == 1;
}

bool holds_at_any_scale(const reference *ref, int n_trials, worst_errors *worst) {
    search *s = calloc(1, sizeof *s);
    s->ref = ref;
    find_laws(s);
    bool holds = true;
    int n_tried = 0;
    EACH (i, N_FLOAT_DTYPES * n_trials) {
        lops_dtype dtype = (lops_dtype)(i % N_FLOAT_DTYPES);
        if (!holds || !(lops_op_find(ref->op)->decl.dtypes & LOPS_DTYPE_BIT(dtype)))
            continue;
        trial t;
        law direction;
        /* At the bottom of the range, adam may refuse a mom2 of 0 as an underflow. */
        flavour kind = random_below(4) || strcmp(ref->op, "adam") == 0 ? SMOOTH : COARSE;
        while (!draw_trial(&t, ref, dtype, kind, random_below(4) ? 3e3 : 1e5)) {
        }
        compute_reference(&t, ref);
        if (s->n_laws && largest_in(&t.args[t.op->decl.n_inputs]) > 0 &&
            draw_direction(s, &t, &direction)) {
            holds = holds_along(ref, &t, &direction, &worst[dtype]);
            n_tried++;
        }
        free_trial(&t);
        if (holds && (is_elementwise(ref) || ref->has_no_scaling_law)) {
            holds = holds_elementwise(ref, dtype, &worst[dtype]);
            n_tried++;
        }
    }
    free(s);
    if (!n_tried)
        printf("%s has no scaling law to try\n", ref->op);
    return holds && n_tried;
}
