/* Calls on PyTorch's tensors and threads. All that it needs of PyTorch is handed over at run
 * time, so one build serves every version. */
#include "extension.h"

static struct {
    PyObject *tensor_type, *parameter_type;
    PyObject *is_neg, *new_empty, *requires_grad, *is_grad_enabled, *get_num_threads;
    PyObject *dtype_keywords; /* {"dtype": torch.float32} and so on, by lops_dtype */
    PyObject *to_dlpack, *current_stream, *allows_tf32;
    /* From PyTorch 2.10 on; otherwise NULL. */
    const DLPackExchangeAPI *exchange;
    int32_t (*parallel_for)(int64_t begin, int64_t end, int64_t grain,
                            void (*run)(int64_t, int64_t, void *), void *data);
    int32_t (*count_threads)(uint32_t *count);
} torch;

PyObject *meet_torch(PyObject *module, PyObject *args) {
    PyObject *exchange;
    unsigned long long parallel_for, count_threads;
    if (!PyArg_ParseTuple(args, "OOOOOOOOOOOOKK", &torch.tensor_type, &torch.parameter_type,
                          &torch.is_neg, &torch.new_empty, &torch.requires_grad,
                          &torch.is_grad_enabled, &torch.get_num_threads, &torch.dtype_keywords,
                          &torch.to_dlpack, &torch.current_stream, &torch.allows_tf32, &exchange,
                          &parallel_for, &count_threads))
        return NULL;
    Py_INCREF(args); /* keeps them all for good */
    torch.exchange = PyCapsule_IsValid(exchange, "dlpack_exchange_api")
                         ? PyCapsule_GetPointer(exchange, "dlpack_exchange_api")
                         : NULL;
    if (torch.exchange && (torch.exchange->header.version.major != DLPACK_MAJOR_VERSION ||
                           !torch.exchange->dltensor_from_py_object_no_sync))
        torch.exchange = NULL;
    *(void **)&torch.parallel_for = (void *)parallel_for;
    *(void **)&torch.count_threads = (void *)count_threads;
    Py_RETURN_NONE;
}

/* Takes a new reference. An error counts as true. */
static bool is_true(PyObject *answer) {
    bool holds = answer != Py_False;
    Py_XDECREF(answer);
    return holds;
}

static bool view_tensor(PyObject *object, borrowed *tensor) {
    PyObject *capsule =
        torch.exchange ? NULL : PyObject_CallFunctionObjArgs(torch.to_dlpack, object, NULL);
    bool is_viewed = torch.exchange
                         ? torch.exchange->dltensor_from_py_object_no_sync(object, &tensor->dl) == 0
                         : capsule && numpy_library.borrow(NULL, capsule, tensor) == DONE;
    tensor->count = 1;
    for (int axis = 0; is_viewed && axis < tensor->dl.ndim && axis < LOPS_MAX_RANK; axis++) {
        tensor->count *= tensor->shape[axis] = tensor->dl.shape[axis];
        tensor->strides[axis] = tensor->dl.strides ? tensor->dl.strides[axis] : 0;
    }
    Py_XDECREF(capsule);
    if (is_viewed) {
        tensor->dl.shape = tensor->shape;
        tensor->dl.strides = tensor->dl.strides ? tensor->strides : NULL;
    }
    return is_viewed;
}

/* Only a tensor whose memory is its value. The dispatcher makes the others so. */
static outcome borrow_torch(call *c, PyObject *object, borrowed *tensor) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    tensor->is_writable = true;
    if ((type == torch.tensor_type || type == torch.parameter_type) &&
        view_tensor(object, tensor) && (tensor->dl.data || !tensor->count))
        return DONE;
    PyErr_Clear();
    return NEEDS_ADAPTING;
}

static PyObject *new_tensor(call *c, int index, const lops_shape *shape) {
    PyObject *dims = tuple_of_dims(shape), *args = dims ? PyTuple_Pack(2, c->floats, dims) : NULL;
    PyObject *keywords = shape->dtype >= LOPS_INT32 ||
                                 lops_is_state(c->entry->args[c->entry->decl->n_inputs + index])
                             ? PyTuple_GetItem(torch.dtype_keywords, shape->dtype)
                             : NULL;
    PyObject *tensor = args ? PyObject_Call(torch.new_empty, args, keywords) : NULL;
    Py_XDECREF(args);
    Py_XDECREF(dims);
    return tensor;
}

