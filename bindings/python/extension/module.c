/* layerops._core: its functions, and the library's settings. */
#include "extension.h"

#include <string.h>

static _Thread_local int thread_limit; /* of the calls that this thread makes; 0 for none */

int32_t threads_for_this_thread(void) {
    return thread_limit > 0 && thread_limit < lops_get_num_threads() ? thread_limit : 0;
}

static PyObject *runs_on(PyObject *module, PyObject *args) {
    const char *name;
    int device;
    if (!PyArg_ParseTuple(args, "si", &name, &device))
        return NULL;
    return PyBool_FromLong(lops_op_runs_on(lops_op_find(name), (DLDeviceType)device));
}

static PyObject *load_plugin(PyObject *module, PyObject *path) {
    const char *text = PyBytes_AsString(path);
    if (!text)
        return NULL;
    lops_status status = lops_load_plugin(text);
    if (status == LOPS_ERROR_SYSTEM)
        return PyErr_Format(PyExc_OSError, "%s", lops_last_error());
    return status == LOPS_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyObject *get_num_threads(PyObject *module, PyObject *unused) {
    return PyLong_FromLong(lops_get_num_threads());
}

/* A function's only argument, which is a count. */
static bool read_count(PyObject *args, PyObject *keywords, const char *format, char *name,
                       int *count) {
    if (PyArg_ParseTupleAndKeywords(args, keywords, format, (char *[]){name, NULL}, count))
        return true;
    if (PyErr_ExceptionMatches(PyExc_OverflowError))
        PyErr_Format(PyExc_ValueError, "%s: %s must be a positive number below 2**31",
                     strchr(format, ':') + 1, name);
    return false;
}

static PyObject *threads_per_process(PyObject *module, PyObject *args, PyObject *keywords) {
    int n;
    if (!read_count(args, keywords, "i:threads_per_process", "n_processes", &n))
        return NULL;
    return n < 1 ? PyErr_Format(PyExc_ValueError,
                                "threads_per_process: n_processes must be at least 1, but is %d", n)
                 : PyLong_FromLong(lops_threads_per_process(n));
}

static PyObject *set_num_threads(PyObject *module, PyObject *args, PyObject *keywords) {
    int n;
    if (!read_count(args, keywords, "i:set_num_threads", "n", &n))
        return NULL;
    lops_status status = lops_set_num_threads(n);
    return status == LOPS_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyObject *limit_this_thread(PyObject *module, PyObject *args) {
    return PyArg_ParseTuple(args, "i", &thread_limit) ? Py_NewRef(Py_None) : NULL;
}

/* For our other extensions, through a capsule. It needs no GIL. */
static void parallel_for(int32_t n, void (*work)(void *job, int32_t i), void *job) {
    lops_parallel_for(threads_for_this_thread(), n, work, job);
}

static PyObject *cpu_isa(PyObject *module, PyObject *unused) {
    const char *name = lops_cpu_isa();
    return name ? PyUnicode_FromString(name) : raise_status(LOPS_ERROR_VALUE);
}

static PyObject *blas_name(PyObject *module, PyObject *unused) {
    const char *name = lops_blas_name();
    return name ? PyUnicode_FromString(name) : raise_status(LOPS_ERROR_SYSTEM);
}

static PyObject *collect_deferred(PyObject *module, PyObject *unused) {
    PyThreadState *paused = PyEval_SaveThread();
    lops_status status = lops_collect_deferred();
    PyEval_RestoreThread(paused);
    return status == LOPS_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyMethodDef methods[] = {
    {.ml_name = "declarations", .ml_meth = declarations, .ml_flags = METH_NOARGS},
    {.ml_name = "runs_on", .ml_meth = runs_on, .ml_flags = METH_VARARGS},
    {.ml_name = "load_plugin", .ml_meth = load_plugin, .ml_flags = METH_O},
    {.ml_name = "make_function", .ml_meth = make_function, .ml_flags = METH_VARARGS},
    {.ml_name = "call", .ml_meth = call_adapted, .ml_flags = METH_VARARGS},
    {.ml_name = "dtype_of", .ml_meth = dtype_of_capsule, .ml_flags = METH_O},
    {.ml_name = "count_deferring", .ml_meth = count_deferring, .ml_flags = METH_O},
    {.ml_name = "new_gpu_tensor", .ml_meth = new_gpu_tensor, .ml_flags = METH_VARARGS},
    {.ml_name = "export_gpu_tensor", .ml_meth = export_gpu_tensor, .ml_flags = METH_O},
    {.ml_name = "meet_cupy", .ml_meth = meet_cupy, .ml_flags = METH_VARARGS},
    {.ml_name = "collect_deferred", .ml_meth = collect_deferred, .ml_flags = METH_NOARGS},
    {.ml_name = "meet_torch",
     .ml_meth = AS_METHOD(meet_torch),
     .ml_flags = METH_VARARGS | METH_KEYWORDS},
    {.ml_name = "call_on_torch", .ml_meth = AS_METHOD(call_on_torch), .ml_flags = METH_FASTCALL},
    {.ml_name = "meet_torch_linalg",
     .ml_meth = AS_METHOD(meet_torch_linalg),
     .ml_flags = METH_VARARGS | METH_KEYWORDS},
    {.ml_name = "hook_torch", .ml_meth = hook_torch, .ml_flags = METH_VARARGS},
    {.ml_name = "unhook_torch", .ml_meth = unhook_torch, .ml_flags = METH_NOARGS},
    {.ml_name = "limit_this_thread", .ml_meth = limit_this_thread, .ml_flags = METH_VARARGS},
    {.ml_name = "cpu_isa", .ml_meth = cpu_isa, .ml_flags = METH_NOARGS},
    {.ml_name = "blas_name", .ml_meth = blas_name, .ml_flags = METH_NOARGS},
    {.ml_name = "get_num_threads",
     .ml_meth = get_num_threads,
     .ml_flags = METH_NOARGS,
     .ml_doc = "get_num_threads()\n--\n\nThe most threads that a call uses."},
    {.ml_name = "set_num_threads",
     .ml_meth = AS_METHOD(set_num_threads),
     .ml_flags = METH_VARARGS | METH_KEYWORDS,
     .ml_doc = "set_num_threads(n)\n--\n\nLets each call use up to n threads, the caller's "
               "included. Results "
               "do not depend on it."},
    {.ml_name = "threads_per_process",
     .ml_meth = AS_METHOD(threads_per_process),
     .ml_flags = METH_VARARGS | METH_KEYWORDS,
     .ml_doc = "threads_per_process(n_processes)\n--\n\nThe threads for each of several processes "
               "that share "
               "this one's CPUs, or the number that the user has set."},
    {NULL},
};

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT,
                                     .m_name = "layerops._core",
                                     .m_size = -1,
                                     .m_methods = methods};
    PyObject *module = import_numpy() == 0 ? PyModule_Create(&definition) : NULL;
    PyObject *loop =
        module ? PyCapsule_New((void *)parallel_for, "layerops._core.parallel_for", NULL) : NULL;
    if (!loop || PyModule_AddObjectRef(module, "parallel_for", loop) != 0 ||
        PyModule_AddStringConstant(module, "version", lops_version()) != 0)
        Py_CLEAR(module);
    Py_XDECREF(loop);
    return module;
}
