/* The rules of adam that every device follows, and one weight's step at any scale. range.h explains
 * that scheme. */
#ifndef SHARED_ADAM_H
#define SHARED_ADAM_H

#include "kernels/shared/range.h"

#include <float.h>
#include <layerops/layerops.h>
#include <math.h>

typedef struct {
    double learn_rate, beta1, beta2, eps, gradient_scale, weight_decay;
    bool is_plain;      /* the options suit the arithmetic type */
    bool has_small_eps; /* which does not hide the root of a subnormal second moment */

    bool may_lose_moments;
    double overflow; /* the least that an infinite 16-bit moment stands for; 0 for wider ones */
    int least_moment, weight_digits; /* the stored types' least exponent and precision, in bits */
} adam_plan;

#define ADAM_OPTIONS(f)                                                                            \
    {(f).learn_rate, (f).beta1, (f).beta2, (f).eps, (f).gradient_scale, (f).weight_decay}

/* The options in the arithmetic type. */
#define ADAM_FIELDS(real)                                                                          \
    {                                                                                              \
        real learn_rate, beta1, rate1, beta2, rate2, eps, scale, decay;                            \
        bool has_small_eps;                                                                        \
    }
#define ADAM_REALS(real, p)                                                                        \
    {(real)(p).learn_rate,     (real)(p).beta1,        (real)(1 - (p).beta1),                      \
     (real)(p).beta2,          (real)(1 - (p).beta2),  (real)(p).eps,                              \
     (real)(p).gradient_scale, (real)(p).weight_decay, (p).has_small_eps}

/* While mom1² + mom2 is below this, neither they nor the plain step can overflow. */
#define MOST_MOMENTS(real) (sizeof(real) == 4 ? 0x1p114 : 0x1p1000)

enum { LEAST_FLOAT16 = -24 };

static inline void plan_adam(adam_plan *p, lops_dtype dtype, bool wide_state) {
    static const int least[] = {-149, -1074, LEAST_FLOAT16, -133}, digits[] = {24, 53, 11, 8};
    bool is_double = dtype == LOPS_FLOAT64;
    double tiny = is_double ? DBL_MIN : FLT_MIN, huge = is_double ? DBL_MAX : FLT_MAX;
    double options[] = {p->learn_rate, p->beta1,          p->beta2,
                        p->eps,        p->gradient_scale, p->weight_decay};
    p->is_plain = fabs(p->learn_rate) <= 1; /* or a step could underflow before it is scaled up */
    for (int i = 0; i < 6; i++)
        p->is_plain &= options[i] == 0 || (fabs(options[i]) >= tiny && fabs(options[i]) <= huge);
    p->has_small_eps = p->eps < (is_double ? 0x1p-458 : 0x1p-39);
    p->least_moment = least[wide_state ? LOPS_FLOAT32 : dtype];
    p->weight_digits = digits[dtype];
    p->overflow = wide_state               ? 0
                  : dtype == LOPS_FLOAT16  ? 0x1p16
                  : dtype == LOPS_BFLOAT16 ? 0x1p128
                                           : 0;
    p->may_lose_moments =
        p->overflow > 0 || (p->has_small_eps && p->eps < ldexp(32.0, p->least_moment / 2));
}

typedef struct {
    extended weight, gradient, mom1, mom2;
} adam_values;

ON_EXTENDED adam_values moved_moments(const adam_plan *p, adam_values v) {
    extended g = v.gradient * p->gradient_scale;
    v.mom1 = v.mom1 * p->beta1 + g * (1 - p->beta1);
    v.mom2 = v.mom2 * p->beta2 + g * g * (1 - p->beta2);
    return v;
}

ON_EXTENDED adam_values stepped(const adam_plan *p, adam_values v) {
    v = moved_moments(p, v);
    v.weight =
        (v.weight - v.mom1 / (root_of(v.mom2) + p->eps) * p->learn_rate) * (1 - p->weight_decay);
    /* A gradient must leave some trace, or the next step could not tell that mom2 lost it. */
    if (p->least_moment == LEAST_FLOAT16 && !(v.gradient == 0) && size_of(v.mom1) < 0x1p-24)
        v.mom1 = v.mom1 < 0 ? -0x1p-24 : v.mom1 > 0 ? 0x1p-24 : 0;
    return v;
}

/* Only a stored second moment below this can be lost. */
ON_ANY_DEVICE double least_sure_moment(const adam_plan *p) {
    return ldexp(16.0, p->least_moment);
}

/* Whether the stored second moment has overflowed or is so coarse that the step is in doubt by a
 * sixteenth, and the weight would show it. */
ON_EXTENDED bool is_moment_lost(const adam_plan *p, adam_values v) {
    adam_values low = v, high = v;
    extended slack = shifted(1, p->least_moment - 1);
    if (!is_finite(v.mom2)) {
        low.mom2 = p->overflow > 0 && v.mom2 > 0 ? p->overflow : v.mom2;
    } else {
        /* Gradients that left so large a first moment would have left a larger second one. So these
         * moments are the caller's own, and exact. */
        if (v.mom1 == 0 || v.mom1 * v.mom1 * (1 - p->beta2) > 4 * (v.mom2 + slack))
            return false;
        low.mom2 = v.mom2 > slack ? v.mom2 - slack : 0;
        high.mom2 = v.mom2 + slack;
    }
    low = moved_moments(p, low);
    extended least = root_of(low.mom2) + p->eps,
             most = root_of(moved_moments(p, high).mom2) + p->eps;
    extended doubt = 1 - least / most;
    return doubt > 1.0 / 16 && size_of(low.mom1 * p->learn_rate) * doubt >
                                   shifted(size_of(v.weight), -p->weight_digits - 1) * least;
}

#define LOST_MOMENT                                                                                \
    "mom2 has lost a value that this step depends on, as its type is too narrow: keep the "        \
    "moments in a wider one, which may be float32 beside 16-bit weights, or raise eps"

#endif
