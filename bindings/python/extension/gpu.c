/* What a call on a GPU gets from Python, and GPU memory for libraries that cannot lend any. */
#include "extension.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Not per thread: PyTorch runs a GPU's backward passes on threads of its own. */
static long n_deferring_blocks;

PyObject *count_deferring(PyObject *module, PyObject *change) {
    return PyLong_FromLong(n_deferring_blocks += PyLong_AsLong(change));
}

/* ---- Scratch memory, from the library's own allocator ---- */

/* An array costs a microsecond or two, so small requests share one. */
enum { LEAST_BLOCK_BYTES = 256 << 10 };

static char *new_block(call *c, size_t bytes) {
    if (c->paused)
        PyEval_RestoreThread(c->paused);
    lops_shape shape = {.device = c->scratch.device,
                        .dtype = LOPS_INT32,
                        .ndim = 1,
                        .dims = {(int64_t)(bytes / sizeof(int32_t))}};
    PyObject *array = c->library->make(c, SCRATCH, &shape);
    borrowed block;
    bool is_made = keep(c, array) && c->library->borrow(c, array, &block) == DONE;
    c->paused = PyEval_SaveThread();
    return is_made ? (char *)block.dl.data + block.dl.byte_offset : NULL;
}

static void *allocate(void *user, size_t bytes) {
    call *c = user;
    assert(bytes % 64 == 0); /* so every share of a block is aligned */
    if (bytes > LEAST_BLOCK_BYTES / 2)
        return new_block(c, bytes);
    if (bytes > (size_t)(c->scratch.end - c->scratch.next)) {
        c->scratch.next = c->scratch.end = new_block(c, LEAST_BLOCK_BYTES);
        if (!c->scratch.next)
            return NULL;
        c->scratch.end += LEAST_BLOCK_BYTES;
    }
    return (c->scratch.next += bytes) - bytes;
}

/* end_call drops the arrays. Their library reuses them only for later work on the same stream. */
static void release(void *user, void *memory) {}

void lend_gpu(call *c, DLDevice device, void *stream, bool lends_memory) {
    c->context.stream = stream;
    c->context.defer_checks = n_deferring_blocks > 0;
    c->context.allocate = lends_memory ? allocate : NULL;
    c->context.release = lends_memory ? release : NULL;
    /* CuPy's pool does not know that a graph will use a freed block again. */
    c->context.allocator_ignores_graphs = true;
    c->scratch.device = device;
    c->scratch.next = c->scratch.end = NULL;
    c->n_elements = INT32_MAX; /* however small, it may wait, and must not hold the GIL then */
}

/* ---- Our own memory. An owner is a capsule, and each export holds a reference to it. ---- */

#define OWNER "layerops.gpu_tensor"

static void free_owner(PyObject *owner) {
    DLManagedTensor *tensor = PyCapsule_GetPointer(owner, OWNER);
    Py_BEGIN_ALLOW_THREADS;
    tensor->deleter(tensor);
    Py_END_ALLOW_THREADS;
}

static bool read_shape(PyObject *dims, const char *dtype, lops_shape *shape) {
    while (lops_dtype_name(shape->dtype) && strcmp(lops_dtype_name(shape->dtype), dtype) != 0)
        shape->dtype++;
    shape->ndim = (int32_t)PyTuple_Size(dims);
    for (int axis = 0; axis < shape->ndim && axis < LOPS_MAX_RANK; axis++)
        shape->dims[axis] = PyLong_AsLongLong(PyTuple_GetItem(dims, axis));
    return !PyErr_Occurred();
}

PyObject *new_gpu_tensor(PyObject *module, PyObject *args) {
    lops_shape shape = {.device.device_type = kDLCUDA};
    PyObject *dims;
    const char *dtype, *values;
    Py_ssize_t n_bytes;
    if (!PyArg_ParseTuple(args, "iO!sz#", &shape.device.device_id, &PyTuple_Type, &dims, &dtype,
                          &values, &n_bytes) ||
        !read_shape(dims, dtype, &shape))
        return NULL;
    DLManagedTensor *tensor;
    lops_status status = lops_new_tensor(&shape, values, &tensor);
    if (status != LOPS_OK)
        return raise_status(status);
    PyObject *owner = PyCapsule_New(tensor, OWNER, free_owner);
    if (!owner)
        tensor->deleter(tensor);
    return owner;
}

/* A consumer may call this on any thread, even after Python has ended. */
static void delete_export(DLManagedTensor *exported) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF((PyObject *)exported->manager_ctx);
        PyGILState_Release(state);
    }
    free(exported);
}

/* A consumer renames the capsule when it takes the tensor over. */
static void free_unused_export(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        delete_export(PyCapsule_GetPointer(capsule, "dltensor"));
}

PyObject *export_gpu_tensor(PyObject *module, PyObject *owner) {
    const DLManagedTensor *tensor = PyCapsule_GetPointer(owner, OWNER);
    DLManagedTensor *exported = tensor ? malloc(sizeof *exported) : NULL;
    if (!exported)
        return tensor ? PyErr_NoMemory() : NULL;
    *exported = (DLManagedTensor){
        .dl_tensor = tensor->dl_tensor, .manager_ctx = Py_NewRef(owner), .deleter = delete_export};
    PyObject *capsule = PyCapsule_New(exported, "dltensor", free_unused_export);
    if (!capsule)
        delete_export(exported);
    return capsule;
}
