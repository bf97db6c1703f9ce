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
    PyObject *referents;
    Py_ssize_t n_seen, count;
} comparison;

static int differs_from_next(PyObject *referent, void *state) {
    comparison *c = state;
    Py_ssize_t place = c->n_seen++;
    return place == c->count || PyList_GetItem(c->referents, place) != referent;
}

/* Whether gc.get_referents(*objects) would give these very referents. Comparing only addresses, it
 * need not fetch them into the cache. */
PyObject *refer_to(PyObject *module, PyObject *args) {
    PyObject *objects, *referents;
    if (!PyArg_ParseTuple(args, "O!O!", &PyList_Type, &objects, &PyList_Type, &referents))
        return NULL;
    comparison c = {referents, 0, PyList_Size(referents)};
    for (Py_ssize_t i = 0, count = PyList_Size(objects); i < count; i++) {
        enum { AHEAD = 12 };
        if (i + AHEAD < count)
            __builtin_prefetch(PyList_GetItem(objects, i + AHEAD));
        PyObject *object = PyList_GetItem(objects, i);
        traverseproc traverse = (traverseproc)PyType_GetSlot(Py_TYPE(object), Py_tp_traverse);
        if (traverse && traverse(object, differs_from_next, &c))
            return PyBool_FromLong(false);
    }
    return PyBool_FromLong(c.n_seen == c.count);
}
