/* Adds columns to a panel of H. The column of the pivot p is (Q[:, p] - H·H[p]ᵀ)/√residual[p],
 * where Q's entries are read from a stored matrix or computed from a kernel function. The
 * columns of several pivots share one product with the earlier columns. */
#include "kernels/cpu/low_rank/panels.h"

void start_panel(const gram_matrix *q, row_panel panel) {
    if (!q->Q) {
        diagonal_values(panel.residuals, &q->kernel, panel.points);
        return;
    }
    for (int64_t lane = 0; lane < PANEL_WIDTH; lane++) {
        const real *row = q->Q + panel.tags[lane] * q->n;
        vec nan_if_not_finite = splat(0);
        FOR_LANES (j, n, lane && panel.tags[lane] == panel.tags[lane - 1] ? 0 : panel.tags[lane])
            nan_if_not_finite += 0 * stream_in(row + j, n);
        panel.residuals[lane] = row[panel.tags[lane]] + sum_lanes(nan_if_not_finite)[0];
    }
}

static void write_entries(const gram_matrix *q, row_panel panel, const pivot_block *pivots,
                          int64_t from, int64_t to) {
    typedef int64_t tag_vec __attribute__((vector_size(LANES * sizeof(int64_t)), aligned(8)));
    real *out = panel.H + (pivots->first + from) * PANEL_WIDTH;
    if (!q->Q)
        kernel_values(out, &q->kernel, panel.points, (const real *const *)pivots->points + from,
                      to - from);
    for (int64_t j = from; j < to; j++, out += PANEL_WIDTH) {
        for (int64_t lane = 0; q->Q && lane < PANEL_WIDTH; lane++)
            out[lane] = q->Q[lower_place(pivots->tags[j], panel.tags[lane], q->n)];
        for (int64_t v = 0; q->labels && v < PANEL_WIDTH; v += LANES) {
            ivec is_alike =
                __builtin_convertvector(*(tag_vec *)(panel.tags + v) == pivots->tags[j], ivec);
            vec entry = load_reals(out + v, LANES);
            store_reals(out + v, pick(is_alike, entry, -entry), LANES);
        }
    }
}

/* For the time until a pivot is chosen. */
INLINE void spend_budgets(double *restrict budgets, const real *restrict residuals,
                          double rate_per_residual, double time) {
    for (int64_t lane = 0; lane < PANEL_WIDTH; lane++)
        budgets[lane] = budget_after(budgets[lane], residuals[lane] * rate_per_residual, time);
}

void extend_panel(const gram_matrix *q, row_panel panel, const pivot_block *pivots, int64_t from,
                  int64_t to, double *sums) {
    enum { SPARE_RANGE = 64 }; /* so that a panel's residuals can be added up */
    /* Products of far points' entries would be subnormal, and slow. */
    real negligible =
        is_of_distance(q->kernel.function.kind) ? BY_PRECISION(0x1p-60f, 0x1p-500) : 0;
    for (int64_t top = from; top < to; top += TILE_ROWS) {
        int64_t bottom = smaller(top + TILE_ROWS, to), known = pivots->first + top;
        real *columns = panel.H + known * PANEL_WIDTH;
        write_entries(q, panel, pivots, top, bottom);
        add_panel_product(&(panel_product){.rows = (const real *const *)pivots->negated_rows + top,
                                           .n_rows = bottom - top,
                                           .offset = 0,
                                           .row_step = 1,
                                           .panel = panel.H,
                                           .n_columns = PANEL_WIDTH,
                                           .depth = known,
                                           .addend = columns,
                                           .out = columns,
                                           .addend_stride = PANEL_WIDTH,
                                           .out_stride = PANEL_WIDTH});
        for (int64_t j = 0; j < bottom - top; j++) {
            const real *negated = pivots->negated_rows[top + j] + known;
            real inverse = 1 / pivots->roots[top + j],
                 level = (real)rounding_level(known + j + 1, sizeof(real) == sizeof(double));
            vec left = splat(0);
            if (panel.budgets)
                spend_budgets(panel.budgets, panel.residuals, pivots->rate_per_residual,
                              pivots->waits[top + j]);
            FOR_PANEL (v) {
                vec h = load_reals(columns + j * PANEL_WIDTH + v, LANES),
                    residual = load_reals(panel.residuals + v, LANES);
                for (int64_t k = 0; k < j; k++)
                    h = mul_add(splat(negated[k]), load_reals(columns + k * PANEL_WIDTH + v, LANES),
                                h);
                h = zero_unless((residual >= 0) & (magnitude(h) > negligible), h) * inverse;
                vec rest = mul_add(-h, h, residual);
                rest = zero_unless(rest > level * load_reals(panel.scales + v, LANES), rest);
                left = mul_add(rest, splat((real)1 / SPARE_RANGE), left);
                store_reals(columns + j * PANEL_WIDTH + v, h, LANES);
                store_reals(panel.residuals + v, pick(residual >= 0, rest, residual), LANES);
            }
            if (sums)
                sums[top + j] += (double)SPARE_RANGE * sum_lanes(left)[0];
        }
    }
}
