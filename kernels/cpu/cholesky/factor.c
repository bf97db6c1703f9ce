/* The Cholesky factorization A = L·Lᵀ, and the leaves of its backward pass.
 *
 * It is recursive (Gustavson, 1997): factor the top left quarter, solve for the block below it,
 * subtract that block's product with itself from the rest, and factor the rest. Nearly all the
 * work is then in products. The leaves use the textbook outer-product method. */
#include "kernels/cpu/cholesky/microtile.h"

/* The recursion ends at blocks of these sizes. The backward's leaf is written for interleaved
 * matrices, and a plain matrix runs it with each entry copied to every lane. */
enum { LANES_LEAF = 8, PLAIN_LEAF = 32, BACKWARD_LEAF = 16 };

typedef vec leaf_room[BACKWARD_LEAF * BACKWARD_LEAF];

static matrix leaf_in_lanes(const linalg_context *ctx, matrix m, leaf_room room) {
    assert(ctx->in_lanes || m.n_rows * m.n_rows * sizeof(vec) <= sizeof(leaf_room));
    matrix copy = only(m.part, row_major(room, m.n_rows, m.n_rows, sizeof(vec)));
    for (int64_t i = 0; !ctx->in_lanes && i < m.n_rows; i++)
        for (int64_t j = 0; j <= i; j++)
            VECTOR_AT(copy, i, j) = splat(REAL_AT(m, i, j));
    return ctx->in_lanes ? m : copy;
}

static void leaf_from_lanes(const linalg_context *ctx, matrix m, matrix copy) {
    for (int64_t i = 0; !ctx->in_lanes && i < m.n_rows; i++)
        for (int64_t j = 0; j < column_limit(m, i); j++)
            REAL_AT(m, i, j) = REAL_AT(copy, i, j);
}

/* `offset` rows of the matrix lie above this block. */
static void factor_in_lanes(linalg_context *ctx, matrix A, int64_t offset) {
    ivec is_good = splat_int(-1), n_good = splat_int(0);
    for (int64_t j = 0; j < A.n_rows; j++) {
        vec pivot = VECTOR_AT(A, j, j), root = square_root(pivot), inverse = 1 / root;
        is_good &= (pivot > 0) & (pivot < INFINITY);
        n_good -= is_good;
        VECTOR_AT(A, j, j) = root;
        for (int64_t i = j + 1; i < A.n_rows; i++) {
            vec entry = VECTOR_AT(A, i, j) *= inverse;
            for (int64_t k = j + 1; k <= i; k++)
                VECTOR_AT(A, i, k) = mul_add(-entry, VECTOR_AT(A, k, j), VECTOR_AT(A, i, k));
        }
    }
    for (int64_t lane = 0; lane < LANES; lane++)
        if (!is_good[lane] && !ctx->failures[lane])
            ctx->failures[lane] = (int32_t)(offset + n_good[lane] + 1);
}

/* The same arithmetic with the vectors along the columns, each of which takes in those before it.
 * Not inlined, so that its copy is not on the stack all through the recursion. */
static __attribute__((noinline)) void factor_plain(linalg_context *ctx, matrix A, int64_t offset) {
    assert(A.n_rows <= PLAIN_LEAF);
    union {
        vec vectors[PLAIN_LEAF / LANES];
        real entries[PLAIN_LEAF];
    } columns[PLAIN_LEAF];
    int64_t n = A.n_rows, n_vectors = vectors_in(n);
    for (int64_t j = 0; j < n; j++) {
        columns[j].vectors[j / LANES] = columns[j].vectors[n_vectors - 1] = splat(0);
        for (int64_t i = j; i < n; i++)
            columns[j].entries[i] = REAL_AT(A, i, j);
    }
    for (int64_t j = 0; j < n; j++) {
        for (int64_t v = j / LANES; v < n_vectors; v++) {
            vec rest = columns[j].vectors[v];
            for (int64_t k = 0; k < j; k++)
                rest = mul_add(-columns[k].vectors[v], splat(columns[k].entries[j]), rest);
            columns[j].vectors[v] = rest;
        }
        real pivot = columns[j].entries[j];
        if (!(pivot > 0 && pivot < INFINITY)) {
            ctx->failures[0] = (int32_t)(offset + j + 1);
            return;
        }
        vec root = square_root(splat(pivot)), inverse = 1 / root;
        for (int64_t v = j / LANES; v < n_vectors; v++)
            columns[j].vectors[v] *= inverse;
        REAL_AT(A, j, j) = root[0];
    }
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = j + 1; i < n; i++)
            REAL_AT(A, i, j) = columns[j].entries[i];
}

static void factor_by_halves(linalg_context *ctx, matrix A, int64_t offset) {
    int64_t n = A.n_rows, leaf = ctx->in_lanes ? LANES_LEAF : PLAIN_LEAF,
            half = middle_of(n, leaf / 2);
    if (n <= leaf) {
        (ctx->in_lanes ? factor_in_lanes : factor_plain)(ctx, A, offset);
        return;
    }
    matrix below = block_of(A, half, 0, n - half, half);
    factor_by_halves(ctx, corner_of(A, 0, half), offset);
    if ((!ctx->in_lanes && ctx->failures[0]) || (n > 2 * PLAIN_LEAF && is_stopped(ctx)))
        return;
    solve(ctx, corner_of(A, 0, half), transposed(below));
    add_product(ctx, corner_of(A, half, n), -1, below, transposed(below), 1);
    factor_by_halves(ctx, corner_of(A, half, n), offset + half);
}

void factor(linalg_context *ctx, matrix A) {
    assert(A.part == LOWER && A.n_rows == A.n_columns);
    factor_by_halves(ctx, A, 0);
}

/* The steps of factor_backward_by_halves, with the column j as the first half. */
INLINE void undo_column(matrix L, matrix D, int64_t j, const bool divides) {
    vec root = VECTOR_AT(L, j, j), inverse = 1 / root, own = VECTOR_AT(D, j, j) * (real)0.5;
    for (int64_t n = L.n_rows, i = j + 1; i < n; i++) {
        vec d = VECTOR_AT(D, i, j) * (real)0.5;
        for (int64_t k = n - 1; k > j; k--) /* the newest column last */
            d = mul_add(-VECTOR_AT(D, i, k), VECTOR_AT(L, k, j), d);
        VECTOR_AT(D, i, j) = VECTOR_AT(D, j, i) = d = divides ? d / root : d * inverse;
        own = mul_add(-d, VECTOR_AT(L, i, j), own);
    }
    VECTOR_AT(D, j, j) = divides ? own / root : own * inverse;
}

static void factor_backward_leaf(linalg_context *ctx, matrix factor_block, matrix block) {
    leaf_room factor_room, room;
    matrix L = leaf_in_lanes(ctx, factor_block, factor_room), D = leaf_in_lanes(ctx, block, room);
    for (int64_t j = L.n_rows - 1; j >= 0; j--)
        if (LIKELY(!lanes_below(magnitude(VECTOR_AT(L, j, j)), splat(LEAST_NORMAL_REAL))))
            undo_column(L, D, j, false);
        else /* the reciprocal may overflow */
            undo_column(L, D, j, true);
    leaf_from_lanes(ctx, only(WHOLE, block), D);
}

#include "kernels/shared/cholesky_backward.h"

void factor_backward(linalg_context *ctx, matrix L, matrix D) {
    factor_backward_by_halves(ctx, L, D, ctx->in_lanes ? LANES_LEAF : BACKWARD_LEAF);
}
