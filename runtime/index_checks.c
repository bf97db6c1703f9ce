/* Has lengths, indices and positions checked, and converted to the form that kernels take. */
#include "runtime/index_checks.h"

#include "base/index_rules.h"
#include "runtime/backends.h"

#include <assert.h>

/* All that the declaration and the shapes tell. Field by field, since most of `dims` is unused. */
static lops_status describe_check(const call_arguments *args, const call_shapes *shapes, int arg,
                                  index_check *check) {
    const operand *input = &args->operands[arg];
    const parsed_arg *parsed = &args->op->parsed[arg];
    check->op = args->op;
    check->arg = arg;
    check->kind = args->op->args[arg].kind;
    check->dtype = input->tensor ? (lops_dtype)input->dtype : LOPS_INT64;
    check->count = input->tensor ? input->count : 1;
    check->ndim = input->tensor ? input->tensor->ndim : 0;
    for (int axis = 0; axis < check->ndim; axis++)
        check->dims[axis] = input->tensor->shape[axis];
    check->converted = NULL;
    check->is_urgent = false;
    check->is_padded = is_known(shapes, parsed->padding);
    check->padding = check->is_padded ? shapes->sizes[parsed->padding] : 0;
    check->total = (size_origin){0};
    if (check->kind == LOPS_LENGTHS) {
        check->total = origin_of(args, shapes, parsed->symbol);
        if (input->tensor && !is_known(shapes, parsed->symbol))
            check->total.size = -1;
    }
    check->least = check->kind == LOPS_LENGTHS ? 0 : INT64_MIN;
    check->most = INT64_MAX;
    TRY(evaluate_bounds(args, shapes, arg, &check->least, &check->most));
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

/* In these functions, `elements` is where the kernel will find the integers. */
static lops_status make_room_to_convert(call_services *services, index_check *check,
                                        void **elements) {
    *elements = check->converted =
        take_scratch(&services->scratch, converted_count(check), converted_bytes(check));
    return check->converted ? LOPS_OK : LOPS_ERROR_MEMORY;
}

static lops_status check_now(lops_env *env, const index_check *check) {
    check_result found = {.position = -1, .total = check->total.size};
    TRY(cpu_backend.check(env, check, &found));
    return is_failure(check, &found) ? report_check(check, &found) : LOPS_OK;
}

static lops_status check_for_cpu(call_services *services, staged_tensors *staged,
                                 index_check *check) {
    /* Another thread could change an index after the check, so the kernel gets a checked copy. */
    bool is_exposed = !(staged->copies >> check->arg & 1) && !takes_any_bits(check) &&
                      !(check->op->decl.traits & LOPS_TOLERATES_RACES);
    if (is_exposed || needs_converting(check))
        TRY(make_room_to_convert(services, check, &staged->elements[check->arg]));
    if (check->kind == LOPS_LENGTHS)
        staged->host_offsets = check->converted;
    return check_now(&services->env, check);
}

/* ---- For a GPU ---- */

static lops_status queue_check(call_services *services, index_check *check, void **elements) {
    bool goes_unread = takes_any_bits(check) || (check->is_trusted && converts_to_int32(check));
    if (goes_unread && !needs_converting(check))
        return LOPS_OK;
    /* The sum is needed for a shape, or no valid value exists that could replace a bad one. */
    check->is_urgent = check->kind == LOPS_LENGTHS
                           ? check->total.size < 0 || (!check->count && check->total.size)
                           : check->least > check->most && check->count && !check->is_padded;
    if (check->is_urgent && services->notes.is_captured)
        return CALL_FAILS(
            check, LOPS_ERROR_VALUE,
            check->total.size < 0
                ? "a CUDA graph cannot wait for the sum of %s: give the number of rows"
                : "no values of %s could be valid for these shapes",
            check->op->args[check->arg].name);
    TRY(make_room_to_convert(services, check, elements));
    TRY(services->backend->check(&services->env, check, NULL));
    return check->is_urgent && check->total.size >= 0 ? await_checks(services, NULL) : LOPS_OK;
}

static lops_status gather_on_host(const call_arguments *args, call_services *services,
                                  index_check *check) {
    strided_view view;
    TRY(view_of(args, check->arg, &view));
    check->data = view.data;
    if (is_contiguous(&view, 1))
        return LOPS_OK;
    void *gathered = take_host_scratch(&services->scratch, view.count, view.item_bytes);
    if (!gathered)
        return LOPS_ERROR_MEMORY;
    check->data = gathered;
    return view.count ? cpu_backend.copy(&services->env, &view, gathered, false) : LOPS_OK;
}

static lops_status upload(call_services *services, const void *from, int64_t count, int item_bytes,
                          void **elements) {
    *elements = take_scratch(&services->scratch, count, item_bytes);
    if (!*elements)
        return LOPS_ERROR_MEMORY;
    return services->backend->upload(&services->env, *elements, from, count * item_bytes);
}

/* Integers on the host are checked there, which spares a launch and a wait. */
static lops_status check_and_upload(call_services *services, staged_tensors *staged,
                                    index_check *check) {
    void **elements = &staged->elements[check->arg];
    if (check->kind == LOPS_POSITIONS && !staged->host_offsets) { /* only the GPU knows them */
        TRY(upload(services, check->data, check->count, dtype_bytes(check->dtype), elements));
        check->data = *elements;
        return queue_check(services, check, elements);
    }
    int64_t count = converted_count(check);
    check->offsets = staged->host_offsets;
    check->converted = take_host_scratch(&services->scratch, count, converted_bytes(check));
    if (!check->converted)
        return LOPS_ERROR_MEMORY;
    TRY(check_now(&services->env, check));
    if (check->kind == LOPS_LENGTHS)
        staged->host_offsets = check->converted;
    return upload(services, check->converted, count, converted_bytes(check), elements);
}

/* ---- For any device ---- */

lops_status stage_indices(const call_arguments *args, const call_shapes *shapes,
                          call_services *services, staged_tensors *staged, int arg) {
    if (staged->elements[arg])
        return LOPS_OK;
    const operand *input = &args->operands[arg];
    bool is_for_cpu = services->backend == &cpu_backend;
    bool is_uploaded = !is_for_cpu && (!input->tensor || input->is_on_host);
    if (input->tensor && !is_uploaded)
        TRY(stage(args, shapes, services, staged, arg));
    index_check check;
    TRY(describe_check(args, shapes, arg, &check));
    check.data = staged->elements[arg];
    check.is_trusted = services->context->trust_indices;
    check.offsets = check.kind == LOPS_POSITIONS ? staged->elements[args->op->lengths] : NULL;
    assert(check.offsets || check.kind != LOPS_POSITIONS);
    if (is_for_cpu)
        return check_for_cpu(services, staged, &check);
    if (!is_uploaded)
        return queue_check(services, &check, &staged->elements[arg]);
    if (input->tensor)
        TRY(gather_on_host(args, services, &check));
    return check_and_upload(services, staged, &check);
}

lops_status add_up_lengths(const call_arguments *args, const call_shapes *shapes,
                           call_services *services, staged_tensors *staged, int64_t *total) {
    const lops_op *op = args->op;
    int64_t n_sequences = args->operands[op->lengths].count;
    TRY(stage_indices(args, shapes, services, staged, op->lengths));
    if (staged->host_offsets) {
        *total = staged->host_offsets[n_sequences];
        return LOPS_OK;
    }
    assert(services->notes.verdict);
    /* Positions need nothing but the lengths, so the same wait can serve them. */
    for (int arg = 0; arg < op->decl.n_inputs; arg++) {
        const DLTensor *tensor = args->operands[arg].tensor;
        if (op->args[arg].kind == LOPS_POSITIONS && tensor && tensor->shape[0] == n_sequences &&
            !op->parsed[arg].least && !op->parsed[arg].most)
            TRY(stage_indices(args, shapes, services, staged, arg));
    }
    return await_checks(services, total);
}
