/* layerops._core: the table's declarations and the library's settings. */
#include "extension.h"

#include <string.h>

static PyObject *describe_arg(const lops_arg *arg) {
    return Py_BuildValue("sizidzzzzzzNN", arg->name, arg->kind, arg->shape, arg->presence,
                         arg->preset, arg->least, arg->most, arg->total, arg->choices,
                         arg->in_place, arg->only_if, PyBool_FromLong(arg->is_state),
                         PyBool_FromLong(arg->is_mask));
}

static PyObject *describe_op(const lops_op *op) {
    const lops_decl *decl = lops_op_decl(op);
    PyObject *args = PyTuple_New(decl->n_inputs + decl->n_results);
    for (int arg = 0; args && lops_op_arg(op, arg); arg++)
        PyTuple_SetItem(args, arg, describe_arg(lops_op_arg(op, arg)));
    return Py_BuildValue("sszIIiN", decl->name, decl->doc, decl->backward, decl->dtypes,
                         decl->traits, decl->n_inputs, args);
}

static PyObject *declarations(PyObject *module, PyObject *unused) {
    int32_t count = lops_op_count();
    PyObject *ops = count ? PyTuple_New(count) : raise_status(LOPS_ERROR_SYSTEM);
    for (int32_t i = 0; ops && i < count; i++)
        PyTuple_SetItem(ops, i, describe_op(lops_op_at(i)));
    if (PyErr_Occurred())
        Py_CLEAR(ops);
    return ops;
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
    {"declarations", declarations, METH_NOARGS},
    {"runs_on", runs_on, METH_VARARGS},
    {"load_plugin", load_plugin, METH_O},
    {"make_function", make_function, METH_VARARGS},
    {"call", call_adapted, METH_VARARGS},
    {"dtype_of", dtype_of_capsule, METH_O},
    {"count_deferring", count_deferring, METH_O},
    {"new_gpu_tensor", new_gpu_tensor, METH_VARARGS},
    {"export_gpu_tensor", export_gpu_tensor, METH_O},
    {"meet_cupy", meet_cupy, METH_VARARGS},
    {"collect_deferred", collect_deferred, METH_NOARGS},
    {"is_torch_watched", is_torch_watched, METH_NOARGS},
    {"meet_torch", meet_torch, METH_VARARGS},
    {"call_on_torch", (PyCFunction)(void (*)(void))call_on_torch, METH_FASTCALL},
    {"cpu_isa", cpu_isa, METH_NOARGS},
    {"blas_name", blas_name, METH_NOARGS},
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads()\n--\n\nThe most threads that a call uses."},
    {"set_num_threads", (PyCFunction)(void (*)(void))set_num_threads, METH_VARARGS | METH_KEYWORDS,
     "set_num_threads(n)\n--\n\nLets each call use up to n threads, the caller's included. Results "
     "do not depend on it."},
    {"threads_per_process", (PyCFunction)(void (*)(void))threads_per_process,
     METH_VARARGS | METH_KEYWORDS,
     "threads_per_process(n_processes)\n--\n\nThe threads for each of several processes that share "
     "this one's CPUs, or the number that the user has set."},
    {NULL},
};

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "layerops._core", NULL, -1, methods};
    PyObject *module = import_numpy() == 0 ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddStringConstant(module, "version", lops_version()) != 0)
        Py_CLEAR(module);
    return module;
}
