/* Tensors that outlive a call, for hosts that cannot make their own on a device. */
#include "runtime/call.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    DLManagedTensor managed; /* first, so that the deleter's argument leads back here */
    const device_backend *backend;
    int64_t dims[LOPS_MAX_RANK];
} owned_tensor;

static device_visit visit_to(DLDevice device) {
    return (device_visit){
        {sizeof(lops_env), device, .fail = kernel_fails, .op = "lops_new_tensor"}};
}

static void delete_tensor(DLManagedTensor *managed) {
    const device_backend *backend = ((owned_tensor *)managed)->backend;
    device_visit v = visit_to(managed->dl_tensor.device);
    if (backend->enter(&v.env) == LOPS_OK) { /* a driver that is shutting down frees it itself */
        backend->release_lasting(&v.env, managed->dl_tensor.data);
        backend->leave(&v.env);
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
    device_visit v =
        visit_to(backend == &cpu_backend ? (DLDevice){kDLCPU, 0}
                                         : (DLDevice){kDLCUDA, shape->device.device_id});
    TRY(backend->enter(&v.env));
    owned_tensor *made = malloc(sizeof *made);
    size_t bytes = larger(count, 1) * dtype_bytes(shape->dtype);
    void *data = made ? backend->allocate_lasting(&v.env, bytes, count ? values : NULL) : NULL;
    backend->leave(&v.env);
    if (!data) {
        free(made);
        return fail(LOPS_ERROR_MEMORY, __func__, "no memory for %zu bytes", bytes);
    }
    DLTensor view = {data, v.env.device, shape->ndim, lops_dlpack_dtype(shape->dtype), made->dims};
    *made = (owned_tensor){{view, NULL, delete_tensor}, backend};
    memcpy(made->dims, shape->dims, shape->ndim * sizeof *made->dims);
    *tensor = &made->managed;
    return LOPS_OK;
}
