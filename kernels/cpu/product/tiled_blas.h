/* General matrix products, on OpenBLAS. */
#ifndef CPU_PRODUCT_TILED_BLAS_H
#define CPU_PRODUCT_TILED_BLAS_H

#include "kernels/shared/matrix.h"

#include <layerops/plugin.h>

/* C[m, n] = A·B, all row-major and contiguous; A and B are [m, k] and [k, n] once transposed. */
typedef struct blas_product {
    int item_bytes; /* float or double */
    const void *A, *B;
    void *C;
    bool trans_a, trans_b;
    int64_t m, n, k;
    /* With `multiply`, the matrix units take each tile in place of OpenBLAS. */
    struct {
        void (*multiply)(const struct blas_product *p, matrix C, matrix A, matrix B, void *room);
        int64_t room_bytes;
        int operand_bytes, a_parts, b_parts; /* of an item of A and of B */
    } units;
} blas_product;

lops_status blas_multiply(const blas_product *product, lops_env *env);

#endif
