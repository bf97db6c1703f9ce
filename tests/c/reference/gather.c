#include "tests/c/reference/scatter.h"

REFERENCE(gather_add) {
    add_bags(array_named(t, "table"), array_named(t, "Y"), ARRAY(indices), SIZE(bag_size), false);
}

REFERENCE(gather_add_backward) {
    add_bags(array_named(t, "dtable"), array_named(t, "dY"), ARRAY(indices), SIZE(bag_size), true);
}

REFERENCE(scatter_add) {
    double *table = ARRAY(table), *Y = ARRAY(Y);
    add_bags(array_named(t, "Y"), array_named(t, "values"), ARRAY(indices), 1, true);
    EACH (i, SIZE(n_rows) * SIZE(width))
        Y[i] += table[i];
}
