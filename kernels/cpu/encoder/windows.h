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
INLINE int64_t layout_rows(windowing w, int64_t n_rows) {
    return n_rows + 2 * w.window * smaller(n_rows, w.n_sequences);
}

/* The part of each row that a layout holds. */
typedef struct {
    int64_t left, count;
    int64_t stride; /* in the layout */
} column_range;

INLINE void lay_out_windows(const real **windows, real *layout, windowing w, column_range part,
                            int64_t begin, int64_t end, const elem *X) {
    enum { ROWS_AHEAD = 8 };
    FOR_SPANS (s, w, begin, end) {
        for (int64_t row = s.begin; row < s.end; row++)
            *windows++ = layout + (row - s.begin) * part.stride;
        for (int64_t row = s.begin - w.window; row < s.end + w.window; row++, layout += part.stride)
            if (row >= s.first && row < s.limit)
                FOR_LANES (column, n, part.count) {
                    const elem *x = X + row * w.width + part.left + column;
                    __builtin_prefetch(
                        (const void *)((uintptr_t)x + ROWS_AHEAD * w.width * sizeof(elem)));
                    store_reals(layout + column, load(x, n), n);
                }
            else
                memset(layout, 0, part.count * sizeof(real));
    }
}

#endif
