/* An entry of the table: a declaration with its texts parsed, and its kernels. */
#ifndef RUNTIME_OP_H
#define RUNTIME_OP_H

#include "runtime/dtype.h"
#include "runtime/expr.h"

#include <layerops/plugin.h>

enum { MAX_AXES = 8, MAX_RULES = 8, MAX_FIELDS = 48, BATCH_SYMBOL = 0 };

typedef enum { CPU_SLOT, CUDA_SLOT, N_DEVICE_SLOTS, NO_SLOT = -1 } device_slot;

typedef struct {
    bool batched;    /* `...` comes before the axes */
    bool broadcasts; /* it is `...?` */
    int n_axes;
    unsigned optional_axes; /* a bit for each that is marked `?` */
    expr_id axes[MAX_AXES];
    symbol_set optional_sizes; /* the symbols of those axes */
    expr_id least, most;
    int padding;  /* the symbol of an index that is allowed beyond those bounds, or -1 */
    int symbol;   /* an integer's, flag's or choice's own; the total of lengths; else -1 */
    int in_place; /* an input's index, or -1 */
    int only_if;  /* a flag's symbol, or -1 */
    int primal;   /* a result that broadcasts: the input whose gradient it is; else -1 */
} parsed_arg;

typedef struct {
    expr_id condition;
    const char *reason;
    int reason_length;
} parsed_rule;

typedef enum { FROM_TENSOR, FROM_REAL, FROM_SIZE } source_kind;

typedef struct {
    uint8_t kind;  /* a source_kind */
    uint8_t index; /* an argument's, or a size's symbol */
} field_source;

/* A kernel, with the source of each field of its frame. */
typedef struct {
    lops_status (*run)(const void *frame, lops_env *env);
    int n_fields;
    field_source sources[MAX_FIELDS];
} bound_kernel;

struct lops_op {
    lops_decl decl; /* points into `args` */
    int n_args;
    int lengths;         /* the index of the lengths among the inputs, or -1 */
    symbol_set paddings; /* every argument's `padding` */
    int n_rules;
    lops_arg args[LOPS_MAX_ARGS];
    parsed_arg parsed[LOPS_MAX_ARGS];
    parsed_rule rules[MAX_RULES];
    expr_pool pool;
    const bound_kernel *_Atomic kernels[N_DEVICE_SLOTS][N_FLOAT_DTYPES];
};

static inline device_slot slot_of(DLDeviceType type) {
    switch (type) {
    case kDLCPU:
    case kDLCUDAHost:
        return CPU_SLOT;
    case kDLCUDA:
    case kDLCUDAManaged:
        return CUDA_SLOT;
    default:
        return NO_SLOT;
    }
}

/* Pinned memory counts as the CPU's, and managed memory as its GPU's. */
static inline DLDevice plain_device(DLDevice device) {
    return slot_of(device.device_type) == CPU_SLOT
               ? (DLDevice){.device_type = kDLCPU}
               : (DLDevice){.device_type = kDLCUDA, .device_id = device.device_id};
}

/* Such a tensor's rank does not tell which of its axes are absent, so the other inputs must. */
static inline bool has_several_optional_axes(const parsed_arg *parsed) {
    return parsed->optional_axes & (parsed->optional_axes - 1);
}

/* The type in which a kernel sees a tensor, in a call of that floating type. */
static inline lops_dtype dtype_in_frame(const lops_arg *arg, lops_dtype of_call) {
    if (arg->kind != LOPS_FLOATS)
        return integer_dtype(arg->kind);
    return arg->is_state && of_call != LOPS_FLOAT64 ? LOPS_FLOAT32 : of_call;
}

/* The index of the argument of that name, or -1. */
int find_arg(const lops_op *op, const char *name, int length);

/* Both fill zeroed memory. */
lops_status parse_decl(const lops_decl *decl, lops_op *op);
lops_status bind_kernel(const lops_op *op, const lops_kernel *kernel, bound_kernel *bound);

lops_status check_backward(const lops_op *forward, const lops_op *backward);

#endif
