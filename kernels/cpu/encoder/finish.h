/* The steps of an encoder block that follow its product, for one row. */
#ifndef CPU_ENCODER_FINISH_H
#define CPU_ENCODER_FINISH_H

#include "kernels/cpu/layer_norm/normalize.h"
#include "kernels/cpu/maxout/running_max.h"
#include "kernels/shared/encoder.h"

/* Replaces the pieces, in the order of packed_weights.h, by their maxima. `which` may be NULL.
 * Returns sums of the pieces' sizes, which show an overflow that a maximum would hide. */
INLINE vec take_maxima(vec *row, int64_t n_out, int64_t n_pieces, int32_t *which) {
    vec sum = splat(0);
    FOR_LANES (column, n, n_out) {
        const vec *pieces = row + column / LANES * n_pieces;
        running_max best = {.value = pieces[0]};
        vec of_pieces = magnitude(pieces[0]);
        for (int64_t piece = 1; piece < n_pieces; piece++) {
            best = update_max(best, pieces[piece], splat_int(piece));
            of_pieces += magnitude(pieces[piece]);
        }
        sum += of_pieces;
        row[column / LANES] = best.value;
        if (which)
            store_int32s(which + column, best.position, n);
    }
    return sum;
}

/* y = (standard·gain + shift)·mask + residual, of which the last two may be NULL. Returns false if
 * it is not finite, as the first factor may have overflowed alone. */
INLINE bool store_encoded(elem *y, const vec *standard, const elem *gain, const elem *shift,
                          const elem *mask, const elem *residual, int64_t n_out) {
    vec sum = splat(0);
    FOR_LANES (column, n, n_out) {
        vec v = scale_and_shift(standard[column / LANES], gain + column, shift + column, n);
        if (mask)
            v *= stream_in(mask + column, n);
        stream_out(y + column, residual ? v + load(residual + column, n) : v, n);
        sum += v;
    }
    return is_all_finite(sum);
}

/* The caller fills in the first three. */
typedef struct {
    vec *pieces;          /* which are used up */
    const elem *residual; /* or NULL */
    elem *y;
    real size;        /* the sum of the pieces' magnitudes */
    bool is_in_range; /* or else the row must be done again */
} encoded_row;

/* All the steps, with a mask and what the backward needs, if the frame has them. Returns whether
 * the values stayed finite; the row may be out of range even so. */
INLINE bool finish_saved_row(const encoder_block_frame *frame, int64_t row, encoded_row *r) {
    int64_t n_out = frame->n_out, at = row * n_out;
    vec sizes =
        take_maxima(r->pieces, n_out, frame->n_pieces, frame->which ? frame->which + at : NULL);
    real inverse_std = standardize(r->pieces, n_out, frame->eps)[0];
    bool is_finite = store_encoded(r->y, r->pieces, frame->gain, frame->shift,
                                   frame->mask ? frame->mask + at : NULL, r->residual, n_out) &&
                     is_all_finite(sizes);
    if (frame->which) {
        round_reals(frame->normalized + at, (const real *)r->pieces, n_out);
        frame->inverse_std[row] = inverse_std;
    }
    r->size = sum_lanes(sizes)[0];
    r->is_in_range = is_finite && IS_SAFE_INVERSE_STD(real, inverse_std, frame->eps);
    return is_finite;
}

/* ---- The same for inference alone ---- */

typedef struct {
    const elem *gain, *shift;
    int64_t n_out, n_pieces;
    double eps;
} finishing;

#define FINISHING_OF(frame)                                                                        \
    ((finishing){.gain = (frame).gain,                                                             \
                 .shift = (frame).shift,                                                           \
                 .n_out = (frame).n_out,                                                           \
                 .n_pieces = (frame).n_pieces,                                                     \
                 .eps = (frame).eps})

/* take_maxima where nobody asks which piece won. The hardware's maximum may drop a NaN, so that is
 * put back from the size. */
INLINE real take_values_of_maxima(vec *row, int64_t n_out, int64_t n_pieces) {
    vec sizes = splat(0);
    for (int64_t v = 0; v < vectors_in(n_out); v++) {
        vec best = row[v * n_pieces], of_pieces = magnitude(best);
        for (int64_t piece = 1; piece < n_pieces; piece++) {
            best = greater_of(row[v * n_pieces + piece], best);
            of_pieces += magnitude(row[v * n_pieces + piece]);
        }
        row[v] = best;
        sizes += of_pieces;
    }
    real size = sum_lanes(sizes)[0];
    if (isnan(size))
        row[0] = splat(size);
    return size;
}

/* Each step is taken for all the rows before the next, so that their latencies overlap. */
INLINE void finish_rows_of(finishing f, encoded_row *rows, int64_t count) {
    for (encoded_row *r = rows; r < rows + count; r++)
        r->size = take_values_of_maxima(r->pieces, f.n_out, f.n_pieces);
    for (encoded_row *r = rows; r < rows + count; r++) {
        real inverse_std = standardize(r->pieces, f.n_out, f.eps)[0];
        r->is_in_range = r->size < INFINITY && IS_SAFE_INVERSE_STD(real, inverse_std, f.eps);
    }
    for (encoded_row *r = rows; r < rows + count; r++)
        r->is_in_range &=
            store_encoded(r->y, r->pieces, f.gain, f.shift, NULL, r->residual, f.n_out);
}

/* With spaCy's sizes as constants, the loops unroll and have no tails. The bits are the same. */
static inline void finish_rows(const finishing *f, encoded_row *rows, int64_t count) {
    finishing usual = {
        .gain = f->gain, .shift = f->shift, .n_out = 96, .n_pieces = 3, .eps = f->eps};
    if (f->n_out == usual.n_out && f->n_pieces == usual.n_pieces)
        finish_rows_of(usual, rows, count);
    else
        finish_rows_of(*f, rows, count);
}

#endif
