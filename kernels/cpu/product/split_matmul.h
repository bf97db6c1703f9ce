/* A general product on the matrix units, for which they take the place of BLAS. */
#ifndef CPU_PRODUCT_SPLIT_MATMUL_H
#define CPU_PRODUCT_SPLIT_MATMUL_H

#include "kernels/cpu/product/split_product.h"
#include "kernels/cpu/product/tiled_blas.h"

/* C = alpha·A·B, or C += that. Each matrix has a stride of one item, and C holds reals. */
typedef struct {
    matrix C, A, B;
    bool holds_elems; /* in A and B; or else reals */
    int a_parts, b_parts;
    real alpha; /* a power of two, or its negative */
    bool adds;
} split_matmul;

/* It works on this thread. The bits are the same whether C lies by rows or by columns. By rows, A
 * is split in place and B is packed first; by columns, it is the other way round. */
void multiply_in_parts(const split_matmul *product, void *room) IN_ELEMS(multiply_in_parts);

/* Enough for any product of up to that depth, whose C has no longer side. */
int64_t split_matmul_bytes(int64_t side, int64_t depth) IN_ELEMS(split_matmul_bytes);

/* blas_multiply, for a product that names its parts. */
lops_status multiply_tiles_in_parts(blas_product product, lops_env *env)
    IN_ELEMS(multiply_tiles_in_parts);

#endif
