/* The sums behind a kernel matrix, from a product on the matrix units. */
#ifndef CPU_KERNEL_MATRIX_BY_PRODUCTS_H
#define CPU_KERNEL_MATRIX_BY_PRODUCTS_H

#include "kernels/cpu/kernel_matrix/kernel_values.h"

typedef struct {
    real *products;          /* [n_a, n_b] */
    const real *of_a, *of_b; /* squared lengths, for a kernel of a distance; or else NULL */
    int64_t n_b;
} point_products;

bool suits_point_products(const scaled_kernel *k, int64_t n_a, int64_t n_b)
    IN_ELEMS(suits_point_products);

/* The caller fills in `products` and `n_b`. */
lops_status multiply_points(point_products *p, kernel_function k, const real *A, int64_t n_a,
                            const real *B, lops_env *env) IN_ELEMS(multiply_points);

/* Writes what compare_all would, for one row of A and up to a panel of B. Returns false if a
 * distance has cancelled too far for that. */
bool sums_from_products(real *out, const point_products *p, int64_t row, int64_t left,
                        int64_t count) IN_ELEMS(sums_from_products);

#endif
