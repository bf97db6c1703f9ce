#include "ops/ops.h"

#define SQUARE(name, ...) {name, LOPS_FLOATS, "..., n, n", __VA_ARGS__}
#define SIDES(name, ...) {name, LOPS_FLOATS, "..., n, k?", __VA_ARGS__}
#define BROADCAST_SQUARE(name) {name, LOPS_FLOATS, "...?, n, n"}
#define BROADCAST_SIDES(name, ...) {name, LOPS_FLOATS, "...?, n, k?", __VA_ARGS__}
#define TRAITS (LOPS_CANCELLABLE | LOPS_SENSITIVE)
#define SOLVE_GRADIENTS_DOC                                                                        \
    " dB has the shape of X: sum it over the axes along which B was broadcast. Where a vector B "  \
    "met a batch, give dX, X and B a last axis of 1."
#define UPPER {"upper", LOPS_FLAG, LOPS_DEFAULT(false)}
#define TRANSPOSE {"transpose", LOPS_FLAG, LOPS_DEFAULT(false)}
#define SYMMETRIC {"symmetric", LOPS_FLAG, LOPS_DEFAULT(true), .is_own = true}

OP(cholesky, .dtypes = LOPS_ALL_FLOATS, .backward = "cholesky_backward",
   .traits = TRAITS | LOPS_MAY_FAIL,
   .doc = "The lower triangle L with A = L @ L.T, or with upper the upper one with A = L.T @ L. "
          "Only that triangle of A is read. It is an error if a matrix is not positive definite, "
          "as one with a NaN or an infinity is not.",
   LOPS_INPUTS(SQUARE("A"), UPPER), LOPS_RESULTS(SQUARE("L", .in_place = "A")));

OP(cholesky_backward, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS,
   .doc = "The gradient of cholesky: symmetric, as in PyTorch, or else as in GPy, with the whole "
          "of it in the triangle that was read.",
   LOPS_INPUTS(SQUARE("dL", LOPS_STRIDED), SQUARE("L"), UPPER, SYMMETRIC),
   LOPS_RESULTS(SQUARE("dA")));

OP(try_cholesky, .dtypes = LOPS_ALL_FLOATS, .backward = "try_cholesky_backward", .traits = TRAITS,
   .doc = "cholesky that never fails on values. A matrix that is not positive definite is tried "
          "again up to `tries` times, with jitter * mean(diagonal) * 10**k added to its diagonal "
          "for k = 0, 1, ...; added is the last amount. info is 0, or the order of the leading "
          "minor that still fails, and then the factor is NaN.",
   LOPS_INPUTS(SQUARE("A", LOPS_STRIDED), UPPER,
               {"tries", LOPS_INTEGER, LOPS_DEFAULT(0), .least = "0"},
               {"jitter", LOPS_REAL, LOPS_DEFAULT(1e-6), .least = "0"}),
   LOPS_RESULTS(SQUARE("L"), {"info", LOPS_INT32S, "..."},
                {"added", LOPS_FLOATS, "...", LOPS_STATE}));

OP(try_cholesky_backward, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS,
   .doc = "The gradient of try_cholesky, with added as a constant. It is 0 for a matrix whose "
          "factor is NaN.",
   LOPS_INPUTS(SQUARE("dL", LOPS_STRIDED), SQUARE("L"), UPPER, SYMMETRIC),
   LOPS_RESULTS(SQUARE("dA")));

OP(triangular_solve, .dtypes = LOPS_ALL_FLOATS, .backward = "triangular_solve_backward",
   .traits = TRAITS | LOPS_FOLDS,
   .doc = "X with T @ X = B, or with transpose T.T @ X = B. Only the lower triangle of T is read, "
          "or the upper. A zero on its diagonal is an error.",
   LOPS_INPUTS(BROADCAST_SQUARE("T"), BROADCAST_SIDES("B", LOPS_STRIDED), UPPER, TRANSPOSE),
   LOPS_RESULTS(SIDES("X", LOPS_STRIDED)));

