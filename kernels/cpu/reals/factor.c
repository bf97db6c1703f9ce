#include "kernels/cpu/reals/patch.h"

/* Blocks up to this size are worked entry by entry. That is bound by latency, so a lone matrix
 * loses nothing by having its entries copied to every lane for the same code. */
enum { LANES_LEAF = 8, PLAIN_LEAF = 16 };

typedef vec leaf_room[PLAIN_LEAF * PLAIN_LEAF];

INLINE int64_t leaf_of(const workbench *w) {
    return w->in_lanes ? LANES_LEAF : PLAIN_LEAF;
}

static matrix leaf_in_lanes(const workbench *w, matrix m, leaf_room room) {
    matrix copy = only(m.part, row_major(room, m.n_rows, m.n_rows, sizeof(vec)));
    for (int64_t i = 0; !w->in_lanes && i < m.n_rows; i++)
        for (int64_t j = 0; j <= i; j++)
            VECTOR_AT(copy, i, j) = splat(REAL_AT(m, i, j));
    return w->in_lanes ? m : copy;
}

static void leaf_from_lanes(const workbench *w, matrix m, matrix copy) {
    for (int64_t i = 0; !w->in_lanes && i < m.n_rows; i++)
        for (int64_t j = 0; j < column_limit(m, i); j++)
            REAL_AT(m, i, j) = REAL_AT(copy, i, j);
}

/* `offset` rows of the matrix lie above this block. */
static void factor_leaf(workbench *w, matrix block, int64_t offset) {
    leaf_room room;
    matrix A = leaf_in_lanes(w, block, room);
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
    for (int64_t lane = 0; lane < lanes_of(w); lane++)
        if (!is_good[lane] && !w->failures[lane])
            w->failures[lane] = (int32_t)(offset + n_good[lane] + 1);
    leaf_from_lanes(w, block, A);
}

static void factor_by_halves(workbench *w, matrix A, int64_t offset) {
    int64_t n = A.n_rows, half = middle_of(n, leaf_of(w) / 2);
    if (n <= leaf_of(w)) {
        factor_leaf(w, A, offset);
        return;
    }
    matrix below = block_of(A, half, 0, n - half, half);
    factor_by_halves(w, corner_of(A, 0, half), offset);
    if (!w->in_lanes && w->failures[0])
        return;
    solve(w, corner_of(A, 0, half), transposed(below));
    add_product(w, corner_of(A, half, n), -1, below, transposed(below), 1);
    factor_by_halves(w, corner_of(A, half, n), offset + half);
}

void factor(workbench *w, matrix A) {
    factor_by_halves(w, A, 0);
}

/* unfactor_by_halves, with one column for the first half. */
static void unfactor_leaf(workbench *w, matrix factor_block, matrix block) {
    leaf_room factor_room, room;
    matrix L = leaf_in_lanes(w, factor_block, factor_room), D = leaf_in_lanes(w, block, room);
    for (int64_t n = L.n_rows, j = n - 1; j >= 0; j--) {
        vec inverse = 1 / VECTOR_AT(L, j, j), own = VECTOR_AT(D, j, j) * (real)0.5;
        for (int64_t i = j + 1; i < n; i++) {
            vec d = VECTOR_AT(D, i, j) * (real)0.5;
            for (int64_t k = n - 1; k > j; k--) /* the newest column last */
                d = mul_add(-VECTOR_AT(D, i, k), VECTOR_AT(L, k, j), d);
            VECTOR_AT(D, i, j) = VECTOR_AT(D, j, i) = d *= inverse;
            own = mul_add(-d, VECTOR_AT(L, i, j), own);
        }
        VECTOR_AT(D, j, j) = own * inverse;
    }
    leaf_from_lanes(w, only(WHOLE, block), D);
}

#include "kernels/unfactor.h"

void unfactor(workbench *w, matrix L, matrix D) {
    unfactor_by_halves(w, L, D, leaf_of(w));
}
