/* The arguments that the decoders and the oracles have in common. */
#ifndef OPS_TRANSITIONS_H
#define OPS_TRANSITIONS_H

#include "ops/ops.h"

#define EACH_MOVE(name, ...) {name, LOPS_INT32S, "n_moves", __VA_ARGS__}
#define EACH_TOKEN(name, ...) {name, LOPS_INT32S, "n_rows", __VA_ARGS__}

#define FEATURE_WEIGHTS {"W", LOPS_FLOATS, "n_features, n_hidden, n_pieces, width"}
#define HIDDEN_BIAS {"b", LOPS_FLOATS, "n_hidden, n_pieces"}
#define PADDING {"padding", LOPS_FLOATS, "n_features, n_hidden, n_pieces"}
#define MOVE_WEIGHTS {"move_W", LOPS_FLOATS, "n_moves, n_hidden"}
#define MOVE_BIAS {"move_b", LOPS_FLOATS, "n_moves"}
#define PARSE_KINDS EACH_MOVE("kinds", .least = "0", .most = "6")
#define ENTITY_KINDS EACH_MOVE("kinds", .least = "0", .most = "5")
#define MOVE_LABELS EACH_MOVE("labels", .least = "0")
#define UNSEEN EACH_MOVE("unseen", .presence = LOPS_OPTIONAL, .least = "0", .most = "1")
#define SENTENCE_STARTS                                                                            \
    EACH_TOKEN("sentence_starts", .presence = LOPS_OPTIONAL, .least = "-1", .most = "1")
#define IS_SPACE EACH_TOKEN("is_space", .presence = LOPS_OPTIONAL, .least = "0", .most = "1")
#define PRESET_IOB EACH_TOKEN("preset_iob", .presence = LOPS_OPTIONAL, .least = "0", .most = "3")
#define PRESET_TYPES EACH_TOKEN("preset_types", .presence = LOPS_OPTIONAL, .least = "0")

#define NETWORK_RULES                                                                              \
    PIECES_RULES                                                                                   \
    ";(n_features - 1)*(n_features - 2)*(n_features - 3)*(n_features - 6)*(n_features - 8)"        \
    "*(n_features - 13) == 0: a feature template has 1, 2, 3, 6, 8 or 13 tokens;"                  \
    "n_rows <= " INT32_LIMIT ": positions must fit in int32;"                                      \
    "n_moves <= " INT32_LIMIT ": moves must fit in int32"

#endif
