/* What the caller gave: tensors and options, each held by itself to its declaration. */
#ifndef RUNTIME_ARGUMENTS_H
#define RUNTIME_ARGUMENTS_H

#include "base/error.h"
#include "runtime/op.h"

/* More than any memory holds, and few enough that sums and byte counts stay within 64 bits. */
#define MAX_ITEMS ((int64_t)1 << 56)

typedef struct {
    lops_value option;      /* a real or an integer, with the default filled in; or none */
    const DLTensor *tensor; /* NULL if it is absent, or an option */
    int64_t count;
    int dtype;
    bool is_on_host;  /* integers on the CPU, wherever the call is */
    bool is_new;      /* a result that the host made for this call */
    bool is_in_place; /* a result that is the input which it may replace */
} operand;

typedef struct {
    const lops_op *op;
    int dtype; /* the floating type */
    DLDevice device;
    int placed_by;                   /* the argument that fixed the device */
    bool overwrites;                 /* some result is the caller's own memory */
    operand operands[LOPS_MAX_ARGS]; /* the inputs, and then each result that has been read */
} call_arguments;

/* Starts a message with the name of the op that `owner` has. */
#define CALL_FAILS(owner, status, ...) fail(status, (owner)->op->decl.name, __VA_ARGS__)

/* False if a size is negative or there would be more than MAX_ITEMS. */
bool count_items(const int64_t *dims, int ndim, int64_t *count);

lops_status read_inputs(call_arguments *args, const lops_op *op, const lops_value *inputs,
                        int32_t n_inputs);
/* Holds the result to its shape, of `count` items. The context makes it if `tensor` is NULL. */
lops_status read_result(call_arguments *args, int arg, const DLTensor *tensor,
                        const lops_shape *shape, int64_t count, const lops_context *context);

/* Says that a tensor does not have its declared shape. The caller may append why. */
void fail_on_shape(const call_arguments *args, int arg);

#endif
