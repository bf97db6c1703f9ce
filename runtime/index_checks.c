/* Has lengths, indices and positions checked, and converted to the form that kernels take. */
#include "base/index_rules.h"
#include "runtime/call.h"

/* Field by field, since most of `dims` is unused. */
static lops_status describe_check(call *c, int arg, index_check *check) {
    const operand *o = &c->operands[arg];
    check->op = c->op;
    check->arg = arg;
    check->kind = c->op->args[arg].kind;
    check->dtype = o->tensor ? (lops_dtype)o->dtype : LOPS_INT64;
    check->data = c->fields[arg].pointer;
    check->count = o->tensor ? o->count : 1;
    check->ndim = o->tensor ? o->tensor->ndim : 0;
    for (int axis = 0; axis < check->ndim; axis++)
        check->dims[axis] = o->tensor->shape[axis];
    check->offsets = check->kind == LOPS_POSITIONS ? c->fields[c->op->lengths].pointer : NULL;
    check->total = (size_origin){0};
    if (check->kind == LOPS_LENGTHS) {
        int total = c->op->parsed[arg].symbol;
        check->total = origin_of(c, total);
        check->total.size = c->known & symbol_bit(total) || !o->tensor ? check->total.size : -1;
    }
    check->least = check->kind == LOPS_LENGTHS ? 0 : INT64_MIN;
    check->most = INT64_MAX;
    TRY(evaluate_bounds(c, arg, &check->least, &check->most));
    if (converts_to_int32(check)) {
        check->least = larger(check->least, INT32_MIN);
        check->most = smaller(check->most, INT32_MAX);
    }
    return LOPS_OK;
}

/* A check cannot be deferred if the sum of the lengths is needed for a shape, or if no valid value
 * exists to replace a bad one. */
static bool can_defer(const call *c, const index_check *check) {
    if (!c->context.defer_checks || !c->backend->collect || takes_any_bits(check))
        return false;
    return check->kind == LOPS_LENGTHS
               ? check->total.size >= 0 && (check->count || !check->total.size)
               : check->least <= check->most || !check->count;
}

lops_status prepare_indices(call *c, int arg) {
    if (c->fields[arg].pointer)
        return LOPS_OK; /* lengths that were needed for their total */
    TRY(enter_device(c));
    if (c->operands[arg].tensor)
        TRY(stage(c, arg));
    index_check check;
    TRY(describe_check(c, arg, &check));
    check.is_deferred = can_defer(c, &check);
    check.converted = NULL;

    bool is_lengths = check.kind == LOPS_LENGTHS;
    int item_bytes = converts_to_int32(&check) ? sizeof(int32_t) : sizeof(int64_t);
    /* Another thread could change an index after the check, so the kernel gets a checked copy. */
    bool is_tolerant = c->op->decl.traits & LOPS_TOLERATES_RACES && c->backend == &cpu_backend;
    bool is_exposed = c->operands[arg].tensor && !c->operands[arg].is_staged &&
                      !takes_any_bits(&check) && !is_tolerant;
    if (is_lengths || is_exposed || check.is_deferred || dtype_bytes(check.dtype) != item_bytes) {
        check.converted = c->fields[arg].pointer =
            c->env.scratch(&c->env, check.count + is_lengths, item_bytes);
        if (!check.converted)
            return LOPS_ERROR_MEMORY;
    }
    check_result found = {.position = -1, .total = check.total.size};
    TRY(c->backend->check(&c->env, &check, &found));
    if (is_failure(&check, &found))
        return report_check(&check, &found);
    if (is_lengths && check.total.size < 0)
        set_size(c, c->op->parsed[arg].symbol, found.total, arg, -1);
    return LOPS_OK;
}
