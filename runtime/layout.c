/* Gives kernels contiguous, aligned elements, whatever the caller's strides are. */
#include "runtime/layout.h"

#include "runtime/backends.h"

#include <assert.h>
#include <string.h>

/* CuPy up to 14.2 divides a negative stride by the item's size as an unsigned number. No real
 * stride is so large that its bytes wrap around to a negative number. */
static int64_t stride_of(const DLTensor *tensor, int axis, int item_bytes) {
    int64_t stride = tensor->strides[axis], bytes = (int64_t)((uint64_t)stride * item_bytes);
    bool has_wrapped = bytes < 0 && (uint64_t)stride == (uint64_t)bytes / item_bytes;
    return has_wrapped && slot_of(tensor->device.device_type) == CUDA_SLOT ? bytes / item_bytes
                                                                           : stride;
}

static lops_status view_as(const call_arguments *args, int arg, const DLTensor *tensor,
                           int64_t count, strided_view *view) {
    view->item_bytes = dtype_bytes(args->operands[arg].dtype);
    view->count = count;
    view->data = count && tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    view->ndim = 0;
    if (count && !tensor->data)
        return CALL_FAILS(args, LOPS_ERROR_VALUE, "%s has elements but no memory",
                          args->op->args[arg].name);
    /* Producers put anything in the strides of empty tensors and of axes of size 1. */
    for (int axis = 0; tensor->strides && count && axis < tensor->ndim; axis++) {
        int64_t dim = tensor->shape[axis], stride = stride_of(tensor, axis, view->item_bytes), span;
        if (dim == 1)
            continue;
        if (__builtin_mul_overflow(stride, dim, &span) || span > MAX_ITEMS / LOPS_MAX_RANK ||
            span < -MAX_ITEMS / LOPS_MAX_RANK)
            return CALL_FAILS(args, LOPS_ERROR_VALUE, "axis %d of %s has an impossible stride",
                              axis, args->op->args[arg].name);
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

lops_status view_of(const call_arguments *args, int arg, strided_view *view) {
    return view_as(args, arg, args->operands[arg].tensor, args->operands[arg].count, view);
}

static lops_status view_for_kernel(const call_arguments *args, const call_shapes *shapes, int arg,
                                   strided_view *view) {
    const lops_op *op = args->op;
    if (!(op->decl.traits & LOPS_FOLDS && shapes->batch.rank && op->parsed[arg].batched))
        return view_of(args, arg, view);
    int64_t dims[LOPS_MAX_RANK + MAX_AXES], strides[LOPS_MAX_RANK + MAX_AXES], count;
    DLTensor tensor = rearranged(args, &shapes->batch, arg, shapes->left_out[arg], dims, strides);
    if (tensor.ndim > LOPS_MAX_RANK || !count_items(dims, tensor.ndim, &count))
        return CALL_FAILS(args, LOPS_ERROR_VALUE, "%s is too large to broadcast",
                          op->args[arg].name);
    return view_as(args, arg, &tensor, count, view);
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

/* ---- Staging ---- */

void start_staging(staged_tensors *staged, const lops_op *op) {
    memset(staged->elements, 0, op->n_args * sizeof *staged->elements);
    staged->copies = 0;
    staged->host_offsets = NULL;
}

static lops_status stage_in_scratch(call_services *services, const strided_view *view,
                                    bool is_input, void **elements) {
    *elements = take_scratch(&services->scratch, view->count, view->item_bytes);
    if (!*elements)
        return LOPS_ERROR_MEMORY;
    return is_input && view->count ? services->backend->copy(&services->env, view, *elements, false)
                                   : LOPS_OK;
}

static bool keeps_strides(const call_arguments *args, const call_services *services, int arg) {
    return args->op->args[arg].is_strided && services->backend == &cpu_backend;
}

/* The rows and columns that the kernel sees. */
static void find_matrix_size(const lops_op *op, const call_shapes *shapes, int arg, int64_t *size) {
    for (int axis = 0; axis < 2; axis++) {
        int64_t symbol = op->pool.nodes[op->parsed[arg].axes[axis]].value;
        size[axis] = shapes->sizes[symbol];
        for (int i = 0; op->decl.traits & LOPS_FOLDS && i < shapes->batch.rank; i++)
            size[axis] *= shapes->batch.folded_into[i] == symbol ? shapes->batch.dims[i] : 1;
    }
}

/* Takes an axis of that size off the end of the view. False if no one stride steps along it. */
static bool split_off(strided_view *view, int64_t size, int64_t *stride) {
    int last = view->ndim - 1;
    if (size == 1)
        return true;
    if (view->dims[last] % size != 0)
        return false;
    *stride = view->strides[last];
    view->strides[last] *= size;
    view->dims[last] /= size;
    view->ndim -= last > 0 && view->dims[last] == 1;
    return true;
}

static lops_matrices dense_matrices(void *first, const int64_t *size, int item_bytes) {
    return (lops_matrices){.first = first,
                           .next = size[0] * size[1] * item_bytes,
                           .down = size[1] * item_bytes,
                           .across = item_bytes};
}

/* False if the view is not what a lops_matrices promises. */
static bool describe_matrices(strided_view view, const int64_t *size, lops_matrices *m) {
    *m = dense_matrices(view.data, size, view.item_bytes);
    return view.count > 0 && (uintptr_t)view.data % view.item_bytes == 0 &&
           split_off(&view, size[1], &m->across) && split_off(&view, size[0], &m->down) &&
           split_off(&view, view.count / (size[0] * size[1]), &m->next) &&
           (m->across == view.item_bytes || m->down == view.item_bytes);
}

static lops_status stage_matrices(const call_arguments *args, const call_shapes *shapes,
                                  call_services *services, staged_tensors *staged, int arg,
                                  const strided_view *view) {
    int64_t size[2];
    find_matrix_size(args->op, shapes, arg, size);
    staged->elements[arg] = &staged->matrices[arg];
    if (describe_matrices(*view, size, &staged->matrices[arg]))
        return LOPS_OK;
    void *copy;
    TRY(stage_in_scratch(services, view, arg < args->op->decl.n_inputs, &copy));
    staged->matrices[arg] = dense_matrices(copy, size, view->item_bytes);
    staged->copies |= (uint32_t)1 << arg;
    return LOPS_OK;
}

lops_status stage(const call_arguments *args, const call_shapes *shapes, call_services *services,
                  staged_tensors *staged, int arg) {
    const lops_op *op = args->op;
    assert(args->operands[arg].tensor && !staged->elements[arg]);
    strided_view view;
    TRY(view_for_kernel(args, shapes, arg, &view));
    if (keeps_strides(args, services, arg))
        return stage_matrices(args, shapes, services, staged, arg, &view);
    bool is_in_place = args->operands[arg].is_in_place;
    bool is_copy = !is_contiguous(&view, services->backend->alignment) ||
                   (is_in_place && op->decl.traits & LOPS_MAY_FAIL);
    staged->bytes[arg] = view.count * view.item_bytes;
    staged->copies |= (uint32_t)is_copy << arg;
    if (is_in_place && !(op->decl.traits & LOPS_MAY_FAIL))
        staged->elements[arg] = staged->elements[op->parsed[arg].in_place];
    else if (is_copy)
        TRY(stage_in_scratch(services, &view, arg < op->decl.n_inputs, &staged->elements[arg]));
    else
        staged->elements[arg] = view.data;
    assert(staged->elements[arg]);
    return LOPS_OK;
}

lops_status unstage_results(const call_arguments *args, const call_shapes *shapes,
                            call_services *services, const staged_tensors *staged) {
    for (int arg = args->op->decl.n_inputs; staged->copies >> arg; arg++) {
        if (!(staged->copies >> arg & 1) || !args->operands[arg].count)
            continue;
        strided_view view;
        TRY(view_for_kernel(args, shapes, arg, &view));
        void *copy = keeps_strides(args, services, arg) ? staged->matrices[arg].first
                                                        : staged->elements[arg];
        TRY(services->backend->copy(&services->env, &view, copy, true));
    }
    return LOPS_OK;
}

/* ---- One item of a batch ---- */

/* False for a tensor that all items share. */
static bool view_item(const call_arguments *args, const staged_tensors *staged,
                      const batch_item *item, int arg, strided_view *view) {
    if (!args->operands[arg].tensor || !args->op->parsed[arg].batched || !staged->bytes[arg])
        return false;
    assert(item->index < item->n_items);
    int64_t bytes = staged->bytes[arg] / item->n_items;
    view->data = (char *)staged->elements[arg] + item->index * bytes;
    view->strides[0] = view->item_bytes = dtype_bytes(args->operands[arg].dtype);
    view->dims[0] = view->count = bytes / view->item_bytes;
    view->ndim = 1;
    return true;
}

lops_status stage_item(const call_arguments *args, call_services *services,
                       const staged_tensors *staged, batch_item *item) {
    for (int arg = 0; arg < args->op->n_args; arg++) {
        strided_view view;
        if (!view_item(args, staged, item, arg, &view))
            item->elements[arg] = staged->elements[arg];
        else if (is_contiguous(&view, services->backend->alignment))
            item->elements[arg] = view.data;
        else
            TRY(stage_in_scratch(services, &view, arg < args->op->decl.n_inputs,
                                 &item->elements[arg]));
    }
    return LOPS_OK;
}

lops_status unstage_item(const call_arguments *args, call_services *services,
                         const staged_tensors *staged, const batch_item *item) {
    for (int arg = args->op->decl.n_inputs; arg < args->op->n_args; arg++) {
        strided_view view;
        if (view_item(args, staged, item, arg, &view) && item->elements[arg] != view.data)
            TRY(services->backend->copy(&services->env, &view, item->elements[arg], true));
    }
    return LOPS_OK;
}
