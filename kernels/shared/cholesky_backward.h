/* The backward pass of the Cholesky factorization (Murray, "Differentiation of the Cholesky
 * decomposition", 2016).
 *
 * The closed formula needs a product and two solves on whole matrices. Differentiating the
 * recursive factorization step by step, from the last step to the first, takes only 2n³/3
 * operations. The includer provides the steps of cholesky_recipes.h, and factor_backward_leaf
 * for small blocks. */
#ifndef SHARED_CHOLESKY_BACKWARD_H
#define SHARED_CHOLESKY_BACKWARD_H

#include "kernels/shared/cholesky.h"

static void factor_backward_by_halves(linalg_context *ctx, matrix L, matrix D, int64_t leaf) {
    int64_t n = L.n_rows, middle = middle_of(n, leaf / 2);
    if (n <= leaf) {
        factor_backward_leaf(ctx, L, D);
        return;
    }
    matrix L21 = block_of(L, middle, 0, n - middle, middle),
           D21 = block_of(D, middle, 0, n - middle, middle);
    factor_backward_by_halves(ctx, corner_of(L, middle, n), corner_of(D, middle, n), leaf);
    add_product(ctx, D21, -2, only(WHOLE, corner_of(D, middle, n)), L21, 1);
    solve(ctx, transposed(corner_of(L, 0, middle)), transposed(D21));
    add_product(ctx, corner_of(D, 0, middle), -1, transposed(D21), L21, 1);
    assign(ctx, D21, 0.5, D21);
    assign(ctx, block_of(D, 0, middle, middle, n - middle), 1, transposed(D21));
    factor_backward_by_halves(ctx, corner_of(L, 0, middle), corner_of(D, 0, middle), leaf);
}

#endif
