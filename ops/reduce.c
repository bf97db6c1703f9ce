#include "ops/ops.h"

#define ROWS(name) {name, LOPS_FLOATS, "n_rows, width"}
#define POOLED(name) {name, LOPS_FLOATS, "n_sequences, width"}
#define LENGTHS(...) {"lengths", LOPS_LENGTHS, "n_sequences", .total = "n_rows", __VA_ARGS__}
#define N_ROWS {"n_rows", LOPS_INTEGER, .presence = LOPS_OPTIONAL, .least = "0"}
#define N_ROWS_DOC                                                                                 \
    " n_rows is the sum of the lengths; giving it saves reading them to size the result."

OP(reduce_sum, .dtypes = LOPS_ALL_FLOATS, .backward = "reduce_sum_backward", .traits = LOPS_LINEAR,
   .doc = "The sum of each sequence's rows. An empty sequence gives 0.",
   LOPS_INPUTS(ROWS("X"), LENGTHS()), LOPS_RESULTS(POOLED("Y")));

OP(reduce_sum_backward, .dtypes = LOPS_ALL_FLOATS,
   .doc = "The gradient of reduce_sum: each row of dY, repeated over its sequence." N_ROWS_DOC,
   LOPS_INPUTS(POOLED("dY"), LENGTHS(), N_ROWS), LOPS_RESULTS(ROWS("dX")));

OP(reduce_mean, .dtypes = LOPS_ALL_FLOATS, .backward = "reduce_mean_backward",
   .traits = LOPS_LINEAR, .doc = "The mean of each sequence's rows. An empty sequence gives 0.",
   LOPS_INPUTS(ROWS("X"), LENGTHS()), LOPS_RESULTS(POOLED("Y")));

OP(reduce_mean_backward, .dtypes = LOPS_ALL_FLOATS,
   .doc = "The gradient of reduce_mean: each row of dY over its length, repeated over its "
          "sequence." N_ROWS_DOC,
   LOPS_INPUTS(POOLED("dY"), LENGTHS(), N_ROWS), LOPS_RESULTS(ROWS("dX")));

#define MAX_LENGTHS LENGTHS(.least = "0 if allow_empty else 1", .most = INT32_LIMIT)
#define ALLOW_EMPTY {"allow_empty", LOPS_FLAG, LOPS_DEFAULT(false)}

OP(reduce_max, .dtypes = LOPS_ALL_FLOATS, .backward = "reduce_max_backward",
   .traits = LOPS_SELECTING,
   .doc = "The maximum of each sequence's rows, and its row counted from the sequence's start: "
          "that of the first NaN, or else the first of the equal maxima. An empty sequence is an "
          "error, or with allow_empty gives 0 and the row -1.",
   LOPS_INPUTS(ROWS("X"), MAX_LENGTHS, ALLOW_EMPTY),
   LOPS_RESULTS(POOLED("Y"), {"which", LOPS_INT32S, "n_sequences, width"}));

OP(reduce_max_backward, .dtypes = LOPS_ALL_FLOATS, .traits = LOPS_TOLERATES_RACES,
   .doc = "The gradient of reduce_max: dY at the row that won, and 0 at the others." N_ROWS_DOC,
   LOPS_INPUTS(POOLED("dY"), {"which", LOPS_POSITIONS, "n_sequences, width"}, MAX_LENGTHS, N_ROWS,
               ALLOW_EMPTY),
   LOPS_RESULTS(ROWS("dX")));
