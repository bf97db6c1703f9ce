/* The kernel functions, straight from their definitions. */
#ifndef REFERENCE_KERNEL_FUNCTION_H
#define REFERENCE_KERNEL_FUNCTION_H

#include "tests/c/conformance/trial.h"

typedef struct {
    int64_t kind, width;
    double gamma, coef0, degree;
} defined_kernel;

static inline defined_kernel kernel_of_trial(const trial *t) {
    return (defined_kernel){.kind = SIZE(kernel),
                            .width = SIZE(width),
                            .gamma = NUMBER(gamma),
                            .coef0 = NUMBER(coef0),
                            .degree = (double)SIZE(degree)};
}

/* x·y, |x - y|² or the sum of |x - y|. */
static inline double kernel_sum(defined_kernel k, const double *x, const double *y) {
    long double sum = 0;
    EACH (i, k.width)
        sum += k.kind < 2 ? x[i] * y[i] : k.kind == 3 ? fabs(x[i] - y[i]) : pow(x[i] - y[i], 2);
    return (double)sum;
}

static inline double kernel_value(defined_kernel k, double sum) {
    double s = k.gamma * sqrt((k.kind == 4 ? 3 : 5) * fabs(sum));
    return k.kind == 0   ? sum
           : k.kind == 1 ? pow(k.gamma * sum + k.coef0, k.degree)
           : k.kind < 4  ? exp(-k.gamma * sum)
                         : (1 + s + (k.kind == 5 ? s * s / 3 : 0)) * exp(-s);
}

#endif