static const array_library torch_library = {borrow_torch, new_tensor};

/* ---- Threads and streams ---- */

typedef struct {
    void (*work)(void *job, int32_t i);
    void *job;
} loop;

static void run_range(int64_t begin, int64_t end, void *data) {
    const loop *l = data;
    while (begin < end)
        l->work(l->job, (int32_t)begin++);
}

static void loop_on_torch(void *user, int32_t n, void (*work)(void *job, int32_t i), void *job) {
    loop l = {work, job};
    if (torch.parallel_for(0, n, 1, run_range, &l) != 0)
        run_range(0, n, &l); /* a share that has run already finds nothing left to do */
}

/* Takes a new reference. */
static void *number_from(PyObject *answer) {
    void *number = answer ? PyLong_AsVoidPtr(answer) : NULL;
    Py_XDECREF(answer);
    return number;
}

static bool lend_gpu_context(call *c, DLDevice device) {
    void *stream = NULL;
    if (!torch.exchange)
        stream = number_from(PyObject_CallFunction(torch.current_stream, "i", device.device_id));
    else if (torch.exchange->current_work_stream(kDLCUDA, device.device_id, &stream) != 0)
        return false;
    lend_gpu(c, device, stream, true);
    c->context.allow_tf32 = !PyErr_Occurred() && is_true(PyObject_CallNoArgs(torch.allows_tf32));
    return !PyErr_Occurred();
}

static bool lend_context(call *c, DLDevice device) {
    if (device.device_type == kDLCUDA)
        return lend_gpu_context(c, device);
    uint32_t count = 0;
    if (torch.parallel_for && torch.count_threads(&count) == 0)
        c->context.parallel_for = loop_on_torch;
    else
        count = (uint32_t)(uintptr_t)number_from(PyObject_CallNoArgs(torch.get_num_threads));
    c->context.n_threads = (int32_t)count;
    return !PyErr_Occurred();
}

/* call_on_torch(entry, heeds_grad, *inputs) returns the results. It returns NotImplemented if a
 * tensor is not plain, and, if it is to heed that, None if autograd must record the call. */
PyObject *call_on_torch(PyObject *module, PyObject *const *args, Py_ssize_t n_args) {
    const entry *e = n_args > 2 ? PyModule_GetState(args[0]) : NULL;
    if (!e || n_args != 2 + e->decl->n_inputs)
        return PyErr_Format(PyExc_TypeError,
                            "call_on_torch needs an entry, a flag and all the inputs");
    PyObject *const *inputs = args + 2;
    call c;
    outcome read = read_inputs(&c, e, &torch_library, inputs);
    bool needs_grad = false;
    DLDevice device = {kDLCPU, 0};
    for (int arg = 0; read == DONE && arg < e->decl->n_inputs; arg++) {
        if (c.inputs[arg].tag != LOPS_TAG_TENSOR)
            continue;
        device = e->args[arg]->kind == LOPS_FLOATS ? c.tensors[arg].dl.device : device;
        if (is_true(PyObject_CallFunctionObjArgs(torch.is_neg, inputs[arg], NULL)))
            read = PyErr_Occurred() ? FAILED : NEEDS_ADAPTING;
        else if (args[1] == Py_True && e->args[arg]->kind == LOPS_FLOATS && !needs_grad)
            needs_grad = is_true(PyObject_GetAttr(inputs[arg], torch.requires_grad));
    }
    if (read != DONE || PyErr_Occurred())
        return read == NEEDS_ADAPTING ? Py_NewRef(Py_NotImplemented) : NULL;
    if (needs_grad && is_true(PyObject_CallNoArgs(torch.is_grad_enabled)))
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    for (int i = 0; i < e->decl->n_results; i++)
        c.results[i] = NULL;
    PyObject *results = lend_context(&c, device) ? run_and_return_results(&c, NULL) : NULL;
    end_call(&c); /* nothing is kept before the run */
    return results;
}