OP(triangular_solve_backward, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS | LOPS_FOLDS,
   .doc = "The gradients of triangular_solve." SOLVE_GRADIENTS_DOC,
   LOPS_INPUTS(SIDES("dX"), BROADCAST_SQUARE("T"), SIDES("X"), UPPER, TRANSPOSE),
   LOPS_RESULTS(BROADCAST_SQUARE("dT"), SIDES("dB")));

OP(cholesky_solve, .dtypes = LOPS_ALL_FLOATS, .backward = "cholesky_solve_backward",
   .traits = TRAITS | LOPS_FOLDS,
   .doc = "X with A @ X = B, given cholesky's factor of A. A zero on its diagonal is an error.",
   LOPS_INPUTS(BROADCAST_SQUARE("L"), BROADCAST_SIDES("B", LOPS_STRIDED), UPPER),
   LOPS_RESULTS(SIDES("X", LOPS_STRIDED)));

OP(cholesky_solve_backward, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS | LOPS_FOLDS,
   .doc = "The gradients of cholesky_solve." SOLVE_GRADIENTS_DOC,
   LOPS_INPUTS(SIDES("dX"), BROADCAST_SQUARE("L"), BROADCAST_SIDES("B"), SIDES("X"), UPPER),
   LOPS_RESULTS(BROADCAST_SQUARE("dL"), SIDES("dB")));

OP(triangular_inverse, .dtypes = LOPS_ALL_FLOATS, .backward = "triangular_inverse_backward",
   .traits = TRAITS,
   .doc = "The inverse of the lower triangle of T, or of the upper, or with transpose the "
          "transpose of that. A zero on the diagonal is an error.",
   LOPS_INPUTS(SQUARE("T"), UPPER, TRANSPOSE), LOPS_RESULTS(SQUARE("Y")));

OP(triangular_inverse_backward, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS,
   .doc = "The gradient of triangular_inverse.",
   LOPS_INPUTS(SQUARE("dY"), SQUARE("T"), UPPER, TRANSPOSE), LOPS_RESULTS(SQUARE("dT")));

OP(cholesky_inverse, .dtypes = LOPS_ALL_FLOATS, .backward = "cholesky_inverse_backward",
   .traits = TRAITS,
   .doc = "The inverse of A, whole and exactly symmetric, given cholesky's factor of A. A zero on "
          "its diagonal is an error.",
   LOPS_INPUTS(SQUARE("L"), UPPER), LOPS_RESULTS(SQUARE("Y")));

OP(cholesky_inverse_backward, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS,
   .doc = "The gradient of cholesky_inverse.",
   LOPS_INPUTS(SQUARE("dY"), SQUARE("L"), SQUARE("Y"), UPPER), LOPS_RESULTS(SQUARE("dL")));

#define DOWNDATE {"downdate", LOPS_FLAG, LOPS_DEFAULT(false)}

OP(cholesky_update, .dtypes = LOPS_ALL_FLOATS, .backward = "cholesky_update_backward",
   .traits = TRAITS | LOPS_FOLDS,
   .doc = "cholesky's factor of A + V @ V.T, or with downdate of A - V @ V.T, given that of A. It "
          "takes time in proportion to k * n**2. It is an error if a downdate is not positive "
          "definite.",
   LOPS_INPUTS(SQUARE("L"), BROADCAST_SIDES("V"), UPPER, DOWNDATE), LOPS_RESULTS(SQUARE("M")));

OP(cholesky_update_backward, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS | LOPS_FOLDS,
   .doc = "The gradients of cholesky_update. They take time in proportion to n**3. dV has L's "
          "batch axes: sum it over those along which V was broadcast.",
   LOPS_INPUTS(SQUARE("dM"), SQUARE("L"), BROADCAST_SIDES("V"), SQUARE("M"), UPPER, DOWNDATE),
   LOPS_RESULTS(SQUARE("dL"), SIDES("dV")));
