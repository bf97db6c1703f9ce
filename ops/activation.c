#include "ops/ops.h"

OP(relu, .dtypes = LOPS_ALL_FLOATS, .backward = "relu_backward", .traits = LOPS_SELECTING,
   .doc = "max(x, 0) for each element.", LOPS_INPUTS({"X", LOPS_FLOATS, "..."}),
   LOPS_RESULTS({"Y", LOPS_FLOATS, "...", .in_place = "X"}));

OP(relu_backward, .dtypes = LOPS_ALL_FLOATS,
   .doc = "The gradient of relu: 0 where Y is 0 or less, and dY elsewhere.",
   LOPS_INPUTS({"dY", LOPS_FLOATS, "..."}, {"Y", LOPS_FLOATS, "..."}),
   LOPS_RESULTS({"dX", LOPS_FLOATS, "...", .in_place = "dY"}));

#define THRESHOLD {"threshold", LOPS_REAL, LOPS_DEFAULT(20)}

OP(mish, .dtypes = LOPS_ALL_FLOATS, .backward = "mish_backward",
   .doc = "x * tanh(log(1 + exp(x))) for each element, and x itself from the threshold on.",
   LOPS_INPUTS({"X", LOPS_FLOATS, "..."}, THRESHOLD),
   LOPS_RESULTS({"Y", LOPS_FLOATS, "...", .in_place = "X"}));

OP(mish_backward, .dtypes = LOPS_ALL_FLOATS, .doc = "The gradient of mish.",
   LOPS_INPUTS({"dY", LOPS_FLOATS, "..."}, {"X", LOPS_FLOATS, "..."}, THRESHOLD),
   LOPS_RESULTS({"dX", LOPS_FLOATS, "...", .in_place = "dY"}));
