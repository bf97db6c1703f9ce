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
    bool is_plain;       /* the options suit the arithmetic type */
    bool has_small_eps;  /* which does not hide the root of a subnormal second moment */
    bool has_tiny_eps;   /* which does not even hide the root of the least one */
    double least_moment; /* above 0, of the moments' type */
    int weight_digits;   /* the precision of the weights' type, in bits */
} adam_plan;

#define ADAM_OPTIONS(frame)                                                                        \
    ((adam_plan){.learn_rate = (frame).learn_rate,                                                 \
                 .beta1 = (frame).beta1,                                                           \
                 .beta2 = (frame).beta2,                                                           \
                 .eps = (frame).eps,                                                               \
                 .gradient_scale = (frame).gradient_scale,                                         \
                 .weight_decay = (frame).weight_decay})

/* The options in the arithmetic type. */
#define ADAM_FIELDS(real)                                                                          \
    {                                                                                              \
        real learn_rate, beta1, rate1, beta2, rate2, eps, scale, decay;                            \
        bool has_small_eps;                                                                        \
    }
#define ADAM_REALS(real, p)                                                                        \
    {.learn_rate = (real)(p).learn_rate,                                                           \
     .beta1 = (real)(p).beta1,                                                                     \
     .rate1 = (real)(1 - (p).beta1),                                                               \
     .beta2 = (real)(p).beta2,                                                                     \
     .rate2 = (real)(1 - (p).beta2),                                                               \
     .eps = (real)(p).eps,                                                                         \
     .scale = (real)(p).gradient_scale,                                                            \
     .decay = (real)(p).weight_decay,                                                              \
     .has_small_eps = (p).has_small_eps}

/* While mom1² + mom2 is below this, neither they nor the plain step can overflow. */
#define MOST_MOMENTS(real) (sizeof(real) == 4 ? 0x1p114 : 0x1p1000)

static inline void plan_adam(adam_plan *p, lops_dtype dtype) {
    static const int digits[] = {24, 53, 11, 8};
    bool is_double = dtype == LOPS_FLOAT64;
    double tiny = is_double ? DBL_MIN : FLT_MIN, huge = is_double ? DBL_MAX : FLT_MAX;
    double options[] = {p->learn_rate, p->beta1,          p->beta2,
                        p->eps,        p->gradient_scale, p->weight_decay};
    p->is_plain = fabs(p->learn_rate) <= 1; /* or a step could underflow before it is scaled up */
    for (int i = 0; i < 6; i++)
        p->is_plain &= options[i] == 0 || (fabs(options[i]) >= tiny && fabs(options[i]) <= huge);
    p->has_small_eps = p->eps < (is_double ? 0x1p-458 : 0x1p-39);
    p->least_moment = is_double ? 0x1p-1074 : 0x1p-149;
    p->has_tiny_eps = p->eps < 32 * sqrt(p->least_moment);
    p->weight_digits = digits[dtype];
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
    return v;
}

/* Underflow can have spoilt only a stored second moment below this. */
ON_ANY_DEVICE double least_sure_moment(const adam_plan *p) {
    return 16 * p->least_moment;
}

/* Whether such a moment is so coarse that the step is in doubt by a sixteenth, and the weight would
 * show it. */
ON_EXTENDED bool is_step_in_doubt(const adam_plan *p, adam_values v) {
    extended slack = shifted(p->least_moment, -1);
    /* Gradients that left so large a first moment would have left a larger second one. So these
     * moments are the caller's own, and exact. */
    if (v.mom1 == 0 || v.mom1 * v.mom1 * (1 - p->beta2) > 4 * (v.mom2 + slack))
        return false;
    adam_values low = v, high = v;
    low.mom2 = v.mom2 > slack ? v.mom2 - slack : 0;
    high.mom2 = v.mom2 + slack;
    low = moved_moments(p, low);
    extended least = root_of(low.mom2) + p->eps,
             most = root_of(moved_moments(p, high).mom2) + p->eps;
    extended doubt = 1 - least / most;
    return doubt > 1.0 / 16 && size_of(low.mom1 * p->learn_rate) * doubt >
                                   shifted(size_of(v.weight), -p->weight_digits - 1) * least;
}

#define MOMENT_UNDERFLOW                                                                           \
    "mom2 has lost a value to underflow, and eps is too small to hide that: raise eps, or scale "  \
    "the gradient up"

#endif
