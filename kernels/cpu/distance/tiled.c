/* Scores all pairs of rows through a matrix product, with |a - b|² = |a|² + |b|² - 2ab.
 *
 * The product is many times faster than subtracting each pair, but the formula cancels when two
 * rows are close compared with their lengths. So the rows are first moved to a common centre,
 * which shortens them. A bound on the rounding error (kernels/shared/distance.h) then tells
 * which results may still be inaccurate, and those pairs are computed directly. If a sample
 * shows that they would be many, as in clusters that are far apart, the micro-kernel subtracts
 * instead, which cannot cancel and takes up to twice as long as its product. */
#include "kernels/cpu/distance/tiled.h"

#include "kernels/cpu/product/split_product.h"

/* A tile's sums and a slice of its rows of A stay in the L2 cache, and a panel of B in L1. */
enum { MOST_TILE_ROWS = 1536 / sizeof(real), MOST_TILE_COLUMNS = 288 };

/* Rounding both factors to bfloat16 moves their product by under 2⁻⁷ + 2⁻¹⁶ of |a|·|b|. This leaves
 * room for the sum's own error too. */
#define ROUGH_SLACK 8e-3

/* ---- Planning ---- */

static lops_status take_roots(distance_plan *p, lops_env *env) {
    real *roots = env->scratch(env, p->m.width, sizeof(real));
    if (!(p->roots = roots))
        return LOPS_ERROR_MEMORY;
    widen_elems(roots, p->m.weights, p->m.width);
    for (int64_t k = 0; k < p->m.width; k++) {
        if (!(roots[k] >= 0))
            return env->fail(env, LOPS_ERROR_VALUE, NEGATIVE_WEIGHT, k);
        roots[k] = (real)sqrt(roots[k]);
    }
    return LOPS_OK;
}

INLINE vec median_of(vec a, vec b, vec c) {
    vec low = pick(a < b, a, b), high = pick(a < b, b, a);
    return pick(c < low, low, pick(c > high, high, c));
}

/* A poor centre or scale costs time but no accuracy, so a sample will do. */
static lops_status choose_origin(distance_plan *p, lops_env *env) {
    int64_t width = p->m.width;
    real *centre = NULL;
    if (p->m.metric == EUCLIDEAN && !(p->centre = centre = env->scratch(env, width, sizeof(real))))
        return LOPS_ERROR_MEMORY;
    const elem *rows[CENTRE_ROWS];
    for (int i = 0; i < CENTRE_ROWS; i++)
        rows[i] = p->B + sampled_row(i, p->n_b) * width;
    vec largest = splat(0), sample[CENTRE_ROWS];
    FOR_LANES (k, n, width) {
        if (centre) {
            for (int i = 0; i < CENTRE_ROWS; i++)
                sample[i] = finite_or_zero(load(rows[i] + k, n));
            for (int count = CENTRE_ROWS / 3; count > 0; count /= 3)
                for (int i = 0; i < count; i++)
                    sample[i] = median_of(sample[i], sample[i + count], sample[i + 2 * count]);
            store_reals(centre + k, sample[0], n);
        }
        for (int i = 0; i < CENTRE_ROWS; i++) {
            vec size = magnitude(finite_or_zero(as_factor(p, rows[i], k, n)));
            largest = pick(size > largest, size, largest);
        }
    }
    double size = sum_lanes(largest / (real)LANES)[0];
    int64_t most = BY_PRECISION(120, 1000),
            exponent = size > 0 ? larger(smaller(ilogb(size), most), -most) : 0;
    p->scale = (real)ldexp(1, larger(exponent, -exponent) < 16 ? 0 : (int)-exponent);
    return LOPS_OK;
}

static double squared_factor(const distance_plan *p, const elem *row) {
    vec squares = splat(0);
    FOR_LANES (k, n, p->m.width)
        squares += as_factor(p, row, k, n) * as_factor(p, row, k, n);
    return sum_lanes(squares)[0];
}

