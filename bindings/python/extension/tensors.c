/* Python's arrays as DLTensors. NumPy's are read directly: asking one for a capsule would cost
 * more than a small op does. */
#include "extension.h"

#define NPY_NO_DEPRECATED_API NPY_1_25_API_VERSION
#include <numpy/arrayobject.h>
#include <string.h>

int import_numpy(void) {
    return PyArray_ImportNumPyAPI();
}

/* The type that ml_dtypes adds to NumPy. */
static bool is_bfloat16(PyArray_Descr *type) {
    PyObject *name = type->type_num >= NPY_USERDEF ? PyType_GetName(type->typeobj) : NULL;
    bool matches = name && PyUnicode_CompareWithASCIIString(name, "bfloat16") == 0;
    Py_XDECREF(name);
    return matches;
}

static uint8_t type_code(PyArray_Descr *type) {
    static const char kinds[] = {
        [kDLInt] = 'i', [kDLUInt] = 'u', [kDLFloat] = 'f', [kDLComplex] = 'c', [kDLBool] = 'b'};
    for (uint8_t code = 0; code < sizeof kinds && type->type_num < NPY_USERDEF; code++)
        if (kinds[code] == type->kind)
            return code;
    return is_bfloat16(type) ? kDLBfloat : kDLOpaqueHandle;
}

static outcome borrow_array(PyArrayObject *array, borrowed *tensor) {
    int64_t bytes = PyArray_ITEMSIZE(array);
    uint8_t code = type_code(PyArray_DESCR(array));
    if (code == kDLOpaqueHandle || !PyArray_ISNOTSWAPPED(array))
        return NEEDS_ADAPTING;
    bool is_strided = !PyArray_IS_C_CONTIGUOUS(array);
    tensor->dl = (DLTensor){
        .data = PyArray_DATA(array),
        .device = {.device_type = kDLCPU},
        .ndim = PyArray_NDIM(array),
        .dtype = {.code = code, .bits = (uint8_t)(8 * bytes), .lanes = 1},
        .shape = tensor->shape,
        .strides = is_strided ? tensor->strides : NULL,
    };
    tensor->is_writable = PyArray_ISWRITEABLE(array);
    tensor->count = 1;
    for (int axis = 0; axis < tensor->dl.ndim && axis < LOPS_MAX_RANK; axis++) {
        tensor->count *= tensor->shape[axis] = PyArray_DIM(array, axis);
        if (!is_strided)
            continue;
        if (PyArray_STRIDE(array, axis) % bytes != 0) /* a field of a packed record */
            return NEEDS_ADAPTING;
        tensor->strides[axis] = PyArray_STRIDE(array, axis) / bytes;
    }
    return DONE;
}

static outcome borrow_capsule(PyObject *capsule, borrowed *tensor) {
    tensor->count = INT32_MAX; /* not worth counting */
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        tensor->dl = ((DLManagedTensor *)PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor;
        tensor->is_writable = true;
        return DONE;
    }
    const DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!managed)
        return FAILED;
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
        PyErr_Format(PyExc_TypeError, "layerops reads DLPack %d, not %u", DLPACK_MAJOR_VERSION,
                     managed->version.major);
        return FAILED;
    }
    tensor->dl = managed->dl_tensor;
    tensor->is_writable =
        !(managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED));
    return DONE;
}

static outcome borrow_tensor(call *c, PyObject *object, borrowed *tensor) {
    if (PyArray_CheckExact(object))
        return borrow_array((PyArrayObject *)object, tensor);
    return PyCapsule_CheckExact(object) ? borrow_capsule(object, tensor) : NEEDS_ADAPTING;
}

bool keep(call *c, PyObject *object) {
    bool is_kept =
        object && (c->kept || (c->kept = PyList_New(0))) && PyList_Append(c->kept, object) == 0;
    Py_XDECREF(object);
    return is_kept;
}

/* Only a flat list of plain integers that fit in int64, as lengths mostly are. */
outcome borrow_integer_list(call *c, PyObject *object, borrowed *tensor) {
    npy_intp count = PyList_Size(object);
    PyArrayObject *array = (PyArrayObject *)PyArray_SimpleNew(1, &count, NPY_INT64);
    if (!keep(c, (PyObject *)array))
        return FAILED;
    int overflow = PyList_Size(object) != count; /* a collection may have run any code */
    for (npy_intp i = 0; i < count && !overflow; i++) {
        PyObject *item = PyList_GetItem(object, i);
        if (!PyLong_CheckExact(item))
            return NEEDS_ADAPTING;
        ((int64_t *)PyArray_DATA(array))[i] = PyLong_AsLongLongAndOverflow(item, &overflow);
    }
    return overflow ? NEEDS_ADAPTING : borrow_array(array, tensor);
}

PyObject *tuple_of_dims(const lops_shape *shape) {
    PyObject *dims = PyTuple_New(shape->ndim);
    for (int axis = 0; dims && axis < shape->ndim; axis++)
        PyTuple_SetItem(dims, axis, PyLong_FromLongLong(shape->dims[axis]));
    if (PyErr_Occurred())
        Py_CLEAR(dims);
    return dims;
}

PyObject *dtype_of_capsule(PyObject *module, PyObject *capsule) {
    borrowed tensor;
    if (borrow_capsule(capsule, &tensor) != DONE)
        return NULL;
    lops_dtype dtype = 0;
    while (lops_dtype_name(dtype) && (lops_dlpack_dtype(dtype).code != tensor.dl.dtype.code ||
                                      lops_dlpack_dtype(dtype).bits != tensor.dl.dtype.bits))
        dtype++;
    return PyUnicode_FromString(lops_dtype_name(dtype) ? lops_dtype_name(dtype) : "");
}

/* An input lends its type for bfloat16, which NumPy itself does not have. */
static PyObject *new_array(call *c, int index, const lops_shape *shape) {
    static const int types[] = {[LOPS_FLOAT32] = NPY_FLOAT32,
                                [LOPS_FLOAT64] = NPY_FLOAT64,
                                [LOPS_FLOAT16] = NPY_FLOAT16,
                                [LOPS_INT32] = NPY_INT32,
                                [LOPS_INT64] = NPY_INT64};
    if (!PyArray_Check(c->floats))
        return PyErr_Format(PyExc_TypeError,
                            "a bare capsule does not say which library's results to make");
    int type = shape->dtype == LOPS_BFLOAT16 ? PyArray_TYPE((PyArrayObject *)c->floats)
                                             : types[shape->dtype];
    return PyArray_SimpleNew(shape->ndim, (const npy_intp *)shape->dims, type);
}

const array_library numpy_library = {
    .borrow = borrow_tensor, .make = new_array, .takes_lists = true};
