/* The `...` axes: matching them among the inputs, broadcasting them, and folding them away.
 *
 * Kernels know nothing of broadcasting. Where one matrix meets a batch of right-hand sides, the
 * batch becomes more columns of a single system. In general, a batch axis is folded into an
 * optional axis if only the tensors with that axis vary along it. The other batch axes stay the
 * kernel's `batch`. So a large operand is never repeated, and its gradient comes out summed. */
#include "runtime/call.h"

void fail_on_shape(const call *c, int arg) {
    const DLTensor *tensor = c->operands[arg].tensor;
    CALL_FAILS(c, LOPS_ERROR_VALUE, "%s must have the shape [%s], but has ", c->op->args[arg].name,
               c->op->args[arg].shape);
    append_dims(tensor->shape, tensor->ndim);
}

static bool has_batch(const call *c, int arg) {
    return c->operands[arg].tensor && c->op->parsed[arg].batched;
}

/* Where an axis of the whole batch is in a tensor. They are aligned at the end, as in NumPy. */
static int place_in_batch(const call *c, int arg, int axis) {
    return axis - (c->batch_rank - c->operands[arg].batch_rank);
}

static int64_t size_along(const call *c, int arg, int axis) {
    int place = place_in_batch(c, arg, axis);
    return place < 0 ? 1 : c->operands[arg].tensor->shape[place];
}

static bool fits_batch(const call *c, int arg) {
    bool broadcasts = c->op->parsed[arg].broadcasts;
    bool fits = broadcasts || c->operands[arg].batch_rank == c->batch_rank;
    for (int axis = 0; fits && axis < c->batch_rank; axis++) {
        int64_t size = size_along(c, arg, axis);
        fits = size == c->batch_dims[axis] || (broadcasts && size == 1);
    }
    return fits;
}

/* One input gives the batch. Only if all of them broadcast does it come from all. */
static int find_batch(call *c) {
    int giver = -1;
    for (int arg = 0; arg < c->op->decl.n_inputs; arg++) {
        if (!has_batch(c, arg))
            continue;
        bool is_exact = !c->op->parsed[arg].broadcasts;
        if (giver < 0 || is_exact || c->operands[arg].batch_rank > c->batch_rank) {
            giver = arg;
            c->batch_rank = c->operands[arg].batch_rank;
        }
        if (is_exact)
            break;
    }
    for (int axis = 0; axis < c->batch_rank; axis++) {
        c->batch_dims[axis] = size_along(c, giver, axis);
        for (int arg = 0; c->op->parsed[giver].broadcasts && arg < c->op->decl.n_inputs; arg++)
            if (has_batch(c, arg) && c->batch_dims[axis] == 1)
                c->batch_dims[axis] = size_along(c, arg, axis);
    }
    return giver;
}

/* The first optional size that all the inputs have which vary along the axis. */
static int size_to_fold_into(const call *c, int axis) {
    symbol_set candidates = ~(symbol_set)0;
    for (int arg = 0; arg < c->op->decl.n_inputs; arg++)
        if (has_batch(c, arg) && size_along(c, arg, axis) == c->batch_dims[axis])
            candidates &= c->op->parsed[arg].optional_sizes;
    return candidates ? __builtin_ctz(candidates) : BATCH_SYMBOL;
}

static bool varies_along(const call *c, int arg, int axis) {
    int symbol = c->folded_into[axis];
    return symbol == BATCH_SYMBOL || c->op->parsed[arg].optional_sizes & symbol_bit(symbol);
}

/* The gradient of an input has that input's shape, so the input cannot be one that is repeated. */
static lops_status check_gradients_fit(const call *c, int giver) {
    for (int result = c->op->decl.n_inputs; result < c->op->n_args; result++) {
        int primal = c->op->parsed[result].broadcasts ? primal_of(c->op, result) : -1;
        for (int axis = 0; primal >= 0 && axis < c->batch_rank; axis++)
            if (!c->operands[primal].tensor ||
                size_along(c, primal, axis) !=
                    (varies_along(c, result, axis) ? c->batch_dims[axis] : 1)) {
                fail_on_shape(c, giver);
                append_error(", while the other inputs lack some of those batch axes");
                return LOPS_ERROR_VALUE;
            }
    }
    return LOPS_OK;
}

