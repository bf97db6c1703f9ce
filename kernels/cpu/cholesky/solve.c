/* Triangular solves by substitution, with a right-hand side or a whole matrix in each vector
 * lane. A large triangle is cut in halves recursively.
 *
 * Multiplying by the inverses of the diagonal blocks would be faster. Substitution is used
 * because it is backward stable: the residual stays small however ill-conditioned the triangle
 * is (Higham, Accuracy and Stability of Numerical Algorithms, ch. 8). */
#include "kernels/cpu/cholesky/microtile.h"

#include <stdlib.h>

enum { SOLVE_LEAF = 64 };

/* The rows from `top` of X's first columns, once those in [from, top) are done. T is lower. */
INLINE void solve_microtile(matrix T, const bool in_lanes, const vec *inverses, matrix X,
                            int64_t from, int64_t top, const int n_rows, const int n_columns) {
    microtile x;
    T = rows_of(T, top, top + n_rows);
    multiply_microtile(x, T, in_lanes, X, from, top, n_rows, n_columns);
    FOR_MICROTILE (r, c) {
        vec rest = VECTOR_AT(X, top + r, c) - x[r][c];
        UNROLL
        for (int k = 0; k < r; k++)
            rest = mul_add(-spread(T, r, top + k, in_lanes), x[k][c], rest);
        x[r][c] = rest * inverses[top + r];
    }
    FOR_MICROTILE (r, c)
        VECTOR_AT(X, top + r, c) = x[r][c];
}

INLINE void solve_columns(matrix T, const bool in_lanes, const vec *inverses, matrix X,
                          int64_t from, int64_t to, const int n_columns) {
    int64_t top = from;
    for (; top + MICROTILE_ROWS <= to; top += MICROTILE_ROWS)
        solve_microtile(T, in_lanes, inverses, X, from, top, MICROTILE_ROWS, n_columns);
    for (; top < to; top++)
        solve_microtile(T, in_lanes, inverses, X, from, top, 1, n_columns);
}

/* X is a matrix of vectors. */
INLINE void substitute(matrix T, const bool in_lanes, const vec *inverses, matrix X) {
    for (int64_t left = 0, width; left < X.n_columns; left += width) {
        width = left + MICROTILE_COLUMNS <= X.n_columns ? MICROTILE_COLUMNS : 1;
        int64_t from = X.part == LOWER ? left : 0, to = X.part == UPPER ? left + width : X.n_rows;
        if (width == 1)
            solve_columns(T, in_lanes, inverses, columns_in(X, left, left + 1), from, to, 1);
        else
            solve_columns(T, in_lanes, inverses, columns_in(X, left, left + width), from, to,
                          MICROTILE_COLUMNS);
    }
}

/* For a diagonal whose reciprocals overflow. Passed by value, the views would slow the callers. */
RARELY void substitute_by_dividing(const matrix *triangle, bool in_lanes, const matrix *sides) {
    matrix T = *triangle, X = *sides;
    for (int64_t j = 0; j < X.n_columns; j++) {
        int64_t from = X.part == LOWER ? j : 0, to = X.part == UPPER ? j + 1 : X.n_rows;
        for (int64_t i = from; i < to; i++) {
            vec sum = splat(0);
            for (int64_t k = from; k < i; k++)
                sum = mul_add(spread(T, i, k, in_lanes), VECTOR_AT(X, k, j), sum);
            VECTOR_AT(X, i, j) = (VECTOR_AT(X, i, j) - sum) / spread(T, i, i, in_lanes);
        }
    }
}

static void solve_in_lanes(matrix T, matrix X) {
    assert(T.n_rows <= MOST_IN_LANES);
    if (T.part == UPPER) {
        T = reversed(T);
        X = reversed(X);
    }
    vec inverses[MOST_IN_LANES];
    vec all = splat(0);
    for (int64_t i = 0; i < T.n_rows; i++)
        all += magnitude(inverses[i] = 1 / VECTOR_AT(T, i, i));
    if (LIKELY(!lanes_set(all == INFINITY)))
        substitute(T, true, inverses, X);
    else
        substitute_by_dividing(&T, true, &X);
}

/* ---- One matrix ---- */

typedef vec strip_row[MICROTILE_COLUMNS];

