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

/* One integer input to check, and to convert to the form in which kernels take it. */
typedef struct {
    lops_kind kind;
    lops_dtype dtype;
    const void *data; /* contiguous; NULL lengths stand for one sequence of `total` rows */
    int64_t count;
    int64_t least, most;    /* the whole range of int64 lets any bits through, as for hash keys */
    int64_t total;          /* lengths: what they must add up to */
    const int64_t *offsets; /* positions: the sequences */
    int64_t per_sequence;   /* positions: how many there are for each */
    void *converted;        /* count items, or count + 1 offsets; NULL if `data` will do */
} integer_check;

typedef struct {
    int64_t position; /* of the first integer out of bounds, or -1 */
    int64_t value;    /* that integer's bits */
    int64_t length;   /* positions: the length of its sequence */
    int64_t total;    /* lengths: their sum, or INT64_MAX if that is more */
} verdict;

typedef struct {
    /* `leave` follows every `enter` that succeeds. */
    lops_status (*enter)(lops_env *env);
    void (*leave)(lops_env *env);
    void *(*allocate)(lops_env *env, size_t bytes);
    void (*release)(lops_env *env, void *memory);
    /* Copies between a view and contiguous memory, in the direction given. */
    lops_status (*copy)(lops_env *env, const strided_view *view, void *contiguous, bool to_view);
    lops_status (*check)(lops_env *env, const integer_check *check, verdict *found);
} device_backend;

extern const device_backend cpu_backend;

/* NULL, with a message that starts with `subject`, if there is none for that kind of device. */
const device_backend *find_backend(DLDeviceType type, const char *subject);

#endif
