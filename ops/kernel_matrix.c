#include "ops/ops.h"

#define POINTS_A(name) {name, LOPS_FLOATS, "...?, n_a?, width"}
#define POINTS_B(name) {name, LOPS_FLOATS, "...?, n_b?, width"}
#define PAIRS(name) {name, LOPS_FLOATS, "..., n_a?, n_b?"}
#define TRAITS (LOPS_CANCELLABLE | LOPS_SENSITIVE | LOPS_FOLDS | LOPS_PER_ITEM)

OP(kernel_matrix, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS, .backward = "kernel_matrix_backward",
   .doc =
       "The kernel's value for each row a of A and b of B. linear is a @ b, polynomial (gamma * a "
       "@ b + coef0)**degree, rbf exp(-gamma * sum((a - b)**2)) and laplacian exp(-gamma * "
       "sum(abs(a - b))). With r = gamma * norm(a - b), matern32 is (1 + s) * exp(-s) for s = "
       "sqrt(3) * r, and matern52 is (1 + s + s**2 / 3) * exp(-s) for s = sqrt(5) * r. Equal rows "
       "give exactly 1 in the last four. The defaults differ from scikit-learn's, where gamma "
       "is 1 / width and coef0 is 1.",
   LOPS_INPUTS(POINTS_A("A"), POINTS_B("B"), KERNEL, GAMMA, COEF0, DEGREE),
   LOPS_RESULTS(PAIRS("Y")));

OP(kernel_matrix_backward, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS,
   .doc =
       "The gradients of kernel_matrix for A and B. In laplacian, equal coordinates add nothing.",
   LOPS_INPUTS(PAIRS("dY"), POINTS_A("A"), POINTS_B("B"), KERNEL, GAMMA, COEF0, DEGREE),
   LOPS_RESULTS(POINTS_A("dA"), POINTS_B("dB")));
