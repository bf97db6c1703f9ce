/* Finds the value of each size from the inputs, and holds every tensor and option to them. */
#include "runtime/shapes.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* ---- Wording ---- */

size_origin origin_of(const call_arguments *args, const call_shapes *shapes, int symbol) {
    size_origin origin = {
        .name = args->op->pool.names[symbol], .axis = -1, .size = shapes->sizes[symbol]};
    if (is_known(shapes, symbol) && shapes->origins[symbol].axis >= 0) {
        int arg = shapes->origins[symbol].arg;
        origin.name = args->op->args[arg].name;
        origin.ndim = args->operands[arg].tensor->ndim;
        origin.axis = shapes->origins[symbol].axis;
    }
    return origin;
}

void append_origin(size_origin origin) {
    const char *unit = origin.ndim == 1 ? "element" : origin.axis == 0 ? "row" : "column";
    if (origin.axis < 0)
        append_error("%s is %" PRId64, origin.name, origin.size);
    else if (origin.ndim <= 2)
        append_error("%s has %" PRId64 " %s%s", origin.name, origin.size, unit,
                     origin.size == 1 ? "" : "s");
    else
        append_error("axis %d of %s has size %" PRId64, origin.axis, origin.name, origin.size);
}

static lops_status append_origins(const call_arguments *args, const call_shapes *shapes,
                                  expr_id expr, const char *lead) {
    for (symbol_set left = expr_symbols(&args->op->pool, expr); left; left &= left - 1) {
        append_error("%s", lead);
        append_origin(origin_of(args, shapes, __builtin_ctz(left)));
        lead = " and ";
    }
    return LOPS_ERROR_VALUE;
}

static inline lops_status evaluate(const call_arguments *args, const call_shapes *shapes, int arg,
                                   expr_id expr, int64_t *value) {
    const expr_node *node = &args->op->pool.nodes[expr];
    if (node->operation == '$') { /* as most are */
        *value = shapes->sizes[node->value];
        return LOPS_OK;
    }
    expr_status status = expr_evaluate(&args->op->pool, expr, shapes->sizes, value);
    if (status == EXPR_OK)
        return LOPS_OK;
    const lops_arg *declared = &args->op->args[arg];
    CALL_FAILS(args, LOPS_ERROR_VALUE, "%s[%s] needs a size that %s", declared->name,
               declared->shape ? declared->shape : "",
               status == EXPR_INEXACT ? "is no whole number" : "overflows");
    return append_origins(args, shapes, expr, ", as ");
}

/* ---- Learning the sizes ---- */

void set_size(call_shapes *shapes, int symbol, int64_t size) {
    assert(symbol >= 0 && !is_known(shapes, symbol));
    shapes->sizes[symbol] = size;
    shapes->known |= symbol_bit(symbol);
    shapes->origins[symbol].axis = -1;
}

/* The optional axes whose sizes some input came without. */
static unsigned axes_absent_elsewhere(const lops_op *op, const call_shapes *shapes, int arg) {
    const parsed_arg *parsed = &op->parsed[arg];
    unsigned absent = 0;
    for (unsigned left = parsed->optional_axes; left; left &= left - 1)
        if (shapes->absent_axes & expr_symbols(&op->pool, parsed->axes[__builtin_ctz(left)]))
            absent |= left & -left;
    return absent;
}

static int count_bits(unsigned bits) {
    int count = 0; /* without SSE4, the built-in one is a library call */
    for (; bits; bits >>= 1)
        count += bits & 1;
    return count;
}

