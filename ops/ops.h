/* Shorthands for the built-in declarations. */
#ifndef OPS_OPS_H
#define OPS_OPS_H

#include "runtime/builtin.h"

#define OP(name, ...)                                                                              \
    static const lops_decl name##_decl = {LOPS_NAMED(#name), __VA_ARGS__};                         \
    LIST_IN(lops_builtin_ops, lops_decl, name##_decl)

#define ALL_FLOATS .dtypes = LOPS_ALL_FLOATS
#define OPTIONAL .presence = LOPS_OPTIONAL
#define OPTIONAL_LENGTHS {"lengths", LOPS_LENGTHS, "n_sequences", OPTIONAL, .total = "n_rows"}

/* The largest position that an int32 `which` can hold is one less. */
#define INT32_LIMIT "2147483647"

#endif
