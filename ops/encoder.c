#include "ops/ops.h"

#define INPUT(name) {name, LOPS_FLOATS, "n_rows, width"}
#define OUTPUT(name, ...) {name, LOPS_FLOATS, "n_rows, n_out", __VA_ARGS__}
#define WEIGHTS(name) {name, LOPS_FLOATS, "n_out, n_pieces, (2*window + 1)*width"}
#define BIAS(name) {name, LOPS_FLOATS, "n_out, n_pieces"}
#define FEATURES(name) {name, LOPS_FLOATS, "n_out"}
#define WINDOW {"window", LOPS_INTEGER, LOPS_DEFAULT(0), .least = "0"}
#define RESIDUAL {"residual", LOPS_FLAG, LOPS_DEFAULT(false)}
#define MASK OUTPUT("mask", .presence = LOPS_OPTIONAL)
#define RULES                                                                                      \
    PIECES_RULES                                                                                   \
    ";"                                                                                            \
    "n_out == width if residual else 1: a residual needs as many outputs as inputs;"               \
    "n_out >= 1: a norm needs at least one output"

OP(encoder_block, .dtypes = LOPS_ALL_FLOATS, .rules = RULES, .backward = "encoder_block_backward",
   .traits = LOPS_CANCELLABLE | LOPS_PRODUCT,
   .doc = "One layer of a maxout window encoder in one pass: seq2col, affine, maxout, layer_norm, "
          "times the dropout mask if there is one, plus X if residual. The mask is a constant. "
          "With for_backward, it also returns what its backward needs. On the CPU a row's result "
          "has the same bits in any batch.",
   LOPS_INPUTS(INPUT("X"), WEIGHTS("W"), BIAS("b"), FEATURES("gain"), FEATURES("shift"), WINDOW,
               RESIDUAL, MASK, OPTIONAL_LENGTHS, NORM_EPS,
               {"for_backward", LOPS_FLAG, LOPS_DEFAULT(false)}),
   LOPS_RESULTS(OUTPUT("Y"), {"which", LOPS_INT32S, "n_rows, n_out", .only_if = "for_backward"},
                OUTPUT("normalized", .only_if = "for_backward"),
                {"inverse_std", LOPS_FLOATS, "n_rows", LOPS_STATE, .only_if = "for_backward"}));

OP(encoder_block_backward, .dtypes = LOPS_ALL_FLOATS, .rules = RULES, .traits = LOPS_CANCELLABLE,
   .doc = "The gradients of encoder_block.",
   LOPS_INPUTS(OUTPUT("dY"), INPUT("X"), WEIGHTS("W"), FEATURES("gain"),
               {"which", LOPS_INT32S, "n_rows, n_out", .least = "0", .most = "n_pieces - 1"},
               OUTPUT("normalized"), {"inverse_std", LOPS_FLOATS, "n_rows", LOPS_STATE}, WINDOW,
               RESIDUAL, MASK, OPTIONAL_LENGTHS),
   LOPS_RESULTS(INPUT("dX"), WEIGHTS("dW"), BIAS("db"), FEATURES("dgain"), FEATURES("dshift")));

OP(winograd_encoder_block, .dtypes = WIDE_FLOATS, .rules = RULES, .traits = LOPS_CANCELLABLE,
   .doc = "encoder_block with a window of 1, for inference, which on the CPU takes half the "
          "multiplications. As in a convolution, each sequence gets `padding` rows of zeros at "
          "either end, and there is a result for every row but the outermost two. Rows are "
          "computed four at a time, so a row gets the rounding errors of neighbours that are up to "
          "16 times its size. On the CPU a sequence has the same bits in any batch.",
   LOPS_INPUTS(INPUT("X"), {"W", LOPS_FLOATS, "n_out, n_pieces, 3*width"}, BIAS("b"),
               FEATURES("gain"), FEATURES("shift"),
               {"lengths", LOPS_LENGTHS, "n_sequences", .total = "n_rows",
                .least = "0 if padding else 2"},
               {"padding", LOPS_INTEGER, LOPS_DEFAULT(1), .least = "0"}, RESIDUAL, NORM_EPS),
   LOPS_RESULTS({"Y", LOPS_FLOATS, "n_rows + 2*(padding - 1)*n_sequences, n_out"}));