/* The rows are spread by irrational steps, so that they follow no period of the data. */
static bool would_often_cancel(const distance_plan *p) {
    enum { N_SAMPLES = 128, LEAST_PAIRS = 256 * N_SAMPLES };
    if (p->m.metric != EUCLIDEAN || p->m.weights || p->n_a * p->n_b < LEAST_PAIRS)
        return false;
    double fraction = least_trusted_fraction(p->m.width, sizeof(real) == sizeof(double));
    int n_close = 0;
    for (int i = 1; i <= N_SAMPLES; i++) {
        const elem *a = p->A + (int64_t)(fmod(i * 0.6180339887, 1) * (double)p->n_a) * p->m.width,
                   *b = p->B + (int64_t)(fmod(i * 0.4142135624, 1) * (double)p->n_b) * p->m.width;
        extended distance = distance_of(p->m, a, b) * p->scale;
        n_close += distance * distance <= fraction * (squared_factor(p, a) + squared_factor(p, b));
    }
    return n_close > N_SAMPLES / 24;
}

lops_status plan_distances(distance_plan *p, bool needs_factors, lops_env *env) {
    int64_t width = p->m.width, n_a = larger(p->n_a, 1);
    p->uses_products = suits_products(p->n_a, p->n_b, width);
    p->scale = 1;
    if (p->uses_products) { /* no score depends on its tile */
        int64_t least_tiles = n_a * p->n_b > (1 << 20) / width ? env->n_threads : 1;
        p->tile_columns = even_part(p->n_b, MOST_TILE_COLUMNS, PANEL_WIDTH);
        int64_t down = larger(divide_up(n_a, MOST_TILE_ROWS),
                              divide_up(least_tiles, divide_up(p->n_b, p->tile_columns)));
        p->tile_rows = round_up(divide_up(n_a, down), TILE_ROWS);
    } else {
        int64_t n_rows = smaller(rows_per_task(width / 4), ELEMENTS_PER_TASK / FEW_ROWS);
        p->tile_rows = smaller(n_a, n_a > p->n_b ? n_rows : FEW_ROWS);
        p->tile_columns = n_a > p->n_b ? FEW_ROWS : smaller(n_rows, larger(p->n_b, 1));
    }
    if (p->m.weights)
        TRY(take_roots(p, env));
    bool has_factors = p->uses_products || (needs_factors && p->n_b);
    if (has_factors && p->m.metric != DOT)
        TRY(choose_origin(p, env));
    p->subtracts = p->uses_products && !needs_factors && would_often_cancel(p);
    p->centre = p->subtracts ? NULL : p->centre;
    if (p->uses_products && !p->subtracts && repays_splitting(p->n_a, p->n_b, width))
        p->n_parts = p->centre || p->roots ? REAL_PARTS : ELEM_PARTS;
    return LOPS_OK;
}

/* ---- A tile ---- */

typedef struct {
    real panel[(MOST_DEPTH + LANES) * PANEL_WIDTH];
    real of_b[MOST_TILE_COLUMNS], of_a[MOST_TILE_ROWS]; /* Σx², until take_norms */
    const real *rows[MOST_TILE_ROWS];
    real slice_of_a[];
} product_room;

INLINE int64_t score_bytes(const distance_plan *p) {
    return round_up(p->tile_rows * p->tile_columns * (int64_t)sizeof(real), VECTOR_BYTES);
}

/* An odd number of cache lines, so that a register tile's rows fall in different sets. */
INLINE int64_t slice_stride(int64_t width) {
    return (divide_up(smaller(width, MOST_DEPTH) * (int64_t)sizeof(real), 64) | 1) * 64 /
           (int64_t)sizeof(real);
}

/* Up to the room for the factors' parts. */
INLINE int64_t product_bytes(const distance_plan *p) {
    return round_up(
        (int64_t)(sizeof(product_room) + p->tile_rows * slice_stride(p->m.width) * sizeof(real)),
        VECTOR_BYTES);
}

size_t tile_workspace_bytes(const distance_plan *p) {
    return score_bytes(p) + (p->uses_products ? product_bytes(p) : 0) +
           splitting_bytes(p->tile_rows, smaller(p->m.width, MOST_DEPTH), p->n_parts);
}

