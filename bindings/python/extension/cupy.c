/* Calls on CuPy's arrays, with no Python code in between: a GPU's small kernels take less time than
 * the adapter does. All that it needs of CuPy is handed over when the first array is seen. */
#include "extension.h"

static struct {
    PyObject *array_type, *export, *export_keywords, *dtypes; /* the last by lops_dtype */
    PyObject *current_device, *current_stream, *pointer_name;
    int allows_tf32;
} cupy;

PyObject *meet_cupy(PyObject *module, PyObject *args) {
    if (!PyArg_ParseTuple(args, "OOO!O!OOUp", &cupy.array_type, &cupy.export, &PyDict_Type,
                          &cupy.export_keywords, &PyTuple_Type, &cupy.dtypes, &cupy.current_device,
                          &cupy.current_stream, &cupy.pointer_name, &cupy.allows_tf32))
        return NULL;
    Py_INCREF(args); /* keeps them all for good */
    return Py_NewRef(Py_None);
}

static outcome borrow_cupy(call *c, PyObject *object, borrowed *tensor) {
    if ((PyObject *)Py_TYPE(object) != cupy.array_type)
        return numpy_library.borrow(c, object, tensor);
    PyObject *args = PyTuple_Pack(1, object);
    PyObject *capsule = args ? PyObject_Call(cupy.export, args, cupy.export_keywords) : NULL;
    Py_XDECREF(args);
    return keep(c, capsule) ? numpy_library.borrow(c, capsule, tensor) : FAILED;
}

static PyObject *new_cupy_array(call *c, int index, const lops_shape *shape) {
    return PyObject_CallFunction(cupy.array_type, "NO", tuple_of_dims(shape),
                                 PyTuple_GetItem(cupy.dtypes, shape->dtype));
}

const array_library *cupy_library_for(PyObject *object) {
    static const array_library library = {
        .borrow = borrow_cupy, .make = new_cupy_array, .takes_lists = true};
    return (PyObject *)Py_TYPE(object) == cupy.array_type ? &library : NULL;
}

/* CuPy makes arrays on its current device, so the adapter must switch to any other. */
outcome lend_cupy_context(call *c) {
    DLDevice device = {.device_type = kDLCUDA, .device_id = c->tensors[0].dl.device.device_id};
    PyObject *current = PyObject_CallNoArgs(cupy.current_device);
    if (!keep(c, current))
        return FAILED;
    if (c->inputs[0].tag != LOPS_TAG_TENSOR || PyLong_AsLong(current) != device.device_id)
        return NEEDS_ADAPTING;
    PyObject *stream = PyObject_CallNoArgs(cupy.current_stream);
    PyObject *pointer = keep(c, stream) ? PyObject_GetAttr(stream, cupy.pointer_name) : NULL;
    if (!keep(c, pointer))
        return FAILED;
    lend_gpu(c, device, PyLong_AsVoidPtr(pointer), true);
    c->context.allow_tf32 = cupy.allows_tf32;
    return DONE;
}