/* Moves up to STRIP columns of X into or out of the lanes. */
INLINE void move_strip(strip_row *strip, matrix X, const bool moves_out) {
    FOR_LANES (left, n_left, X.n_columns) {
        for (int64_t i = 0; X.across == sizeof(real) && i < X.n_rows; i++)
            if (moves_out)
                store_reals(place_in(X, i, left), strip[i][left / LANES], n_left);
            else
                strip[i][left / LANES] = load_reals(place_in(X, i, left), n_left);
        FOR_LANES (top, n, X.across == sizeof(real) ? 0 : X.n_rows) {
            vec block[LANES];
            UNROLL
            for (int r = 0; r < LANES; r++)
                block[r] = moves_out
                               ? strip[top + r][left / LANES]
                               : load_reals(place_in(X, top, left + smaller(r, n_left - 1)), n);
            transpose(block);
            UNROLL
            for (int r = 0; r < LANES; r++)
                if (!moves_out)
                    strip[top + r][left / LANES] = block[r];
                else if (r < n_left)
                    store_reals(place_in(X, top, left + r), block[r], n);
        }
    }
}

/* Not inlined, so that its arrays are not on the stack all through the recursion. */
static __attribute__((noinline)) void solve_leaf(matrix T, matrix X) {
    assert(T.n_rows <= SOLVE_LEAF);
    int64_t n = T.n_rows;
    bool goes_up = T.part == UPPER;
    T = goes_up ? reversed(T) : T;
    /* A large matrix's rows may evict one another from the cache. A copy is too large for the
     * stack, and gives the same bits, so a failure to allocate it costs only time. */
    real *room = X.n_columns >= 4 * STRIP ? malloc(n * n * sizeof(real)) : NULL;
    if (room) {
        matrix copy = row_major(room, n, n, sizeof(real));
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = 0; j <= i; j++)
                REAL_AT(copy, i, j) = REAL_AT(T, i, j);
        T = copy;
    }
    vec inverses[SOLVE_LEAF];
    strip_row strip[SOLVE_LEAF];
    bool must_divide = false;
    for (int64_t i = 0; i < n; i++) {
        inverses[i] = splat(1 / REAL_AT(T, i, i));
        must_divide |= isinf(inverses[i][0]);
    }
    for (int64_t left = 0; left < X.n_columns; left += STRIP) {
        matrix columns = columns_in(X, left, smaller(left + STRIP, X.n_columns));
        matrix vectors = columns_in(row_major(strip, n, MICROTILE_COLUMNS, sizeof(vec)), 0,
                                    vectors_in(columns.n_columns));
        vectors = goes_up ? upside_down(vectors) : vectors;
        move_strip(strip, columns, false);
        if (must_divide)
            substitute_by_dividing(&T, false, &vectors);
        else
            substitute(T, false, inverses, vectors);
        move_strip(strip, columns, true);
    }
    free(room);
}

/* With so few rows, moving the strips would cost more than the arithmetic. */
static void solve_few_rows(matrix T, matrix X) {
    if (T.part == UPPER) {
        T = reversed(T);
        X = upside_down(X);
    }
    for (int64_t i = 0; i < T.n_rows; i++) {
        real *row = place_in(X, i, 0);
        vec diagonal = splat(REAL_AT(T, i, i));
        FOR_LANES (j, n, X.n_columns) {
            vec rest = load_reals(row + j, n);
            for (int64_t k = 0; k < i; k++)
                rest = mul_add(-splat(REAL_AT(T, i, k)), load_reals(place_in(X, k, j), n), rest);
            store_reals(row + j, rest / diagonal, n);
        }
    }
}

/* ---- One column, along which the vectors run ---- */

enum { BAND = 8 };

/* Solves for x's entries from `top`. T is read along memory: by rows, the band first takes in the
 * entries that are known, and by columns, it is then taken out of those that are not. */
INLINE void solve_band(matrix T, real *x, int64_t top, const int height, const bool goes_up) {
    bool by_rows = T.across == sizeof(real);
    int64_t from = by_rows == goes_up ? top + height : 0,
            count = by_rows == goes_up ? T.n_rows - from : top;
    vec sums[BAND] = {0};
    FOR_LANES (j, n, by_rows ? count : 0) {
        vec known = load_reals(x + from + j, n);
        UNROLL
        for (int r = 0; r < height; r++)
            sums[r] = mul_add(load_reals(place_in(T, top + r, from + j), n), known, sums[r]);
    }
    real band[BAND];
    UNROLL
    for (int step = 0; step < height; step++) {
        int r = goes_up ? height - 1 - step : step;
        real rest = x[top + r] - (by_rows ? sum_lanes(sums[r])[0] : 0);
        UNROLL
        for (int earlier = 0; earlier < step; earlier++) {
            int c = goes_up ? height - 1 - earlier : earlier;
            rest -= REAL_AT(T, top + r, top + c) * band[c];
        }
        x[top + r] = band[r] = rest / REAL_AT(T, top + r, top + r);
    }
    FOR_LANES (i, n, by_rows ? 0 : count) {
        vec sum = splat(0);
        UNROLL
        for (int c = 0; c < height; c++)
            sum = mul_add(load_reals(place_in(T, from + i, top + c), n), splat(band[c]), sum);
        store_reals(x + from + i, load_reals(x + from + i, n) - sum, n);
    }
}

