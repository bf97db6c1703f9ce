/* Adds columns to a panel of H. The column of the pivot p is (Q[:, p] - H·H[p]ᵀ)/√residual[p],
 * where Q's entries are read from a stored matrix or computed from a kernel function. The
 * columns of several pivots share one product with the earlier columns. */
#include "kernels/cpu/low_rank/panels.h"

#define FOR_PANEL(v)                                                                               \
    UNROLL                                                                                         \
    for (int64_t v = 0; v < PANEL_WIDTH; v += LANES)

void rows_to_lanes(real *panel, const real *rows, int64_t n_rows, int64_t width) {
    for (int64_t top = 0; top < PANEL_WIDTH; top += LANES)
        FOR_LANES (k, n, width) {
            vec block[LANES];
            UNROLL
            for (int r = 0; r < LANES; r++)
                block[r] = load_reals(rows + smaller(top + r, n_rows - 1) * width + k, n);
            transpose(block);
            UNROLL
            for (int r = 0; r < LANES; r++)
                if (r < n)
                    store_reals(panel + (k + r) * PANEL_WIDTH + top, block[r], LANES);
        }
}

/* Past `n_columns`, the rows are 0. */
void lanes_to_rows(real *rows, int64_t n_rows, int64_t width, const real *panel,
                   int64_t n_columns) {
    FOR_LANES (top, n_left, n_rows)
        FOR_LANES (k, n, width) {
            vec block[LANES];
            UNROLL
            for (int r = 0; r < LANES; r++)
                block[r] = k + r < n_columns
                               ? load_reals(panel + (k + r) * PANEL_WIDTH + top, LANES)
                               : splat(0);
            transpose(block);
            UNROLL
            for (int r = 0; r < LANES; r++)
                if (r < n_left)
                    store_reals(rows + (top + r) * width + k, block[r], n);
        }
}

/* ---- Entries of Q ---- */

/* From the product of two points, or their distance. */
INLINE vec kernel_value(const gram_matrix *q, vec x) {
    if (q->kernel.kind == LINEAR)
        return x;
    if (q->kernel.kind != POLYNOMIAL) {
        x *= -(real)q->kernel.gamma;
        return zero_unless(
            ~(x < EXP_LOWEST),
            exponential(pick(x > EXP_LOWEST, x, zero_unless(x == x, splat(EXP_LOWEST)))));
    }
    vec base = mul_add(x, splat((real)q->kernel.gamma), splat((real)q->kernel.coef0)),
        power = splat(1);
    for (int64_t left = q->kernel.degree; left; left >>= 1, base *= base)
        power = left & 1 ? power * base : power;
    return power;
}

/* `x` is in a panel's lanes. */
INLINE real careful_entry(const gram_matrix *q, const real *x, const real *y, int64_t y_step) {
    return (real)shifted(kernel_at_any_scale(q->kernel, x, PANEL_WIDTH, y, y_step), -2 * q->shift);
}

/* A sum over the points' columns restarts after this many, and the blocks are added in double. */
enum { POINT_BLOCK = 256 };

/* Returns the sum with which to go on: 0, or after the last block the whole sum. */
INLINE vec end_block(double totals[LANES], vec sum, bool is_last) {
    typedef double doubles __attribute__((vector_size(LANES * sizeof(double)), aligned(8)));
    *(doubles *)totals += __builtin_convertvector(sum, doubles);
    return is_last ? __builtin_convertvector(*(doubles *)totals, vec) : splat(0);
}

void start_panel(const gram_matrix *q, row_panel panel) {
    for (int64_t lane = 0; q->kernel.kind == GIVEN && lane < PANEL_WIDTH; lane++) {
        const real *row = q->Q + panel.tags[lane] * q->n;
        vec nan_if_not_finite = splat(0);
        FOR_LANES (j, n, lane && panel.tags[lane] == panel.tags[lane - 1] ? 0 : q->n)
            nan_if_not_finite += 0 * stream_in(row + j, n);
        panel.residuals[lane] = row[panel.tags[lane]] + sum_lanes(nan_if_not_finite)[0];
    }
    for (int64_t v = 0; q->kernel.kind != GIVEN && v < PANEL_WIDTH; v += LANES) {
        double totals[LANES] = {0};
        vec squares = splat(0), nan_if_not_finite = splat(0);
        for (int64_t from = 0; from < q->kernel.width; from += POINT_BLOCK) {
            for (int64_t k = from; k < smaller(from + POINT_BLOCK, q->kernel.width); k++) {
                vec x = load_reals(panel.points + k * PANEL_WIDTH + v, LANES);
                squares = mul_add(x, x, squares);
                nan_if_not_finite += 0 * x;
            }
            squares = end_block(totals, squares, from + POINT_BLOCK >= q->kernel.width);
        }
        vec diagonal = q->kernel.kind < RBF ? kernel_value(q, squares) : splat(1);
        for (int lane = 0; q->is_careful && lane < LANES; lane++) {
            const real *x = panel.points + v + lane;
            diagonal[lane] = careful_entry(q, x, x, PANEL_WIDTH);
        }
        store_reals(panel.residuals + v, nan_if_not_finite + diagonal, LANES);
    }
}

/* Distances are summed from differences and not from |x|² + |y|² - 2xy, so that equal points are
 * exactly 0 apart. */
