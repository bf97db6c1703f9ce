#include "ops/ops.h"

#define TABLE(name, ...) {name, LOPS_FLOATS, "n_rows, width", __VA_ARGS__}
#define BAGS                                                                                       \
    {"indices",    LOPS_INT64S,          "n_bags, bag_size",                                       \
     .least = "0", .most = "n_rows - 1", LOPS_PADDED_BY("padding_index")}
#define PADDING_INDEX {"padding_index", LOPS_INTEGER, .presence = LOPS_OPTIONAL}

OP(gather_add, .dtypes = LOPS_ALL_FLOATS, .backward = "gather_add_backward",
   .traits = LOPS_TOLERATES_RACES | LOPS_LINEAR,
   .doc = "For each row of indices, the sum of those rows of the table. An index equal to "
          "padding_index, which may be any integer, adds nothing and gets no gradient.",
   LOPS_INPUTS(TABLE("table"), BAGS, PADDING_INDEX),
   LOPS_RESULTS({"Y", LOPS_FLOATS, "n_bags, width"}));

OP(gather_add_backward, .dtypes = LOPS_ALL_FLOATS, .traits = LOPS_TOLERATES_RACES,
   .doc = "The gradient of gather_add for a table of n_rows rows.",
   LOPS_INPUTS({"dY", LOPS_FLOATS, "n_bags, width"}, BAGS, {"n_rows", LOPS_INTEGER, .least = "0"},
               PADDING_INDEX),
   LOPS_RESULTS(TABLE("dtable")));

OP(scatter_add, .dtypes = LOPS_ALL_FLOATS, .traits = LOPS_TOLERATES_RACES,
   .doc = "The table plus each row of values at the row that its index names. Repeated indices add "
          "up, and the index -1 is skipped. In place, only the named rows are touched.",
   LOPS_INPUTS(TABLE("table"),
               {"indices", LOPS_INT64S, "n_values", .least = "-1", .most = "n_rows - 1"},
               {"values", LOPS_FLOATS, "n_values, width"}),
   LOPS_RESULTS(TABLE("Y", .in_place = "table")));

#define IDS {"ids", LOPS_INT64S, "..."}
#define SEED {"seed", LOPS_INTEGER, LOPS_DEFAULT(0), .least = "0", .most = "4294967295"}
#define HAS_ROWS "n_rows >= 1: the table needs a row"

OP(hash_embed, .dtypes = LOPS_ALL_FLOATS, .rules = HAS_ROWS, .backward = "hash_embed_backward",
   .traits = LOPS_LINEAR,
   .doc = "For each id, the sum of the four rows of the table that it hashes to, as in thinc's "
          "HashEmbed. An id is any 64 bits.",
   LOPS_INPUTS(TABLE("table"), IDS, SEED), LOPS_RESULTS({"Y", LOPS_FLOATS, "..., width"}));

OP(hash_embed_backward, .dtypes = LOPS_ALL_FLOATS, .rules = HAS_ROWS,
   .doc = "The gradient of hash_embed for a table of n_rows rows.",
   LOPS_INPUTS({"dY", LOPS_FLOATS, "..., width"}, IDS, {"n_rows", LOPS_INTEGER}, SEED),
   LOPS_RESULTS(TABLE("dtable")));

OP(hash_rows, .dtypes = LOPS_ALL_FLOATS, .rules = HAS_ROWS,
   .doc = "The four rows of the table that hash_embed adds for each id. Only the table's shape "
          "matters.",
   LOPS_INPUTS(TABLE("table"), IDS, SEED), LOPS_RESULTS({"rows", LOPS_INT64S, "..., 4"}));
