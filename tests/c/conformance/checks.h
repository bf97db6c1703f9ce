/* The checks on one trial. Each prints what it finds wrong. */
#ifndef CONFORMANCE_CHECKS_H
#define CONFORMANCE_CHECKS_H

#include "tests/c/conformance/error_model.h"

/* The trial must hold the reference's results. */
bool trial_passes(const trial *t, error_model model, worst_errors *worst);

/* gradient.c: whether the op's backward, fed as the names say, agrees with finite differences. */
bool gradient_agrees(trial *t);

/* cancel.c */
bool survives_cancel(const trial *t);

#endif
