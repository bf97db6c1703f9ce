#include "ops/ops.h"

/* There are no batch axes, since a result depends on its place in the whole. */
#define RATE {"rate", LOPS_REAL, .least = "0", .most = "1"}
#define SEED {"seed", LOPS_INTEGER, .least = "0"}

OP(dropout, .dtypes = LOPS_ALL_FLOATS, .backward = "dropout_backward", .traits = LOPS_LINEAR,
   .doc = "Each element becomes 0 with the probability rate, and the others are divided by 1 - "
          "rate. Which ones depends only on the seed and the element's place in row-major order, "
          "on every device. Give each call a new seed.",
   LOPS_INPUTS({"X", LOPS_FLOATS, "n_rows, width?"}, RATE, SEED),
   LOPS_RESULTS({"Y", LOPS_FLOATS, "n_rows, width?", .in_place = "X"}));

OP(dropout_backward, .dtypes = LOPS_ALL_FLOATS,
   .doc = "The gradient of dropout, which drops the same elements.",
   LOPS_INPUTS({"dY", LOPS_FLOATS, "n_rows, width?"}, RATE, SEED),
   LOPS_RESULTS({"dX", LOPS_FLOATS, "n_rows, width?", .in_place = "dY"}));
