/* Layer normalization of a row at any scale. range.h explains the scheme. */
#ifndef SHARED_LAYER_NORM_H
#define SHARED_LAYER_NORM_H

#include "kernels/shared/range.h"

/* Whether the variance plus eps, of which this is the inverse root, was in range. A huge eps could
 * make a standardized value underflow before the gain brings it back. */
#define IS_SAFE_INVERSE_STD(real, inverse_std, eps)                                                \
    ((inverse_std) > 0 && (inverse_std) <= (real)(sizeof(real) == 4 ? 0x1p50 : 0x1p450) &&         \
     (eps) <= 256)

/* The most that the sizes of dY·gain may add up to, so that the sums weighted by a standardized row
 * stay in range too. */
#define MOST_GRADIENT(real) (MOST_SUM(real) * 0x1p-24)

/* They are gathered in one pass (Welford, 1962), about the first element. */
typedef struct {
    extended origin, mean, squares, inverse_std;
} row_moments;

ON_EXTENDED row_moments no_moments(void) {
    row_moments none = {.origin = 0, .mean = 0, .squares = 0, .inverse_std = 0};
    return none;
}

ON_EXTENDED void add_to_moments(row_moments *m, int64_t i, extended x) {
    m->origin = i ? m->origin : x;
    extended ahead = x - m->origin - m->mean;
    m->mean += ahead / (double)(i + 1);
    m->squares += ahead * (x - m->origin - m->mean);
}

ON_EXTENDED void finish_moments(row_moments *m, int64_t width, double eps) {
    m->inverse_std = 1 / root_of(m->squares / (double)width + eps);
}

ON_EXTENDED extended standard_of(const row_moments *m, extended x) {
    return (x - m->origin - m->mean) * m->inverse_std;
}

/* False if the row is empty or not finite, and then the plain result stands. */
RARELY bool find_row_moments(row_moments *m, const elem *x, int64_t width, double eps) {
    if (width == 0 || !all_finite(x, width))
        return false;
    *m = no_moments();
    for (int64_t i = 0; i < width; i++)
        add_to_moments(m, i, element_at(x, i));
    finish_moments(m, width, eps);
    return true;
}

RARELY void redo_layer_norm(FRAME_OF(layer_norm) frame, int64_t row) {
    const elem *x = frame.X + row * frame.width;
    row_moments m;
    if (!find_row_moments(&m, x, frame.width, frame.eps))
        return;
    for (int64_t i = 0; i < frame.width; i++)
        set_element(frame.Y, row * frame.width + i,
                    standard_of(&m, element_at(x, i)) * element_at(frame.gain, i) +
                        element_at(frame.shift, i));
}

/* The gradient of the row x before standardizing. Without `m`, x is standardized already. `mask`
 * may be NULL. */
RARELY void redo_standardize_backward(real *dx, const elem *dy, const elem *mask, const elem *gain,
                                      const elem *x, const row_moments *m, extended inverse_std,
                                      int64_t width) {
    if (!all_finite(dy, width) || !all_finite(x, width))
        return;
    extended mean = 0, slope = 0;
    for (int is_last = 0; is_last < 2; is_last++)
        for (int64_t i = 0; i < width; i++) {
            extended d = element_at(dy, i) * element_at(gain, i) * (mask ? element_at(mask, i) : 1);
            extended standard = m ? standard_of(m, element_at(x, i)) : element_at(x, i);
            if (is_last) {
                set_real(dx, i, (d - (mean + standard * slope) / (double)width) * inverse_std);
            } else {
                mean += d;
                slope += d * standard;
            }
        }
}

#endif
