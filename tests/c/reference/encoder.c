/* The block as the separate layers that it fuses. */
#include "tests/c/conformance/tensor.h"
#include "tests/c/reference/matrix.h"
#include "tests/c/reference/norm.h"
#include "tests/c/reference/window.h"
#include "tests/c/reference/winner.h"

SHAPES(
    "width=9 n_out=20 n_sequences=1 padding=1 n_rows~4,16,32,96,192", /* Winograd's tiles and blocks
                                                                       */
    "n_rows=30 padding=0 n_out=9 width~1v,320", "n_rows=30 padding=2 width=9 n_out~1v,3v",
    "cpu n_rows=120 padding=3 n_out=9 width~32,320", /* a slice, and BLOCK_DEPTH with kept terms */
    "n_rows=150 n_sequences=7 width=96 n_out=96 n_pieces=3 padding=4 residual=1", /* en_core_web_sm
                                                                                   */

    "width=9 n_out=20 window=1 n_rows~8,96,128,256", /* a tile, blocks of either pass, the GPU's
                                                        chunk */
    "n_rows=11 width=9 n_out~1v,3v",                 /* a vector and a panel */
    "cpu n_rows=11 n_out=9 window=0 width~1v,3v,5v,7v,8v,9v,11v,12v,320", /* each strip, and
                                                                             BLOCK_DEPTH */
    "cpu n_rows=11 width=8v n_pieces=3 window=0 n_out~16,21", /* the outputs whose strips fit in
                                                                 cache */
    "cpu n_rows=150 n_sequences=7 width=96 n_out=96 n_pieces=3 window=1 residual=1", /* en_core_web_sm
                                                                                      */
    "n_rows=16 n_sequences=1 width=96 n_out=96 n_pieces=3 window=1 residual=1",      /* on one
                                                                                        sentence */
    "cpu n_rows=100 width=576 n_out=96 n_pieces=3 window=0" /* its mixing layer */
);

static matrix new_rows(const trial *t, int64_t width) {
    return matrix_of(calloc(SIZE(n_rows) * width + 1, sizeof(double)), SIZE(n_rows), width, false);
}

static matrix windows_of_x(const trial *t) {
    matrix windows = new_rows(t, (2 * SIZE(window) + 1) * SIZE(width));
    add_windows(t, ARRAY(X), windows.values, SIZE(width), false);
    return windows;
}

/* Rounding may let a piece win that is slightly behind. Of equal pieces, the first must win. */
static bool is_near_tie(const trial *t, const double *pieces, int64_t winner, double claim) {
    if (claim == (double)winner || !(claim >= 0 && claim < (double)SIZE(n_pieces)))
        return false;
    double behind = pieces[winner] - pieces[(int64_t)claim],
           depth = (double)((2 * SIZE(window) + 1) * SIZE(width));
    return behind > 0 &&
           behind <= 16 * arithmetic_epsilon_of(t->dtype) * (fabs(pieces[winner]) + sqrt(depth));
}

REFERENCE(encoder_block,
          .error = {.roundings = 16, .sums = "Y normalized inverse_std: (2*window + 1)*width"},
          .has_near_ties = true, .avoids_defaults = true) {
    double *X = ARRAY(X), *gain = ARRAY(gain), *shift = ARRAY(shift), *mask = ARRAY(mask),
           *Y = ARRAY(Y);
    double *which = ARRAY(which), *normalized = ARRAY(normalized), *claimed = CLAIMED(which);
    int64_t n_out = SIZE(n_out), n_pieces = SIZE(n_pieces), residual = SIZE(residual);
    matrix windows = windows_of_x(t), pieces = new_rows(t, n_out * n_pieces);
    add_affine(pieces, windows, ARRAY(W), ARRAY(b));
    EACH (i, SIZE(n_rows) * n_out) {
        int64_t winner = winner_of(pieces.values + i * n_pieces, n_pieces, 1);
        Y[i] = pieces.values[i * n_pieces + winner];
        if (which)
            which[i] = is_near_tie(t, pieces.values + i * n_pieces, winner, claimed[i])
                           ? claimed[i]
                           : (double)winner;
    }
    EACH (row, SIZE(n_rows)) {
        double inverse_std = standardize(Y + row * n_out, n_out, NUMBER(eps));
        if (which)
            ARRAY(inverse_std)[row] = inverse_std;
    }
    EACH (i, SIZE(n_rows) * n_out) {
        if (which)
            normalized[i] = Y[i];
        Y[i] = (Y[i] * gain[i % n_out] + shift[i % n_out]) * (mask ? mask[i] : 1) +
               (residual ? X[i] : 0);
    }
    free(windows.values);
    free(pieces.values);
}

