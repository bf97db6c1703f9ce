/* Finds the value of each size from the inputs, and holds every tensor and option to them. */
#include "runtime/call.h"

#include <inttypes.h>

/* ---- Wording ---- */

size_origin origin_of(const call *c, int symbol) {
    if (!(c->known & symbol_bit(symbol)) || c->origins[symbol].axis < 0)
        return (size_origin){c->op->pool.names[symbol], 0, -1, c->sizes[symbol]};
    int arg = c->origins[symbol].arg;
    return (size_origin){c->op->args[arg].name, c->operands[arg].tensor->ndim,
                         c->origins[symbol].axis, c->sizes[symbol]};
}

void append_origin(size_origin o) {
    const char *unit = o.ndim == 1 ? "element" : o.axis == 0 ? "row" : "column";
    if (o.axis < 0)
        append_error("%s is %" PRId64, o.name, o.size);
    else if (o.ndim <= 2)
        append_error("%s has %" PRId64 " %s%s", o.name, o.size, unit, o.size == 1 ? "" : "s");
    else
        append_error("axis %d of %s has size %" PRId64, o.axis, o.name, o.size);
}

static lops_status append_origins(const call *c, expr_id expr, const char *lead) {
    for (symbol_set left = expr_symbols(&c->op->pool, expr); left; left &= left - 1) {
        append_error("%s", lead);
        append_origin(origin_of(c, __builtin_ctz(left)));
        lead = " and ";
    }
    return LOPS_ERROR_VALUE;
}

static inline lops_status evaluate(const call *c, int arg, expr_id expr, int64_t *value) {
    const expr_node *node = &c->op->pool.nodes[expr];
    if (node->operation == '$') { /* as most are */
        *value = c->sizes[node->value];
        return LOPS_OK;
    }
    expr_status status = expr_evaluate(&c->op->pool, expr, c->sizes, value);
    if (status == EXPR_OK)
        return LOPS_OK;
    const lops_arg *declared = &c->op->args[arg];
    CALL_FAILS(c, LOPS_ERROR_VALUE, "%s[%s] needs a size that %s", declared->name,
               declared->shape ? declared->shape : "",
               status == EXPR_INEXACT ? "is no whole number" : "overflows");
    return append_origins(c, expr, ", as ");
}

/* ---- Inputs ---- */

/* The optional axes whose sizes some input came without. */
static unsigned axes_absent_elsewhere(const call *c, const parsed_arg *parsed) {
    unsigned absent = 0;
    for (unsigned left = parsed->optional_axes; left; left &= left - 1)
        if (c->absent_axes & expr_symbols(&c->op->pool, parsed->axes[__builtin_ctz(left)]))
            absent |= left & -left;
    return absent;
}

/* A tensor with batch axes has its optional one too, or it could be read in two ways. */
static unsigned axes_left_out(const call *c, int arg) {
    const parsed_arg *parsed = &c->op->parsed[arg];
    if (has_several_optional_axes(parsed))
        return axes_absent_elsewhere(c, parsed);
    return c->operands[arg].tensor->ndim < parsed->n_axes ? parsed->optional_axes : 0;
}

static int count_bits(unsigned bits) {
    return bits ? __builtin_popcount(bits) : 0; /* a library call, without SSE4 */
}

/* Where an axis of the declaration is in the tensor, or -1 if it is left out. */
static int place_of_axis(const call *c, int arg, unsigned left_out, int axis) {
    int from_end = c->op->parsed[arg].n_axes - axis - count_bits(left_out >> axis);
    return left_out >> axis & 1 ? -1 : c->operands[arg].tensor->ndim - from_end;
}

/* The first axis that is a bare symbol sets it. */
static lops_status learn_sizes(call *c, int arg) {
    const parsed_arg *parsed = &c->op->parsed[arg];
    const DLTensor *tensor = c->operands[arg].tensor;
    unsigned left_out = axes_left_out(c, arg);
    int extra = tensor->ndim - parsed->n_axes + count_bits(left_out);
    if (parsed->batched ? extra < 0 : extra != 0) {
        fail_on_shape(c, arg);
        return LOPS_ERROR_VALUE;
    }
    c->operands[arg].batch_rank = extra;
    c->operands[arg].left_out = left_out;
    for (int axis = 0; axis < parsed->n_axes; axis++) {
        int symbol = expr_as_symbol(&c->op->pool, parsed->axes[axis], c->sizes);
        int place = place_of_axis(c, arg, left_out, axis);
        if (symbol < 0 || c->known & symbol_bit(symbol))
            continue;
        set_size(c, symbol, place < 0 ? 1 : tensor->shape[place], arg, place);
        c->absent_axes |= place < 0 ? symbol_bit(symbol) : 0;
    }
    return LOPS_OK;
}

static lops_status match_axes(const call *c, int arg) {
    const parsed_arg *parsed = &c->op->parsed[arg];
    const DLTensor *tensor = c->operands[arg].tensor;
    for (int axis = 0; axis < parsed->n_axes; axis++) {
        int64_t wanted;
        int place = place_of_axis(c, arg, c->operands[arg].left_out, axis);
        TRY(evaluate(c, arg, parsed->axes[axis], &wanted));
        if (wanted != (place < 0 ? 1 : tensor->shape[place])) {
            fail_on_shape(c, arg);
            return append_origins(c, parsed->axes[axis], ", while ");
        }
    }
    return LOPS_OK;
}

lops_status evaluate_bounds(call *c, int arg, int64_t *least, int64_t *most) {
    const parsed_arg *parsed = &c->op->parsed[arg];
    if (parsed->least)
        TRY(evaluate(c, arg, parsed->least, least));
    return parsed->most ? evaluate(c, arg, parsed->most, most) : LOPS_OK;
}

