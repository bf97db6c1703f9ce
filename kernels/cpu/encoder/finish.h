/* The steps of an encoder block that follow its product, for one row. */
#ifndef CPU_ENCODER_FINISH_H
#define CPU_ENCODER_FINISH_H

#include "kernels/cpu/layer_norm/normalize.h"
#include "kernels/cpu/maxout/running_max.h"

/* Replaces the pieces, in the order of packed_weights.h, by their maxima. `which` may be NULL. */
INLINE void take_maxima(vec *row, int64_t n_out, int64_t n_pieces, int32_t *which) {
    FOR_LANES (column, n, n_out) {
        const vec *pieces = row + column / LANES * n_pieces;
        running_max best = {pieces[0]};
        for (int64_t piece = 1; piece < n_pieces; piece++)
            best = update_max(best, pieces[piece], splat_int(piece));
        row[column / LANES] = best.value;
        if (which)
            store_int32s(which + column, best.position, n);
    }
}

/* y = (standard·gain + shift)·mask + residual, of which the last two may be NULL. */
INLINE void store_encoded(elem *y, const vec *standard, const elem *gain, const elem *shift,
                          const elem *mask, const elem *residual, int64_t n_out) {
    FOR_LANES (column, n, n_out) {
        vec v = scale_and_shift(standard[column / LANES], gain + column, shift + column, n);
        if (mask)
            v *= stream_in(mask + column, n);
        stream_out(y + column, residual ? v + load(residual + column, n) : v, n);
    }
}

#endif
