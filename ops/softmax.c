#include "ops/ops.h"

#define ROWS(name) {name, LOPS_FLOATS, "n_rows, width"}
#define LENGTHS {"lengths", LOPS_LENGTHS, "n_sequences", .total = "n_rows"}

OP(ragged_softmax, .dtypes = LOPS_ALL_FLOATS, .backward = "ragged_softmax_backward",
   .doc = "The softmax down each column, over the rows of one sequence. -inf gives 0, also where "
          "the whole sequence is -inf. NaN or +inf makes its column NaN in that sequence.",
   LOPS_INPUTS(ROWS("X"), LENGTHS), LOPS_RESULTS(ROWS("Y")));

OP(ragged_softmax_backward, .dtypes = LOPS_ALL_FLOATS, .doc = "The gradient of ragged_softmax.",
   LOPS_INPUTS(ROWS("dY"), ROWS("Y"), LENGTHS), LOPS_RESULTS(ROWS("dX")));
