/* The rules of the low-rank ops that every device follows. */
#ifndef SHARED_LOW_RANK_H
#define SHARED_LOW_RANK_H

#include "base/sizes.h"

#include <float.h>
#include <inttypes.h>
#include <layerops/plugin.h>
#include <math.h>

enum {
    LINEAR,
    POLYNOMIAL,
    RBF,
    LAPLACIAN,
    GIVEN
}; /* incomplete_cholesky's choices, and a stored matrix */

enum { CHOSEN = -1 }; /* in place of a pivot's residual; no other is negative */

/* A residual up to this fraction of the largest diagonal is noise from the columns so far. */
ON_ANY_DEVICE double rounding_level(int64_t n_columns, bool is_double) {
    return (double)(16 + 4 * n_columns) * (is_double ? DBL_EPSILON : FLT_EPSILON);
}

static inline lops_status check_kernel_options(double gamma, double coef0, lops_env *env) {
    if (gamma <= DBL_MAX && fabs(coef0) <= DBL_MAX)
        return LOPS_OK;
    return env->fail(env, LOPS_ERROR_VALUE, "gamma and coef0 must be finite, but are %g and %g",
                     gamma, coef0);
}

#define BAD_POINT                                                                                  \
    "X and the kernel's values must be finite, but row %" PRId64 " has a NaN or an infinity"
#define BAD_MATRIX                                                                                 \
    "Q must be finite, but matrix %" PRId64 " has a NaN or an infinity in row %" PRId64
#define BAD_LABELS "labels may hold at most two distinct values, but holds three or more"

#endif
