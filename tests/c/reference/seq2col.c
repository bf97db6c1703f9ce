#include "tests/c/reference/window.h"

REFERENCE(seq2col) {
    add_windows(t, ARRAY(X), ARRAY(Y), SIZE(width), false);
}

REFERENCE(seq2col_backward) {
    add_windows(t, ARRAY(dX), ARRAY(dY), SIZE(n_columns) / (2 * SIZE(window) + 1), true);
}
