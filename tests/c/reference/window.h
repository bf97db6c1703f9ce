#ifndef REFERENCE_WINDOW_H
#define REFERENCE_WINDOW_H

#include "tests/c/conformance/trial.h"

#include <stdlib.h>

/* Adds the rows into their windows or, backward, the windows into their rows. */
static inline void add_windows(const trial *t, int64_t window, double *rows, double *windows,
                               int64_t width, bool is_backward) {
    home *homes = homes_of_rows(t);
    int64_t n_slots = 2 * window + 1;
    EACH (row, SIZE(n_rows))
        EACH (slot, n_slots) {
            int64_t neighbour = row + slot - window;
            EACH (column,
                  neighbour >= homes[row].first && neighbour < homes[row].limit ? width : 0) {
                double *one = &rows[neighbour * width + column],
                       *copy = &windows[(row * n_slots + slot) * width + column];
                *(is_backward ? one : copy) += *(is_backward ? copy : one);
            }
        }
    free(homes);
}

#endif