static lops_status check_option(call *c, int arg) {
    const lops_arg *declared = &c->op->args[arg];
    const parsed_arg *parsed = &c->op->parsed[arg];
    bool is_real = declared->kind == LOPS_REAL;
    if (!(parsed->least || parsed->most) || !(is_real || c->known & symbol_bit(parsed->symbol)))
        return LOPS_OK;
    int64_t least = 0, most = 0;
    TRY(evaluate_bounds(c, arg, &least, &most));
    double value = is_real ? c->fields[arg].real : (double)c->sizes[parsed->symbol];
    bool too_small = parsed->least && value < (double)least;
    if (!too_small && !(parsed->most && value > (double)most))
        return LOPS_OK;
    return CALL_FAILS(c, LOPS_ERROR_VALUE, "%s must be at %s %" PRId64 ", but is %.15g",
                      declared->name, too_small ? "least" : "most", too_small ? least : most,
                      value);
}

static lops_status check_rule(const call *c, const parsed_rule *rule) {
    int64_t holds = 0;
    if (expr_evaluate(&c->op->pool, rule->condition, c->sizes, &holds) == EXPR_OK && holds)
        return LOPS_OK;
    CALL_FAILS(c, LOPS_ERROR_VALUE, "%.*s", rule->reason_length, rule->reason);
    return append_origins(c, rule->condition, ", but ");
}

lops_status learn_input_sizes(call *c) {
    const lops_op *op = c->op;
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        if (c->operands[arg].tensor && !has_several_optional_axes(&op->parsed[arg]))
            TRY(learn_sizes(c, arg));
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        if (c->operands[arg].tensor && has_several_optional_axes(&op->parsed[arg]))
            TRY(learn_sizes(c, arg));
    if (op->lengths >= 0) {
        const parsed_arg *lengths = &op->parsed[op->lengths];
        int n_sequences = expr_as_symbol(&op->pool, lengths->axes[0], c->sizes);
        if (!c->operands[op->lengths].tensor && n_sequences >= 0 &&
            !(c->known & symbol_bit(n_sequences)))
            set_size(c, n_sequences, 1, op->lengths, -1);
    }
    return match_batches(c);
}

lops_status check_input_sizes(call *c) {
    const lops_op *op = c->op;
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        if (!lops_is_tensor(op->args[arg].kind))
            TRY(check_option(c, arg));
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        if (c->operands[arg].tensor)
            TRY(match_axes(c, arg));
    for (int rule = 0; rule < op->n_rules; rule++)
        TRY(check_rule(c, &op->rules[rule]));
    return LOPS_OK;
}

/* ---- Results ---- */

lops_status result_shape(call *c, int arg, lops_shape *shape) {
    const parsed_arg *parsed = &c->op->parsed[arg];
    const lops_arg *declared = &c->op->args[arg];
    shape->device = c->env.device;
    shape->dtype = dtype_in_frame(declared, (lops_dtype)c->dtype);
    shape->ndim = -1;
    if (parsed->only_if >= 0 && !c->sizes[parsed->only_if])
        return LOPS_OK;
    int ndim = c->operands[arg].batch_rank = batch_of_result(c, arg, shape->dims);
    if (ndim + parsed->n_axes > LOPS_MAX_RANK)
        return CALL_FAILS(c, LOPS_ERROR_VALUE, "%s would have more than %d axes", declared->name,
                          LOPS_MAX_RANK);
    unsigned left_out = c->operands[arg].left_out = axes_absent_elsewhere(c, parsed);
    for (int axis = 0; axis < parsed->n_axes; axis++)
        if (!(left_out >> axis & 1))
            TRY(evaluate(c, arg, parsed->axes[axis], &shape->dims[ndim++]));
    shape->ndim = ndim;
    int64_t count;
    if (count_items(shape->dims, ndim, &count))
        return LOPS_OK;
    CALL_FAILS(c, LOPS_ERROR_VALUE, "%s would have the impossible shape ", declared->name);
    append_dims(shape->dims, ndim);
    return LOPS_ERROR_VALUE;
}

lops_status match_result(call *c, int arg, const DLTensor *tensor) {
    const lops_arg *declared = &c->op->args[arg];
    lops_shape shape;
    TRY(result_shape(c, arg, &shape));
    c->operands[arg].tensor = NULL;
    c->fields[arg].pointer = NULL;
    if (shape.ndim < 0)
        return tensor ? CALL_FAILS(c, LOPS_ERROR_VALUE, "there is no result %s without %s",
                                   declared->name, declared->only_if)
                      : LOPS_OK;
    operand *o = &c->operands[arg];
    o->is_new = !tensor && c->context.make_result;
    if (o->is_new) {
        o->tensor = c->context.make_result(c->context.user, arg - c->op->decl.n_inputs, &shape);
        o->dtype = shape.dtype;
        count_items(shape.dims, shape.ndim, &o->count);
        return o->tensor ? LOPS_OK
                         : CALL_FAILS(c, LOPS_ERROR_MEMORY, "no memory for the result %s",
                                      declared->name);
    }
    if (!tensor)
        return CALL_FAILS(c, LOPS_ERROR_TYPE, "the result %s must be a tensor, but is missing",
                          declared->name);
    TRY(read_tensor(c, arg, tensor));
    bool fits = tensor->ndim == shape.ndim;
    for (int axis = 0; fits && axis < shape.ndim; axis++)
        fits = tensor->shape[axis] == shape.dims[axis];
    if (fits)
        return LOPS_OK;
    CALL_FAILS(c, LOPS_ERROR_VALUE, "the result %s must have the shape ", declared->name);
    append_dims(shape.dims, shape.ndim);
    append_error(", but has ");
    append_dims(tensor->shape, tensor->ndim);
    return LOPS_ERROR_VALUE;
}