lops_status match_batches(call *c) {
    c->batch_rank = 0;
    int giver = find_batch(c);
    if (giver < 0)
        return LOPS_OK;
    for (int arg = 0; arg < c->op->decl.n_inputs; arg++)
        if (has_batch(c, arg) && !fits_batch(c, arg)) {
            fail_on_shape(c, arg);
            if (c->op->parsed[giver].broadcasts)
                append_error(", while the batch axes of the others are ");
            else
                append_error(", while the batch axes of %s are ", c->op->args[giver].name);
            append_dims(c->batch_dims, c->batch_rank);
            return LOPS_ERROR_VALUE;
        }
    int64_t count = 0;
    count_items(c->batch_dims, c->batch_rank, &count); /* if too many, so has some result */
    set_size(c, BATCH_SYMBOL, count, giver, -1);
    if (!(c->op->decl.traits & LOPS_FOLDS))
        return LOPS_OK;
    for (int axis = 0; axis < c->batch_rank; axis++)
        c->folded_into[axis] = (uint8_t)size_to_fold_into(c, axis);
    return check_gradients_fit(c, giver);
}

int batch_of_result(const call *c, int arg, int64_t *dims) {
    const parsed_arg *parsed = &c->op->parsed[arg];
    const operand *primal = parsed->broadcasts ? &c->operands[primal_of(c->op, arg)] : NULL;
    int rank = !parsed->batched ? 0 : primal && primal->tensor ? primal->batch_rank : c->batch_rank;
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = primal && primal->tensor ? primal->tensor->shape[axis] : c->batch_dims[axis];
    return rank;
}

bool is_rearranged(const call *c, int arg) {
    return c->op->decl.traits & LOPS_FOLDS && c->batch_rank && c->op->parsed[arg].batched;
}

static void append_axis(DLTensor *to, int64_t dim, int64_t stride) {
    to->shape[to->ndim] = dim;
    to->strides[to->ndim++] = stride;
}

/* A tensor that lacks one of them is repeated along it. */
static void append_batch_axes(const call *c, int arg, int symbol, const int64_t *strides,
                              DLTensor *to) {
    for (int axis = 0; axis < c->batch_rank; axis++)
        if (c->folded_into[axis] == symbol && c->batch_dims[axis] != 1)
            append_axis(to, c->batch_dims[axis],
                        size_along(c, arg, axis) == 1 ? 0 : strides[place_in_batch(c, arg, axis)]);
}

DLTensor rearranged(const call *c, int arg, int64_t *dims, int64_t *strides) {
    const operand *o = &c->operands[arg];
    const parsed_arg *parsed = &c->op->parsed[arg];
    int64_t given[LOPS_MAX_RANK];
    for (int64_t axis = o->tensor->ndim - 1, stride = 1; axis >= 0;
         stride *= larger(o->tensor->shape[axis--], 1))
        given[axis] = o->tensor->strides ? o->tensor->strides[axis] : stride;
    DLTensor to = *o->tensor;
    to.ndim = 0;
    to.shape = dims;
    to.strides = strides;
    append_batch_axes(c, arg, BATCH_SYMBOL, given, &to);
    for (int axis = 0, place = o->batch_rank; axis < parsed->n_axes; axis++) {
        if (parsed->optional_axes >> axis & 1)
            append_batch_axes(c, arg, expr_as_symbol(&c->op->pool, parsed->axes[axis], c->sizes),
                              given, &to);
        if (!(o->left_out >> axis & 1)) {
            append_axis(&to, o->tensor->shape[place], given[place]);
            place++;
        }
    }
    return to;
}

void fold_batch(call *c) {
    if (!(c->op->decl.traits & LOPS_FOLDS))
        return;
    c->sizes[BATCH_SYMBOL] = 1;
    for (int axis = 0; axis < c->batch_rank; axis++)
        c->sizes[c->folded_into[axis]] *= c->batch_dims[axis];
}
