/* The points at which kernels switch to a limit, which must be the same on every device. */
#ifndef KERNELS_LIMITS_H
#define KERNELS_LIMITS_H

#include <math.h>

/* Below these eˣ is about to be subnormal. */
#define EXP_LOWEST_FLOAT (-87.2f)
#define EXP_LOWEST_DOUBLE (-708.0)

/* The moments of a rare word's row decay until they are subnormal, and would stay so. */
#define NEGLIGIBLE_FLOAT 1e-30f
#define NEGLIGIBLE_DOUBLE 1e-290

/* The least x that mish passes through. From 22 on it is x to double precision, and soon its
 * formula would overflow. */
static inline double mish_cutoff_double(double threshold) {
    return threshold < 22 ? threshold : 22;
}

static inline float mish_cutoff_float(double threshold) {
    float cutoff = (float)mish_cutoff_double(threshold);
    return cutoff < threshold ? nextafterf(cutoff, INFINITY) : cutoff;
}

#endif
