#include "ops/ops.h"

#define FACTOR(name) {name, LOPS_FLOATS, "n, rank"}
#define EACH_ROW(name) {name, LOPS_FLOATS, "n"}
#define SIDES(name) {name, LOPS_FLOATS, "n, k?"}

OP(capacitance, .dtypes = WIDE_FLOATS, .backward = "capacitance_backward",
   .traits = LOPS_CANCELLABLE | LOPS_COLLECTIVE, .doc = "I + H.T @ diag(d) @ H.",
   LOPS_INPUTS(FACTOR("H"), EACH_ROW("d")), LOPS_RESULTS({"C", LOPS_FLOATS, "rank, rank"}));

OP(capacitance_backward, .dtypes = WIDE_FLOATS, .traits = LOPS_CANCELLABLE,
   .doc = "The gradients of capacitance. Over several processes, each gives its own rows.",
   LOPS_INPUTS({"dC", LOPS_FLOATS, "rank, rank"}, FACTOR("H"), EACH_ROW("d")),
   LOPS_RESULTS(FACTOR("dH"), EACH_ROW("dd")));

OP(woodbury_solve, .dtypes = WIDE_FLOATS, .backward = "woodbury_solve_backward",
   .traits = LOPS_CANCELLABLE | LOPS_COLLECTIVE,
   .doc =
       "X with (diag(diagonal) + H @ H.T) @ X = B, in time linear in the rows. The diagonal must "
       "be positive and H finite. The identity cancels, so it computes in float64 for float32 too.",
   LOPS_INPUTS(FACTOR("H"), EACH_ROW("diagonal"), SIDES("B")), LOPS_RESULTS(SIDES("X")));

OP(woodbury_solve_backward, .dtypes = WIDE_FLOATS, .traits = LOPS_CANCELLABLE | LOPS_COLLECTIVE,
   .doc = "The gradients of woodbury_solve.",
   LOPS_INPUTS(SIDES("dX"), FACTOR("H"), EACH_ROW("diagonal"), SIDES("X")),
   LOPS_RESULTS(FACTOR("dH"), EACH_ROW("ddiagonal"), SIDES("dB")));
