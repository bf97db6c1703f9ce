/* Every square is seen here as a lower triangle: an upper one is transposed. */
#include "tests/c/conformance/tensor.h"
#include "tests/c/reference/triangle.h"

#include <string.h>

SHAPES("cpu batch=1v n~4,8,2v",       /* interleaved: a micro-tile, a leaf, long rows */
       "cpu batch=1v n~96",           /* MOST_IN_LANES */
       "cpu n=7 batch~1v",            /* a full vector of matrices */
       "cpu batch=1 n~16,32,64,128",  /* plain: a leaf, DIAGONAL_BLOCK, SOLVE_LEAF, all the
                                            threads */
       "cpu batch=3 n=140",           /* a matrix for each thread, and one left over */
       "coarse batch=4 n=100",        /* failures in plain matrices */
       "cpu batch=1v n=9 k~4,2v,40",  /* right-hand sides of interleaved matrices */
       "cpu batch=1 n=70 k~1v,4v,8v", /* and of a plain one: strips, and stripes for threads */
       "cpu batch=2 n~8,16,70 k=1",   /* one column, in bands */
       "cpu batch=1 n~2,4 k=50",      /* ROW_LEAF */
       "units batch=1 n=300", "units batch=2 n=150 k=270", /* products that repay splitting */
       "cpu batch=1 n=200 k=150", "cuda batch=1 n~32,64",  /* a warp, a block, and cuSOLVER */
       "cuda batch=9 n=20",                                /* more than one block of warps */
       "cuda batch=1 n=5 k~256");

#define SQUARE(name) matrix_of(ARRAY(name) + b * SIZE(n) * SIZE(n), SIZE(n), SIZE(n), SIZE(upper))
#define SIDES(name) matrix_of(ARRAY(name) + b * SIZE(n) * SIZE(k), SIZE(n), SIZE(k), false)
#define FAMILY .range = PLAIN_SUMS, .prepare = make_well_conditioned, .cubed = "n"

/* A dominant diagonal makes each square input a good triangle, and positive definite too. What must
 * not be read is NaN. */
static void make_well_conditioned(trial *t) {
    int64_t n = SIZE(n);
    EACH (arg, t->op->decl.n_inputs) {
        const char *name = t->op->args[arg].name;
        bool is_whole = strstr(t->op->decl.name, "cholesky_inverse") && strchr(name, 'Y');
        bool is_matrix = is_square(t->op, (int)arg) && !is_whole;
        bool is_upper = SIZE(upper) != (is_matrix && strcmp(name, "dY") == 0 && SIZE(transpose));
        EACH (i, t->args[arg].values ? t->args[arg].count : 0) {
            double *x = &t->args[arg].values[i];
            int64_t row = is_matrix ? i / n % n : 0, column = is_matrix ? i % n : 0;
            *x = isnan(*x) ? 0 : *x;
            if (is_matrix && (is_upper ? row > column : row < column))
                *x = NAN;
            else if (is_matrix && name[0] != 'd')
                *x = round_to(t->dtype,
                              row == column ? 2 + fabs(*x) : *x / (2 * sqrt((double)n + 1)));
        }
    }
}

static void spoil_some(trial *t) {
    make_well_conditioned(t);
    EACH (b, SIZE(n) && t->kind != SMOOTH ? SIZE(batch) : 0) {
        int64_t row = random_below(SIZE(n));
        if (random_below(3) == 0)
            *entry(SQUARE(A), row, random_below(row + 1)) = NAN;
        else if (random_below(2))
            *entry(SQUARE(A), row, row) = -0.25;
    }
    *size_in(t, "tries") %= 3;
    array_named(t, "jitter")->number = 2;
}

static void spoil_some_factors(trial *t) {
    make_well_conditioned(t);
    EACH (b, SIZE(n) ? SIZE(batch) : 0)
        *entry(SQUARE(L), 0, 0) *= random_below(3) ? 1 : NAN;
}

static void keep_lower(matrix to, double factor, matrix from) {
    EACH (i, to.n_rows)
        EACH (j, to.n_rows)
            *entry(to, i, j) = j <= i ? factor * *entry(from, i, j) : 0;
}

static matrix new_lower(matrix from) {
    matrix copy = new_matrix(from.n_rows, from.n_rows);
    keep_lower(copy, 1, from);
    return copy;
}

REFERENCE(cholesky, .error = {.roundings = 8}, .prepare = make_well_conditioned, .cubed = "n") {
    EACH (b, SIZE(batch))
        factorize(SQUARE(L), SQUARE(A), 0);
}

