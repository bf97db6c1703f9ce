#include "ops/ops.h"

OP(argmax, .dtypes = LOPS_ALL_FLOATS, .rules = PIECES_RULES,
   .doc = "The position of the maximum along the last axis: that of the first NaN, or else the "
          "first of the equal maxima.",
   LOPS_INPUTS({"X", LOPS_FLOATS, "..., n_pieces"}), LOPS_RESULTS({"which", LOPS_INT32S, "..."}));

OP(maxout, .dtypes = LOPS_ALL_FLOATS, .rules = PIECES_RULES, .backward = "maxout_backward",
   .traits = LOPS_SELECTING,
   .doc = "The maximum along the last axis, and its position as argmax gives it.",
   LOPS_INPUTS({"X", LOPS_FLOATS, "..., n_pieces"}),
   LOPS_RESULTS({"Y", LOPS_FLOATS, "..."}, {"which", LOPS_INT32S, "..."}));

OP(maxout_backward, .dtypes = LOPS_ALL_FLOATS, .rules = PIECES_RULES,
   .traits = LOPS_TOLERATES_RACES,
   .doc = "The gradient of maxout: dY at the piece that won, and 0 at the others.",
   LOPS_INPUTS({"dY", LOPS_FLOATS, "..."},
               {"which", LOPS_INT32S, "...", .least = "0", .most = "n_pieces - 1"},
               {"n_pieces", LOPS_INTEGER}),
   LOPS_RESULTS({"dX", LOPS_FLOATS, "..., n_pieces"}));
