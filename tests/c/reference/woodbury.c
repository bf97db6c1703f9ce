#include "tests/c/conformance/tensor.h"
#include "tests/c/reference/matrix.h"

#include <stdlib.h>

SHAPES("rank=9 n~256",       /* SLAB_ROWS */
       "n=40 rank~16,32,64", /* the leaves of the factorization, the product and the solve */
       "cpu n=1100 rank=3",  /* two parts of the rows */
       "n=9 rank=12",        /* every row may be stiff */
       "n=40 rank=9 k=130"   /* stripes of right-hand sides */
);

#define FACTOR(name) matrix_of(ARRAY(name), SIZE(n), SIZE(rank), false)
#define SIDES(name) matrix_of(ARRAY(name), SIZE(n), SIZE(k), false)
#define SOLVES .finite = "H", .prepare = keep_diagonal_dominant, .cubed = "rank"

REFERENCE(capacitance, .error = {.roundings = 16, .sums = "C: n"}) {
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

REFERENCE(capacitance_backward, .error = {.roundings = 16, .sums = "dH: rank; dd: rank*rank"},
          .range = PLAIN_PRODUCTS, .cubed = "rank") {
    matrix H = FACTOR(H), dH = FACTOR(dH), dC = matrix_of(ARRAY(dC), SIZE(rank), SIZE(rank), false);
    double *d = ARRAY(d), *dd = ARRAY(dd);
    EACH (row, H.n_rows)
        EACH (i, H.n_columns)
            EACH (j, H.n_columns) {
                dd[row] += *entry(H, row, i) * *entry(dC, i, j) * *entry(H, row, j);
                *entry(dH, row, i) +=
                    d[row] * (*entry(dC, i, j) + *entry(dC, j, i)) * *entry(H, row, j);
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

/* In double, the whole matrix would round a small diagonal away, and the Woodbury identity would
 * cancel. Quadruple precision has more digits to spare than any trial makes the identity lose. */
#ifdef __x86_64__
typedef __float128 quad;
#else
typedef long double quad;
#endif

/* Returns Hᵀ·X, which is [rank, k]; free it after use. */
static quad *solve_in_quad(const trial *t, matrix X, matrix B) {
    matrix H = FACTOR(H);
    int64_t rank = H.n_columns, k = B.n_columns;
    quad *Z = calloc(rank * (k + rank) + H.n_rows + 1, sizeof(quad)), *C = Z + rank * k,
         *diagonal = C + rank * rank;
    const double *given = ARRAY(diagonal);
    EACH (row, H.n_rows) {
        double squares = 0;
        EACH (i, rank)
            squares += *entry(H, row, i) * *entry(H, row, i);
        diagonal[row] = (quad)given[row] + (formed_entry(t, squares) - squares);
    }
    EACH (i, rank) {
        C[i * rank + i] = 1;
        EACH (row, H.n_rows) {
            quad weighted = (quad)*entry(H, row, i) / diagonal[row];
            EACH (j, rank)
                C[i * rank + j] += weighted * *entry(H, row, j);
            EACH (j, k)
                Z[i * k + j] += weighted * *entry(B, row, j);
        }
    }
    EACH (pivot, rank) /* Gauss-Jordan */
        EACH (i, rank) {
            quad factor = i == pivot ? 0 : C[i * rank + pivot] / C[pivot * rank + pivot];
            EACH (j, k)
                Z[i * k + j] -= factor * Z[pivot * k + j];
            EACH (j, rank)
                C[i * rank + j] -= factor * C[pivot * rank + j];
        }
    EACH (i, rank * k)
        Z[i] /= C[i / k * (rank + 1)];
    EACH (row, H.n_rows)
        EACH (j, k) {
            quad rest = *entry(B, row, j);
            EACH (i, rank)
                rest -= *entry(H, row, i) * Z[i * k + j];
            *entry(X, row, j) = (double)(rest / diagonal[row]);
        }
    return Z;
}

REFERENCE(woodbury_solve, .error = {.roundings = 8, .sums = "X: n"}, SOLVES) {
    free(solve_in_quad(t, SIDES(X), SIDES(B)));
}

/* The matrix's gradient is -dB·Xᵀ. */
REFERENCE(woodbury_solve_backward, .error = {.roundings = 16, .sums = "dH ddiagonal: n + k; dB: n"},
          .range = PLAIN_PRODUCTS, SOLVES) {
    matrix X = SIDES(X), dB = SIDES(dB), H = FACTOR(H), dH = FACTOR(dH);
    int64_t rank = H.n_columns, k = X.n_columns;
    double *ddiagonal = ARRAY(ddiagonal);
    quad *Z = solve_in_quad(t, dB, SIDES(dX));
    matrix projected = matrix_of(calloc(k * rank + 1, sizeof(double)), k, rank, false);
    add_product(projected, transposed(X), H);
    EACH (row, H.n_rows) {
        long double along = 0;
        EACH (j, k)
            along += *entry(dB, row, j) * *entry(X, row, j);
        ddiagonal[row] = (double)-along;
        EACH (i, rank) {
            long double sum = 0;
            EACH (j, k)
                sum += *entry(dB, row, j) * *entry(projected, j, i) +
                       *entry(X, row, j) * (double)Z[i * k + j];
            *entry(dH, row, i) = (double)-sum;
        }
    }
    free(projected.values);
    free(Z);
}
