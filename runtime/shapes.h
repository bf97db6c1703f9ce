/* The sizes of a call, as its caller sees them. */
#ifndef RUNTIME_SHAPES_H
#define RUNTIME_SHAPES_H

#include "base/backend.h"
#include "runtime/batches.h"

typedef struct {
    int64_t sizes[MAX_SYMBOLS]; /* 0 unless known */
    symbol_set known, absent_axes;
    struct {
        int16_t arg, axis; /* the axis is -1 if no tensor's axis gave the size */
    } origins[MAX_SYMBOLS];
    uint8_t left_out[LOPS_MAX_ARGS]; /* for each tensor, a bit for each optional axis it lacks */
    batch_axes batch;
} call_shapes;

static inline bool is_known(const call_shapes *shapes, int symbol) {
    return symbol >= 0 && shapes->known & symbol_bit(symbol);
}

/* Learns every size that the options and the inputs' shapes give. */
lops_status learn_shapes(const call_arguments *args, call_shapes *shapes);
/* For one that they do not give: the sum of the lengths. */
void set_size(call_shapes *shapes, int symbol, int64_t size);

lops_status check_input_shapes(const call_arguments *args, const call_shapes *shapes);
lops_status result_shape(const call_arguments *args, const call_shapes *shapes, int arg,
                         lops_shape *shape, int64_t *count);
/* Leaves a bound that the declaration does not give as it is. */
lops_status evaluate_bounds(const call_arguments *args, const call_shapes *shapes, int arg,
                            int64_t *least, int64_t *most);

size_origin origin_of(const call_arguments *args, const call_shapes *shapes, int symbol);
void append_origin(size_origin origin);

#endif
