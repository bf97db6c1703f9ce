#include "tests/c/reference/window.h"

SHAPES("n_rows=20 window=1 width~1v", "n_rows=20 window=0 n_columns~1v",
       "n_rows=300 n_sequences=1 window=64 n_columns=129", /* more copies of a row than SUM_BLOCK */
       "n_rows=300 n_sequences=1 window=128 n_columns=257", /* and than the GPU's */
       "n_rows=200 n_sequences=9 window=1 width=96",        /* en_core_web_sm */
       "n_rows=200 n_sequences=9 window=1 n_columns=288");

REFERENCE(seq2col, .error = {.roundings = 0}) {
    add_windows(t, SIZE(window), ARRAY(X), ARRAY(Y), SIZE(width), false);
}

REFERENCE(seq2col_backward, .error = {.roundings = 8, .sums = "dX: 2*window + 1"},
          .range = PLAIN_SUMS) {
    add_windows(t, SIZE(window), ARRAY(dX), ARRAY(dY), SIZE(n_columns) / (2 * SIZE(window) + 1),
                true);
}
