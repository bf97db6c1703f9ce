#include "ops/ops.h"

#define MAX_RANK {"max_rank", LOPS_INTEGER, .least = "0"}
#define THRESHOLD {"threshold", LOPS_REAL, LOPS_DEFAULT(0), .least = "0"}

OP(pivoted_cholesky, WIDE_FLOATS, .traits = LOPS_CANCELLABLE,
   .doc = "H with H @ H.T close to the symmetric, positive semidefinite Q, column by column. Each "
          "pivot is the row with the largest residual, Q[i, i] - H[i] @ H[i], and the lowest wins "
          "a tie. It stops early when the other rows' residuals add up to less than threshold, or "
          "the largest has sunk to rounding level. Columns from rank on are 0, and their pivots "
          "-1. A NaN or an infinity is an error.",
   LOPS_INPUTS({"Q", LOPS_FLOATS, "..., n, n"}, MAX_RANK, THRESHOLD),
   LOPS_RESULTS({"H", LOPS_FLOATS, "..., n, max_rank"}, {"pivots", LOPS_INT64S, "..., max_rank"},
                {"rank", LOPS_INT64S, "..."}));

OP(incomplete_cholesky, WIDE_FLOATS, .traits = LOPS_CANCELLABLE | LOPS_COLLECTIVE,
   .doc = "pivoted_cholesky of the kernel matrix of X's rows, which is never formed. Its entries "
          "are negated where labels differ. The kernels are scikit-learn's: x @ y, (gamma * x @ y "
          "+ coef0)**degree, exp(-gamma * sum((x - y)**2)) and exp(-gamma * sum(abs(x - y))).",
   LOPS_INPUTS({"X", LOPS_FLOATS, "n, width"}, MAX_RANK, {"labels", LOPS_INT64S, "n", OPTIONAL},
               {"kernel", LOPS_CHOICE, LOPS_DEFAULT(2),
                .choices = "linear polynomial rbf laplacian"},
               {"gamma", LOPS_REAL, LOPS_DEFAULT(1), .least = "0"},
               {"coef0", LOPS_REAL, LOPS_DEFAULT(0)},
               {"degree", LOPS_INTEGER, LOPS_DEFAULT(3), .least = "1"}, THRESHOLD),
   LOPS_RESULTS({"H", LOPS_FLOATS, "n, max_rank"}, {"pivots", LOPS_INT64S, "max_rank"},
                {"rank", LOPS_INT64S, ""}));
