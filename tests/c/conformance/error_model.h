/* Compares a result with the reference, within the op's own bound. */
#ifndef CONFORMANCE_ERROR_MODEL_H
#define CONFORMANCE_ERROR_MODEL_H

#include "tests/c/conformance/run.h"

typedef struct {
    double of_scale; /* relative to the result's largest element, or to 1 if that is less */
    double of_bound; /* the share of the arithmetic's allowance that was used */
} worst_errors;

/* Both run the library, and hold its results to those in the trial. */
bool run_is_right(run *r, error_model model, worst_errors *worst);
bool kernel_is_right(const trial *t, error_model model, worst_errors *worst);

#endif
