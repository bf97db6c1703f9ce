/* The windows of a block of rows, without a copy for each window.
 *
 * A window is a row with its neighbours, which are contiguous. So the rows are copied once, with
 * rows of zeros beyond the ends of each sequence, and a window is a pointer into that copy. */
#ifndef CPU_ENCODER_WINDOWS_H
#define CPU_ENCODER_WINDOWS_H

#include "kernels/cpu/product/packed_weights.h"
#include "kernels/shared/ragged.h"

typedef struct {
    const int64_t *offsets;
    int64_t n_sequences, window, width;
} windowing;

#define WINDOWS_OF(frame)                                                                          \
    ((windowing){.offsets = (frame).offsets,                                                       \
                 .n_sequences = (frame).n_sequences,                                               \
                 .window = reach_of((frame).window, (frame).width),                                \
                 .width = (frame).width})

/* At worst each row is a sequence of its own. */
INLINE int64_t layout_size(windowing w, int64_t n_rows) {
    return round_up((n_rows + 2 * w.window * smaller(n_rows, w.n_sequences)) * w.width, LANES);
}

INLINE void lay_out_windows(const real **windows, real *layout, windowing w, int64_t begin,
                            int64_t end, const elem *X) {
    FOR_SPANS (s, w, begin, end) {
        for (int64_t row = s.begin; row < s.end; row++)
            *windows++ = layout + (row - s.begin) * w.width;
        for (int64_t row = s.begin - w.window; row < s.end + w.window; row++, layout += w.width)
            if (row >= s.first && row < s.limit)
                FOR_LANES (column, n, w.width)
                    store_reals(layout + column, stream_in(X + row * w.width + column, n), n);
            else
                memset(layout, 0, w.width * sizeof(real));
    }
}

/* The most rows for a block that keeps their windows and `extra` more reals for each. */
INLINE int64_t most_block_rows(windowing w, int64_t extra) {
    enum { WORKSPACE_BYTES = 3 << 20 };
    int64_t row_bytes = (layout_size(w, 1) + extra + 1) * (int64_t)sizeof(real);
    return smaller(larger(WORKSPACE_BYTES / row_bytes, 1), BLOCK_ROWS);
}

#endif
