/* A row of the encoder block at any scale. range.h explains the scheme. */
#ifndef SHARED_ENCODER_H
#define SHARED_ENCODER_H

#include "kernels/shared/layer_norm.h"
#include "kernels/shared/ragged.h"

#include <math.h>

/* The block that the frame of a Winograd op describes, without its padding or what it saves. */
#define PLAIN_BLOCK_OF(frame)                                                                      \
    {.X = (frame).X,                                                                               \
     .W = (frame).W,                                                                               \
     .b = (frame).b,                                                                               \
     .gain = (frame).gain,                                                                         \
     .shift = (frame).shift,                                                                       \
     .offsets = (frame).offsets,                                                                   \
     .eps = (frame).eps,                                                                           \
     .Y = (frame).Y,                                                                               \
     .n_rows = (frame).n_rows,                                                                     \
     .width = (frame).width,                                                                       \
     .n_out = (frame).n_out,                                                                       \
     .n_pieces = (frame).n_pieces,                                                                 \
     .window = 1,                                                                                  \
     .residual = (frame).residual,                                                                 \
     .n_sequences = (frame).n_sequences}

ON_HOST FRAME_OF(encoder_block) training_block_of(FRAME_OF(winograd_training_block) frame) {
    FRAME_OF(encoder_block) block = PLAIN_BLOCK_OF(frame);
    block.mask = frame.mask;
    block.which = frame.which;
    block.normalized = frame.normalized;
    block.inverse_std = frame.inverse_std;
    return block;
}

/* One output's maximum. The window is 0 but for `count` values, which start at `from` in it. */
RARELY extended maximum_of_pieces(FRAME_OF(encoder_block) frame, int64_t output, const elem *x,
                                  int64_t from, int64_t count, int32_t *which) {
    int64_t depth = (2 * frame.window + 1) * frame.width;
    extended best = 0;
    for (int32_t piece = 0; piece < frame.n_pieces; piece++) {
        int64_t unit = output * frame.n_pieces + piece;
        extended sum = 0;
        for (int64_t k = 0; k < count; k++)
            sum += element_at(x, k) * element_at(frame.W, unit * depth + from + k);
        sum += element_at(frame.b, unit);
        if (piece == 0 || sum > best) {
            best = sum;
            *which = piece;
        }
    }
    return best;
}

RARELY bool has_finite_weights(FRAME_OF(encoder_block) frame) {
    int64_t n_units = frame.n_out * frame.n_pieces;
    return all_finite(frame.gain, frame.n_out) && all_finite(frame.shift, frame.n_out) &&
           all_finite(frame.b, n_units) &&
           all_finite(frame.W, n_units * (2 * frame.window + 1) * frame.width);
}

/* Writes the results at `result_row` from the window around `row`, in the sequence of the rows
 * [first, limit). If an input is not finite, the plain results stand; a finite one has shown that
 * the weights are. */
RARELY void redo_encoder_row(FRAME_OF(encoder_block) frame, int64_t row, int64_t first,
                             int64_t limit, int64_t result_row, bool was_finite) {
    int64_t start = (row - reach_of(frame.window, frame.width)) * frame.width,
            depth = (2 * frame.window + 1) * frame.width;
    int64_t begin = larger(start, first * frame.width),
            end = smaller(start + depth, limit * frame.width);
    while (begin < end && element_at(frame.X, begin) == 0) /* padding, often */
        begin++;
    const elem *x = frame.X + smaller(begin, limit * frame.width);
    if (!all_finite(x, end - begin) || !(was_finite || has_finite_weights(frame)))
        return;
    row_moments m = no_moments();
    int32_t which = 0;
    for (int64_t i = 0; i < frame.n_out; i++)
        add_to_moments(&m, i, maximum_of_pieces(frame, i, x, begin - start, end - begin, &which));
    finish_moments(&m, frame.n_out, frame.eps);
    for (int64_t i = 0, at = result_row * frame.n_out; i < frame.n_out; i++, at++) {
        extended standard =
            standard_of(&m, maximum_of_pieces(frame, i, x, begin - start, end - begin, &which));
        extended y = standard * element_at(frame.gain, i) + element_at(frame.shift, i);
        y = frame.mask ? y * element_at(frame.mask, at) : y;
        bool has_input = frame.residual && row >= first && row < limit;
        set_element(frame.Y, at, has_input ? y + element_at(frame.X, row * frame.width + i) : y);
        if (frame.which) {
            frame.which[at] = which;
            set_element(frame.normalized, at, standard);
        }
    }
    /* Rounded toward 0, it would silently take the row's gradient with it. */
    if (m.inverse_std < (sizeof(real) == 4 ? 0x1p-136 : 0x1p-1040))
        m.inverse_std = NAN;
    if (frame.which)
        set_real(frame.inverse_std, result_row, m.inverse_std);
}

#endif
