/* The op table: find an op, ask for its result shapes, call it on DLPack tensors.
 * Every function may be called from any thread. None prints, aborts or exits. */
#ifndef LAYEROPS_LAYEROPS_H
#define LAYEROPS_LAYEROPS_H

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef _WIN32
# define LOPS_API __declspec(dllexport)
#else
# define LOPS_API __attribute__((visibility("default")))
#endif

#define LOPS_VERSION "0.3.0"
#define LOPS_MAX_RANK 32
#define LOPS_MAX_ARGS 28 /* inputs and results together */

/* ---- Errors ---- */

typedef enum lops_status {
    LOPS_OK = 0,
    LOPS_ERROR_TYPE = 1,   /* a wrong element type or kind of value, or mixed devices */
    LOPS_ERROR_VALUE = 2,  /* a wrong shape, option or length, or overlapping memory */
    LOPS_ERROR_INDEX = 3,  /* an index out of range, or lengths that run past the rows */
    LOPS_ERROR_LINALG = 4, /* a matrix that is singular or not positive definite */
    LOPS_ERROR_MEMORY = 5,
    LOPS_ERROR_SYSTEM = 6,    /* a library, driver or device is missing or has failed */
    LOPS_ERROR_CANCELLED = 7, /* by the context's `progress` */
} lops_status;

/* The message of this thread's latest failure. It lasts until the thread's next one. */
LOPS_API const char *lops_last_error(void);

/* ---- Element types ---- */

typedef enum lops_dtype {
    LOPS_FLOAT32 = 0,
    LOPS_FLOAT64 = 1,
    LOPS_FLOAT16 = 2,
    LOPS_BFLOAT16 = 3,
    LOPS_INT32 = 4,
    LOPS_INT64 = 5,
    LOPS_UINT32 = 6,
    LOPS_UINT64 = 7,
    LOPS_BOOL = 8,
} lops_dtype;

#define LOPS_DTYPE_BIT(dtype) (1u << (dtype))
#define LOPS_ALL_FLOATS 0xFu

/* "float32" and so on, or NULL for a number that is no type. */
LOPS_API const char *lops_dtype_name(lops_dtype dtype);
LOPS_API DLDataType lops_dlpack_dtype(lops_dtype dtype);

/* ---- Declarations: what an op is. docs/writing-an-op.md has the grammar of the texts. ---- */

typedef enum lops_kind {
    LOPS_FLOATS = 0,    /* a tensor of the call's floating type */
    LOPS_INT32S = 1,    /* an integer tensor, which kernels see as int32 */
    LOPS_INT64S = 2,    /* an integer tensor, which kernels see as int64 */
    LOPS_LENGTHS = 3,   /* the lengths of a ragged batch, which kernels see as `offsets` */
    LOPS_POSITIONS = 4, /* int32 [sequences, n]: a row within each sequence, -1 in an empty one */
    LOPS_INTEGER = 16,
    LOPS_REAL = 17,
    LOPS_FLAG = 18,
    LOPS_CHOICE = 19, /* one of a few words, which kernels see as its number */
} lops_kind;

typedef enum lops_presence {
    LOPS_REQUIRED = 0,
    LOPS_OPTIONAL = 1,  /* may be absent: None in Python */
    LOPS_DEFAULTED = 2, /* takes `preset` when absent */
} lops_presence;

typedef struct lops_arg {
    const char *name;
    lops_kind kind;
    const char *shape; /* tensors: "n_rows, (2*window + 1)*width" */
    lops_presence presence;
    double preset;
    const char *least, *most; /* inclusive bounds on a number or on each integer of a tensor */
    const char *total;        /* lengths: the size that they add up to */
    const char *choices;      /* a choice: its words, separated by spaces */
    const char *in_place;     /* results: the input whose memory this one may be */
    const char *only_if;      /* results: the flag without which there is no such result */
    const char *padded_by;    /* see LOPS_PADDED_BY */
    bool is_state;            /* see LOPS_STATE */
    bool is_mask;             /* see LOPS_MASK */
    bool is_strided;          /* see LOPS_STRIDED */
    bool is_own;              /* a backward's inputs: its forward knowingly lacks this one */
} lops_arg;

