#include "ops/ops.h"

#define MAX_RANK {"max_rank", LOPS_INTEGER, .least = "0"}
#define THRESHOLD {"threshold", LOPS_REAL, LOPS_DEFAULT(0), .least = "0"}
#define PIVOTING(preset) {"pivoting", LOPS_CHOICE, LOPS_DEFAULT(preset), .choices = "greedy random"}
#define SEED {"seed", LOPS_INTEGER, LOPS_DEFAULT(0), .least = "0"}

OP(pivoted_cholesky, .dtypes = WIDE_FLOATS, .traits = LOPS_CANCELLABLE,
   .doc =
       "H with H @ H.T close to the symmetric, positive semidefinite Q, column by column. A row's "
       "residual is Q[i, i] - H[i] @ H[i]. A greedy pivot is the row with the largest, and the "
       "lowest wins a tie. A random pivot is drawn in proportion to its residual, which "
       "usually approximates better. It stops early when the other rows' residuals add up to "
       "less than threshold, or each has sunk to the rounding level of its own diagonal entry. "
       "Columns from rank on are 0, and their pivots -1. Only the lower triangle of Q is read. A "
       "NaN or an infinity there is an error, and so is a residual that is clearly negative.",
   LOPS_INPUTS({"Q", LOPS_FLOATS, "..., n, n"}, MAX_RANK, THRESHOLD, PIVOTING(0), SEED),
   LOPS_RESULTS({"H", LOPS_FLOATS, "..., n, max_rank"}, {"pivots", LOPS_INT64S, "..., max_rank"},
                {"rank", LOPS_INT64S, "..."}));

OP(incomplete_cholesky, .dtypes = WIDE_FLOATS, .traits = LOPS_CANCELLABLE | LOPS_COLLECTIVE,
   .doc = "pivoted_cholesky of kernel_matrix(X, X), which is never formed. Its entries are negated "
          "where labels differ. Pivots are random by default. gamma is 1 by default, and not 1 / "
          "width as in scikit-learn.",
   LOPS_INPUTS({"X", LOPS_FLOATS, "n, width"}, MAX_RANK,
               {"labels", LOPS_INT64S, "n", .presence = LOPS_OPTIONAL}, KERNEL, GAMMA, COEF0,
               DEGREE, THRESHOLD, PIVOTING(1), SEED),
   LOPS_RESULTS({"H", LOPS_FLOATS, "n, max_rank"}, {"pivots", LOPS_INT64S, "max_rank"},
                {"rank", LOPS_INT64S, ""}));