/* The first axis that is a bare symbol sets it. */
static inline lops_status learn_from_tensor(const call_arguments *args, call_shapes *shapes,
                                            int arg, unsigned left_out) {
    const parsed_arg *parsed = &args->op->parsed[arg];
    const DLTensor *tensor = args->operands[arg].tensor;
    int batch_rank = tensor->ndim - parsed->n_axes + count_bits(left_out);
    if (parsed->batched ? batch_rank < 0 : batch_rank != 0) {
        fail_on_shape(args, arg);
        return LOPS_ERROR_VALUE;
    }
    shapes->batch.rank_of[arg] = (uint8_t)batch_rank;
    shapes->left_out[arg] = (uint8_t)left_out;
    for (int axis = 0, next = batch_rank; axis < parsed->n_axes; axis++) {
        int symbol = expr_as_symbol(&args->op->pool, parsed->axes[axis], shapes->sizes);
        int place = left_out >> axis & 1 ? -1 : next++;
        if (symbol < 0 || is_known(shapes, symbol))
            continue;
        set_size(shapes, symbol, place < 0 ? 1 : tensor->shape[place]);
        shapes->origins[symbol].arg = (int16_t)arg;
        shapes->origins[symbol].axis = (int16_t)place;
        shapes->absent_axes |= place < 0 ? symbol_bit(symbol) : 0;
    }
    return LOPS_OK;
}

static lops_status learn_from_tensors(const call_arguments *args, call_shapes *shapes) {
    const lops_op *op = args->op;
    uint32_t ambiguous = 0;
    for (int arg = 0; arg < op->decl.n_inputs; arg++) {
        const parsed_arg *parsed = &op->parsed[arg];
        const DLTensor *tensor = args->operands[arg].tensor;
        if (tensor && has_several_optional_axes(parsed))
            ambiguous |= 1u << arg;
        else if (tensor) /* with batch axes it has its optional one too, or it reads in two ways */
            TRY(learn_from_tensor(args, shapes, arg,
                                  tensor->ndim < parsed->n_axes ? parsed->optional_axes : 0));
    }
    for (; ambiguous; ambiguous &= ambiguous - 1) {
        int arg = __builtin_ctz(ambiguous);
        TRY(learn_from_tensor(args, shapes, arg, axes_absent_elsewhere(op, shapes, arg)));
    }
    return LOPS_OK;
}

lops_status learn_shapes(const call_arguments *args, call_shapes *shapes) {
    const lops_op *op = args->op;
    shapes->known = shapes->absent_axes = 0;
    memset(shapes->sizes, 0, op->pool.n_symbols * sizeof *shapes->sizes);
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        if (args->operands[arg].option.tag == LOPS_TAG_INTEGER)
            set_size(shapes, op->parsed[arg].symbol, args->operands[arg].option.as.integer);
    TRY(learn_from_tensors(args, shapes));
    if (op->lengths >= 0 && !args->operands[op->lengths].tensor) {
        int n_sequences = expr_as_symbol(&op->pool, op->parsed[op->lengths].axes[0], shapes->sizes);
        if (n_sequences >= 0 && !is_known(shapes, n_sequences))
            set_size(shapes, n_sequences, 1);
    }
    for (int arg = op->decl.n_inputs; arg < op->n_args; arg++)
        shapes->left_out[arg] = (uint8_t)axes_absent_elsewhere(op, shapes, arg);
    TRY(match_batches(args, &shapes->batch));
    if (shapes->batch.giver >= 0) /* then an axis that is named batch must match it */
        shapes->known &= ~symbol_bit(BATCH_SYMBOL);
    if (!is_known(shapes, BATCH_SYMBOL)) {
        int64_t count = 0; /* if there are too many, so has some result */
        count_items(shapes->batch.dims, shapes->batch.rank, &count);
        set_size(shapes, BATCH_SYMBOL, count);
    }
    return LOPS_OK;
}

/* ---- Holding the arguments to them ---- */

static lops_status match_axes(const call_arguments *args, const call_shapes *shapes, int arg) {
    const parsed_arg *parsed = &args->op->parsed[arg];
    const DLTensor *tensor = args->operands[arg].tensor;
    for (int axis = 0, place = shapes->batch.rank_of[arg]; axis < parsed->n_axes; axis++) {
        int64_t wanted;
        TRY(evaluate(args, shapes, arg, parsed->axes[axis], &wanted));
        if (wanted != (shapes->left_out[arg] >> axis & 1 ? 1 : tensor->shape[place++])) {
            fail_on_shape(args, arg);
            return append_origins(args, shapes, parsed->axes[axis], ", while ");
        }
    }
    return LOPS_OK;
}

