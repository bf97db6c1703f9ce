/* The kernel functions of incomplete_cholesky at any scale. range.h explains the scheme. */
#ifndef SHARED_KERNEL_FUNCTION_H
#define SHARED_KERNEL_FUNCTION_H

#include "kernels/shared/low_rank.h"
#include "kernels/shared/range.h"

typedef struct {
    int64_t kind, width, degree;
    double gamma, coef0;
} kernel_function;

#define KERNEL_FUNCTION(f) {(f).kernel, (f).width, (f).degree, (f).gamma, (f).coef0}

/* Whether a sum that overflows or underflows before gamma scales it can do no harm. */
static inline bool has_plain_gamma(kernel_function k, bool is_double) {
    int scale = is_double ? 8 : 1;
    return k.kind == LINEAR || k.gamma == 0 ||
           (k.gamma >= ldexp(1.0, -90 * scale) &&
            k.gamma <= ldexp(1.0, (k.kind == POLYNOMIAL ? 40 : 90) * scale));
}

/* The kernels of a product have a scale of their own, which is the binade of their largest diagonal
 * entry. If that is not plain, the matrix is factored over 4^shift, and H is then times 2^shift. */

ON_ANY_DEVICE bool is_plain_binade(int64_t binade, bool is_double) {
    return binade >= (is_double ? -480 : -60) && binade < (is_double ? 960 : 120);
}

/* It is limited so that an entry overflows just when H would. */
ON_ANY_DEVICE int shift_for_binade(int64_t binade, bool is_double) {
    return (int)larger(smaller(binade / 2, is_double ? 512 : 64), is_double ? -1100 : -160);
}

/* From the product of two points, or their distance. */
ON_EXTENDED extended kernel_of_sum(kernel_function k, extended sum) {
    if (k.kind == LINEAR)
        return sum;
    if (k.kind != POLYNOMIAL)
        return exp(-(double)(sum * k.gamma));
    extended base = sum * k.gamma + k.coef0, power = 1;
    for (int64_t left = k.degree; left; left >>= 1, base = base * base)
        power = left & 1 ? power * base : power;
    return power;
}

/* The points' columns are that many elements apart. */
RARELY extended kernel_at_any_scale(kernel_function k, const elem *x, int64_t x_step, const elem *y,
                                    int64_t y_step) {
    extended sum = 0;
    for (int64_t i = 0; i < k.width; i++) {
        extended p = element_at(x, i * x_step), q = element_at(y, i * y_step);
        sum += k.kind == RBF ? (p - q) * (p - q) : k.kind == LAPLACIAN ? size_of(p - q) : p * q;
    }
    return kernel_of_sum(k, sum);
}

/* No other kernel can give a matrix that is not positive semidefinite. */
static inline bool may_be_indefinite(kernel_function k) {
    return k.kind == POLYNOMIAL && k.coef0 < 0;
}

/* Whether a row of H accounts for more than its diagonal entry, and rounding cannot explain it. */
RARELY bool exceeds_diagonal(kernel_function k, const elem *x, const elem *h, int64_t rank,
                             extended largest_diagonal) {
    extended squares = 0;
    for (int64_t j = 0; j < rank; j++)
        squares += element_at(h, j) * element_at(h, j);
    return squares > kernel_at_any_scale(k, x, 1, x, 1) +
                         shifted(largest_diagonal, sizeof(real) == 4 ? -8 : -20);
}

#define INDEFINITE_KERNEL                                                                          \
    "the polynomial kernel is not positive semidefinite on these rows, as coef0 is negative"

#endif
