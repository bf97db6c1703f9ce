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

#endif