lops_status evaluate_bounds(const call_arguments *args, const call_shapes *shapes, int arg,
                            int64_t *least, int64_t *most) {
    const parsed_arg *parsed = &args->op->parsed[arg];
    if (parsed->least)
        TRY(evaluate(args, shapes, arg, parsed->least, least));
    return parsed->most ? evaluate(args, shapes, arg, parsed->most, most) : LOPS_OK;
}

static lops_status check_option(const call_arguments *args, const call_shapes *shapes, int arg) {
    const parsed_arg *parsed = &args->op->parsed[arg];
    const lops_value *option = &args->operands[arg].option;
    if (!(parsed->least || parsed->most) ||
        !(option->tag == LOPS_TAG_REAL || is_known(shapes, parsed->symbol)))
        return LOPS_OK;
    int64_t least = 0, most = 0;
    TRY(evaluate_bounds(args, shapes, arg, &least, &most));
    double value =
        option->tag == LOPS_TAG_REAL ? option->as.real : (double)shapes->sizes[parsed->symbol];
    bool too_small = parsed->least && value < (double)least;
    if (!too_small && !(parsed->most && value > (double)most))
        return LOPS_OK;
    return CALL_FAILS(args, LOPS_ERROR_VALUE, "%s must be at %s %" PRId64 ", but is %.15g",
                      args->op->args[arg].name, too_small ? "least" : "most",
                      too_small ? least : most, value);
}

static lops_status check_rule(const call_arguments *args, const call_shapes *shapes,
                              const parsed_rule *rule) {
    int64_t holds = 0;
    if (expr_evaluate(&args->op->pool, rule->condition, shapes->sizes, &holds) == EXPR_OK && holds)
        return LOPS_OK;
    CALL_FAILS(args, LOPS_ERROR_VALUE, "%.*s", rule->reason_length, rule->reason);
    return append_origins(args, shapes, rule->condition, ", but ");
}

lops_status check_input_shapes(const call_arguments *args, const call_shapes *shapes) {
    const lops_op *op = args->op;
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        if (!lops_is_tensor(op->args[arg].kind))
            TRY(check_option(args, shapes, arg));
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        if (args->operands[arg].tensor)
            TRY(match_axes(args, shapes, arg));
    for (int rule = 0; rule < op->n_rules; rule++)
        TRY(check_rule(args, shapes, &op->rules[rule]));
    return LOPS_OK;
}

lops_status result_shape(const call_arguments *args, const call_shapes *shapes, int arg,
                         lops_shape *shape, int64_t *count) {
    const parsed_arg *parsed = &args->op->parsed[arg];
    const lops_arg *declared = &args->op->args[arg];
    shape->device = args->device;
    shape->dtype = dtype_in_frame(declared, (lops_dtype)args->dtype);
    shape->ndim = -1;
    *count = 0;
    if (parsed->only_if >= 0 && !shapes->sizes[parsed->only_if])
        return LOPS_OK;
    int ndim = shapes->batch.rank_of[arg];
    if (ndim + parsed->n_axes > LOPS_MAX_RANK)
        return CALL_FAILS(args, LOPS_ERROR_VALUE, "%s would have more than %d axes", declared->name,
                          LOPS_MAX_RANK);
    for (int axis = 0; axis < ndim; axis++)
        shape->dims[axis] = batch_of_result(args, &shapes->batch, arg)[axis];
    for (int axis = 0; axis < parsed->n_axes; axis++)
        if (!(shapes->left_out[arg] >> axis & 1))
            TRY(evaluate(args, shapes, arg, parsed->axes[axis], &shape->dims[ndim++]));
    shape->ndim = ndim;
    if (count_items(shape->dims, ndim, count))
        return LOPS_OK;
    CALL_FAILS(args, LOPS_ERROR_VALUE, "%s would have the impossible shape ", declared->name);
    append_dims(shape->dims, ndim);
    return LOPS_ERROR_VALUE;
}
