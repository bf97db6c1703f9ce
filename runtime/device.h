/* What the runtime needs from a kind of device in order to hand kernels clean, checked tensors.
 * The runtime decides what to copy and check, and words the errors; a backend only does it.
 * Private to this library and the modules that are built with it. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include <layerops/plugin.h>

/* A tensor without its axes of size 1, and with axes merged wherever the strides allow. */
typedef struct {
    char *data;
    int item_bytes;
    int ndim; /* at least 1 */
    int64_t count;
    int64_t dims[LOPS_MAX_RANK];
    int64_t strides[LOPS_MAX_RANK]; /* in bytes */
} strided_view;

/* Where a size comes from, for messages. */
typedef struct {
    const char *name; /* of a tensor, or of the size itself if `axis` is -1 */
    int ndim, axis;
    int64_t size;
} size_origin;

/* One integer input to check, and to convert to the form in which kernels take it. */
typedef struct {
    lops_kind kind;
    lops_dtype dtype;
    const void *data; /* contiguous; NULL lengths stand for one sequence of all the rows */
    int64_t count;
    int64_t least, most;    /* the whole range of int64 lets any bits through, as for hash keys */
    size_origin total;      /* lengths: what they must add up to; -1 if they decide */
    const int64_t *offsets; /* positions: the sequences */
    void *converted;        /* count items, or count + 1 offsets; NULL if `data` will do */
    /* The verdict comes later, so `converted` must be made safe to use whatever it will be. */
    bool is_deferred;

    /* The rest of what a message needs, which outlives the call if the verdict is deferred. */
    const lops_op *op;
    int arg, ndim;
    int64_t dims[LOPS_MAX_RANK];
} integer_check;

typedef struct {
    int64_t position; /* of the first integer out of bounds, or -1 */
    int64_t value;    /* that integer's bits */
    int64_t length;   /* positions: the length of its sequence */
    int64_t total;    /* lengths: their sum, or INT64_MAX if that is more */
} verdict;

typedef struct {
    int alignment; /* what its kernels need of a tensor, beyond that of the elements */
    /* `leave` follows every `enter` that succeeds, and gets what that saved. */
    lops_status (*enter)(lops_env *env, int *saved);
    void (*leave)(lops_env *env, int saved);
    void *(*allocate)(lops_env *env, size_t bytes);
    void (*release)(lops_env *env, void *memory);
    /* Copies between a view and contiguous memory, in the direction given. */
    lops_status (*copy)(lops_env *env, const strided_view *view, void *contiguous, bool to_view);
    lops_status (*check)(lops_env *env, const integer_check *check, verdict *found);
    /* Hands over the first deferred check that failed, if any did, and forgets them all. */
    lops_status (*collect)(lops_env *env, integer_check *check, verdict *found);
} device_backend;

extern const device_backend cpu_backend;

/* Loads the CUDA module if need be. NULL, with a message that starts with `subject`, if there is
 * no backend for that kind of device. */
const device_backend *find_backend(DLDeviceType type, const char *subject);
/* NULL until something has loaded the module. */
const device_backend *loaded_cuda_backend(void);

#endif
