/* Trials far from ordinary values. They need nothing from an op but its declaration and reference.
 */
#ifndef CONFORMANCE_EXTREMES_H
#define CONFORMANCE_EXTREMES_H

#include "tests/c/conformance/error_model.h"

/* scaling.c: inputs across the whole range of each type */
bool holds_at_any_scale(const reference *ref, int n_trials, worst_errors *worst);

/* conditioning.c: inputs that are offset far from zero, graded or nearly dependent */
bool follows_condition(const reference *ref, int n_trials, worst_errors *worst);
/* Gives each result a leeway of that multiple of how far the reference moves when its inputs are
 * perturbed. Returns false if that leaves nothing to tell. */
bool widen_by_sensitivity(const reference *ref, trial *t, void (*perturb)(const trial *, array *),
                          int n_turns, double multiple);
/* A perturbation by a few roundings. */
void round_again(const trial *t, array *a);

/* long_sums.c: sums of that many terms that repeat, so that their rounding errors add up */
bool blocks_long_sums(const reference *ref, int64_t length, worst_errors *worst);

#endif
