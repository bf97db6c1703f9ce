#include "ops/transitions.h"

#define TOKENS {"X", LOPS_FLOATS, "n_rows, width"}

OP(arc_eager_decode, .dtypes = WIDE_FLOATS, .rules = NETWORK_RULES, .traits = LOPS_CANCELLABLE,
   .doc = "Greedy dependency parsing of each sequence of X, by spaCy's arc-eager system. A state's "
          "hidden layer is the maxout of b plus, for each feature f, W[f] @ X[its token], or "
          "padding[f] if it has none. The valid move with the highest move_W @ hidden + move_b is "
          "made, the first on a tie, and an unseen one only if no other is valid. The kinds are 0 "
          "shift, 1 reduce, 2 left arc, 3 right arc, 4 sentence break, and 5 and 6 for left and "
          "right arcs between neighbours only. sentence_starts is 1 where one must start and -1 "
          "where none may. heads counts from the start of the sequence, arcs has the move that "
          "attached each token, and both are -1 for a root. A state with several valid, seen moves "
          "is scored, and it is an error if a piece of its hidden layer or one of those scores is "
          "not finite.",
   LOPS_INPUTS(TOKENS, FEATURE_WEIGHTS, HIDDEN_BIAS, PADDING, MOVE_WEIGHTS, MOVE_BIAS, PARSE_KINDS,
               OPTIONAL_LENGTHS, UNSEEN, SENTENCE_STARTS),
   LOPS_RESULTS(EACH_TOKEN("heads"), EACH_TOKEN("arcs")));

OP(biluo_decode, .dtypes = WIDE_FLOATS, .rules = NETWORK_RULES, .traits = LOPS_CANCELLABLE,
   .doc = "Greedy entity recognition in each sequence of X, by spaCy's BILUO system, with moves "
          "scored as in arc_eager_decode. The kinds are 0 never valid, 1 begin, 2 in, 3 last, 4 "
          "unit and 5 out, and the label 0 means none. An iob is 0 for unknown, 1 inside, 2 "
          "outside and 3 at an entity's start. Preset entities are kept, and a preset start with "
          "no label bars its token from entities. No other entity starts on whitespace or crosses "
          "a sentence start of 1. Where no move is valid, the rest of the sequence keeps its "
          "presets, and a preset inside that continues nothing starts an entity. probabilities "
          "has, for each token, the softmax of its move among the valid ones.",
   LOPS_INPUTS(TOKENS, FEATURE_WEIGHTS, HIDDEN_BIAS, PADDING, MOVE_WEIGHTS, MOVE_BIAS, ENTITY_KINDS,
               MOVE_LABELS, OPTIONAL_LENGTHS, UNSEEN, SENTENCE_STARTS, IS_SPACE, PRESET_IOB,
               PRESET_TYPES, {"with_probabilities", LOPS_FLAG, LOPS_DEFAULT(false)}),
   LOPS_RESULTS(EACH_TOKEN("iob"), EACH_TOKEN("types"),
                {"probabilities", LOPS_FLOATS, "n_rows", .only_if = "with_probabilities"}));
