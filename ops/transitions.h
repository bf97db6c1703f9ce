/* The arguments that the decoders and the oracles have in common. */
#ifndef OPS_TRANSITIONS_H
#define OPS_TRANSITIONS_H

#include "ops/ops.h"

#define EACH_MOVE(name, ...) {name, LOPS_INT32S, "n_moves", __VA_ARGS__}
#define EACH_TOKEN(name, ...) {name, LOPS_INT32S, "n_rows", __VA_ARGS__}

#define UPPER_LAYERS                                                                               \
    {"b", LOPS_FLOATS, "n_hidden, n_pieces"},                                                      \
        {"padding", LOPS_FLOATS, "n_features, n_hidden, n_pieces"},                                \
        {"move_W", LOPS_FLOATS, "n_moves, n_hidden"}, {"move_b", LOPS_FLOATS, "n_moves"}
#define PARSE_KINDS EACH_MOVE("kinds", .least = "0", .most = "6")
#define ENTITY_KINDS EACH_MOVE("kinds", .least = "0", .most = "5")
#define MOVE_LABELS EACH_MOVE("labels", .least = "0")
#define UNSEEN EACH_MOVE("unseen", OPTIONAL, .least = "0", .most = "1")
#define SENTENCE_STARTS EACH_TOKEN("sentence_starts", OPTIONAL, .least = "-1", .most = "1")
#define ENTITY_PRESETS                                                                             \
    EACH_TOKEN("is_space", OPTIONAL, .least = "0", .most = "1"),                                   \
        EACH_TOKEN("preset_iob", OPTIONAL, .least = "0", .most = "3"),                             \
        EACH_TOKEN("preset_types", OPTIONAL, .least = "0")

#define NETWORK_RULES                                                                              \
    PIECES_RULES                                                                                   \
    ";(n_features - 1)*(n_features - 2)*(n_features - 3)*(n_features - 6)*(n_features - 8)"        \
    "*(n_features - 13) == 0: a feature template has 1, 2, 3, 6, 8 or 13 tokens;"                  \
    "n_rows <= " INT32_LIMIT ": positions must fit in int32;"                                      \
    "n_moves <= " INT32_LIMIT ": moves must fit in int32"

#endif
