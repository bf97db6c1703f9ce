#include "ops/ops.h"

#define ROWS(name) {name, LOPS_FLOATS, "..., width"}
#define FEATURES(name) {name, LOPS_FLOATS, "width"}

OP(layer_norm, .dtypes = LOPS_ALL_FLOATS, .backward = "layer_norm_backward",
   .doc = "(x - mean) / sqrt(variance + eps) * gain + shift, along the last axis.",
   LOPS_INPUTS(ROWS("X"), FEATURES("gain"), FEATURES("shift"), NORM_EPS), LOPS_RESULTS(ROWS("Y")));

OP(layer_norm_backward, .dtypes = LOPS_ALL_FLOATS, .doc = "The gradients of layer_norm.",
   LOPS_INPUTS(ROWS("dY"), ROWS("X"), FEATURES("gain"), NORM_EPS),
   LOPS_RESULTS(ROWS("dX"), FEATURES("dgain"), FEATURES("dshift")));
