/* The small systems of woodbury_solve, on any device.
 *
 * With Z = Hᵀ·X, the system (D + H·Hᵀ)·X = B becomes X = D⁻¹·(B - H·Z) and (I + Hᵀ·D⁻¹·H)·Z =
 * Hᵀ·D⁻¹·B. That is the Woodbury identity (see Hager, "Updating the Inverse of a Matrix", 1989),
 * and the small matrix on the left is the capacitance. Used so, it is unstable in two ways.
 *
 * A row loses as many digits as its stiffness |h|²/d has, even if the system is well-conditioned.
 * But the condition number is at least about the stiffness of the (rank + 1)th stiffest row. So
 * only rows that are much stiffer than that one do harm, and there are at most `rank` of them. They
 * are left out of the identity, and their X stays among the unknowns. What remains of them after Z
 * is eliminated is D + H·capacitance⁻¹·Hᵀ, a sum that cannot cancel; see factor_stiff_rows.
 *
 * The capacitance also squares the condition of H. So the equation Hᵀ·X = Z is then refined, as in
 * the corrected seminormal equations (Björck, Numerical Methods for Least Squares Problems, 1996).
 *
 * The includer provides the steps of cholesky_recipes.h on doubles, under the names
 * IN_DOUBLE(step), and combine(ctx, to, kept, factor, from) for to = kept·to + factor·from, where
 * kept is 0 or 1. */
#ifndef SHARED_WOODBURY_H
#define SHARED_WOODBURY_H

#include "kernels/shared/matrix.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Rows are counted by level of stiffness, each four times the one before. The last takes all
 * that are beyond the precision of a double. */
enum { N_LEVELS = 32, STIFF_GAP = 3 };

ON_ANY_DEVICE int level_of(double stiffness) {
    uint64_t bits;
    memcpy(&bits, &stiffness, sizeof bits);
    return (int)smaller(larger((int64_t)(bits >> 52 & 0x7FF) - 1023, 0) / 2, N_LEVELS - 1);
}

/* The level of the (rank + 1)th stiffest row. Those from STIFF_GAP above it are set apart. */
ON_ANY_DEVICE int ordinary_level(const int64_t *counts, int64_t rank) {
    int level = N_LEVELS - 1;
    while (level > 0 && (rank -= counts[level]) >= 0)
        level--;
    return level;
}

/* A stiff row's equation and unknown are scaled by this, so that its square is in range. */
ON_ANY_DEVICE double scale_of_row(double largest) {
    return largest > 0 && largest < INFINITY ? ldexp(1.0, -(int)larger(ilogb(largest), -1022)) : 1;
}

ON_ANY_DEVICE matrix doubles_at(const void *at, int64_t n_rows, int64_t n_columns) {
    return row_major(at, n_rows, n_columns, sizeof(double));
}

typedef struct {
    int64_t rank, n_stiff;
    matrix L;        /* the capacitance of the other rows, and then its factor */
    matrix stiff;    /* [H | D | B] of the stiff rows, scaled, with D as a square */
    matrix W;        /* H·L⁻ᵀ of those rows */
    matrix G[2];     /* their product is the factor of D + W·Wᵀ */
    matrix spare;    /* as large as W */
    matrix unknowns; /* Z, and below it the stiff rows' X */
    matrix step;     /* their latest change */
} small_systems;

static inline int64_t small_systems_size(int64_t rank, int64_t n_stiff, int64_t k) {
    return (rank + n_stiff) * (3 * n_stiff + 2 * k) + n_stiff * k;
}

/* The room holds that many zeros. */
static inline small_systems lay_out_systems(matrix capacitance, int64_t n_stiff, int64_t k,
                                            double *room) {
    int64_t rank = capacitance.n_rows, size = rank + n_stiff;
    small_systems s = {.rank = rank,
                       .n_stiff = n_stiff,
                       .L = only(LOWER, capacitance),
                       .stiff = doubles_at(room, n_stiff, size + k)};
    s.W = doubles_at(place_in(s.stiff, n_stiff, 0), n_stiff, rank);
    s.spare = doubles_at(place_in(s.W, n_stiff, 0), n_stiff, rank);
    s.G[0] = only(LOWER, doubles_at(place_in(s.spare, n_stiff, 0), n_stiff, n_stiff));
    s.G[1] = only(LOWER, doubles_at(place_in(s.G[0], n_stiff, 0), n_stiff, n_stiff));
    s.unknowns = transposed(doubles_at(place_in(s.G[1], n_stiff, 0), k, size));
    s.step = transposed(doubles_at(place_in(s.unknowns, 0, k), k, size));
    return s;
}