/* Marks a floating tensor that a later step depends on. In a 16-bit call it is float32. */
#define LOPS_STATE .is_state = true

/* Lets int64 indices also hold the value of an optional integer, whatever their bounds are. If that
 * option is given, a kernel sees it and all such indices as -1. */
#define LOPS_PADDED_BY(option) .padded_by = (option)

/* Marks an input of LOPS_INT32S as booleans. It takes bool too, and a kernel sees 0 or 1. */
#define LOPS_MASK .least = "0", .most = "1", .is_mask = true

/* Marks a batch of matrices that the CPU's kernels take by rows or by columns, as it lies. Its
 * field in their frames points to a lops_matrices. Other devices get contiguous elements. */
#define LOPS_STRIDED .is_strided = true

/* What a framework may assume of an op. */
typedef enum lops_trait {
    LOPS_LINEAR = 1,      /* in its only floating input */
    LOPS_SELECTING = 2,   /* each element of its only floating result is 0, or one of that input's
                             that no other is */
    LOPS_PRODUCT = 4,     /* mostly a matrix product, so mixed precision should run it in 16 bits */
    LOPS_MAY_FAIL = 8,    /* on its values, so in place the input is replaced only after success */
    LOPS_COLLECTIVE = 16, /* processes that each hold some of the rows can call it together */
    LOPS_CANCELLABLE = 32,     /* the context's `progress` can stop it between any two tasks */
    LOPS_TOLERATES_RACES = 64, /* on the CPU it stays in bounds whatever its indices hold, so it
                                  needs no copy of them that other threads cannot change */
    LOPS_SENSITIVE = 128, /* 16 bits lose too much, so mixed precision should run it in float32 */
    LOPS_FOLDS = 256,     /* the items along each optional axis are a batch of their own, so batch
                             axes may be folded into it */
    LOPS_PER_ITEM = 512,  /* with LOPS_FOLDS: its kernels have no `batch`, and are run for each item
                             of the batch that is left after folding */
} lops_trait;

typedef struct lops_decl {
    uint32_t size;     /* sizeof(lops_decl) */
    uint32_t arg_size; /* sizeof(lops_arg) */
    const char *name;
    const char *doc;
    const char *backward; /* the entry that computes this one's gradients, or NULL */
    uint32_t dtypes;      /* LOPS_DTYPE_BIT of each floating type that it takes */
    int32_t n_inputs;
    const lops_arg *inputs;
    int32_t n_results;
    const lops_arg *results;
    const char *rules; /* conditions on sizes: "n_pieces >= 1: the reason; ..." */
    uint32_t traits;
} lops_decl;

static inline bool lops_is_tensor(lops_kind kind) {
    return kind < LOPS_INTEGER;
}

/* ---- The table. Entries are never removed, so pointers to them stay valid. ---- */

typedef struct lops_op lops_op;

LOPS_API int32_t lops_op_count(void);
/* Both return NULL, and leave a message, if there is no such entry. */
LOPS_API const lops_op *lops_op_at(int32_t index);
LOPS_API const lops_op *lops_op_find(const char *name);

LOPS_API const lops_decl *lops_op_decl(const lops_op *op);
/* The inputs, then the results; NULL past the end. */
LOPS_API const lops_arg *lops_op_arg(const lops_op *op, int32_t index);
/* Whether kernels for that kind of device were built, be such a device present or not. */
LOPS_API bool lops_op_runs_on(const lops_op *op, DLDeviceType device);

/* ---- Calls ---- */

