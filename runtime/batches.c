/* Matches the `...` axes among the inputs, broadcasts them, and folds them away.
 *
 * Kernels know nothing of broadcasting. Where one matrix meets a batch of right-hand sides, the
 * batch becomes more columns of a single system. In general, a batch axis is folded into an
 * optional axis if only the tensors with that axis vary along it. The other batch axes stay the
 * kernel's `batch`. So a large operand is never repeated, and its gradient comes out summed. */
#include "runtime/batches.h"

#include "base/sizes.h"

#include <assert.h>

static bool has_batch(const call_arguments *args, int arg) {
    return args->operands[arg].tensor && args->op->parsed[arg].batched;
}

/* Where an axis of the whole batch is in a tensor. They are aligned at the end, as in NumPy. */
static int place_in_batch(const batch_axes *batch, int arg, int axis) {
    return axis - (batch->rank - batch->rank_of[arg]);
}

static int64_t size_along(const call_arguments *args, const batch_axes *batch, int arg, int axis) {
    int place = place_in_batch(batch, arg, axis);
    return place < 0 ? 1 : args->operands[arg].tensor->shape[place];
}

static bool fits_batch(const call_arguments *args, const batch_axes *batch, int arg) {
    bool broadcasts = args->op->parsed[arg].broadcasts;
    bool fits = broadcasts || batch->rank_of[arg] == batch->rank;
    for (int place = 0; fits && place < place_in_batch(batch, arg, 0); place++)
        fits = args->operands[arg].tensor->shape[place] == 1; /* an axis that the batch lacks */
    for (int axis = 0; fits && axis < batch->rank; axis++) {
        int64_t size = size_along(args, batch, arg, axis);
        fits = size == batch->dims[axis] || (broadcasts && size == 1);
    }
    return fits;
}

/* Returns the input that gives the batch, or -1. Only if all of them broadcast does it come from
 * all. */
static int find_batch(const call_arguments *args, batch_axes *batch) {
    const lops_op *op = args->op;
    int giver = -1;
    batch->rank = 0;
    for (int arg = 0; arg < op->decl.n_inputs; arg++) {
        if (!has_batch(args, arg))
            continue;
        bool is_exact = !op->parsed[arg].broadcasts;
        if (giver < 0 || is_exact || batch->rank_of[arg] > batch->rank) {
            giver = arg;
            batch->rank = batch->rank_of[arg];
        }
        if (is_exact)
            break;
    }
    for (int axis = 0; axis < batch->rank; axis++)
        batch->dims[axis] = args->operands[giver].tensor->shape[axis];
    if (giver < 0 || !op->parsed[giver].broadcasts)
        return giver;
    for (int axis = 0; axis < batch->rank; axis++)
        for (int arg = 0; arg < op->decl.n_inputs && batch->dims[axis] == 1; arg++)
            if (has_batch(args, arg))
                batch->dims[axis] = size_along(args, batch, arg, axis);
    return giver;
}

/* The first optional size that all the inputs have which vary along the axis. */
static int size_to_fold_into(const call_arguments *args, const batch_axes *batch, int axis) {
    symbol_set candidates = ~(symbol_set)0;
    for (int arg = 0; arg < args->op->decl.n_inputs; arg++)
        if (has_batch(args, arg) && size_along(args, batch, arg, axis) == batch->dims[axis])
            candidates &= args->op->parsed[arg].optional_sizes;
    return candidates ? __builtin_ctz(candidates) : BATCH_SYMBOL;
}

static bool varies_along(const parsed_arg *parsed, const batch_axes *batch, int axis) {
    int symbol = batch->folded_into[axis];
    return symbol == BATCH_SYMBOL || parsed->optional_sizes & symbol_bit(symbol);
}

/* The gradient of an input has that input's shape, so the input cannot be one that is repeated. */
static lops_status check_gradients_fit(const call_arguments *args, const batch_axes *batch) {
    for (int result = args->op->decl.n_inputs; result < args->op->n_args; result++) {
        const parsed_arg *parsed = &args->op->parsed[result];
        for (int axis = 0; parsed->primal >= 0 && axis < batch->rank; axis++)
            if (!args->operands[parsed->primal].tensor ||
                size_along(args, batch, parsed->primal, axis) !=
                    (varies_along(parsed, batch, axis) ? batch->dims[axis] : 1)) {
                fail_on_shape(args, batch->giver);
                append_error(", while the other inputs lack some of those batch axes");
                return LOPS_ERROR_VALUE;
            }
    }
    return LOPS_OK;
}

