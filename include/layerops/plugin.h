/* Adding ops and kernels to the table. A kernel reaches the host only through its lops_env, so a
 * plugin needs these headers but no link to the library. */
#ifndef LAYEROPS_PLUGIN_H
#define LAYEROPS_PLUGIN_H

#include <layerops/layerops.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It rises whenever a struct of these headers changes. It is the soname's number too. */
#define LOPS_ABI_VERSION 2

/* ---- Declaring an op ---- */

#define LOPS_COUNT(array) ((int32_t)(sizeof(array) / sizeof *(array)))

#define LOPS_NAMED(text) .size = sizeof(lops_decl), .arg_size = sizeof(lops_arg), .name = (text)
#define LOPS_INPUTS(...)                                                                           \
    .inputs = (const lops_arg[]){__VA_ARGS__}, .n_inputs = LOPS_COUNT(((lops_arg[]){__VA_ARGS__}))
#define LOPS_RESULTS(...)                                                                          \
    .results = (const lops_arg[]){__VA_ARGS__}, .n_results = LOPS_COUNT(((lops_arg[]){__VA_ARGS__}))
#define LOPS_DEFAULT(value) .presence = LOPS_DEFAULTED, .preset = (value)

/* ---- Writing a kernel ---- */

/* Handles items [begin, end). `workspace` is this thread's alone, and is not cleared. It is NULL
 * if it has no bytes. */
typedef void lops_task(const void *job, int64_t begin, int64_t end, void *workspace);

typedef struct lops_env lops_env;
struct lops_env {
    uint32_t size;
    DLDevice device;
    void *stream;
    int32_t n_threads; /* for sharing out work whose result does not depend on the shares */
    /* Memory on the call's device, aligned to 64 bytes, that lasts until the call ends.
     * On NULL, return LOPS_ERROR_MEMORY: the message is already set. */
    void *(*scratch)(lops_env *env, int64_t count, size_t item_size);
    /* Cuts [0, n_items) at the multiples of `grain`, whatever the number of threads, and runs
     * the parts on the call's threads. A LOPS_CANCELLABLE op may be stopped with parts left out. */
    lops_status (*parallel)(lops_env *env, lops_task *task, const void *job, int64_t n_items,
                            int64_t grain, size_t workspace_bytes);
    /* Sets the message, after the op's name, and returns `status`. */
    lops_status (*fail)(lops_env *env, lops_status status, const char *format, ...)
#ifdef __GNUC__
        __attribute__((format(printf, 3, 4)))
#endif
        ;
    const char *op;     /* its name */
    bool defers_checks; /* the context's defer_checks */
    /* LOPS_ERROR_CANCELLED, with the message set, if the caller wants to stop. */
    lops_status (*progress)(lops_env *env, int64_t done, int64_t total);

    /* For LOPS_COLLECTIVE ops; one process is a group too. Both functions fail, with the message
     * set, if another process has failed, so a kernel may return an error at any point. */
    const lops_collectives *group;
    lops_status (*all_reduce)(lops_env *env, double *values, int64_t count,
                              lops_reduction reduction);
    lops_status (*all_gather)(lops_env *env, const void *mine, void *all, int32_t bytes);

    /* For long tasks of LOPS_CANCELLABLE ops, on any thread. Once it is true the call will fail,
     * whatever the kernel writes or returns. */
    bool (*is_cancelled)(lops_env *env);
    bool allows_tf32;            /* the context's allow_tf32 */
    bool allows_coarse_products; /* and its allow_coarse_products */
};

/* A frame is the struct in which a kernel receives its call. The host fills each field by name:
 *
 *   a tensor      a pointer to checked, aligned, row-major elements; NULL if absent. A state of a
 *                 16-bit call has floats.
 *   a real        a double
 *   an integer, flag, choice or size of the declaration: an int64_t
 *   batch         the product of the `...` axes
 *   offsets       a pointer to int64_t: the row at which each sequence starts, then the number
 *                 of rows; absent lengths count as one sequence
 *
 * A pointer to a standard type that is not the tensor's is refused. It may be to void, to bytes,
 * or to unsigned integers of the element's size.
 */
#define LOPS_FRAME(name, ...)                                                                      \
    typedef __VA_ARGS__ name;                                                                      \
    static const char name##_fields[] = #__VA_ARGS__

/* Where the elements of a LOPS_STRIDED tensor are. The strides are in bytes and may be negative.
 * Either `across` or `down` is the size of an element. */
typedef struct lops_matrices {
    char *first;
    int64_t next, down, across; /* from one matrix, row and column to the next */
} lops_matrices;

typedef struct lops_kernel {
    uint32_t size;
    const char *op;
    DLDeviceType device;
    lops_dtype dtype;
    const char *frame_fields;
    size_t frame_size;
    lops_status (*run)(const void *frame, lops_env *env);
} lops_kernel;

#define LOPS_KERNEL(op, device, dtype, frame, run)                                                 \
    {sizeof(lops_kernel), op, device, dtype, frame##_fields, sizeof(frame), run}

/* ---- Registering ---- */

/* The table keeps pointers to the texts and functions of a module, so they must outlive it. */
typedef struct lops_module {
    uint32_t size;
    uint32_t abi_version; /* LOPS_ABI_VERSION */
    const lops_decl *const *ops;
    int32_t n_ops;
    const lops_kernel *const *kernels; /* for these ops or for ones already in the table */
    int32_t n_kernels;
} lops_module;

/* Adds all of the module or, on an error, none of it. */
LOPS_API lops_status lops_register(const lops_module *module);

/* Registers the module that a shared library's lops_plugin returns. Loading it again does nothing,
 * unless the file has changed, which is an error. */
LOPS_API lops_status lops_load_plugin(const char *path);

/* The one function that a plugin defines and exports. */
LOPS_API const lops_module *lops_plugin(void);

#ifdef __cplusplus
}
#endif
#endif