typedef enum lops_tag {
    LOPS_TAG_NONE = 0,
    LOPS_TAG_TENSOR = 1,
    LOPS_TAG_INTEGER = 2, /* flags too, as 0 or 1 */
    LOPS_TAG_REAL = 3,
    LOPS_TAG_WORD = 4,
} lops_tag;

typedef struct lops_value {
    lops_tag tag;
    union {
        const DLTensor *tensor;
        int64_t integer;
        double real;
        const char *word;
    } as;
} lops_value;

typedef struct lops_shape {
    DLDevice device;
    lops_dtype dtype;
    int32_t ndim; /* -1 if these inputs give no such result */
    int64_t dims[LOPS_MAX_RANK];
} lops_shape;

typedef enum lops_reduction { LOPS_SUM = 0, LOPS_MAX = 1 } lops_reduction;

/* The processes that make a call together, each with its own rows. layerops/mpi.h fills one in from
 * a communicator. The functions are called on the caller's thread, in the same order and with the
 * same sizes in every process; they return false if communication has failed. */
typedef struct lops_collectives {
    uint32_t size; /* sizeof(lops_collectives) */
    int32_t process, n_processes;
    void *user;
    /* Combines all processes' values, element by element, in place. */
    bool (*all_reduce)(void *user, double *values, int32_t count, lops_reduction reduction);
    /* Lays all processes' bytes end to end, in the order of the processes. */
    bool (*all_gather)(void *user, const void *mine, void *all, int32_t bytes);
    /* The global number of each of this process's rows. NULL numbers them process by process. */
    const int64_t *row_ids;
    int64_t n_row_ids;
} lops_collectives;

/* What the host lends to a call. Zero it, set `size`, and fill in what you have. */
typedef struct lops_context {
    uint32_t size;     /* sizeof(lops_context) */
    int32_t n_threads; /* at most this many; 0 for lops_get_num_threads() */
    void *user;        /* handed back to the callbacks */
    void *stream;      /* a cudaStream_t of the tensors' device */
    /* Scratch memory on that device, aligned to 64 bytes and released before the call returns. On
     * a GPU that is in the order of `stream`: work on it may still be queued. Give both or neither.
     */
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *memory);
    /* Runs work(job, i) once for each i in [0, n), on any threads, and waits for them all. */
    void (*parallel_for)(void *user, int32_t n, void (*work)(void *job, int32_t i), void *job);
    /* Spares a binding lops_result_shapes: once the inputs' shapes are checked, lops_call asks for
     * a new contiguous tensor for each result that it was given as NULL. NULL for no memory. */
    const DLTensor *(*make_result)(void *user, int32_t index, const lops_shape *shape);
    /* On a GPU, do not wait to learn whether lengths, indices and matrices are good, so that the
     * call stays asynchronous. Bad ones then give meaningless
     * results, within bounds, and an error from lops_collect_deferred. */
    bool defer_checks;
    /* NULL for a single process. If the call fails in any of them, it fails in all. */
    const lops_collectives *collectives;
    /* Long ops call this now and then, on the caller's thread. Returning false cancels. */
    bool (*progress)(void *user, int64_t done, int64_t total);
    /* On a GPU, the float32 products of gemm, affine and the encoders may round their operands to
     * TF32, for its tensor cores. */
    bool allow_tf32;
    /* The integer inputs were checked or made by an earlier call, as a backward's are by its
     * forward. A GPU then does not wait for them, and takes int32 ones such as `which` unread. */
    bool trust_indices;
    /* On a GPU, return only when the results are written. */
    bool synchronize;
    /* `allocate` would hand released memory out again though a CUDA graph still uses it. A call
     * that is being captured then takes its scratch memory from the graph. */
    bool allocator_ignores_graphs;
    /* On a CPU's matrix units, the float32 products of the encoders' forwards, multi_hash_embed and
     * the _decode ops may keep only about 16 bits, which takes half the multiplications. */
    bool allow_coarse_products;
} lops_context;

/* In both functions inputs may be left off the end, and the context may be NULL. */