static void slice_rows(distance_plan p, product_room *room, scored_tile t, int64_t from,
                       int64_t depth) {
    for (int64_t i = 0; i < t.n_rows; i++) {
        real *row = room->slice_of_a + i * slice_stride(p.m.width);
        const elem *source = p.A + (t.top + i) * p.m.width;
        vec squares = splat(0);
        FOR_LANES (k, n, depth) {
            vec x = as_factor(&p, source, from + k, n);
            __builtin_prefetch(
                (const void *)((uintptr_t)(source + from + k) + 4 * p.m.width * sizeof(elem)));
            store_reals(row + k, x, LANES);
            squares = mul_add(x, x, squares);
        }
        room->rows[i] = row;
        room->of_a[i] = (from ? room->of_a[i] : 0) + sum_lanes(squares)[0];
    }
}

/* Puts up to LANES rows of B, from the tile's column j on, in the lanes of the panel. */
static void slice_columns(distance_plan p, product_room *room, scored_tile t, int64_t j,
                          int64_t from, int64_t depth) {
    vec squares = splat(0);
    FOR_LANES (k, n, depth) {
        vec block[LANES];
        UNROLL
        for (int r = 0; r < LANES; r++) {
            const elem *source = p.B + (t.left + smaller(j + r, t.n_columns - 1)) * p.m.width;
            block[r] = as_factor(&p, source, from + k, n);
            __builtin_prefetch((const void *)((uintptr_t)(source + from + k) +
                                              PANEL_WIDTH * p.m.width * sizeof(elem)),
                               0, 2);
        }
        transpose(block);
        vec part = splat(0);
        UNROLL
        for (int r = 0; r < LANES; r++) {
            store_reals(room->panel + (k + r) * PANEL_WIDTH + j % PANEL_WIDTH, block[r], LANES);
            part = mul_add(block[r], block[r], part);
        }
        squares += part;
    }
    store_reals(room->of_b + j, from ? squares + load_reals(room->of_b + j, LANES) : squares,
                LANES);
}

static void multiply_factors(const distance_plan *p, product_room *room, scored_tile t) {
    static const real zeros[PANEL_WIDTH];
    int64_t width = p->m.width, most = even_part(width, MOST_DEPTH, 1);
    int n_parts = p->is_rough ? 1 : p->n_parts;
    splitting s = {.row_parts = n_parts,
                   .panel_parts = n_parts,
                   .room = (vec *)((char *)room + product_bytes(p))};
    for (int64_t from = 0; from < width; from += most) {
        panel_product product = {.rows = room->rows,
                                 .n_rows = t.n_rows,
                                 .row_step = 1,
                                 .panel = room->panel,
                                 .depth = smaller(most, width - from),
                                 .addend_stride = from ? p->tile_columns : 0,
                                 .out_stride = p->tile_columns};
        slice_rows(*p, room, t, from, product.depth);
        if (n_parts)
            begin_splitting(&s, &product);
        for (int64_t left = 0; left < t.n_columns; left += PANEL_WIDTH) {
            product.n_columns = round_up(smaller(PANEL_WIDTH, t.n_columns - left), LANES);
            product.out = t.scores + left;
            product.addend = from ? product.out : zeros;
            for (int64_t j = left; j < left + product.n_columns; j += LANES)
                slice_columns(*p, room, t, j, from, product.depth);
            if (n_parts)
                add_split_product(&s, &product, NULL);
            else
                (p->subtracts ? add_panel_differences : add_panel_product)(&product);
        }
        if (n_parts)
            end_splitting(&s);
    }
}

/* Turns each Σx² into |x| for dot products, and into 1/|x| for cosines. One that is out of range
 * becomes NaN, so that the row's pairs are computed directly. */
