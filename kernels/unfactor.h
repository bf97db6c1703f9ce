/* Blocked reverse mode for the Cholesky factorization, in 2n³/3 operations: its steps, undone from
 * the last. The includer provides the workbench of cholesky.h, and the leaves' unfactor_leaf. */
#ifndef KERNELS_UNFACTOR_H
#define KERNELS_UNFACTOR_H

#include "kernels/recipe.h"

static void unfactor_by_halves(workbench *w, matrix L, matrix D, int64_t leaf) {
    int64_t n = L.n_rows, middle = middle_of(n, leaf / 2);
    if (n <= leaf) {
        unfactor_leaf(w, L, D);
        return;
    }
    matrix L21 = block_of(L, middle, 0, n - middle, middle),
           D21 = block_of(D, middle, 0, n - middle, middle);
    unfactor_by_halves(w, corner_of(L, middle, n), corner_of(D, middle, n), leaf);
    add_product(w, D21, -2, only(WHOLE, corner_of(D, middle, n)), L21, 1);
    solve(w, transposed(corner_of(L, 0, middle)), transposed(D21));
    add_product(w, corner_of(D, 0, middle), -1, transposed(D21), L21, 1);
    assign(w, D21, 0.5, D21);
    assign(w, block_of(D, 0, middle, middle, n - middle), 1, transposed(D21));
    unfactor_by_halves(w, corner_of(L, 0, middle), corner_of(D, 0, middle), leaf);
}

#endif
