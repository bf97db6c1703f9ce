/* One generic binding: it knows the table's kinds of argument, and no op but those that stand in
 * for PyTorch's. */
#ifndef EXTENSION_H
#define EXTENSION_H

#include "bindings/python/stable_abi.h"

#include <layerops/plugin.h>

/* For a function whose flags give it another signature. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* An op as the binding uses it. */
typedef struct {
    const lops_op *op;
    const lops_decl *decl;
    const lops_arg *args[LOPS_MAX_ARGS];
    PyObject *names[LOPS_MAX_ARGS]; /* interned, as keywords are */
    PyObject *adapt;                /* the Python function that takes all but plain NumPy arrays */
    bool trusts_indices;            /* for the backward passes of our own adapters */
    bool allows_coarse_products;    /* for annotating with spaCy */
    PyMethodDef method;
} entry;

/* A view with its own shape, which another thread could change in the array while we compute. */
typedef struct {
    DLTensor dl;
    int64_t count, shape[LOPS_MAX_RANK], strides[LOPS_MAX_RANK];
    bool is_writable;
} borrowed;

typedef enum { FAILED = -1, DONE, NEEDS_ADAPTING } outcome;

typedef struct call call;

typedef struct {
    outcome (*borrow)(call *c, PyObject *object, borrowed *tensor);
    /* The index is that of a result, or SCRATCH. */
    PyObject *(*make)(call *c, int index, const lops_shape *shape);
    bool takes_lists; /* of integers, without the adapter */
} array_library;
enum { SCRATCH = -1 };

struct call {
    const entry *entry;
    const array_library *library;
    lops_context context;
    lops_value inputs[LOPS_MAX_ARGS];
    const DLTensor *results[LOPS_MAX_ARGS];
    PyObject *floats; /* an input of the call's floating type */
    PyObject *made[LOPS_MAX_ARGS];
    PyObject *maker; /* the adapter's function that makes arrays */
    PyObject *kept;  /* a list of what must live as long as the call, or NULL */
    struct {
        DLDevice device;
        char *next, *end;
    } scratch; /* on a GPU, the rest of the latest block from the array library */
    PyThreadState *paused;
    struct {
        PyObject *all_reduce, *all_gather, *in_place, *doubles, *reductions[2];
    } mpi; /* mpi4py's methods and constants */
    lops_collectives collectives;
    int64_t n_elements;
    borrowed tensors[LOPS_MAX_ARGS];
};

/* module.c: a context's n_threads, after limit_this_thread */
int32_t threads_for_this_thread(void);

/* tensors.c: plain NumPy arrays, lists of integers, and DLPack capsules */
int import_numpy(void);
extern const array_library numpy_library;
outcome borrow_integer_list(call *c, PyObject *object, borrowed *tensor);
/* Takes a new reference, which may be NULL for an error, and keeps it until end_call. */
bool keep(call *c, PyObject *object);
PyObject *tuple_of_dims(const lops_shape *shape);
PyObject *dtype_of_capsule(PyObject *module, PyObject *capsule);

/* declarations.c */
PyObject *declarations(PyObject *module, PyObject *unused);

/* gpu.c */
void lend_gpu(call *c, DLDevice device, void *stream, bool lends_memory);
PyObject *count_deferring(PyObject *module, PyObject *change);
PyObject *new_gpu_tensor(PyObject *module, PyObject *args);
PyObject *export_gpu_tensor(PyObject *module, PyObject *owner);

/* cupy.c */
PyObject *meet_cupy(PyObject *module, PyObject *args);
/* NULL if the object is not one of CuPy's arrays. */
const array_library *cupy_library_for(PyObject *object);
outcome lend_cupy_context(call *c);

/* torch.c */
PyObject *meet_torch(PyObject *module, PyObject *args, PyObject *parts);
PyObject *call_on_torch(PyObject *module, PyObject *const *args, Py_ssize_t n_args);
/* Whether a transform, a mode or a tracer must see a call. An error counts as yes. */
bool is_torch_watched(void);
/* A quicker question, for a caller that asks the one above before it uses what it has seen. */
bool may_view_tensors(void);
/* Of no subclass but Parameter. */
bool is_plain_tensor(PyObject *object);
bool view_torch_tensor(PyObject *object, borrowed *tensor);
/* False, with no exception, unless it is a plain tensor on the CPU with memory. */
bool view_cpu_tensor(PyObject *object, borrowed *tensor);
/* Whether its value is minus its memory. An error counts as yes. */
bool is_negated(PyObject *object);
/* A dense one on the device of `like`. With `by_columns`, each matrix in it is column-major. */
PyObject *new_torch_tensor(PyObject *like, bool is_on_cpu, const lops_shape *shape,
                           bool by_columns);
bool lend_torch_threads(lops_context *context);
/* Whether autograd must record a call on these. An error counts as yes. */
bool needs_gradient(PyObject *const *tensors, int count);

/* torch_linalg.c */
typedef enum {
    CHOLESKY,
    CHOLESKY_EX,
    SOLVE_TRIANGULAR,
    CHOLESKY_SOLVE,
    CHOLESKY_INVERSE
} linalg_function;
enum { N_LINALG_FUNCTIONS = CHOLESKY_INVERSE + 1 };

typedef struct {
    linalg_function function;
    PyObject *tensors[2]; /* in PyTorch's order */
    bool upper, left, unitriangular, check_errors;
    borrowed matrices, sides; /* from view_linalg: A or the triangle, and a solve's B */
} linalg_call;

PyObject *meet_torch_linalg(PyObject *module, PyObject *args, PyObject *keywords);
/* False, with no exception, unless the call is well formed and we may gain. The others follow it.
 */
bool view_linalg(linalg_call *c);
/* What PyTorch's function would return or raise, or None if it must be asked. */
PyObject *compute_linalg(linalg_call *c);
/* Whether the call gains by having our gradient. */
bool is_worth_recording(const linalg_call *c);

/* torch_hooks.c */
PyObject *hook_torch(PyObject *module, PyObject *args);
PyObject *unhook_torch(PyObject *module, PyObject *unused);

/* calls.c. Whatever read_inputs returns, end_call must follow. */
outcome read_inputs(call *c, const entry *e, const array_library *library,
                    PyObject *const *objects);
/* Makes the results that `c` does not have, and returns them with the `given` ones. */
PyObject *run_and_return_results(call *c, PyObject *const *given);
void end_call(call *c);
/* Lets other Python threads run, if the call has enough elements to repay that. */
void pause_python_if_worthwhile(call *c);
PyObject *make_function(PyObject *module, PyObject *args);
PyObject *call_adapted(PyObject *module, PyObject *args);

/* callbacks.c */
PyObject *raise_status(lops_status status);
bool heed_signals(void *user, int64_t done, int64_t total);
/* Fails if another process could not begin. `row_ids` must be released after the call. */
bool join_processes(call *c, PyObject *group, Py_buffer *row_ids);

#endif
