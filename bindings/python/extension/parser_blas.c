/* The two BLAS functions that spaCy's parser calls in its inner loop, without the GIL. */
#include "extension.h"

typedef void sgemm_function(int trans_a, int trans_b, int m, int n, int k, float alpha,
                            const float *A, int lda, const float *B, int ldb, float beta, float *C,
                            int ldc);

static const lops_op *affine;
static sgemm_function *fallback_sgemm;

static DLTensor matrix(const float *data, int64_t *shape, int64_t *strides) {
    DLTensor tensor = lops_cpu_tensor((void *)data, LOPS_FLOAT32, 2, shape);
    tensor.strides = strides;
    return tensor;
}

/* The parser's product is a layer's forward. BLAS cannot fail, so all else goes to thinc's own. */
static void sgemm(int trans_a, int trans_b, int m, int n, int k, float alpha, const float *A,
                  int lda, const float *B, int ldb, float beta, float *C, int ldc) {
    DLTensor X = matrix(A, (int64_t[]){m, k}, (int64_t[]){lda, 1}),
             W = matrix(B, (int64_t[]){n, k}, (int64_t[]){ldb, 1});
    DLTensor Y = matrix(C, (int64_t[]){m, n}, (int64_t[]){ldc, 1});
    const lops_value inputs[] = {lops_tensor(&X), lops_tensor(&W)};
    const DLTensor *result = &Y;
    lops_context alone = {sizeof alone, .n_threads = 1}; /* a step is too short to share */
    if (trans_a || !trans_b || alpha != 1 || beta != 0 ||
        lops_call(affine, inputs, 2, &result, 1, &alone) != LOPS_OK)
        fallback_sgemm(trans_a, trans_b, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc);
}

/* Some forty calls a token, of about 128 floats: any dispatch would cost more than the sum. */
static void saxpy(int n, float alpha, const float *x, int x_step, float *y, int y_step) {
    if (x_step == 1 && y_step == 1)
        for (int i = 0; i < n; i++)
            y[i] += alpha * x[i];
    else
        for (int64_t i = 0; i < n; i++)
            y[i * y_step] += alpha * x[i * x_step];
}

/* Takes the address of thinc's sgemm, and returns those of our sgemm and saxpy. */
PyObject *parser_blas(PyObject *module, PyObject *fallback) {
    affine = lops_op_find("affine");
    fallback_sgemm = (sgemm_function *)PyLong_AsVoidPtr(fallback);
    return PyErr_Occurred() ? NULL
                            : Py_BuildValue("NN", PyLong_FromVoidPtr((void *)sgemm),
                                            PyLong_FromVoidPtr((void *)saxpy));
}
