#include "tests/c/conformance/tensor.h"
#include "tests/c/reference/triangle.h"

SHAPES("rank=9 n~256",       /* SLAB_ROWS */
       "n=40 rank~16,32,64", /* the leaves of the factorization, the product and the solve */
       "cpu n=1100 rank=3",  /* two parts of the rows */
       "n=40 rank=9 k=130"   /* stripes of right-hand sides */
);

#define FACTOR(name) matrix_of(ARRAY(name), SIZE(n), SIZE(rank), false)
#define SIDES(name) matrix_of(ARRAY(name), SIZE(n), SIZE(k), false)
#define DENSE .finite = "H", .prepare = keep_diagonal_dominant, .cubed = "n", .also_cubed = "rank"

REFERENCE(capacitance, ROUNDS(16, "C: n")) {
    matrix H = FACTOR(H), C = matrix_of(ARRAY(C), SIZE(rank), SIZE(rank), false);
    const double *d = ARRAY(d);
    EACH (i, C.n_rows)
        EACH (j, C.n_rows) {
            long double sum = i == j;
            EACH (row, H.n_rows)
                sum += *entry(H, row, i) * d[row] * *entry(H, row, j);
            *entry(C, i, j) = (double)sum;
        }
}

static void keep_diagonal_dominant(trial *t) {
    double *H = ARRAY(H), *diagonal = ARRAY(diagonal),
           scale = 1 / sqrt((double)(SIZE(n) + SIZE(rank) + 1));
    EACH (i, SIZE(n) * SIZE(rank))
        H[i] = round_to(t->dtype, H[i] * scale);
    EACH (i, SIZE(n))
        diagonal[i] = round_to(t->dtype, 1 + fmin(fabs(diagonal[i]), 2));
    for (int arg = 0; arg < t->op->decl.n_inputs;
         arg++) /* without a factor, a NaN would stay in its row */
        EACH (i, t->args[arg].count)
            t->args[arg].values[i] = fmin(t->args[arg].values[i], 3);
}

/* Forms the whole matrix. */
static void solve_densely(const trial *t, matrix X, matrix B) {
    matrix M = new_matrix(SIZE(n), SIZE(n)), L = new_matrix(SIZE(n), SIZE(n));
    add_product(M, FACTOR(H), transposed(FACTOR(H)));
    EACH (i, M.n_rows)
        *entry(M, i, i) += ARRAY(diagonal)[i];
    factorize(L, M, 0);
    copy_matrix(X, B);
    substitute(L, false, X);
    substitute(transposed(L), true, X);
    free(M.values);
    free(L.values);
}

REFERENCE(woodbury_solve, ROUNDS(8, "X: n"), DENSE) {
    solve_densely(t, SIDES(X), SIDES(B));
}

REFERENCE(woodbury_solve_backward, ROUNDS(16, "dH ddiagonal: n + k; dB: n"), DENSE) {
    matrix dM = new_matrix(SIZE(n), SIZE(n));
    solve_densely(t, SIDES(dB), SIDES(dX));
    add_product(dM, SIDES(dB), transposed(SIDES(X)));
    EACH (i, dM.n_rows * dM.n_rows)
        dM.values[i] = -dM.values[i];
    EACH (i, dM.n_rows)
        ARRAY(ddiagonal)[i] = *entry(dM, i, i);
    add_product(FACTOR(dH), dM, FACTOR(H));
    add_product(FACTOR(dH), transposed(dM), FACTOR(H));
    free(dM.values);
}
