/* Tensors that outlive a call, for hosts that cannot make their own on a device. */
#include "runtime/backends.h"
#include "runtime/env.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    DLManagedTensor managed; /* first, so that the deleter's argument leads back here */
    const device_backend *backend;
    int64_t dims[LOPS_MAX_RANK];
} owned_tensor;

static void delete_tensor(DLManagedTensor *managed) {
    const device_backend *backend = ((owned_tensor *)managed)->backend;
    device_visit visit = visit_to(managed->dl_tensor.device, "lops_new_tensor");
    if (backend->enter(&visit.env) ==
        LOPS_OK) { /* a driver that is shutting down frees it itself */
        backend->release_lasting(&visit.env, managed->dl_tensor.data);
        backend->leave(&visit.env);
    }
    free(managed);
}

lops_status lops_new_tensor(const lops_shape *shape, const void *values, DLManagedTensor **tensor) {
    int64_t count;
    if (!shape || !tensor)
        return fail(LOPS_ERROR_VALUE, __func__, "the shape or the tensor's place is NULL");
    if (!lops_dtype_name(shape->dtype) || slot_of(shape->device.device_type) == NO_SLOT)
        return fail(LOPS_ERROR_TYPE, __func__, "the element type or the device is unknown");
    if (shape->ndim < 0 || shape->ndim > LOPS_MAX_RANK ||
        !count_items(shape->dims, shape->ndim, &count))
        return fail(LOPS_ERROR_VALUE, __func__, "the shape is impossible");
    const device_backend *backend = find_backend(shape->device.device_type, __func__);
    if (!backend)
        return LOPS_ERROR_SYSTEM;
    device_visit visit = visit_to(plain_device(shape->device), __func__);
    TRY(backend->enter(&visit.env));
    owned_tensor *made = malloc(sizeof *made);
    size_t bytes = larger(count, 1) * dtype_bytes(shape->dtype);
    void *data = made ? backend->allocate_lasting(&visit.env, bytes, count ? values : NULL) : NULL;
    backend->leave(&visit.env);
    if (!data) {
        free(made);
        return fail(LOPS_ERROR_MEMORY, __func__, "no memory for %zu bytes", bytes);
    }
    DLTensor view = {.data = data,
                     .device = visit.env.device,
                     .ndim = shape->ndim,
                     .dtype = lops_dlpack_dtype(shape->dtype),
                     .shape = made->dims};
    *made = (owned_tensor){.managed = {.dl_tensor = view, .deleter = delete_tensor},
                           .backend = backend};
    memcpy(made->dims, shape->dims, shape->ndim * sizeof *made->dims);
    *tensor = &made->managed;
    return LOPS_OK;
}
