/* Where mish and the exponential switch to their limits, which must be the same on every device. */
#ifndef SHARED_ACTIVATION_H
#define SHARED_ACTIVATION_H

#include <math.h>

/* Below these eˣ is about to be subnormal. */
#define EXP_LOWEST_FLOAT (-87.2f)
#define EXP_LOWEST_DOUBLE (-708.0)
/* Below this, x·eˣ times any finite number is too. */
#define EXP_VANISHES(lowest) (3 * (lowest))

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
