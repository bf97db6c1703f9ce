#ifndef REFERENCE_SCATTER_H
#define REFERENCE_SCATTER_H

#include "tests/c/conformance/trial.h"

#include <stdlib.h>

/* Adds `per_bag` rows of the table to each bag or, backward, each bag to its rows. The sums are
 * long double: thousands of equal terms, added plainly, would err more than the library does. */
static inline void add_bags(const array *table, const array *bags, const double *indices,
                            int64_t per_bag, bool is_backward) {
    const array *to = is_backward ? table : bags, *from = is_backward ? bags : table;
    int64_t width = table->dims[1];
    long double *sums = calloc(to->count + 1, sizeof *sums);
    EACH (i, bags->dims[0] * per_bag) {
        int64_t row = (int64_t)indices[i] * width, bag = i / per_bag * width;
        EACH (column, indices[i] >= 0 ? width : 0)
            sums[(is_backward ? row : bag) + column] +=
                from->values[(is_backward ? bag : row) + column];
    }
    EACH (i, to->count)
        to->values[i] = (double)sums[i];
    free(sums);
}

#endif
