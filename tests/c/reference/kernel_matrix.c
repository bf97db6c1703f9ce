#include "tests/c/conformance/tensor.h"
#include "tests/c/reference/kernel_function.h"

SHAPES("n_a=9 width=5 n_b~1v,3v",      /* a vector and a panel */
       "n_b=9 width=5 n_a~4,8,3v,128", /* a tile, a panel, and a block of the others */
       "n_a=5 n_b=6 width~1v,256",     /* POINT_BLOCK */
       "n_a=3 width=2 n_b~128",        /* SUM_BLOCK */
       "units n_a=70 n_b=67 width~4v,256", "units n_a=70 width=65 n_b~4v,5v,6v",
       "units coarse n_a=70 n_b=70 width=65", "cuda width=33 n_b=33 n_a~64");

/* So that wide points are not all far apart, where the kernels of a distance are 0. */
static void suit_gamma_to_width(trial *t) {
    SIZE(degree) = 1 + SIZE(degree) % 3;
    array_named(t, "gamma")->number /= 4 + 4 * (double)SIZE(width);
}

#define POINT(name, i) (ARRAY(name) + (i) * k.width)

REFERENCE(kernel_matrix, .error = {.roundings = 16, .sums = "Y: width"}, .range = PLAIN_SUMS,
          .prepare = suit_gamma_to_width) {
    defined_kernel k = kernel_of_trial(t);
    EACH (i, SIZE(n_a))
        EACH (j, SIZE(n_b))
            ARRAY(Y)[i * SIZE(n_b) + j] = kernel_value(k, kernel_sum(k, POINT(A, i), POINT(B, j)));
}

/* The derivative of the value by the sum. */
static double slope_by_sum(defined_kernel k, double sum) {
    double order = k.kind == 4 ? 3 : 5, s = k.gamma * sqrt(order * fabs(sum));
    return k.kind == 0   ? 1
           : k.kind == 1 ? k.gamma * k.degree * pow(k.gamma * sum + k.coef0, k.degree - 1)
           : k.kind < 4
               ? -k.gamma * exp(-k.gamma * sum)
               : -k.gamma * k.gamma * order / 2 * (k.kind == 4 ? 1 : (1 + s) / 3) * exp(-s);
}

/* And of the sum by one coordinate of x. */
static double slope_of_sum(defined_kernel k, double x, double y) {
    return k.kind < 2 ? y : k.kind != 3 ? 2 * (x - y) : x > y ? 1 : x < y ? -1 : x - y;
}

REFERENCE(kernel_matrix_backward,
          .error = {.roundings = 16, .sums = "dA: n_b + width; dB: n_a + width"},
          .range = PLAIN_PRODUCTS, .prepare = suit_gamma_to_width) {
    defined_kernel k = kernel_of_trial(t);
    EACH (i, SIZE(n_a))
        EACH (j, SIZE(n_b)) {
            const double *a = POINT(A, i), *b = POINT(B, j);
            double *da = POINT(dA, i), *db = POINT(dB, j),
                   share = ARRAY(dY)[i * SIZE(n_b) + j] * slope_by_sum(k, kernel_sum(k, a, b));
            EACH (c, k.width) {
                da[c] += share * slope_of_sum(k, a[c], b[c]);
                db[c] += share * slope_of_sum(k, b[c], a[c]);
            }
        }
}
