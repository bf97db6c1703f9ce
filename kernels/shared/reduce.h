/* A mean at any scale. range.h explains the scheme. */
#ifndef SHARED_REDUCE_H
#define SHARED_REDUCE_H

#include "kernels/shared/range.h"

/* Of one column of a sequence. If it has a NaN, the plain result stands. */
RARELY void redo_mean(elem *mean, const elem *column, int64_t length, int64_t stride) {
    enum { ROWS_PER_SUM = 1024 };
    extended total = 0;
    for (int64_t top = 0; top < length; top += ROWS_PER_SUM) {
        extended sum = 0;
        for (int64_t row = top; row < smaller(top + ROWS_PER_SUM, length); row++) {
            extended x = element_at(column, row * stride);
            if (!(x == x))
                return;
            sum += x;
        }
        total += sum;
    }
    set_element(mean, 0, total / (double)length);
}

#endif
