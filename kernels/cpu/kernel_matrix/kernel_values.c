#include "kernels/cpu/kernel_matrix/kernel_values.h"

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

/* From the product of two points, which must be finite. */
INLINE vec value_of_product(kernel_function k, vec x) {
    if (k.kind == LINEAR)
        return x;
    vec base = mul_add(x, splat((real)k.gamma), splat((real)k.coef0)), power = splat(1);
    for (int64_t left = k.degree; left; left >>= 1, base *= base)
        power = left & 1 ? power * base : power;
    return power;
}

/* The kernel of a distance, as a polynomial in s times exp(-s)·2^lift. */
typedef struct {
    bool takes_root, has_polynomial;
    real rate;  /* s over the distance */
    real reach; /* the s from which the value is subnormal, and counts as 0 */
    int lift;
    real unit, quadratic; /* the polynomial is unit·(1 + s) + quadratic·s² */
} decay;

INLINE decay decay_of(const scaled_kernel *scaled) {
    enum { POLYNOMIAL_LIFT = 32 }; /* since it can bring a subnormal exponential back into range */
    kernel_function k = scaled->function;
    int degree = is_matern(k.kind) ? (int)k.degree : 0;
    real unit = (real)1 / ((int64_t)1 << POLYNOMIAL_LIFT);
    return (decay){.takes_root = is_matern(k.kind),
                   .has_polynomial = degree > 0,
                   .rate = (real)(is_matern(k.kind) ? k.gamma * matern_root(k.kind) : k.gamma),
                   /* -ln of the least normal number, and then ln s for each degree */
                   .reach = (real)(BY_PRECISION(87.3366, 708.3965) - 2 * M_LN2 * scaled->shift +
                                   degree * BY_PRECISION(5, 7)),
                   .lift = (degree > 0 ? POLYNOMIAL_LIFT : 0) - 2 * scaled->shift,
                   .unit = unit,
                   .quadratic = degree > 1 ? unit / 3 : 0};
}

/* From the sum over two points' differences, which must be finite. */
INLINE vec value_of_distance(decay d, vec x) {
    vec s = (d.takes_root ? square_root(x) : x) * d.rate;
    ivec is_near = s < d.reach;
    vec value = lifted_exponential(zero_unless(is_near, -s), d.lift);
    if (d.has_polynomial)
        value *= mul_add(s, mul_add(s, splat(d.quadratic), splat(d.unit)), splat(d.unit));
    return zero_unless(is_near, value);
}

/* `x` is in a panel's lanes. */
INLINE real careful_value(const scaled_kernel *k, const real *x, const real *y, int64_t y_step) {
    return (real)shifted(kernel_at_any_scale(k->function, x, PANEL_WIDTH, y, y_step),
                         -2 * k->shift);
}

/* Returns the sum with which to go on: 0, or after the last block the whole sum. */
INLINE vec end_block(double totals[LANES], vec sum, bool is_last) {
    typedef double doubles __attribute__((vector_size(LANES * sizeof(double)), aligned(8)));
    *(doubles *)totals += __builtin_convertvector(sum, doubles);
    return is_last ? __builtin_convertvector(*(doubles *)totals, vec) : splat(0);
}

void diagonal_values(real *out, const scaled_kernel *k, const real *panel) {
    for (int64_t v = 0, width = k->function.width; v < PANEL_WIDTH; v += LANES) {
        double totals[LANES] = {0};
        vec squares = splat(0), nan_if_not_finite = splat(0);
        for (int64_t from = 0; from < width; from += POINT_BLOCK) {
            for (int64_t i = from; i < smaller(from + POINT_BLOCK, width); i++) {
                vec x = load_reals(panel + i * PANEL_WIDTH + v, LANES);
                squares = mul_add(x, x, squares);
                nan_if_not_finite += 0 * x;
            }
            squares = end_block(totals, squares, from + POINT_BLOCK >= width);
        }
        vec diagonal =
            is_of_distance(k->function.kind) ? splat(1) : value_of_product(k->function, squares);
        for (int lane = 0; k->is_careful && lane < LANES; lane++)
            diagonal[lane] = careful_value(k, panel + v + lane, panel + v + lane, PANEL_WIDTH);
        store_reals(out + v, nan_if_not_finite + diagonal, LANES);
    }
}

/* Distances are summed from differences and not from |x|² + |y|² - 2xy, so that equal points are
 * exactly 0 apart. */
INLINE void compare_points(real *out, const real *points, const real *const *others, int64_t from,
                           int64_t to, const int64_t kernel, const int n_others) {
    vec sums[TILE_ROWS / 2][TILE_VECTORS] = {0};
    for (int64_t k = from; k < to; k++) {
        UNROLL
        for (int j = 0; j < n_others; j++)
            FOR_PANEL (v) {
                vec x = load_reals(points + k * PANEL_WIDTH + v, LANES), y = splat(others[j][k]),
                    *sum = &sums[j][v / LANES];
                *sum = kernel == RBF         ? mul_add(x - y, x - y, *sum)
                       : kernel == LAPLACIAN ? *sum + magnitude(x - y)
                                             : mul_add(x, y, *sum);
            }
    }
    UNROLL
    for (int j = 0; j < n_others; j++)
        FOR_PANEL (v)
            store_reals(out + j * PANEL_WIDTH + v, sums[j][v / LANES], LANES);
}

INLINE void compare_block(real *out, const real *points, const real *const *others, int64_t count,
                          int64_t from, int64_t to, const int64_t kernel) {
    int64_t j = 0;
    for (; j + TILE_ROWS / 2 <= count; j += TILE_ROWS / 2)
        compare_points(out + j * PANEL_WIDTH, points, others + j, from, to, kernel, TILE_ROWS / 2);
    for (; j < count; j++)
        compare_points(out + j * PANEL_WIDTH, points, others + j, from, to, kernel, 1);
}

void compare_all(real *out, const real *points, const real *const *others, int64_t count,
                 kernel_function k) {
    double totals[TILE_ROWS * PANEL_WIDTH];
    if (k.width > POINT_BLOCK)
        memset(totals, 0, count * PANEL_WIDTH * sizeof(double));
    for (int64_t from = 0; from == 0 || from < k.width; from += POINT_BLOCK) {
        int64_t to = smaller(from + POINT_BLOCK, k.width);
        if (k.kind == LAPLACIAN)
            compare_block(out, points, others, count, from, to, LAPLACIAN);
        else if (is_of_distance(k.kind))
            compare_block(out, points, others, count, from, to, RBF);
        else
            compare_block(out, points, others, count, from, to, LINEAR);
        for (int64_t i = 0; k.width > POINT_BLOCK && i < count * PANEL_WIDTH; i += LANES)
            store_reals(out + i, end_block(totals + i, load_reals(out + i, LANES), to == k.width),
                        LANES);
    }
}

void values_from_sums(real *out, const scaled_kernel *k, const real *panel,
                      const real *const *others, int64_t count) {
    kernel_function function = k->function;
    real least = k->is_careful ? INFINITY : (real)least_plain_sum(function, sizeof(real));
    decay falling = decay_of(k);
    for (int64_t j = 0; j < count; j++, out += PANEL_WIDTH)
        FOR_PANEL (v) {
            vec sum = load_reals(out + v, LANES), size = magnitude(sum);
            store_reals(out + v,
                        is_of_distance(function.kind) ? value_of_distance(falling, sum)
                                                      : value_of_product(function, sum),
                        LANES);
            FOR_SET_LANES (lane, ~((size >= least) & (size < INFINITY)))
                out[v + lane] = careful_value(k, panel + v + lane, others[j], 1);
        }
}