static void encode_row(const trial *t, double *y, matrix window) {
    int64_t n_out = SIZE(n_out), n_pieces = SIZE(n_pieces), residual = SIZE(residual);
    double *gain = ARRAY(gain), *shift = ARRAY(shift);
    matrix pieces = matrix_of(calloc(n_out * n_pieces, sizeof(double)), 1, n_out * n_pieces, false);
    add_affine(pieces, window, ARRAY(W), ARRAY(b));
    EACH (i, n_out)
        y[i] = pieces.values[i * n_pieces + winner_of(pieces.values + i * n_pieces, n_pieces, 1)];
    standardize(y, n_out, NUMBER(eps));
    EACH (i, n_out)
        y[i] = y[i] * gain[i] + shift[i] + (residual ? window.values[n_out + i] : 0);
    free(pieces.values);
}

/* Whether padding meets a NaN in the weights is left to the device. */
REFERENCE(winograd_encoder_block, .error = {.roundings = 16, .sums = "Y: 3*width"},
          .finite = "W gain shift", .avoids_defaults = true) {
    int64_t width = SIZE(width), padding = SIZE(padding);
    double *X = ARRAY(X), *Y = ARRAY(Y);
    EACH (s, SIZE(n_sequences)) {
        int64_t length = (int64_t)ARRAY(lengths)[s];
        double *padded = calloc((length + 2 * padding) * width + 1, sizeof(double));
        EACH (i, length * width)
            padded[padding * width + i] = *X++;
        for (int64_t row = 0; row < length + 2 * padding - 2; row++, Y += SIZE(n_out))
            encode_row(t, Y, matrix_of(padded + row * width, 1, 3 * width, false));
        free(padded);
    }
}

/* Whether a losing piece's gradient of 0, or a zero beyond a sequence's end, meets a NaN in W or X
 * is left to the device. */
static void keep_x_finite(trial *t) {
    double *X = ARRAY(X);
    EACH (i, SIZE(n_rows) * SIZE(width))
        X[i] = isnan(X[i]) ? 0 : X[i];
}

REFERENCE(encoder_block_backward,
          .error = {.roundings = 16, .sums = "dX: n_out; dW db dgain dshift: n_rows"},
          .range = PLAIN_PRODUCTS, .finite = "W", .prepare = keep_x_finite) {
    double *dY = ARRAY(dY), *which = ARRAY(which), *mask = ARRAY(mask), *dX = ARRAY(dX);
    int64_t n_rows = SIZE(n_rows), n_out = SIZE(n_out), n_pieces = SIZE(n_pieces);
    matrix windows = windows_of_x(t), dwindows = new_rows(t, windows.n_columns);
    matrix dmaxima = new_rows(t, n_out), dpieces = new_rows(t, n_out * n_pieces);
    EACH (i, n_rows * n_out)
        dmaxima.values[i] = dY[i] * (mask ? mask[i] : 1);
    standardize_backward(t, dmaxima.values, ARRAY(normalized), ARRAY(inverse_std), n_rows, n_out);
    EACH (i, n_rows * n_out)
        dpieces.values[i * n_pieces + (int64_t)which[i]] = dmaxima.values[i];
    add_affine_gradients(dpieces, windows, ARRAY(W), dwindows.values, ARRAY(dW), ARRAY(db));
    add_windows(t, dX, dwindows.values, SIZE(width), true);
    EACH (i, SIZE(residual) ? n_rows * n_out : 0)
        dX[i] += dY[i];
    free(windows.values);
    free(dwindows.values);
    free(dmaxima.values);
    free(dpieces.values);
}
