/* The scores of all pairs of rows, a tile at a time. */
#ifndef CPU_DISTANCE_TILED_H
#define CPU_DISTANCE_TILED_H

#include "kernels/cpu/distance/direct.h"

/* How to score A against B. A row enters the product as its "factor", (x - centre)·scale·roots,
 * where `roots` are the square roots of the weights. That keeps it short and in range. */
typedef struct {
    measure m;
    const elem *A, *B;
    int64_t n_a, n_b;
    bool uses_products, subtracts; /* with the second, the micro-kernel squares differences */
    int n_parts;                   /* of the factors on the matrix units, or 0 */
    bool is_rough; /* then the units take one part, and a score is only a bound in its pair's favour
                    */
    int64_t tile_rows, tile_columns;
    const real *centre, *roots; /* NULL for 0 and for 1 */
    real scale;                 /* a power of two */
} distance_plan;

#define PLAN_OF(frame, its_metric)                                                                 \
    ((distance_plan){                                                                              \
        .m = {.metric = (its_metric), .width = (frame).width, .weights = (frame).weights},         \
        .A = (frame).A,                                                                            \
        .B = (frame).B,                                                                            \
        .n_a = (frame).n_a,                                                                        \
        .n_b = (frame).n_b})

INLINE vec weighted(const distance_plan *p, vec v, int64_t k, int64_t n) {
    return p->roots ? v * load_reals(p->roots + k, n) : v;
}

INLINE vec as_factor(const distance_plan *p, const elem *row, int64_t k, int64_t n) {
    vec x = load(row + k, n);
    return weighted(p, (p->centre ? x - load_reals(p->centre + k, n) : x) * p->scale, k, n);
}

INLINE vec finite_or_zero(vec v) {
    return zero_unless(v * 0 == 0, v);
}

/* Whether a squared distance from the product is accurate. `both` is |a|² + |b|² of the factors. */
INLINE ivec is_trusted(vec squares, vec both, real fraction) {
    return (squares > both * fraction) & (squares >= (real)LEAST_SUM(real)) &
           (both <= (real)MOST_SUM(real));
}

/* Completes a plan whose measure and operands are filled in. */
lops_status plan_distances(distance_plan *p, bool needs_factors, lops_env *env)
    IN_ELEMS(plan_distances);
size_t tile_workspace_bytes(const distance_plan *p) IN_ELEMS(tile_workspace_bytes);

typedef struct {
    int64_t top, left, n_rows, n_columns;
    real *scores; /* rows are tile_columns apart */
} scored_tile;

scored_tile score_tile(const distance_plan *p, int64_t top, int64_t left, void *workspace)
    IN_ELEMS(score_tile);

INLINE int64_t count_tiles(const distance_plan *p) {
    return divide_up(p->n_a, p->tile_rows) * divide_up(p->n_b, p->tile_columns);
}

INLINE scored_tile score_nth_tile(const distance_plan *p, int64_t index, void *workspace) {
    int64_t across = divide_up(p->n_b, p->tile_columns);
    return score_tile(p, index / across * p->tile_rows, index % across * p->tile_columns,
                      workspace);
}

#endif
