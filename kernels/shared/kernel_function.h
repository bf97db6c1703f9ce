/* The kernel functions of kernel_matrix and incomplete_cholesky, their slopes, and their values at
 * any scale. range.h explains the scheme. */
#ifndef SHARED_KERNEL_FUNCTION_H
#define SHARED_KERNEL_FUNCTION_H

#include "kernels/shared/range.h"

#include <float.h>
#include <layerops/plugin.h>
#include <math.h>

/* The choices of `kernel`, and then a stored matrix. */
enum { LINEAR, POLYNOMIAL, RBF, LAPLACIAN, MATERN32, MATERN52, GIVEN };

/* A Matérn kernel is exp(-s) times 1, 1 + s or 1 + s + s²/3, and `degree` says which. */
typedef struct {
    int64_t kind, width, degree;
    double gamma, coef0;
} kernel_function;

ON_ANY_DEVICE bool is_of_distance(int64_t kind) {
    return kind >= RBF && kind != GIVEN;
}

ON_ANY_DEVICE bool is_matern(int64_t kind) {
    return kind == MATERN32 || kind == MATERN52;
}

#define KERNEL_FUNCTION(frame)                                                                     \
    ((kernel_function){.kind = (frame).kernel,                                                     \
                       .width = (frame).width,                                                     \
                       .degree = is_matern((frame).kernel) ? 1 + ((frame).kernel == MATERN52)      \
                                                           : (frame).degree,                       \
                       .gamma = (frame).gamma,                                                     \
                       .coef0 = (frame).coef0})

/* s is gamma times this times the distance. */
ON_ANY_DEVICE double matern_root(int64_t kind) {
    return kind == MATERN32 ? 1.7320508075688772 : 2.23606797749979;
}

static inline lops_status check_kernel_options(double gamma, double coef0, lops_env *env) {
    if (gamma <= DBL_MAX && fabs(coef0) <= DBL_MAX)
        return LOPS_OK;
    return env->fail(env, LOPS_ERROR_VALUE, "gamma and coef0 must be finite, but are %g and %g",
                     gamma, coef0);
}

/* Whether a sum that overflows or underflows before gamma scales it can do no harm. */
static inline bool has_plain_gamma(kernel_function k, bool is_double) {
    int scale = is_double ? 8 : 1, limit = is_matern(k.kind) ? 44 : 90;
    return k.kind == LINEAR || k.gamma == 0 ||
           (k.gamma >= ldexp(1.0, -limit * scale) &&
            k.gamma <= ldexp(1.0, (k.kind == POLYNOMIAL ? 40 : limit) * scale));
}

/* A smaller sum is computed again: it may have underflowed, and a large gamma would magnify that.
 */
static inline double least_plain_sum(kernel_function k, size_t real_bytes) {
    return k.kind != POLYNOMIAL || k.gamma <= 0x1p8 ? 0
           : real_bytes == sizeof(float)            ? LEAST_SUM(float)
                                                    : LEAST_SUM(double);
}

/* The gradient for a point a is a constant, times the value of another kernel, times a direction:
 * b for the kernels of a product, the signs of a - b for the Laplacian, and otherwise a - b. */

ON_ANY_DEVICE kernel_function slope_kernel(kernel_function k) {
    k.degree = k.kind == LINEAR ? 0 : k.degree - 1;
    k.kind = k.kind == LINEAR ? (int64_t)POLYNOMIAL : k.kind;
    return k;
}

/* The slopes of distant pairs are tiny, and dY, the distance and gamma can bring them back into
 * range. So they are divided by 4 to this negative power, and the constant undoes that. */
ON_ANY_DEVICE int slope_shift(kernel_function k, size_t real_bytes) {
    return !is_of_distance(k.kind) ? 0 : real_bytes == sizeof(float) ? -32 : -256;
}

ON_EXTENDED extended slope_constant(kernel_function k) {
    extended gamma = k.gamma;
    if (is_matern(k.kind))
        return gamma * gamma * (k.kind == MATERN32 ? -3.0 : -5.0 / 3);
    return k.kind == LINEAR ? (extended)1
                            : gamma * (k.kind == POLYNOMIAL ? (double)k.degree
                                       : k.kind == RBF      ? -2.0
                                                            : -1.0);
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

/* e⁻ˢ, also where a double would underflow. */
ON_EXTENDED extended decay_at(double s) {
    if (s < 700)
        return exp(-s);
    extended eighth = exp(-s / 8), quarter = eighth * eighth, root = quarter * quarter;
    return root * root;
}

/* From the product of two points, or their distance. */
ON_EXTENDED extended kernel_of_sum(kernel_function k, extended sum) {
    if (k.kind == LINEAR)
        return sum;
    if (is_matern(k.kind)) {
        double s = (double)(root_of(sum) * k.gamma * matern_root(k.kind));
        return s > 6000 ? (extended)0
                        : (1 + (k.degree > 0) * s + (k.degree > 1) * s * s / 3) * decay_at(s);
    }
    if (k.kind != POLYNOMIAL)
        return decay_at((double)(sum * k.gamma));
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
        sum += k.kind == LAPLACIAN      ? size_of(p - q)
               : is_of_distance(k.kind) ? (p - q) * (p - q)
                                        : p * q;
    }
    return kernel_of_sum(k, sum);
}

/* One point's gradient, as the plain kernel has left it. */
typedef struct {
    extended constant;         /* by which its sums were multiplied */
    extended largest;          /* of its sizes, or not finite if one of them is not */
    double largest_dY;         /* among its pairs */
    double largest_coordinate; /* of all the points */
} plain_gradient;

/* Whether it overflowed, or could show what its pairs have lost to underflow: each at most the
 * least normal number, times dY and a direction. */
ON_EXTENDED bool is_in_doubt(const plain_gradient *g, int64_t n_pairs, size_t real_bytes) {
    bool is_float = real_bytes == sizeof(float);
    extended least = is_float ? FLT_MIN : DBL_MIN, dY = g->largest_dY,
             reach = g->largest_coordinate;
    extended lost = size_of(g->constant) * least * (dY + 1) * (reach + reach + 1) * (double)n_pairs;
    return !is_finite(g->largest) ||
           (dY > 0 && lost > (g->largest + least) * (is_float ? FLT_EPSILON : DBL_EPSILON));
}

/* The gradient of the point a, whose pairs with the others are `step` apart in dY. If an input is
 * not finite, the plain result stands. `totals` is room for a point. */
RARELY void redo_point_gradient(kernel_function k, elem *gradient, const elem *a,
                                const elem *others, int64_t n_others, const elem *dY, int64_t step,
                                extended *totals) {
    if (!all_finite(a, k.width) || !all_finite(others, n_others * k.width))
        return;
    for (int64_t i = 0; i < k.width; i++)
        totals[i] = 0;
    for (int64_t j = 0; j < n_others; j++) {
        const elem *b = others + j * k.width;
        extended d = element_at(dY, j * step);
        if (!is_finite(d))
            return;
        extended share = d * kernel_at_any_scale(slope_kernel(k), a, 1, b, 1);
        for (int64_t i = 0; i < k.width; i++) {
            extended gap = element_at(a, i) - element_at(b, i), sign = (gap > 0) - (gap < 0);
            totals[i] += share * (k.kind == LAPLACIAN      ? sign
                                  : is_of_distance(k.kind) ? gap
                                                           : element_at(b, i));
        }
    }
    for (int64_t i = 0; i < k.width; i++)
        set_element(gradient, i, slope_constant(k) * totals[i]);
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