REFERENCE(try_cholesky, .error = {.roundings = 8}, .range = PLAIN_SUMS, .prepare = spoil_some,
          .cubed = "n") {
    double *info = ARRAY(info), *added = ARRAY(added);
    EACH (b, SIZE(batch)) {
        matrix A = SQUARE(A), L = SQUARE(L);
        double mean = 0;
        EACH (i, A.n_rows)
            mean += *entry(A, i, i) / (double)A.n_rows;
        info[b] = (double)factorize(L, A, 0);
        for (int k = 0; k < SIZE(tries) && info[b] > 0; k++)
            info[b] = (double)factorize(L, A, added[b] = NUMBER(jitter) * mean * pow(10, k));
        keep_lower(L, info[b] > 0 ? NAN : 1, L);
    }
}

/* S = sym(L⁻ᵀ·Φ(Lᵀ·dL)·L⁻¹), where Φ keeps the lower triangle and halves the diagonal. */
static void factor_gradient(matrix dA, matrix factor, matrix gradient, bool is_symmetric) {
    matrix L = new_lower(factor), dL = new_lower(gradient), M = new_matrix(L.n_rows, L.n_rows);
    add_product(M, transposed(L), dL);
    keep_lower(M, 1, M);
    EACH (i, M.n_rows)
        *entry(M, i, i) /= 2;
    substitute(transposed(L), true, M);
    substitute(transposed(L), true, transposed(M));
    EACH (i, isnan(L.values[0]) ? 0 : M.n_rows)
        EACH (j, M.n_rows)
            *entry(dA, i, j) =
                (*entry(M, i, j) + *entry(M, j, i)) * (is_symmetric || i == j ? 0.5 : i > j);
    free(L.values);
    free(dL.values);
    free(M.values);
}

static void factor_gradients(const trial *t) {
    EACH (b, SIZE(n) ? SIZE(batch) : 0)
        factor_gradient(SQUARE(dA), SQUARE(L), SQUARE(dL), SIZE(symmetric));
}

REFERENCE(cholesky_backward, .error = {.roundings = 8, .sums = "dA: n"}, FAMILY) {
    factor_gradients(t);
}

REFERENCE(try_cholesky_backward, .error = {.roundings = 8, .sums = "dA: n"}, .range = PLAIN_SUMS,
          .prepare = spoil_some_factors, .cubed = "n") {
    factor_gradients(t);
}

static void solve_with(matrix L, bool transposes, matrix X) {
    substitute(transposes ? transposed(L) : L, transposes, X);
}

/* Whether the system's matrix is the transpose of the lower view. */
#define IS_FLIPPED (SIZE(upper) != SIZE(transpose))

REFERENCE(triangular_solve, .error = {.roundings = 8, .sums = "X: n"}, FAMILY) {
    EACH (b, SIZE(batch)) {
        copy_matrix(SIDES(X), SIDES(B));
        solve_with(SQUARE(T), IS_FLIPPED, SIDES(X));
    }
}

REFERENCE(triangular_solve_backward, .error = {.roundings = 16, .sums = "dT: k; dB: n"}, FAMILY) {
    EACH (b, SIZE(batch)) {
        copy_matrix(SIDES(dB), SIDES(dX));
        solve_with(SQUARE(T), !IS_FLIPPED, SIDES(dB));
        add_product(IS_FLIPPED ? transposed(SQUARE(dT)) : SQUARE(dT), SIDES(dB),
                    transposed(SIDES(X)));
        keep_lower(SQUARE(dT), -1, SQUARE(dT));
    }
}

static void solve_twice(matrix L, matrix X, matrix B) {
    copy_matrix(X, B);
    solve_with(L, false, X);
    solve_with(L, true, X);
}

REFERENCE(cholesky_solve, .error = {.roundings = 8, .sums = "X: n"}, FAMILY) {
    EACH (b, SIZE(batch))
        solve_twice(SQUARE(L), SIDES(X), SIDES(B));
}

/* dL = -tril(X·(Lᵀ·dB)ᵀ + dB·(L⁻¹·B)ᵀ) */
REFERENCE(cholesky_solve_backward, .error = {.roundings = 16, .sums = "dL: k; dB: n"}, FAMILY) {
    EACH (b, SIZE(batch)) {
        matrix L = new_lower(SQUARE(L)), Z = new_matrix(SIZE(n), SIZE(k));
        solve_twice(L, SIDES(dB), SIDES(dX));
        add_product(Z, transposed(L), SIDES(dB));
        add_product(SQUARE(dL), SIDES(X), transposed(Z));
        copy_matrix(Z, SIDES(B));
        solve_with(L, false, Z);
        add_product(SQUARE(dL), SIDES(dB), transposed(Z));
        keep_lower(SQUARE(dL), -1, SQUARE(dL));
        free(L.values);
        free(Z.values);
    }
}

#define INVERSE(name) (SIZE(transpose) ? transposed(SQUARE(name)) : SQUARE(name))

