/* The OpenBLAS that this library was built for, loaded on first use. */
#ifndef CPU_PRODUCT_OPENBLAS_H
#define CPU_PRODUCT_OPENBLAS_H

#include "kernels/shared/matrix.h"

#include <layerops/layerops.h>

#define GEMM_PARAMETERS(real)                                                                      \
    int order, int trans_a, int trans_b, int m, int n, int k, real alpha, const void *A, int lda,  \
        const void *B, int ldb, real beta, void *C, int ldc
#define GEMV_PARAMETERS(real)                                                                      \
    int order, int trans, int m, int n, real alpha, const void *A, int lda, const void *x,         \
        int incx, real beta, void *y, int incy

typedef struct {
    void (*sgemm)(GEMM_PARAMETERS(float)), (*dgemm)(GEMM_PARAMETERS(double));
    void (*sgemv)(GEMV_PARAMETERS(float)), (*dgemv)(GEMV_PARAMETERS(double));
    void (*strsm)(int order, int side, int part, int trans, int diagonal, int m, int n, float alpha,
                  const float *A, int lda, float *B, int ldb);
    int (*get_num_threads)(void);
    const char *(*get_config)(void);
} openblas;

/* Comes before an op's products, and again if it has since allocated much. It loads the library if
 * need be. */
lops_status prepare_openblas(const openblas **blas);

/* C = alpha·A·B + beta·C on whole matrices of floats or doubles, each with a stride of one item. */
void call_gemm(const openblas *blas, int item_bytes, matrix C, double alpha, matrix A, matrix B,
               double beta);

#endif
