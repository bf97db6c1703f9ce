/* The OpenBLAS that this library was built for, loaded on first use. */
#ifndef COMMON_OPENBLAS_H
#define COMMON_OPENBLAS_H

#include <stdbool.h>

enum { CBLAS_ROW_MAJOR = 101, CBLAS_AS_IS = 111, CBLAS_TRANSPOSED = 112 };

typedef struct {
    void (*sgemm)(int order, int trans_a, int trans_b, int m, int n, int k, float alpha,
                  const float *A, int lda, const float *B, int ldb, float beta, float *C, int ldc);
    void (*dgemm)(int order, int trans_a, int trans_b, int m, int n, int k, double alpha,
                  const double *A, int lda, const double *B, int ldb, double beta, double *C,
                  int ldc);
    int (*get_num_threads)(void);
    const char *(*get_config)(void);
} openblas;

/* NULL, with a message, if it does not load. */
const openblas *load_openblas(void);

#endif