/* If stiff rows repeat, D + W·Wᵀ would round D away. So it is first factored with a larger
 * diagonal, and then formed and factored again between the inverses of that factor (Fukaya et al.,
 * "Shifted Cholesky QR for Computing the QR Factorization of Ill-Conditioned Matrices", 2020). */
static void factor_stiff_rows(linalg_context *ctx, const small_systems *s) {
    matrix D = columns_in(s->stiff, s->rank, s->rank + s->n_stiff), second = only(WHOLE, s->G[1]);
    double shift = 0x1p-52 * (double)((s->rank + 8) * (s->n_stiff + 8));
    combine(ctx, s->G[0], 0, 1, D);
    IN_DOUBLE(add_product)(ctx, s->G[0], 1, s->W, transposed(s->W), 1);
    combine(ctx, diagonal_of(s->G[0]), 1, shift, diagonal_of(s->G[0]));
    IN_DOUBLE(factor)(ctx, s->G[0]);

    combine(ctx, s->spare, 0, 1, s->W);
    IN_DOUBLE(solve)(ctx, s->G[0], s->spare);
    combine(ctx, second, 0, 1, D);
    IN_DOUBLE(solve)(ctx, s->G[0], second);
    IN_DOUBLE(solve)(ctx, s->G[0], transposed(second));
    IN_DOUBLE(add_product)(ctx, s->G[1], 1, s->spare, transposed(s->spare), 1);
    IN_DOUBLE(factor)(ctx, s->G[1]);
}

/* Each context notes its own failure. */
static void factor_systems(linalg_context *ctx, linalg_context *of_stiff, const small_systems *s) {
    IN_DOUBLE(factor)(ctx, s->L);
    if (s->n_stiff == 0)
        return;
    combine(ctx, s->W, 0, 1, columns_in(s->stiff, 0, s->rank));
    IN_DOUBLE(solve)(ctx, s->L, transposed(s->W));
    factor_stiff_rows(of_stiff, s);
}

/* Moves the unknowns to the solution, given Hᵀ·X of the other rows as they stand. Those must then
 * lose D⁻¹·H times the step of Z. */
static void correct_unknowns(linalg_context *ctx, const small_systems *s, matrix sums) {
    int64_t size = s->rank + s->n_stiff;
    matrix of_Z = rows_of(s->step, 0, s->rank), of_X = rows_of(s->step, s->rank, size);
    combine(ctx, of_Z, 0, 1, sums);
    IN_DOUBLE(add_product)(ctx, of_Z, 1, transposed(columns_in(s->stiff, 0, s->rank)),
                           rows_of(s->unknowns, s->rank, size), 1);
    combine(ctx, of_Z, 1, -1, rows_of(s->unknowns, 0, s->rank));
    combine(ctx, of_X, 0, 1, columns_in(s->stiff, size, s->stiff.n_columns));
    IN_DOUBLE(add_product)(ctx, of_X, -1, columns_in(s->stiff, 0, size), s->unknowns, 1);

    IN_DOUBLE(solve)(ctx, s->L, of_Z);
    IN_DOUBLE(add_product)(ctx, of_X, -1, s->W, of_Z, 1);
    for (int i = 0; i < 4 && s->n_stiff; i++)
        IN_DOUBLE(solve)(ctx, i < 2 ? s->G[i] : transposed(s->G[3 - i]), of_X);
    IN_DOUBLE(add_product)(ctx, of_Z, 1, transposed(s->W), of_X, 1);
    IN_DOUBLE(solve)(ctx, transposed(s->L), of_Z);
    combine(ctx, s->unknowns, 1, 1, s->step);
}

#define BAD_DIAGONAL "diagonal must be positive, but diagonal[%" PRId64 "] is not"
#define BAD_CAPACITANCE                                                                            \
    "the capacitance is not positive definite: H has a NaN or an infinity, or is too large for "   \
    "the diagonal"

#endif
