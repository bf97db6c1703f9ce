/* The scores of all pairs, a tile at a time: as a product, and directly where that is not to be
 * trusted. */
#ifndef CPU_PAIRS_H
#define CPU_PAIRS_H

#include "kernels/cpu/pair.h"

/* A product takes each row as (x - centre)·scale·roots, which keeps it small and in range. */
typedef struct {
    measure m;
    const elem *A, *B;
    int64_t n_a, n_b;
    bool uses_products;
    int64_t tile_rows, tile_columns;
    const real *centre, *roots; /* NULL for 0 and for 1 */
    real scale;                 /* a power of two */
} pairing;

INLINE vec weighted(const pairing *p, vec v, int64_t k, int64_t n) {
    return p->roots ? v * load_reals(p->roots + k, n) : v;
}

INLINE vec as_factor(const pairing *p, const elem *row, int64_t k, int64_t n) {
    vec x = load(row + k, n);
    return weighted(p, (p->centre ? x - load_reals(p->centre + k, n) : x) * p->scale, k, n);
}

INLINE vec finite_or_zero(vec v) {
    return zero_unless(v * 0 == 0, v);
}

/* Of a squared distance, given |a|² + |b|² about the centre. */
INLINE ivec is_trusted(vec squares, vec both, real fraction) {
    return (squares > both * fraction) & (squares >= (real)LEAST_SQUARES(real)) &
           (both <= (real)MOST_SQUARES(real));
}

/* Completes a pairing of which the measure and the operands are given. */
lops_status plan_pairs(pairing *p, bool needs_factors, lops_env *env) IN_ELEMS(plan_pairs);
size_t tile_workspace_bytes(const pairing *p) IN_ELEMS(tile_workspace_bytes);

typedef struct {
    int64_t top, left, n_rows, n_columns;
    real *scores; /* rows are tile_columns apart */
} scored_tile;

scored_tile score_tile(const pairing *p, int64_t top, int64_t left, void *workspace)
    IN_ELEMS(score_tile);

#endif
