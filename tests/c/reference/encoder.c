/* The block as the separate layers that it fuses. */
#include "tests/c/reference/matrix.h"
#include "tests/c/reference/norm.h"
#include "tests/c/reference/window.h"
#include "tests/c/reference/winner.h"

static matrix new_rows(const trial *t, int64_t width) {
    return matrix_of(calloc(SIZE(n_rows) * width + 1, sizeof(double)), SIZE(n_rows), width, false);
}

static matrix windows_of_x(const trial *t) {
    matrix windows = new_rows(t, (2 * SIZE(window) + 1) * SIZE(width));
    add_windows(t, ARRAY(X), windows.values, SIZE(width), false);
    return windows;
}

REFERENCE(encoder_block, .avoids_defaults = true) {
    double *X = ARRAY(X), *gain = ARRAY(gain), *shift = ARRAY(shift), *mask = ARRAY(mask),
           *Y = ARRAY(Y);
    double *which = ARRAY(which), *normalized = ARRAY(normalized);
    int64_t n_out = SIZE(n_out), n_pieces = SIZE(n_pieces), residual = SIZE(residual);
    matrix windows = windows_of_x(t), pieces = new_rows(t, n_out * n_pieces);
    add_affine(pieces, windows, ARRAY(W), ARRAY(b));
    EACH (i, SIZE(n_rows) * n_out) {
        int64_t winner = winner_of(pieces.values + i * n_pieces, n_pieces, 1);
        Y[i] = pieces.values[i * n_pieces + winner];
        if (which)
            which[i] = (double)winner;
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

/* Whether a losing piece's gradient of 0, or a zero beyond a sequence's end, meets a NaN in W or X
 * is left to the device. */
static void keep_x_finite(trial *t) {
    double *X = ARRAY(X);
    EACH (i, SIZE(n_rows) * SIZE(width))
        X[i] = isnan(X[i]) ? 0 : X[i];
}

REFERENCE(encoder_block_backward, .finite = "W", .prepare = keep_x_finite) {
    double *dY = ARRAY(dY), *which = ARRAY(which), *mask = ARRAY(mask), *dX = ARRAY(dX);
    int64_t n_rows = SIZE(n_rows), n_out = SIZE(n_out), n_pieces = SIZE(n_pieces);
    matrix windows = windows_of_x(t), dwindows = new_rows(t, windows.n_columns);
    matrix dmaxima = new_rows(t, n_out), dpieces = new_rows(t, n_out * n_pieces);
    EACH (i, n_rows * n_out)
        dmaxima.values[i] = dY[i] * (mask ? mask[i] : 1);
    EACH (row, n_rows)
        standardize_backward(t, entry(dmaxima, row, 0), ARRAY(normalized) + row * n_out,
                             ARRAY(inverse_std)[row], n_out);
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