INLINE void compare_points(real *out, const real *points, real *const *pivots, int64_t from,
                           int64_t to, const int64_t kernel, const int n_pivots) {
    vec sums[TILE_ROWS / 2][TILE_VECTORS] = {0};
    for (int64_t k = from; k < to; k++) {
        UNROLL
        for (int j = 0; j < n_pivots; j++)
            FOR_PANEL (v) {
                vec x = load_reals(points + k * PANEL_WIDTH + v, LANES), y = splat(pivots[j][k]),
                    *sum = &sums[j][v / LANES];
                *sum = kernel == RBF         ? mul_add(x - y, x - y, *sum)
                       : kernel == LAPLACIAN ? *sum + magnitude(x - y)
                                             : mul_add(x, y, *sum);
            }
    }
    UNROLL
    for (int j = 0; j < n_pivots; j++)
        FOR_PANEL (v)
            store_reals(out + j * PANEL_WIDTH + v, sums[j][v / LANES], LANES);
}

INLINE void compare_block(real *out, const real *points, real *const *pivots, int64_t count,
                          int64_t from, int64_t to, const int64_t kernel) {
    int64_t j = 0;
    for (; j + TILE_ROWS / 2 <= count; j += TILE_ROWS / 2)
        compare_points(out + j * PANEL_WIDTH, points, pivots + j, from, to, kernel, TILE_ROWS / 2);
    for (; j < count; j++)
        compare_points(out + j * PANEL_WIDTH, points, pivots + j, from, to, kernel, 1);
}

/* For up to TILE_ROWS pivots. */
static void compare_all(real *out, const real *points, real *const *pivots, int64_t count,
                        kernel_function k) {
    double totals[TILE_ROWS * PANEL_WIDTH];
    if (k.width > POINT_BLOCK)
        memset(totals, 0, count * PANEL_WIDTH * sizeof(double));
    for (int64_t from = 0; from == 0 || from < k.width; from += POINT_BLOCK) {
        int64_t to = smaller(from + POINT_BLOCK, k.width);
        if (k.kind == RBF)
            compare_block(out, points, pivots, count, from, to, RBF);
        else if (k.kind == LAPLACIAN)
            compare_block(out, points, pivots, count, from, to, LAPLACIAN);
        else
            compare_block(out, points, pivots, count, from, to, LINEAR);
        for (int64_t i = 0; k.width > POINT_BLOCK && i < count * PANEL_WIDTH; i += LANES)
            store_reals(out + i, end_block(totals + i, load_reals(out + i, LANES), to == k.width),
                        LANES);
    }
}

static void write_entries(gram_matrix q, row_panel panel, const pivot_block *pivots, int64_t from,
                          int64_t to) {
    real *out = panel.H + (pivots->first + from) * PANEL_WIDTH;
    if (q.kernel.kind != GIVEN && !q.is_careful)
        compare_all(out, panel.points, pivots->points + from, to - from, q.kernel);
    for (int64_t j = from; j < to; j++, out += PANEL_WIDTH) {
        if (q.kernel.kind == GIVEN) {
            for (int64_t lane = 0; lane < PANEL_WIDTH; lane++)
                out[lane] = q.Q[pivots->tags[j] * q.n + panel.tags[lane]];
            continue;
        }
        for (int64_t lane = 0; q.is_careful && lane < PANEL_WIDTH; lane++)
            out[lane] = careful_entry(&q, panel.points + lane, pivots->points[j], 1);
        FOR_PANEL (v) {
            typedef int64_t tag_vec
                __attribute__((vector_size(LANES * sizeof(int64_t)), aligned(8)));
            vec entry = load_reals(out + v, LANES);
            entry = q.is_careful ? entry : kernel_value(&q, entry);
            if (q.labels)
                entry = pick(
                    __builtin_convertvector(*(tag_vec *)(panel.tags + v) == pivots->tags[j], ivec),
                    entry, -entry);
            store_reals(out + v, entry, LANES);
        }
    }
}

/* ---- Columns of H ---- */

void extend_panel(const gram_matrix *q, row_panel panel, const pivot_block *pivots, int64_t from,
                  int64_t to, double *sums) {
    enum { SPARE_RANGE = 64 }; /* so that a panel's residuals can be added up */
    /* Products of far points' entries would be subnormal, and slow. */
    real negligible =
        q->kernel.kind == RBF || q->kernel.kind == LAPLACIAN ? BY_PRECISION(0x1p-60f, 0x1p-500) : 0;
    for (int64_t top = from; top < to; top += TILE_ROWS) {
        int64_t bottom = smaller(top + TILE_ROWS, to), known = pivots->first + top;
        real *columns = panel.H + known * PANEL_WIDTH;
        write_entries(*q, panel, pivots, top, bottom);
        add_panel_product(&(panel_product){(const real *const *)pivots->negated_rows + top,
                                           bottom - top, 0, 1, panel.H, PANEL_WIDTH, known, columns,
                                           columns, PANEL_WIDTH, PANEL_WIDTH});
        for (int64_t j = 0; j < bottom - top; j++) {
            const real *negated = pivots->negated_rows[top + j] + known;
            real inverse = 1 / pivots->roots[top + j];
            vec left = splat(0);
            FOR_PANEL (v) {
                vec h = load_reals(columns + j * PANEL_WIDTH + v, LANES),
                    residual = load_reals(panel.residuals + v, LANES);
                for (int64_t k = 0; k < j; k++)
                    h = mul_add(splat(negated[k]), load_reals(columns + k * PANEL_WIDTH + v, LANES),
                                h);
                h = zero_unless((residual >= 0) & (magnitude(h) > negligible), h) * inverse;
                vec rest = mul_add(-h, h, residual);
                rest = zero_unless(rest > 0, rest);
                left = mul_add(rest, splat((real)1 / SPARE_RANGE), left);
                store_reals(columns + j * PANEL_WIDTH + v, h, LANES);
                store_reals(panel.residuals + v, pick(residual >= 0, rest, residual), LANES);
            }
            if (sums)
                sums[top + j] += (double)SPARE_RANGE * sum_lanes(left)[0];
        }
    }
}
