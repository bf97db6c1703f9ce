/* Checks lengths, indices and positions, and converts them to the form that kernels take. */
#include "runtime/call.h"

#include <inttypes.h>

static lops_status wrong_total(const call *c, int arg, int64_t total) {
    int symbol = c->op->parsed[arg].symbol;
    lops_status status = total > c->sizes[symbol] ? LOPS_ERROR_INDEX : LOPS_ERROR_VALUE;
    CALL_FAILS(c, status, "%s add up to %s%" PRId64 ", but ", c->op->args[arg].name,
               total == INT64_MAX ? "at least " : "", total);
    append_origin(c, symbol);
    return status;
}

static void append_element(const call *c, int arg, const verdict *found) {
    const operand *o = &c->operands[arg];
    int64_t index[LOPS_MAX_RANK], left = found->position;
    for (int axis = o->tensor->ndim - 1; axis >= 0; axis--) {
        index[axis] = left % o->tensor->shape[axis];
        left /= o->tensor->shape[axis];
    }
    append_error(", but %s", c->op->args[arg].name);
    append_dims(index, o->tensor->ndim);
    if (o->dtype == LOPS_UINT64)
        append_error(" is %" PRIu64, (uint64_t)found->value);
    else
        append_error(" is %" PRId64, found->value);
}

static lops_status out_of_bounds(const call *c, int arg, const integer_check *check,
                                 const verdict *found) {
    const lops_arg *declared = &c->op->args[arg];
    if (check->kind == LOPS_LENGTHS) {
        bool too_long =
            found->value > check->most || (check->dtype == LOPS_UINT64 && found->value < 0);
        CALL_FAILS(c, LOPS_ERROR_VALUE, "%s must be at %s %" PRId64, declared->name,
                   too_long ? "most" : "least", too_long ? check->most : check->least);
        if (!too_long && expr_symbols(&c->op->pool, c->op->parsed[arg].least))
            append_error(" (%s)", declared->least);
        append_element(c, arg, found);
        return LOPS_ERROR_VALUE;
    }
    if (check->kind != LOPS_POSITIONS)
        CALL_FAILS(c, LOPS_ERROR_INDEX, "%s must be from %" PRId64 " to %" PRId64, declared->name,
                   check->least, check->most);
    else if (found->length > 0)
        CALL_FAILS(c, LOPS_ERROR_INDEX,
                   "%s must be from 0 to %" PRId64 " in a sequence of that length", declared->name,
                   found->length - 1);
    else
        CALL_FAILS(c, LOPS_ERROR_INDEX, "%s must be -1 in an empty sequence", declared->name);
    append_element(c, arg, found);
    return LOPS_ERROR_INDEX;
}

/* A length that is too short is reported before a wrong total, and one too long after it. */
static lops_status judge_lengths(call *c, int arg, const integer_check *check,
                                 const verdict *found) {
    int total = c->op->parsed[arg].symbol;
    bool is_bad = found->position >= 0;
    if (is_bad && found->value < check->least && (check->dtype != LOPS_UINT64 || found->value >= 0))
        return out_of_bounds(c, arg, check, found);
    if (!(c->known & symbol_bit(total)))
        set_size(c, total, found->total, arg, -1);
    if (found->total != c->sizes[total])
        return wrong_total(c, arg, found->total);
    return is_bad ? out_of_bounds(c, arg, check, found) : LOPS_OK;
}

/* The offsets of absent lengths: one sequence of all the rows. */
static lops_status prepare_one_sequence(call *c, int arg) {
    integer_check check = {.kind = LOPS_LENGTHS, .total = c->sizes[c->op->parsed[arg].symbol]};
    check.converted = c->fields[arg].pointer = c->env.scratch(&c->env, 2, sizeof(int64_t));
    return check.converted ? c->backend->check(&c->env, &check, NULL) : LOPS_ERROR_MEMORY;
}

lops_status prepare_integers(call *c, int arg) {
    if (c->fields[arg].pointer)
        return LOPS_OK; /* lengths that were needed for their total */
    TRY(enter_device(c));
    const operand *o = &c->operands[arg];
    if (!o->tensor)
        return prepare_one_sequence(c, arg);
    TRY(stage(c, arg));

    lops_kind kind = c->op->args[arg].kind;
    bool is_narrow = kind == LOPS_INT32S || kind == LOPS_POSITIONS,
         is_lengths = kind == LOPS_LENGTHS;
    integer_check check = {kind,
                           (lops_dtype)o->dtype,
                           c->fields[arg].pointer,
                           o->count,
                           .least = is_narrow ? INT32_MIN : INT64_MIN,
                           .most = is_narrow ? INT32_MAX : INT64_MAX};
    int64_t least = is_lengths ? 0 : check.least, most = check.most;
    TRY(evaluate_bounds(c, arg, &least, &most));
    check.least = least > check.least ? least : check.least;
    check.most = most < check.most ? most : check.most;
    if (is_lengths)
        check.total = c->sizes[c->op->parsed[arg].symbol];
    if (kind == LOPS_POSITIONS) {
        check.offsets = c->fields[c->op->lengths].pointer;
        check.per_sequence = o->tensor->shape[1];
    }
    int item_bytes = is_narrow ? sizeof(int32_t) : sizeof(int64_t);
    if (is_lengths || dtype_bytes(o->dtype) != item_bytes) {
        check.converted = c->fields[arg].pointer =
            c->env.scratch(&c->env, o->count + is_lengths, item_bytes);
        if (!check.converted)
            return LOPS_ERROR_MEMORY;
    }
    verdict found = {.position = -1};
    TRY(c->backend->check(&c->env, &check, &found));
    if (is_lengths)
        return judge_lengths(c, arg, &check, &found);
    return found.position < 0 ? LOPS_OK : out_of_bounds(c, arg, &check, &found);
}
