/* Gives kernels contiguous, aligned elements, whatever the caller's strides are. */
#include "runtime/call.h"

#include <string.h>

/* CuPy up to 14.2 divides a negative stride by the item's size as an unsigned number. No real
 * stride is so large that its bytes wrap around to a negative number. */
static int64_t stride_of(const DLTensor *tensor, int axis, int item_bytes) {
    int64_t stride = tensor->strides[axis], bytes = (int64_t)((uint64_t)stride * item_bytes);
    bool has_wrapped = bytes < 0 && (uint64_t)stride == (uint64_t)bytes / item_bytes;
    return has_wrapped && slot_of(tensor->device.device_type) == CUDA_SLOT ? bytes / item_bytes
                                                                           : stride;
}

static lops_status view_as(const call *c, int arg, const DLTensor *tensor, int64_t count,
                           strided_view *view) {
    const operand *o = &c->operands[arg];
    view->item_bytes = dtype_bytes(o->dtype);
    view->count = count;
    view->data = count && tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    view->ndim = 0;
    if (count && !tensor->data)
        return CALL_FAILS(c, LOPS_ERROR_VALUE, "%s has elements but no memory",
                          c->op->args[arg].name);
    /* Producers put anything in the strides of empty tensors and of axes of size 1. */
    for (int axis = 0; tensor->strides && count && axis < tensor->ndim; axis++) {
        int64_t dim = tensor->shape[axis], stride = stride_of(tensor, axis, view->item_bytes), span;
        if (dim == 1)
            continue;
        if (__builtin_mul_overflow(stride, dim, &span) || span > MAX_ITEMS / LOPS_MAX_RANK ||
            span < -MAX_ITEMS / LOPS_MAX_RANK)
            return CALL_FAILS(c, LOPS_ERROR_VALUE, "axis %d of %s has an impossible stride", axis,
                              c->op->args[arg].name);
        bool merges = view->ndim > 0 && view->strides[view->ndim - 1] == span * view->item_bytes;
        int last = merges ? view->ndim - 1 : view->ndim++;
        view->dims[last] = merges ? view->dims[last] * dim : dim;
        view->strides[last] = stride * view->item_bytes;
    }
    if (view->ndim == 0) {
        view->ndim = 1;
        view->dims[0] = count;
        view->strides[0] = view->item_bytes;
    }
    return LOPS_OK;
}

lops_status view_of(const call *c, int arg, strided_view *view) {
    return view_as(c, arg, c->operands[arg].tensor, c->operands[arg].count, view);
}

static lops_status view_for_kernel(const call *c, int arg, strided_view *view) {
    if (!is_rearranged(c, arg))
        return view_of(c, arg, view);
    int64_t dims[LOPS_MAX_RANK + MAX_AXES], strides[LOPS_MAX_RANK + MAX_AXES], count;
    DLTensor tensor = rearranged(c, arg, dims, strides);
    if (tensor.ndim > LOPS_MAX_RANK || !count_items(dims, tensor.ndim, &count))
        return CALL_FAILS(c, LOPS_ERROR_VALUE, "%s is too large to broadcast",
                          c->op->args[arg].name);
    return view_as(c, arg, &tensor, count, view);
}

/* An empty tensor is not, so that it gets scratch, and NULL means absent and nothing else. */
bool is_contiguous(const strided_view *view, int alignment) {
    return view->data && view->ndim == 1 && view->strides[0] == view->item_bytes &&
           !((uintptr_t)view->data & ((view->item_bytes - 1) | (alignment - 1)));
}

bool same_view(const strided_view *a, const strided_view *b) {
    size_t bytes = a->ndim * sizeof(int64_t);
    return a->data == b->data && a->item_bytes == b->item_bytes && a->ndim == b->ndim &&
           memcmp(a->dims, b->dims, bytes) == 0 && memcmp(a->strides, b->strides, bytes) == 0;
}

lops_status stage(call *c, int arg) {
    operand *o = &c->operands[arg];
    strided_view view;
    TRY(view_for_kernel(c, arg, &view));
    o->staged_bytes = view.count * view.item_bytes;
    o->is_staged = !is_contiguous(&view, c->backend->alignment);
    bool is_input = arg < c->op->decl.n_inputs;
    if (!is_input && o->is_in_place) {
        if (!(c->op->decl.traits & LOPS_MAY_FAIL)) {
            c->fields[arg] = c->fields[c->op->parsed[arg].in_place];
            return LOPS_OK;
        }
        o->is_staged = true;
    }
    void *elements =
        o->is_staged ? c->env.scratch(&c->env, view.count, view.item_bytes) : view.data;
    if (!elements)
        return LOPS_ERROR_MEMORY;
    c->fields[arg].pointer = elements;
    return is_input && o->is_staged && view.count
               ? c->backend->copy(&c->env, &view, elements, false)
               : LOPS_OK;
}

lops_status unstage_result(call *c, int arg) {
    if (!c->operands[arg].is_staged || !c->operands[arg].count)
        return LOPS_OK;
    strided_view view;
    TRY(view_for_kernel(c, arg, &view));
    return c->backend->copy(&c->env, &view, c->fields[arg].pointer, true);
}

/* ---- One item of a batch that is staged. A GPU may need a copy of it that is aligned. ---- */

static bool view_item(const call *c, int arg, char *whole, int64_t item, strided_view *view) {
    const operand *o = &c->operands[arg];
    if (!o->tensor || !c->op->parsed[arg].batched || !o->staged_bytes)
        return false;
    int64_t bytes = o->staged_bytes / c->sizes[BATCH_SYMBOL];
    view->data = whole + item * bytes;
    view->strides[0] = view->item_bytes = dtype_bytes(o->dtype);
    view->dims[0] = view->count = bytes / view->item_bytes;
    view->ndim = 1;
    return true;
}

lops_status stage_item(call *c, int arg, void *whole, int64_t item) {
    strided_view view;
    if (!view_item(c, arg, whole, item, &view))
        return LOPS_OK;
    void *elements = c->fields[arg].pointer =
        is_contiguous(&view, c->backend->alignment)
            ? view.data
            : c->env.scratch(&c->env, view.count, view.item_bytes);
    return !elements ? LOPS_ERROR_MEMORY
           : elements != view.data && arg < c->op->decl.n_inputs
               ? c->backend->copy(&c->env, &view, elements, false)
               : LOPS_OK;
}

lops_status unstage_item(call *c, int arg, void *whole, int64_t item) {
    strided_view view;
    return view_item(c, arg, whole, item, &view) && c->fields[arg].pointer != view.data
               ? c->backend->copy(&c->env, &view, c->fields[arg].pointer, true)
               : LOPS_OK;
}
