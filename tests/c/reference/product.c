#include "tests/c/reference/matrix.h"

#define LEFT(name) matrix_of(ARRAY(name), SIZE(M), SIZE(K), SIZE(trans_a))
#define RIGHT(name) matrix_of(ARRAY(name), SIZE(K), SIZE(N), SIZE(trans_b))
#define PRODUCT(name) matrix_of(ARRAY(name), SIZE(M), SIZE(N), false)
#define ROWS(name, width) matrix_of(ARRAY(name), SIZE(n_rows), SIZE(width), false)

REFERENCE(gemm) {
    add_product(PRODUCT(Y), LEFT(A), RIGHT(B));
}

REFERENCE(gemm_backward) {
    add_product(LEFT(dA), PRODUCT(dY), transposed(RIGHT(B)));
    add_product(RIGHT(dB), transposed(LEFT(A)), PRODUCT(dY));
}

REFERENCE(affine) {
    add_affine(ROWS(Y, n_out), ROWS(X, n_in), ARRAY(W), ARRAY(b));
}

REFERENCE(affine_backward) {
    add_affine_gradients(ROWS(dY, n_out), ROWS(X, n_in), ARRAY(W), ARRAY(dX), ARRAY(dW), ARRAY(db));
}