REFERENCE(triangular_inverse, .error = {.roundings = 8}, FAMILY) {
    EACH (b, SIZE(batch)) {
        matrix Y = INVERSE(Y);
        EACH (i, Y.n_rows)
            *entry(Y, i, i) = 1;
        solve_with(SQUARE(T), false, Y);
    }
}

REFERENCE(triangular_inverse_backward, .error = {.roundings = 8, .sums = "dT: n"}, FAMILY) {
    EACH (b, SIZE(batch)) {
        keep_lower(SQUARE(dT), 1, INVERSE(dY));
        solve_with(SQUARE(T), true, SQUARE(dT));
        solve_with(SQUARE(T), false, transposed(SQUARE(dT)));
        keep_lower(SQUARE(dT), -1, SQUARE(dT));
    }
}

#define WHOLE_SQUARE(name) transposed_unless_lower(t, SQUARE(name))

static matrix transposed_unless_lower(const trial *t, matrix m) {
    return SIZE(upper) ? transposed(m) : m;
}

REFERENCE(cholesky_inverse, .error = {.roundings = 8, .sums = "Y: n"}, FAMILY) {
    EACH (b, SIZE(batch)) {
        EACH (i, SIZE(n))
            *entry(SQUARE(Y), i, i) = 1;
        solve_twice(SQUARE(L), SQUARE(Y), SQUARE(Y));
    }
}

/* Y·dY can leave the range before dL does only if Y is not the inverse that L gives. */
REFERENCE(cholesky_inverse_backward, .error = {.roundings = 16, .sums = "dL: n"},
          .range = PLAIN_PRODUCTS, .prepare = make_well_conditioned, .cubed = "n") {
    EACH (b, SIZE(batch)) {
        add_product(SQUARE(dL), WHOLE_SQUARE(Y), SQUARE(dY));
        add_product(SQUARE(dL), WHOLE_SQUARE(Y), transposed(SQUARE(dY)));
        solve_with(SQUARE(L), false, transposed(SQUARE(dL)));
        keep_lower(SQUARE(dL), -1, SQUARE(dL));
    }
}

/* Small enough that a downdate stays positive definite. */
static void shrink_sides(trial *t) {
    make_well_conditioned(t);
    double scale = 0.2 / sqrt((double)((SIZE(n) + 1) * (SIZE(k) + 1)));
    EACH (i, array_named(t, "V")->count)
        ARRAY(V)[i] = round_to(t->dtype, ARRAY(V)[i] * scale);
}

/* Gram-Schmidt on the rows of [V, L]. Factoring their product would square the condition number,
 * and be less accurate than the kernels. */
static void orthogonalize(matrix M, matrix L, matrix V) {
    int64_t n = L.n_rows, k = V.n_columns, width = k + n;
    matrix Q = new_matrix(n, width);
    EACH (i, n) {
        double *row = entry(Q, i, 0);
        EACH (c, width)
            row[c] = c < k ? *entry(V, i, c) : *entry(L, i, c - k);
        EACH (j, i + 1) {
            double *earlier = entry(Q, j, 0), product = 0;
            EACH (c, width)
                product += row[c] * earlier[c];
            *entry(M, i, j) = j < i ? product : sqrt(product);
            EACH (c, width)
                row[c] = j < i ? row[c] - product * earlier[c] : row[c] / *entry(M, i, i);
        }
    }
    free(Q.values);
}

REFERENCE(cholesky_update, .error = {.roundings = 8, .sums = "M: k + n"}, .range = PLAIN_SUMS,
          .prepare = shrink_sides, .cubed = "n") {
    EACH (b, SIZE(batch)) {
        matrix L = new_lower(SQUARE(L)), A = new_matrix(SIZE(n), SIZE(n));
        if (SIZE(downdate)) {
            add_product(A, SIDES(V), transposed(SIDES(V)));
            keep_lower(A, -1, A);
            add_product(A, L, transposed(L));
            factorize(SQUARE(M), A, 0);
        } else {
            orthogonalize(SQUARE(M), L, SIDES(V));
        }
        free(L.values);
        free(A.values);
    }
}

REFERENCE(cholesky_update_backward, .error = {.roundings = 16, .sums = "dL dV: n"}, FAMILY) {
    EACH (b, SIZE(n) ? SIZE(batch) : 0) {
        matrix L = new_lower(SQUARE(L)), S = new_matrix(SIZE(n), SIZE(n)), dV = SIDES(dV);
        factor_gradient(S, SQUARE(M), SQUARE(dM), true);
        add_product(SQUARE(dL), S, L);
        keep_lower(SQUARE(dL), 2, SQUARE(dL));
        add_product(dV, S, SIDES(V));
        EACH (i, dV.n_rows * dV.n_columns)
            dV.values[i] *= SIZE(downdate) ? -2 : 2;
        free(L.values);
        free(S.values);
    }
}
