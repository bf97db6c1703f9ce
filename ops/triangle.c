#include "ops/ops.h"

#define UNPACKED(name) {name, LOPS_FLOATS, "..., n, n"}
#define PACKED(name) {name, LOPS_FLOATS, "..., n*(n + 1)/2"}
#define ORDER {"n", LOPS_INTEGER, .least = "0"}

OP(pack_triangle, .dtypes = LOPS_ALL_FLOATS, .backward = "pack_triangle_backward",
   .traits = LOPS_LINEAR, .doc = "The lower triangle, row by row.", LOPS_INPUTS(UNPACKED("L")),
   LOPS_RESULTS(PACKED("flat")));

OP(pack_triangle_backward, .dtypes = LOPS_ALL_FLOATS,
   .doc = "The gradient of pack_triangle, which is unpack_triangle.",
   LOPS_INPUTS(PACKED("dflat"), ORDER), LOPS_RESULTS(UNPACKED("dL")));

OP(unpack_triangle, .dtypes = LOPS_ALL_FLOATS, .backward = "unpack_triangle_backward",
   .traits = LOPS_LINEAR,
   .doc = "The lower triangular matrix whose rows pack_triangle laid end to end.",
   LOPS_INPUTS(PACKED("flat"), ORDER), LOPS_RESULTS(UNPACKED("L")));

OP(unpack_triangle_backward, .dtypes = LOPS_ALL_FLOATS,
   .doc = "The gradient of unpack_triangle, which is pack_triangle.", LOPS_INPUTS(UNPACKED("dL")),
   LOPS_RESULTS(PACKED("dflat")));
