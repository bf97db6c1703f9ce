/* Shorthands for the built-in declarations. Each is a value or a whole argument. An argument starts
 * with its name, kind and shape, and labels its other fields. */
#ifndef OPS_OPS_H
#define OPS_OPS_H

#include "base/lists.h"

#include <layerops/plugin.h>

#define OP(name, ...)                                                                              \
    static const lops_decl name##_decl = {LOPS_NAMED(#name), __VA_ARGS__};                         \
    LIST_IN(lops_builtin_ops, lops_decl, name##_decl)

#define WIDE_FLOATS (LOPS_DTYPE_BIT(LOPS_FLOAT32) | LOPS_DTYPE_BIT(LOPS_FLOAT64))
#define OPTIONAL_LENGTHS                                                                           \
    {"lengths", LOPS_LENGTHS, "n_sequences", .presence = LOPS_OPTIONAL, .total = "n_rows"}

/* The largest position that an int32 `which` can hold is one less. */
#define INT32_LIMIT "2147483647"
#define PIECES_RULES                                                                               \
    "n_pieces >= 1: a maximum needs at least one value;"                                           \
    "n_pieces <= " INT32_LIMIT ": positions must fit in int32"

/* The default is thinc's. */
#define NORM_EPS {"eps", LOPS_REAL, LOPS_DEFAULT(1e-8), .least = "0"}

/* The options that choose a kernel function. */
#define KERNEL {"kernel", LOPS_CHOICE, LOPS_DEFAULT(2), .choices = KERNEL_FUNCTIONS}
#define KERNEL_FUNCTIONS "linear polynomial rbf laplacian matern32 matern52"
#define GAMMA {"gamma", LOPS_REAL, LOPS_DEFAULT(1), .least = "0"}
#define COEF0 {"coef0", LOPS_REAL, LOPS_DEFAULT(0)}
#define DEGREE {"degree", LOPS_INTEGER, LOPS_DEFAULT(3), .least = "1"}

#endif
