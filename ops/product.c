#include "ops/ops.h"

#define LEFT(name) {name, LOPS_FLOATS, "K if trans_a else M, M if trans_a else K"}
#define RIGHT(name) {name, LOPS_FLOATS, "N if trans_b else K, K if trans_b else N"}
#define TRANS_A {"trans_a", LOPS_FLAG, LOPS_DEFAULT(false)}
#define TRANS_B {"trans_b", LOPS_FLAG, LOPS_DEFAULT(false)}

OP(gemm, .dtypes = LOPS_ALL_FLOATS, .backward = "gemm_backward",
   .traits = LOPS_CANCELLABLE | LOPS_PRODUCT,
   .doc = "The matrix product of A and B, either of them transposed first.",
   LOPS_INPUTS(LEFT("A"), RIGHT("B"), TRANS_A, TRANS_B), LOPS_RESULTS({"Y", LOPS_FLOATS, "M, N"}));

OP(gemm_backward, .dtypes = LOPS_ALL_FLOATS, .traits = LOPS_CANCELLABLE,
   .doc = "The gradients of gemm.",
   LOPS_INPUTS({"dY", LOPS_FLOATS, "M, N"}, LEFT("A"), RIGHT("B"), TRANS_A, TRANS_B),
   LOPS_RESULTS(LEFT("dA"), RIGHT("dB")));

OP(affine, .dtypes = LOPS_ALL_FLOATS, .backward = "affine_backward",
   .traits = LOPS_CANCELLABLE | LOPS_PRODUCT | LOPS_FOLDS | LOPS_PER_ITEM,
   .doc = "X @ W.T + b. On the CPU a row's result has the same bits in any batch.",
   LOPS_INPUTS({"X", LOPS_FLOATS, "..., n_rows?, n_in"}, {"W", LOPS_FLOATS, "n_out, n_in"},
               {"b", LOPS_FLOATS, "n_out", .presence = LOPS_OPTIONAL}),
   LOPS_RESULTS({"Y", LOPS_FLOATS, "..., n_rows?, n_out"}));

OP(affine_backward, .dtypes = LOPS_ALL_FLOATS,
   .traits = LOPS_CANCELLABLE | LOPS_FOLDS | LOPS_PER_ITEM, .doc = "The gradients of affine.",
   LOPS_INPUTS({"dY", LOPS_FLOATS, "..., n_rows?, n_out"}, {"X", LOPS_FLOATS, "..., n_rows?, n_in"},
               {"W", LOPS_FLOATS, "n_out, n_in"}),
   LOPS_RESULTS({"dX", LOPS_FLOATS, "..., n_rows?, n_in"}, {"dW", LOPS_FLOATS, "n_out, n_in"},
                {"db", LOPS_FLOATS, "n_out"}));
