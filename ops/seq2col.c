#include "ops/ops.h"

#define WINDOW {"window", LOPS_INTEGER, .least = "0"}

OP(seq2col, .dtypes = LOPS_ALL_FLOATS, .backward = "seq2col_backward", .traits = LOPS_LINEAR,
   .doc = "Each row beside `window` neighbours on either side, left to right, with zeros past the "
          "ends of its sequence. Without lengths, all rows are one sequence.",
   LOPS_INPUTS({"X", LOPS_FLOATS, "n_rows, width"}, WINDOW, OPTIONAL_LENGTHS),
   LOPS_RESULTS({"Y", LOPS_FLOATS, "n_rows, (2*window + 1)*width"}));

OP(seq2col_backward, .dtypes = LOPS_ALL_FLOATS,
   .doc = "The gradient of seq2col: for each row, the sum over the windows that hold it.",
   LOPS_INPUTS({"dY", LOPS_FLOATS, "n_rows, n_columns"}, WINDOW, OPTIONAL_LENGTHS),
   LOPS_RESULTS({"dX", LOPS_FLOATS, "n_rows, n_columns/(2*window + 1)"}));
