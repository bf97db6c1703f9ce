/* Two things to do with an object, for which Python has no way or only a slow one. */
#include "native.h"

static long size_named(PyObject *type, const char *name) {
    PyObject *size = PyObject_GetAttrString(type, name);
    long value = size ? PyLong_AsLong(size) : -1;
    Py_XDECREF(size);
    return value;
}

/* Assigns __class__, which Python refuses on an instance of a compiled class for fear that it is a
 * shared constant. That is sound if the two classes differ only in methods that one or both add to
 * a common base. Returns whether they do. */
PyObject *set_class(PyObject *module, PyObject *args) {
    PyObject *object, *cls;
    if (!PyArg_ParseTuple(args, "OO!", &object, &PyType_Type, &cls))
        return NULL;
    PyTypeObject *from = Py_TYPE(object), *to = (PyTypeObject *)cls;
    void *base = PyType_GetSlot(to, Py_tp_base), *old_base = PyType_GetSlot(from, Py_tp_base);
    bool fits = (base == from || base == old_base || to == old_base) &&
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

typedef struct {
    PyObject *const *next, *const *end;
} addresses;

static int differs_from_next(PyObject *referent, void *state) {
    addresses *expected = state;
    if (expected->next == expected->end)
        return true;
    return *expected->next++ != referent;
}

/* Whether each object refers to what it did. For each, the bytes hold the addresses that
 * gc.get_referents gave, and then NULL. So no referent need be fetched into the cache. */
PyObject *refer_to(PyObject *module, PyObject *args) {
    PyObject *objects, *recorded;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &objects, &PyBytes_Type, &recorded))
        return NULL;
    const char *bytes = PyBytes_AsString(recorded);
    addresses expected = {.next = (PyObject *const *)bytes,
                          .end = (PyObject *const *)(bytes + PyBytes_Size(recorded))};
    for (Py_ssize_t i = 0, count = PyTuple_Size(objects); i < count; i++) {
        enum { AHEAD = 8 };
        if (i + AHEAD < count)
            __builtin_prefetch(PyTuple_GetItem(objects, i + AHEAD));
        PyObject *object = PyTuple_GetItem(objects, i);
        traverseproc traverse = (traverseproc)PyType_GetSlot(Py_TYPE(object), Py_tp_traverse);
        if ((traverse && traverse(object, differs_from_next, &expected)) ||
            differs_from_next(NULL, &expected))
            return PyBool_FromLong(false);
    }
    return PyBool_FromLong(true);
}
