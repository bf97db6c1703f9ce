/* General matrix products, on OpenBLAS. */
#ifndef CPU_PRODUCT_TILED_BLAS_H
#define CPU_PRODUCT_TILED_BLAS_H

#include <layerops/plugin.h>

/* C[m, n] = A·B, all row-major and contiguous; A and B are [m, k] and [k, n] once transposed. */
typedef struct {
    int item_bytes; /* float or double */
    const void *A, *B;
    void *C;
    bool trans_a, trans_b;
    int64_t m, n, k;
} blas_product;

lops_status blas_multiply(const blas_product *product, lops_env *env);

#endif