/* Fills in one shape for each result. Reads no tensor's data, but for lengths whose total
 * nothing else gives. */
LOPS_API lops_status lops_result_shapes(const lops_op *op, const lops_value *inputs,
                                        int32_t n_inputs, lops_shape *shapes, int32_t n_results,
                                        const lops_context *context);

/* Runs the op. The caller lends the inputs and allocates the results, with any strides. Integer
 * inputs may be on the CPU when the rest is on a GPU. */
LOPS_API lops_status lops_call(const lops_op *op, const lops_value *inputs, int32_t n_inputs,
                               const DLTensor *const *results, int32_t n_results,
                               const lops_context *context);

/* Waits for every GPU on which checks were ever deferred, and returns the first that has failed
 * since the last collection, as its call would have. */
LOPS_API lops_status lops_collect_deferred(void);

/* A new contiguous tensor on the shape's device, for a host that has no memory of its own there. It
 * is filled from `values` on the CPU, unless that is NULL. Its deleter frees it, and on a GPU first
 * waits for all queued work. */
LOPS_API lops_status lops_new_tensor(const lops_shape *shape, const void *values,
                                     DLManagedTensor **tensor);

/* ---- Settings ---- */

LOPS_API const char *lops_version(void);
LOPS_API int32_t lops_get_num_threads(void);
LOPS_API lops_status lops_set_num_threads(int32_t n);
/* The threads for each of several processes that share this one's CPUs. If the user has chosen a
 * number, by lops_set_num_threads or the environment, it is that one. */
LOPS_API int32_t lops_threads_per_process(int32_t n_processes);
/* The instruction set in use, and the BLAS's description of itself. NULL, with a message, if
 * the environment asks for what cannot be had, or if the BLAS does not load. */
LOPS_API const char *lops_cpu_isa(void);
LOPS_API const char *lops_blas_name(void);

/* ---- The library's threads, for a host's own loops ---- */

/* Runs work(job, i) once for each i in [0, n), and waits. It takes at most `n_threads` threads, or
 * lops_get_num_threads() for 0, and only the caller's if another call is using the rest. */
LOPS_API void lops_parallel_for(int32_t n_threads, int32_t n, void (*work)(void *job, int32_t i),
                                void *job);

/* ---- Making values ---- */

#define LOPS_NO_INTEGER INT64_MIN /* leaves out an optional integer */

static inline lops_value lops_tensor(const DLTensor *tensor) {
    lops_value value = {tensor ? LOPS_TAG_TENSOR : LOPS_TAG_NONE, {tensor}};
    return value;
}

static inline lops_value lops_integer(int64_t integer) {
    lops_value value = {integer == LOPS_NO_INTEGER ? LOPS_TAG_NONE : LOPS_TAG_INTEGER, {NULL}};
    value.as.integer = integer;
    return value;
}

static inline lops_value lops_real(double number) {
    lops_value value = {LOPS_TAG_REAL, {NULL}};
    value.as.real = number;
    return value;
}

static inline lops_value lops_word(const char *word) {
    lops_value value = {word ? LOPS_TAG_WORD : LOPS_TAG_NONE, {NULL}};
    value.as.word = word;
    return value;
}

/* A row-major tensor over the caller's memory. It borrows `shape` too. */
static inline DLTensor lops_cpu_tensor(void *data, lops_dtype dtype, int32_t ndim, int64_t *shape) {
    DLTensor tensor = {data, {kDLCPU, 0}, ndim, lops_dlpack_dtype(dtype), shape, NULL, 0};
    return tensor;
}

/* In C: `DLTensor X = LOPS_CPU_TENSOR(data, LOPS_FLOAT32, 3, 4);`, valid within the block. */
#define LOPS_CPU_TENSOR(data, dtype, ...)                                                          \
    lops_cpu_tensor(data, dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t),               \
                    (int64_t[]){__VA_ARGS__})

#ifdef __cplusplus
}
#endif
#endif
