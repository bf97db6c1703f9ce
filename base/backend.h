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
    int64_t least, most; /* the whole range of int64 lets any bits through, as for hash keys */
    bool is_padded;      /* an integer may also be `padding`, which is converted to -1 */
    int64_t padding;
    size_origin total;      /* lengths: what they must add up to; -1 if they decide */
    const int64_t *offsets; /* positions: the sequences */
    void *converted;        /* count items, or count + 1 offsets; NULL if `data` will do */
    bool is_trusted;        /* the context's trust_indices */
    bool is_urgent;         /* the call cannot go on without the result */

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

/* What a GPU found wrong: floating values if there is a message, and otherwise integers. */
typedef struct {
    bool has_happened;
    struct {
        const char *op, *message; /* a format for `where` and, if it wants that, `detail` */
        lops_status status;
        int64_t where, detail;
    } refusal;
    index_check check;
    check_result found;
} gpu_failure;

/* A backend's own notes on a call. They lie right after the call's env. */
typedef struct {
    void *previous_context;
    void *verdict; /* where queued checks will report, if the call has yet to wait for any */
    bool is_captured;
} device_notes;

/* As much of a call as a backend needs. */
typedef struct {
    lops_env env;
    device_notes notes;
} device_visit;

static inline device_notes *notes_of(lops_env *env) {
    return &((device_visit *)env)->notes;
}

/* Raise it whenever a struct of this file changes. The CUDA module is a separate library, and the
 * runtime refuses one that was built with other structs. */
enum { BACKEND_VERSION = 3 };

typedef struct {
    uint32_t size;    /* sizeof(device_backend) */
    uint32_t version; /* BACKEND_VERSION */
    int alignment;    /* what its kernels need of a tensor, beyond that of the elements */
    /* `leave` follows every `enter` that succeeds. */
    lops_status (*enter)(lops_env *env);
    void (*leave)(lops_env *env);
    void *(*allocate)(lops_env *env, size_t bytes);
    void (*release)(lops_env *env, void *memory);
    /* The same for memory that outlives the call, and may start as a copy of the CPU's. */
    void *(*allocate_lasting)(lops_env *env, size_t bytes, const void *values);
    void (*release_lasting)(lops_env *env, void *memory);
    /* Copies between a view and contiguous memory, in the direction given. */
    lops_status (*copy)(lops_env *env, const strided_view *view, void *contiguous, bool to_view);
    /* The CPU fills in `found`. A GPU only queues the check, so it puts a safe value in place of
     * each bad one in `converted`. */
    lops_status (*check)(lops_env *env, const index_check *check, check_result *found);

    /* The rest are a GPU's alone. */

    /* The CPU's memory may be reused at once. */
    lops_status (*upload)(lops_env *env, void *to, const void *from, size_t bytes);
    /* Waits for the stream, and tells the call's first failure, and the sum of its lengths. */
    lops_status (*wait)(lops_env *env, gpu_failure *first, int64_t *total);
    /* Hands over a failure that has arrived, and that no caller has promised to collect. */
    void (*take_overdue)(lops_env *env, gpu_failure *first);
    /* Waits for every device, hands over the first deferred failure, and forgets them all. */
    lops_status (*collect)(lops_env *env, gpu_failure *first);
} device_backend;

#endif
