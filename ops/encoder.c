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

OP(winograd_training_block, .dtypes = WIDE_FLOATS, .rules = RULES, .traits = LOPS_CANCELLABLE,
   .doc = "encoder_block with a window of 1 and for_backward, by the method of "
          "winograd_encoder_block. Its rounding can part two pieces that tie, and which is "
          "arbitrary if a weight or a bias is not finite. "
          "encoder_block_backward takes the results.",
   LOPS_INPUTS(INPUT("X"), {"W", LOPS_FLOATS, "n_out, n_pieces, 3*width"}, BIAS("b"),
               FEATURES("gain"), FEATURES("shift"), RESIDUAL, MASK, OPTIONAL_LENGTHS, NORM_EPS),
   LOPS_RESULTS(OUTPUT("Y"), {"which", LOPS_INT32S, "n_rows, n_out"}, OUTPUT("normalized"),
                {"inverse_std", LOPS_FLOATS, "n_rows", LOPS_STATE}));

#define LATER .presence = LOPS_OPTIONAL
#define BLOCK_WEIGHTS(name, ...) {name, LOPS_FLOATS, "width, n_pieces, 3*width", __VA_ARGS__}
#define BLOCK_BIAS(name, ...) {name, LOPS_FLOATS, "width, n_pieces", __VA_ARGS__}
#define BLOCK_NORM(name, ...) {name, LOPS_FLOATS, "width", __VA_ARGS__}

OP(maxout_window_encoder, .dtypes = WIDE_FLOATS, .traits = LOPS_CANCELLABLE,
   .rules = PIECES_RULES ";width >= 1: a norm needs at least one output",
   .doc =
       "spaCy's MaxoutWindowEncoder, for inference: one to four residual blocks with a window of "
       "1, each given by its W, b, gain and shift. Each sequence gets a row of zeros at either "
       "end for every block, and the blocks treat those like any rows. The result is that of "
       "winograd_encoder_block with that padding, and then with none for each further block.",
   LOPS_INPUTS(INPUT("X"), {"lengths", LOPS_LENGTHS, "n_sequences", .total = "n_rows"},
               BLOCK_WEIGHTS("W1"), BLOCK_BIAS("b1"), BLOCK_NORM("gain1"), BLOCK_NORM("shift1"),
               BLOCK_WEIGHTS("W2", LATER), BLOCK_BIAS("b2", LATER), BLOCK_NORM("gain2", LATER),
               BLOCK_NORM("shift2", LATER), BLOCK_WEIGHTS("W3", LATER), BLOCK_BIAS("b3", LATER),
               BLOCK_NORM("gain3", LATER), BLOCK_NORM("shift3", LATER), BLOCK_WEIGHTS("W4", LATER),
               BLOCK_BIAS("b4", LATER), BLOCK_NORM("gain4", LATER), BLOCK_NORM("shift4", LATER),
               NORM_EPS),
   LOPS_RESULTS(INPUT("Y")));

#define TABLE(number, ...) {"table" #number, LOPS_FLOATS, "n_rows" #number ", width", __VA_ARGS__}

OP(multi_hash_embed, .dtypes = WIDE_FLOATS, .traits = LOPS_CANCELLABLE,
   .rules = PIECES_RULES ";n_out >= 1: a norm needs at least one output;"
                         "n_tables >= 1: a word needs an id;"
                         "n_tables <= 8: it takes up to eight tables",
   .doc = "spaCy's MultiHashEmbed, for inference. Each column of ids goes through hash_embed, with "
          "a table and a seed of its own. With with_vectors, one more part is vector_W @ "
          "vectors[row], or zeros for the row -1. The parts, side by side, go through "
          "encoder_block. On the CPU each distinct id is multiplied once, and a word's result has "
          "the same bits in any batch.",
   LOPS_INPUTS({"W", LOPS_FLOATS,
                "n_out, n_pieces, (n_tables + 1)*width if with_vectors else n_tables*width"},
               BIAS("b"), FEATURES("gain"), FEATURES("shift"),
               {"ids", LOPS_INT64S, "n_words, n_tables"},
               {"seeds", LOPS_INT32S, "n_tables", .least = "0"}, TABLE(1), TABLE(2, LATER),
               TABLE(3, LATER), TABLE(4, LATER), TABLE(5, LATER), TABLE(6, LATER), TABLE(7, LATER),
               TABLE(8, LATER), {"with_vectors", LOPS_FLAG, LOPS_DEFAULT(false)},
               {"vectors", LOPS_FLOATS, "n_vectors, vector_width", .presence = LOPS_OPTIONAL},
               {"vector_rows", LOPS_INT64S, "n_words", .presence = LOPS_OPTIONAL, .least = "-1",
                .most = "n_vectors - 1"},
               {"vector_W", LOPS_FLOATS, "width, vector_width", .presence = LOPS_OPTIONAL},
               NORM_EPS),
   LOPS_RESULTS({"Y", LOPS_FLOATS, "n_words, n_out"}));
