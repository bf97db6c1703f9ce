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
    check->count = o->tensor ? o->count : 1;
    check->ndim = o->tensor ? o->tensor->ndim : 0;
    for (int axis = 0; axis < check->ndim; axis++)
        check->dims[axis] = o->tensor->shape[axis];
    check->offsets = check->kind == LOPS_POSITIONS ? c->fields[c->op->lengths].pointer : NULL;
    check->converted = NULL;
    check->is_trusted = c->context.trust_indices;
    int padding = c->op->parsed[arg].padding;
    check->is_padded = padding >= 0 && c->known & symbol_bit(padding);
    check->padding = check->is_padded ? c->sizes[padding] : 0;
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

static int converted_bytes(const index_check *check) {
    return converts_to_int32(check) ? sizeof(int32_t) : sizeof(int64_t);
}

static int64_t converted_count(const index_check *check) {
    return check->count + (check->kind == LOPS_LENGTHS);
}

static bool needs_converting(const index_check *check) {
    return check->kind == LOPS_LENGTHS || check->is_padded ||
           dtype_bytes(check->dtype) != converted_bytes(check);
}

static lops_status make_room_to_convert(call *c, index_check *check) {
    check->converted = c->fields[check->arg].pointer =
        c->env.scratch(&c->env, converted_count(check), converted_bytes(check));
    return check->converted ? LOPS_OK : LOPS_ERROR_MEMORY;
}

static lops_status check_now(call *c, const index_check *check) {
    check_result found = {.position = -1, .total = check->total.size};
    TRY(cpu_backend.check(&c->env, check, &found));
    if (is_failure(check, &found))
        return report_check(check, &found);
    if (check->kind == LOPS_LENGTHS && check->total.size < 0)
        set_size(c, c->op->parsed[check->arg].symbol, found.total, check->arg, -1);
    return LOPS_OK;
}

static lops_status check_for_cpu(call *c, index_check *check) {
    const operand *o = &c->operands[check->arg];
    /* Another thread could change an index after the check, so the kernel gets a checked copy. */
    bool is_exposed = o->tensor && !o->is_staged && !takes_any_bits(check) &&
                      !(c->op->decl.traits & LOPS_TOLERATES_RACES);
    if (is_exposed || needs_converting(check))
        TRY(make_room_to_convert(c, check));
    return check_now(c, check);
}

/* ---- For a GPU ---- */

static lops_status queue_check(call *c, index_check *check) {
    bool goes_unread = takes_any_bits(check) || (check->is_trusted && converts_to_int32(check));
    if (goes_unread && !needs_converting(check))
        return LOPS_OK;
    /* The sum is needed for a shape, or no valid value exists that could replace a bad one. */
    check->is_urgent = check->kind == LOPS_LENGTHS
                           ? check->total.size < 0 || (!check->count && check->total.size)
                           : check->least > check->most && check->count && !check->is_padded;
    if (check->is_urgent && c->notes.is_captured)
        return CALL_FAILS(
            c, LOPS_ERROR_VALUE,
            check->total.size < 0
                ? "a CUDA graph cannot wait for the sum of %s: give the number of rows"
                : "no values of %s could be valid for these shapes",
            c->op->args[check->arg].name);
    TRY(make_room_to_convert(c, check));
    TRY(c->backend->check(&c->env, check, NULL));
    return check->is_urgent && check->total.size >= 0 ? await_checks(c, NULL) : LOPS_OK;
}

static lops_status gather_on_host(call *c, index_check *check) {
    strided_view view;
    TRY(view_of(c, check->arg, &view));
    check->data = view.data;
    if (is_contiguous(&view, 1))
        return LOPS_OK;
    void *gathered = host_scratch(c, view.count, view.item_bytes);
    check->data = gathered;
    return !gathered    ? LOPS_ERROR_MEMORY
           : view.count ? cpu_backend.copy(&c->env, &view, gathered, false)
                        : LOPS_OK;
}

static lops_status upload(call *c, int arg, const void *from, int64_t count, int item_bytes) {
    void *to = c->fields[arg].pointer = c->env.scratch(&c->env, count, item_bytes);
    return to ? c->backend->upload(&c->env, to, from, count * item_bytes) : LOPS_ERROR_MEMORY;
}

/* Integers on the host are checked there, which spares a launch and a wait. */
static lops_status check_and_upload(call *c, index_check *check) {
    if (c->operands[check->arg].tensor)
        TRY(gather_on_host(c, check));
    if (check->kind == LOPS_POSITIONS && !c->host_offsets) { /* only the GPU knows the lengths */
        TRY(upload(c, check->arg, check->data, check->count, dtype_bytes(check->dtype)));
        check->data = c->fields[check->arg].pointer;
        return queue_check(c, check);
    }
    check->offsets = c->host_offsets;
    if (!(check->converted = host_scratch(c, converted_count(check), converted_bytes(check))))
        return LOPS_ERROR_MEMORY;
    TRY(check_now(c, check));
    if (check->kind == LOPS_LENGTHS)
        c->host_offsets = check->converted;
    return upload(c, check->arg, check->converted, converted_count(check), converted_bytes(check));
}

/* ---- For any device ---- */

lops_status prepare_indices(call *c, int arg) {
    if (c->fields[arg].pointer)
        return LOPS_OK; /* by add_up_lengths */
    const operand *o = &c->operands[arg];
    bool is_uploaded = c->backend != &cpu_backend && (!o->tensor || o->is_on_host);
    if (o->tensor && !is_uploaded)
        TRY(stage(c, arg));
    index_check check;
    check.data = c->fields[arg].pointer;
    TRY(describe_check(c, arg, &check));
    return c->backend == &cpu_backend ? check_for_cpu(c, &check)
           : is_uploaded              ? check_and_upload(c, &check)
                                      : queue_check(c, &check);
}

lops_status add_up_lengths(call *c) {
    const lops_op *op = c->op;
    TRY(enter_device(c));
    TRY(prepare_indices(c, op->lengths));
    if (!c->notes.verdict)
        return LOPS_OK;
    /* Positions need nothing but the lengths, so the same wait can serve them. */
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        if (op->args[arg].kind == LOPS_POSITIONS && c->operands[arg].tensor &&
            c->operands[arg].tensor->shape[0] == c->operands[op->lengths].count &&
            !op->parsed[arg].least && !op->parsed[arg].most)
            TRY(prepare_indices(c, arg));
    int64_t total;
    TRY(await_checks(c, &total));
    set_size(c, op->parsed[op->lengths].symbol, total, op->lengths, -1);
    return LOPS_OK;
}