/* The input whose batch axes a result has, or -1 if it has the whole batch. */
static int primal_given(const call_arguments *args, int result) {
    int primal = args->op->parsed[result].primal;
    return primal >= 0 && args->operands[primal].tensor ? primal : -1;
}

lops_status match_batches(const call_arguments *args, batch_axes *batch) {
    const lops_op *op = args->op;
    int giver = batch->giver = find_batch(args, batch);
    for (int arg = op->decl.n_inputs; arg < op->n_args; arg++) {
        int primal = primal_given(args, arg);
        int rank = primal < 0 ? batch->rank : batch->rank_of[primal];
        batch->rank_of[arg] = op->parsed[arg].batched ? rank : 0;
    }
    if (giver < 0)
        return LOPS_OK;
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        if (arg != giver && has_batch(args, arg) && !fits_batch(args, batch, arg)) {
            fail_on_shape(args, arg);
            append_error(", while the batch axes of %s are ",
                         op->parsed[giver].broadcasts ? "the others" : op->args[giver].name);
            append_dims(batch->dims, batch->rank);
            return LOPS_ERROR_VALUE;
        }
    if (!(op->decl.traits & LOPS_FOLDS) || batch->rank == 0)
        return LOPS_OK;
    for (int axis = 0; axis < batch->rank; axis++)
        batch->folded_into[axis] = (uint8_t)size_to_fold_into(args, batch, axis);
    return check_gradients_fit(args, batch);
}

const int64_t *batch_of_result(const call_arguments *args, const batch_axes *batch, int arg) {
    int primal = primal_given(args, arg);
    return primal < 0 ? batch->dims : args->operands[primal].tensor->shape;
}

void fold_batch(const batch_axes *batch, int64_t *sizes) {
    sizes[BATCH_SYMBOL] = 1;
    for (int axis = 0; axis < batch->rank; axis++)
        sizes[batch->folded_into[axis]] *= batch->dims[axis];
}

static void append_axis(DLTensor *to, int64_t dim, int64_t stride) {
    assert(to->ndim < LOPS_MAX_RANK + MAX_AXES);
    to->shape[to->ndim] = dim;
    to->strides[to->ndim++] = stride;
}

/* Those that are folded into the symbol. A tensor that lacks one of them is repeated along it. */
static void append_batch_axes(const call_arguments *args, const batch_axes *batch, int arg,
                              int symbol, const int64_t *strides, DLTensor *to) {
    for (int axis = 0; axis < batch->rank; axis++) {
        if (batch->folded_into[axis] != symbol || batch->dims[axis] == 1)
            continue;
        bool repeats = size_along(args, batch, arg, axis) == 1;
        append_axis(to, batch->dims[axis], repeats ? 0 : strides[place_in_batch(batch, arg, axis)]);
    }
}

DLTensor rearranged(const call_arguments *args, const batch_axes *batch, int arg, unsigned left_out,
                    int64_t *dims, int64_t *strides) {
    const DLTensor *tensor = args->operands[arg].tensor;
    const parsed_arg *parsed = &args->op->parsed[arg];
    int64_t given[LOPS_MAX_RANK];
    for (int64_t axis = tensor->ndim - 1, stride = 1; axis >= 0;
         stride *= larger(tensor->shape[axis--], 1))
        given[axis] = tensor->strides ? tensor->strides[axis] : stride;
    DLTensor to = *tensor;
    to.ndim = 0;
    to.shape = dims;
    to.strides = strides;
    append_batch_axes(args, batch, arg, BATCH_SYMBOL, given, &to);
    for (int axis = 0, place = batch->rank_of[arg]; axis < parsed->n_axes; axis++) {
        int symbol = (int)args->op->pool.nodes[parsed->axes[axis]].value; /* of an optional axis */
        if (parsed->optional_axes >> axis & 1)
            append_batch_axes(args, batch, arg, symbol, given, &to);
        if (!(left_out >> axis & 1)) {
            assert(place < tensor->ndim);
            append_axis(&to, tensor->shape[place], given[place]);
            place++;
        }
    }
    return to;
}
