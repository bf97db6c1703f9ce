#include "ops/transitions.h"

#define GOLD_LABELS EACH_TOKEN("gold_labels", .least = "0")
#define ADDED {"added", LOPS_FLOATS, "n_vectors, n_features, n_hidden, n_pieces"}
#define MASK {"mask", LOPS_FLOATS, "n_steps, n_hidden"}
#define ROWS EACH_TOKEN("rows", .least = "0", .most = "n_vectors - 1")
#define LENGTHS {"lengths", LOPS_LENGTHS, "n_sequences", .total = "n_rows"}
#define SKIPS {"skips", LOPS_INT32S, "n_sequences", .least = "0"}
#define N_ROUNDS {"n_rounds", LOPS_INTEGER, .least = "0"}
#define SEQUENCES {"sequences", LOPS_INT32S, "n_steps"}
#define FEATURES {"features", LOPS_INT32S, "n_steps, n_features"}
#define COSTS {"costs", LOPS_INT32S, "n_steps, n_moves"}
#define DSCORES {"dscores", LOPS_FLOATS, "n_steps, n_moves"}
#define HIDDEN {"hidden", LOPS_FLOATS, "n_steps, n_hidden"}
#define WHICH {"which", LOPS_INT32S, "n_steps, n_hidden"}
#define VECTORS(name) {name, LOPS_FLOATS, "n_vectors, width"}
#define FRONTS {"fronts", LOPS_INT32S, "7*n_rows", .only_if = "with_fronts"}

/* All that follows the first layer's weights. */
#define WALKS HIDDEN_BIAS, PADDING, MOVE_WEIGHTS, MOVE_BIAS, MASK, ROWS, LENGTHS, SKIPS, N_ROUNDS
#define PARSES                                                                                     \
    WALKS, PARSE_KINDS, MOVE_LABELS, EACH_TOKEN("gold_heads", .least = "-1"), GOLD_LABELS,         \
        EACH_TOKEN("gold_starts", .least = "-1", .most = "1"), UNSEEN, SENTENCE_STARTS, {          \
        "with_fronts", LOPS_FLAG, LOPS_DEFAULT(false)                                              \
    }
#define ENTITIES                                                                                   \
    WALKS, ENTITY_KINDS, MOVE_LABELS, EACH_TOKEN("gold_kinds", .least = "0", .most = "5"),         \
        GOLD_LABELS, UNSEEN, SENTENCE_STARTS, IS_SPACE, PRESET_IOB, PRESET_TYPES,                  \
        {"negatives", LOPS_INT32S, "n_negatives, 3", .presence = LOPS_OPTIONAL, .least = "0"}
#define RULES NETWORK_RULES ";n_sequences <= " INT32_LIMIT ": sequences must fit in int32"

OP(arc_eager_explore, .dtypes = WIDE_FLOATS, .rules = RULES, .traits = LOPS_CANCELLABLE,
   .doc = "One training pass of the parser of arc_eager_decode. A move costs the gold arcs that it "
          "puts out of reach, and 1 for a wrong label or break. In gold_heads a root is its own "
          "head and -1 is unknown, and gold_starts is 1, -1 or 0 for yes, no or unknown. Each "
          "sequence first makes up to skips of the oracle's moves: the first of the cheapest, "
          "while that costs at most 0. Then, for n_rounds or until mask has no more rows, each "
          "unfinished sequence in turn makes the model's move. Token i adds added[rows[i], f] as "
          "feature f, one piece means relu, and the step's row of mask multiplies the hidden "
          "layer. A step's results are its sequence, or -1 if it was not taken; the rows of its "
          "features; each move's cost, 2147483647 if invalid; and dscores, the softmax of all "
          "scores minus that of the cheapest moves, or 0 if those cost more than 1. There an "
          "unseen move has the round's lowest score. fronts has seven places a token: the front of "
          "the buffer, or -1, at the start and after each skipped move, and then -2. It is an "
          "error if a gold head is beyond its sequence, if gold heads form a cycle, or if a step "
          "has a score or a piece of its hidden layer that is not finite.",
   LOPS_INPUTS(ADDED, PARSES), LOPS_RESULTS(SEQUENCES, FEATURES, COSTS, DSCORES, FRONTS));

OP(biluo_explore, .dtypes = WIDE_FLOATS, .rules = RULES, .traits = LOPS_CANCELLABLE,
   .doc = "What arc_eager_explore does, for the system of biluo_decode. gold_kinds and gold_labels "
          "give each token's right move, with the kind 0 if it is unknown. A move costs 1 if it "
          "opens a false entity or spoils a true one, and 1 more if it makes one of negatives, "
          "each a first row, a last row and a label. It is an error if a known gold move cannot "
          "follow the one before it.",
   LOPS_INPUTS(ADDED, ENTITIES), LOPS_RESULTS(SEQUENCES, FEATURES, COSTS, DSCORES));

OP(arc_eager_learn, .dtypes = WIDE_FLOATS, .rules = RULES, .traits = LOPS_CANCELLABLE,
   .doc = "arc_eager_explore, where added[i, f] is W[f] @ X[i]. The CPU computes that once a step "
          "reads it, or ahead for the features that nearly every token takes its turn as. It also "
          "gives what a backward needs: each step's hidden layer, after the mask, and which piece "
          "won, or -1 where a relu's input is negative. Both are 0 for a step that was not taken.",
   LOPS_INPUTS(VECTORS("X"), FEATURE_WEIGHTS, PARSES),
   LOPS_RESULTS(SEQUENCES, FEATURES, COSTS, DSCORES, HIDDEN, WHICH, FRONTS));

OP(biluo_learn, .dtypes = WIDE_FLOATS, .rules = RULES, .traits = LOPS_CANCELLABLE,
   .doc = "What arc_eager_learn does, for the system of biluo_explore.",
   LOPS_INPUTS(VECTORS("X"), FEATURE_WEIGHTS, ENTITIES),
   LOPS_RESULTS(SEQUENCES, FEATURES, COSTS, DSCORES, HIDDEN, WHICH));

#define FLAT_WEIGHTS(name) {name, LOPS_FLOATS, "n_features, n_out, width"}

OP(feature_gradients, .dtypes = WIDE_FLOATS, .traits = LOPS_CANCELLABLE,
   .rules = "n_features <= 13: a feature template has up to 13 tokens",
   .doc = "The gradients of the first layer of arc_eager_learn and biluo_learn, with its pieces "
          "side by side. There Y[s] is b plus, for each feature f, W[f] @ X[features[s, f]], or "
          "padding[f] for the row -1. On the CPU only the rows that were read are multiplied.",
   LOPS_INPUTS({"dY", LOPS_FLOATS, "n_steps, n_out"}, VECTORS("X"), FLAT_WEIGHTS("W"),
               {"features", LOPS_INT32S, "n_steps, n_features", .least = "-1",
                .most = "n_vectors - 1"}),
   LOPS_RESULTS(VECTORS("dX"), FLAT_WEIGHTS("dW"), {"db", LOPS_FLOATS, "n_out"},
                {"dpadding", LOPS_FLOATS, "n_features, n_out"}));
