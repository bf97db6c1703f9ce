/* A row of the encoder block at any scale. range.h explains the scheme. */
#ifndef SHARED_ENCODER_H
#define SHARED_ENCODER_H

#include "kernels/shared/layer_norm.h"
#include "kernels/shared/ragged.h"

#include <math.h>

/* One output's maximum. The window is 0 but for `count` values, which start at `from` in it. */
RARELY extended maximum_of_pieces(FRAME_OF(encoder_block) f, int64_t output, const elem *x,
                                  int64_t from, int64_t count, int32_t *which) {
    int64_t depth = (2 * f.window + 1) * f.width;
    extended best = 0;
    for (int32_t piece = 0; piece < f.n_pieces; piece++) {
        int64_t unit = output * f.n_pieces + piece;
        extended sum = 0;
        for (int64_t k = 0; k < count; k++)
            sum += element_at(x, k) * element_at(f.W, unit * depth + from + k);
        sum += element_at(f.b, unit);
        if (piece == 0 || sum > best) {
            best = sum;
            *which = piece;
        }
    }
    return best;
}

RARELY bool has_finite_weights(FRAME_OF(encoder_block) f) {
    int64_t n_units = f.n_out * f.n_pieces;
    return all_finite(f.gain, f.n_out) && all_finite(f.shift, f.n_out) &&
           all_finite(f.b, n_units) && all_finite(f.W, n_units * (2 * f.window + 1) * f.width);
}

/* Writes the results at `result_row` from the window around `row`, in the sequence of the rows
 * [first, limit). If an input is not finite, the plain results stand; a finite one has shown that
 * the weights are. */
RARELY void redo_encoder_row(FRAME_OF(encoder_block) f, int64_t row, int64_t first, int64_t limit,
                             int64_t result_row, bool was_finite) {
    int64_t start = (row - reach_of(f.window, f.width)) * f.width,
            depth = (2 * f.window + 1) * f.width;
    int64_t begin = larger(start, first * f.width), end = smaller(start + depth, limit * f.width);
    while (begin < end && element_at(f.X, begin) == 0) /* padding, often */
        begin++;
    const elem *x = f.X + smaller(begin, limit * f.width);
    if (!all_finite(x, end - begin) || !(was_finite || has_finite_weights(f)))
        return;
    row_moments m = no_moments();
    int32_t which = 0;
    for (int64_t i = 0; i < f.n_out; i++)
        add_to_moments(&m, i, maximum_of_pieces(f, i, x, begin - start, end - begin, &which));
    finish_moments(&m, f.n_out, f.eps);
    for (int64_t i = 0, at = result_row * f.n_out; i < f.n_out; i++, at++) {
        extended standard =
            standard_of(&m, maximum_of_pieces(f, i, x, begin - start, end - begin, &which));
        extended y = standard * element_at(f.gain, i) + element_at(f.shift, i);
        y = f.mask ? y * element_at(f.mask, at) : y;
        bool has_input = f.residual && row >= first && row < limit;
        set_element(f.Y, at, has_input ? y + element_at(f.X, row * f.width + i) : y);
        if (f.which) {
            f.which[at] = which;
            set_element(f.normalized, at, standard);
        }
    }
    /* Rounded toward 0, it would silently take the row's gradient with it. */
    if (m.inverse_std < (sizeof(real) == 4 ? 0x1p-136 : 0x1p-1040))
        m.inverse_std = NAN;
    if (f.which)
        set_real(f.inverse_std, result_row, m.inverse_std);
}

#endif
