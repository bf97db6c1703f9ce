/* One generic binding: it knows the table's kinds of argument, and no op. */
#ifndef EXTENSION_H
#define EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <layerops/plugin.h>

/* An op as the binding uses it. */
typedef struct {
    const lops_op *op;
    const lops_decl *decl;
    const lops_arg *args[LOPS_MAX_ARGS];
    PyObject *names[LOPS_MAX_ARGS]; /* interned, as keywords are */
    PyObject *adapt;                /* the Python function that takes all but plain NumPy arrays */
    PyMethodDef method;
} entry;

/* A view with its own shape, which another thread could change in the array while we compute. */
typedef struct {
    DLTensor dl;
    int64_t count, shape[LOPS_MAX_RANK], strides[LOPS_MAX_RANK];
    bool is_writable;
} borrowed;

typedef enum { FAILED = -1, DONE, NEEDS_ADAPTING } outcome;

typedef struct {
    outcome (*borrow)(PyObject *object, borrowed *tensor);
    PyObject *(*make)(const lops_shape *shape, PyObject *floating_input, bool is_state);
} array_library;

typedef struct {
    const entry *entry;
    const array_library *library;
    lops_context context;
    lops_value inputs[LOPS_MAX_ARGS];
    const DLTensor *results[LOPS_MAX_ARGS];
    PyObject *floats; /* an input of the call's floating type */
    PyObject *made[LOPS_MAX_ARGS];
    PyThreadState *paused;
    struct {
        PyObject *all_reduce, *all_gather, *in_place, *doubles, *reductions[2];
    } mpi; /* mpi4py's methods and constants */
    lops_collectives collectives;
    int64_t n_elements;
    borrowed tensors[LOPS_MAX_ARGS];
} call;

/* tensors.c: plain NumPy arrays, and DLPack capsules */
int import_numpy(void);
extern const array_library numpy_library;

/* torch.c */
PyObject *meet_torch(PyObject *module, PyObject *args);
PyObject *call_on_torch(PyObject *module, PyObject *const *args, Py_ssize_t n_args);

/* calls.c */
PyObject *raise_status(lops_status status);
outcome read_inputs(call *c, const entry *e, const array_library *library, PyObject *const *objects,
                    void *stream);
/* Makes the results that `c` does not have, and returns them with the `given` ones. */
PyObject *run_and_return_results(call *c, PyObject *const *given);
PyObject *make_function(PyObject *module, PyObject *args);
PyObject *result_shapes(PyObject *module, PyObject *args);
PyObject *call_with_results(PyObject *module, PyObject *args);

/* callbacks.c */
bool heed_signals(void *user, int64_t done, int64_t total);
/* Fails if another process could not begin. `row_ids` must be released after the call. */
bool join_processes(call *c, PyObject *group, Py_buffer *row_ids);

#endif
