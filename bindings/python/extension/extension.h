/* One generic binding: it knows the table's kinds of argument, and no op. */
#ifndef EXTENSION_H
#define EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <layerops/layerops.h>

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

/* tensors.c */
int import_numpy(void);
/* Takes plain NumPy arrays and DLPack capsules. */
outcome borrow_tensor(PyObject *object, borrowed *tensor);
/* `like` lends its type, for bfloat16, which NumPy itself does not have. */
PyObject *new_array(const lops_shape *shape, PyObject *like);

/* calls.c */
PyObject *raise_status(lops_status status);
PyObject *make_function(PyObject *module, PyObject *args);
PyObject *result_shapes(PyObject *module, PyObject *args);
PyObject *call_with_results(PyObject *module, PyObject *args);

/* parser_blas.c */
PyObject *parser_blas(PyObject *module, PyObject *fallback);

#endif