static __attribute__((noinline)) void solve_column(matrix T, real *x) {
    assert(T.across == sizeof(real) || T.down == sizeof(real));
    int64_t n = T.n_rows, in_bands = n / BAND * BAND;
    if (T.part == UPPER) {
        for (int64_t top = n - 1; top >= in_bands; top--)
            solve_band(T, x, top, 1, true);
        for (int64_t top = in_bands - BAND; top >= 0; top -= BAND)
            solve_band(T, x, top, BAND, true);
    } else {
        for (int64_t top = 0; top < in_bands; top += BAND)
            solve_band(T, x, top, BAND, false);
        for (int64_t top = in_bands; top < n; top++)
            solve_band(T, x, top, 1, false);
    }
}

/* ---- Any size ---- */

static void solve_by_halves(linalg_context *ctx, matrix T, matrix X) {
    int64_t n = T.n_rows, half = middle_of(n, SOLVE_LEAF / 4);
    if (X.n_columns == 1 && X.down == sizeof(real) && n <= COLUMN_LEAF) {
        solve_column(T, place_in(X, 0, 0));
        return;
    }
    if (n <= ROW_LEAF && X.across == sizeof(real)) {
        solve_few_rows(T, X);
        return;
    }
    if (n <= SOLVE_LEAF) {
        solve_leaf(T, X);
        return;
    }
    if (is_stopped(ctx))
        return;
    int64_t begins[] = {0, half}, ends[] = {half, n}, first = T.part == UPPER, second = !first;
    matrix known = rows_of(X, begins[first], ends[first]),
           rest = rows_of(X, begins[second], ends[second]);
    solve_by_halves(ctx, corner_of(T, begins[first], ends[first]), known);
    add_product(ctx, rest, -1,
                block_of(T, begins[second], begins[first], rest.n_rows, known.n_rows), known, 1);
    solve_by_halves(ctx, corner_of(T, begins[second], ends[second]), rest);
}

typedef struct {
    linalg_context ctx;
    matrix T, X;
} solve_job;

/* Solves for a stripe of X's columns. If X is a triangle, the longest columns come first, for
 * balance, and rows outside the triangle are skipped. */
TASK(solve_stripe, solve_job) {
    int64_t left = job.X.part == UPPER ? job.X.n_columns - end : begin, right = left + end - begin;
    int64_t top = job.X.part == LOWER ? left : 0,
            bottom = job.X.part == UPPER ? right : job.X.n_rows;
    job.ctx.splitting_room = workspace;
    solve_by_halves(&job.ctx, corner_of(job.T, top, bottom),
                    block_of(job.X, top, left, bottom - top, right - left));
}

void solve(linalg_context *ctx, matrix T, matrix X) {
    assert(T.part != WHOLE && T.n_rows == T.n_columns && T.n_rows == X.n_rows);
    int64_t n = T.n_rows, k = X.n_columns;
    if (n == 0 || k == 0)
        return;
    if (ctx->in_lanes) {
        solve_in_lanes(T, X);
    } else if (ctx->width || (k < 2 * STRIP && X.part == WHOLE)) { /* too narrow to cut again */
        solve_by_halves(ctx, T, X);
    } else {
        /* Whole stripes are equal work, so an odd number of them would leave a thread idle. */
        int64_t n_stripes = round_up(divide_up(k, larger(512, (1 << 20) / n / n)), 2);
        int64_t most = X.part == WHOLE ? divide_up(k, n_stripes) : larger(k / 16, 64);
        run_parts(ctx, solve_stripe, &(solve_job){.ctx = single_threaded(ctx), .T = T, .X = X}, k,
                  even_part(k, larger(most, (1 << 16) / n / n), STRIP));
    }
}
