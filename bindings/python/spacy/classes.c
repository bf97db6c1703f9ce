/* layerops.spacy._classes: changes the class of one of spaCy's compiled components. */
#include <Python.h>

#include <stdbool.h>

static long size_named(PyObject *type, const char *name) {
    PyObject *size = PyObject_GetAttrString(type, name);
    long value = size ? PyLong_AsLong(size) : -1;
    Py_XDECREF(size);
    return value;
}

/* Assigns __class__, which Python refuses on an instance of a compiled class for fear that it is a
 * shared constant. That is sound if the new class adds only methods to the old one, or to the old
 * one's own base. Returns whether it does. */
static PyObject *set_class(PyObject *module, PyObject *args) {
    PyObject *object, *cls;
    if (!PyArg_ParseTuple(args, "OO!", &object, &PyType_Type, &cls))
        return NULL;
    PyTypeObject *from = Py_TYPE(object), *to = (PyTypeObject *)cls;
    void *base = PyType_GetSlot(to, Py_tp_base);
    bool fits = (base == from || base == PyType_GetSlot(from, Py_tp_base)) &&
                PyType_IS_GC(from) == PyType_IS_GC(to);
    const char *layout[] = {"__basicsize__", "__itemsize__", "__dictoffset__", "__weakrefoffset__"};
    for (size_t i = 0; fits && i < sizeof layout / sizeof *layout; i++)
        fits = size_named((PyObject *)from, layout[i]) == size_named(cls, layout[i]);
    if (PyErr_Occurred())
        return NULL;
    if (fits) {
        Py_SET_TYPE(object, (PyTypeObject *)Py_NewRef(cls));
        if (PyType_GetFlags(from) & Py_TPFLAGS_HEAPTYPE)
            Py_DECREF(from);
    }
    return PyBool_FromLong(fits);
}

PyMODINIT_FUNC PyInit__classes(void) {
    static PyMethodDef methods[] = {{"set_class", set_class, METH_VARARGS}, {NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "layerops.spacy._classes", NULL, -1,
                                     methods};
    return PyModule_Create(&definition);
}