static void take_norms(const distance_plan *p, real *squares, const elem *rows, int64_t count) {
    FOR_LANES (i, n, count) {
        vec sums = load_reals(squares + i, n), norms = square_root(sums);
        store_reals(squares + i, p->m.metric == DOT ? norms : 1 / norms, n);
        FOR_SET_LANES (lane, ~((sums >= (real)LEAST_SUM(real)) & (sums <= (real)MOST_SUM(real))) &
                                 (lane_numbers() < (lane_int)smaller(n, LANES))) {
            const elem *row = rows + (i + lane) * p->m.width;
            squares[i + lane] = sums[lane] == 0 && cosine_of(p->m, row, row) == 0 ? 0 : NAN;
        }
    }
}

/* From products to scores, with NaN for each that is not to be trusted. */
INLINE void finish_row(const distance_plan *p, const product_room *room, scored_tile t, int64_t i,
                       real fraction, const int64_t metric, const bool is_rough) {
    real *scores = t.scores + i * p->tile_columns, own = room->of_a[i], unscale = 1 / p->scale,
         slack = is_rough ? (real)ROUGH_SLACK : 0;
    ivec needs_direct = splat_int(0);
    FOR_LANES (j, n, t.n_columns) {
        vec product = load_reals(scores + j, LANES), other = load_reals(room->of_b + j, LANES),
            score;
        if (metric == COSINE) {
            score = is_rough ? product * own * other + slack : product * own * other;
            score = pick(score > 1, splat(1), pick(score < -1, splat(-1), score));
        } else if (metric == DOT) {
            score = mul_add(other * own, splat((real)DOT_SLACK + slack), product);
        } else if (is_rough) {
            vec both = own + other, least = mul_add(product, splat(-2), both * (1 - slack));
            score = pick(both <= (real)MOST_SUM(real),
                         square_root(zero_unless(least >= (real)LEAST_SUM(real), least)) * unscale,
                         splat(NAN));
        } else {
            vec both = p->subtracts ? product : own + other,
                squares = p->subtracts ? product : mul_add(product, splat(-2), both);
            score = pick(is_trusted(squares, both, fraction), square_root(squares) * unscale,
                         splat(NAN));
        }
        store_reals(scores + j, score, LANES);
        needs_direct |= score != score;
    }
    FOR_LANES (j, n, lanes_set(needs_direct) ? t.n_columns : 0) {
        vec score = load_reals(scores + j, n);
        FOR_SET_LANES (lane, score != score)
            scores[j + lane] = score_of(p->m, p->A + (t.top + i) * p->m.width,
                                        p->B + (t.left + j + lane) * p->m.width);
    }
}

scored_tile score_tile(const distance_plan *p, int64_t top, int64_t left, void *workspace) {
    scored_tile t = {.top = top,
                     .left = left,
                     .n_rows = smaller(p->tile_rows, p->n_a - top),
                     .n_columns = smaller(p->tile_columns, p->n_b - left),
                     .scores = workspace};
    const elem *A = p->A + top * p->m.width, *B = p->B + left * p->m.width;
    if (!p->uses_products) {
        for (int64_t i = 0; i < t.n_rows; i++)
            for (int64_t j = 0; j < t.n_columns; j++)
                t.scores[i * p->tile_columns + j] =
                    score_of(p->m, A + i * p->m.width, B + j * p->m.width);
        return t;
    }
    product_room *room = (product_room *)((char *)workspace + score_bytes(p));
    multiply_factors(p, room, t);
    if (p->m.metric != EUCLIDEAN) {
        take_norms(p, room->of_a, A, t.n_rows);
        take_norms(p, room->of_b, B, t.n_columns);
    }
    real fraction = (real)least_trusted_fraction(p->m.width, sizeof(real) == sizeof(double));
    for (int64_t i = 0; i < t.n_rows; i++)
        if (p->is_rough)
            finish_row(p, room, t, i, fraction, p->m.metric, true);
        else if (p->m.metric == COSINE)
            finish_row(p, room, t, i, fraction, COSINE, false);
        else if (p->m.metric == DOT)
            finish_row(p, room, t, i, fraction, DOT, false);
        else
            finish_row(p, room, t, i, fraction, EUCLIDEAN, false);
    return t;
}
