/* What the runtime needs from a kind of device in order to hand kernels clean, checked tensors.
 * The runtime decides what to copy and check, and words the errors; a backend only does it.
 * Private to this library and the modules that are built with it. */
#ifndef BASE_BACKEND_H
#define BASE_BACKEND_H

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

/* One input of indices, lengths or positions to check, and to convert to the form in which kernels
 * take it. */
typedef struct {
    lops_kind kind;
    lops_dtype dtype;
    const void *data; /* contiguous; NULL lengths stand for one sequence of all the rows */
    int64_t count;
    int64_t least, most;    /* the whole range of int64 lets any bits through, as for hash keys */
    size_origin total;      /* lengths: what they must add up to; -1 if they decide */
    const int64_t *offsets; /* positions: the sequences */
    void *converted;        /* count items, or count + 1 offsets; NULL if `data` will do */
    /* The caller will not wait for the result, so `converted` must hold a safe value in place of
     * each bad one. */
    bool is_deferred;

    /* The rest of what a message needs, which outlives the call if the check is deferred. */
    const lops_op *op;
    int arg, ndim;
    int64_t dims[LOPS_MAX_RANK];
} index_check;

/* What a check found. */
typedef struct {
    int64_t position; /* of the first integer out of bounds, or -1 */
    int64_t value;    /* that integer's bits */
    int64_t length;   /* positions: the length of its sequence */
    int64_t total;    /* lengths: their sum, or INT64_MAX if that is more */
} check_result;

/* Raise it whenever a struct of this file changes. The CUDA module is a separate library, and the
 * runtime refuses one that was built with other structs. */
enum { BACKEND_VERSION = 1 };

typedef struct {
    uint32_t size;    /* sizeof(device_backend) */
    uint32_t version; /* BACKEND_VERSION */
    int alignment;    /* what its kernels need of a tensor, beyond that of the elements */
    /* `leave` follows every `enter` that succeeds, and gets what that saved. */
    lops_status (*enter)(lops_env *env, int *saved);
    void (*leave)(lops_env *env, int saved);
    void *(*allocate)(lops_env *env, size_t bytes);
    void (*release)(lops_env *env, void *memory);
    /* Copies between a view and contiguous memory, in the direction given. */
    lops_status (*copy)(lops_env *env, const strided_view *view, void *contiguous, bool to_view);
    lops_status (*check)(lops_env *env, const index_check *check, check_result *found);
    /* Hands over the first deferred check that failed, if any did, and forgets them all. */
    lops_status (*collect)(lops_env *env, index_check *check, check_result *found);
} device_backend;

#endif
