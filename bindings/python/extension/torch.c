/* Calls on PyTorch's tensors and threads. All that it needs of PyTorch is handed over at run
 * time, so one build serves every version. */
#include "extension.h"

#include "base/system.h"

#include <string.h>

/* Functions of PyTorch's stable C interface, in the order of SHIMS in _host.py. One that this
 * version lacks is NULL. */
typedef struct {
    int32_t (*parallel_for)(int64_t begin, int64_t end, int64_t grain,
                            void (*run)(int64_t, int64_t, void *), void *data);
    int32_t (*count_threads)(uint32_t *count);
    int32_t (*empty_strided)(int64_t ndim, const int64_t *sizes, const int64_t *strides,
                             int32_t dtype, int32_t device_type, int32_t device, void **tensor);
    int32_t (*to_python)(void *tensor, void *type, void **object);
    int32_t (*delete_tensor)(void *tensor);
    int32_t (*data_of)(void *tensor, void **data);
    int32_t (*cpu)(void);
    int32_t (*dtypes[LOPS_INT64 + 1])(void);
} shim_functions;

static struct {
    PyObject *tensor_type, *parameter_type;
    PyObject *is_neg, *new_empty_strided, *requires_grad, *is_grad_enabled, *get_num_threads;
    PyObject *dtype_keywords; /* {"dtype": torch.float32} and so on, by lops_dtype */
    PyObject *to_dlpack, *current_stream, *allows_tf32, *is_autocasting;
    PyObject *watchers; /* pairs of a function and its answer when nothing is looking on */
    const DLPackExchangeAPI *exchange; /* from PyTorch 2.10 on; otherwise NULL */
    shim_functions shim;
} torch;

static bool take_exchange(PyObject *parts) {
    PyObject *capsule = PyMapping_GetItemString(parts, "exchange");
    const DLPackExchangeAPI *api = PyCapsule_IsValid(capsule, "dlpack_exchange_api")
                                       ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
                                       : NULL;
    bool serves = api && api->header.version.major == DLPACK_MAJOR_VERSION &&
                  api->dltensor_from_py_object_no_sync;
    torch.exchange = serves ? api : NULL;
    return capsule;
}

static bool take_shims(PyObject *parts) {
    PyObject *addresses = PyMapping_GetItemString(parts, "shims");
    if (addresses && PyBytes_Size(addresses) == sizeof torch.shim)
        memcpy(&torch.shim, PyBytes_AsString(addresses), sizeof torch.shim);
    Py_XDECREF(addresses);
    return !PyErr_Occurred();
}

/* Each field gets the keyword argument of its name, and keeps it for good. */
#define TAKE(field) (torch.field = PyMapping_GetItemString(parts, #field))

PyObject *meet_torch(PyObject *module, PyObject *args, PyObject *parts) {
    if (!parts || PyTuple_Size(args))
        return PyErr_Format(PyExc_TypeError, "meet_torch takes its arguments by name");
    bool has_all = TAKE(tensor_type) && TAKE(parameter_type) && TAKE(is_neg) &&
                   TAKE(new_empty_strided) && TAKE(requires_grad) && TAKE(is_grad_enabled) &&
                   TAKE(get_num_threads) && TAKE(dtype_keywords) && TAKE(to_dlpack) &&
                   TAKE(current_stream) && TAKE(allows_tf32) && TAKE(is_autocasting) &&
                   TAKE(watchers) && take_exchange(parts) && take_shims(parts);
    return has_all ? Py_NewRef(Py_None) : NULL;
}

/* Takes a new reference. An error counts as true. */
static bool is_true(PyObject *answer) {
    bool holds = answer != Py_False;
    Py_XDECREF(answer);
    return holds;
}

bool view_torch_tensor(PyObject *object, borrowed *tensor) {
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

bool is_plain_tensor(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    return type == torch.tensor_type || type == torch.parameter_type;
}

/* Only a tensor whose memory is its value. The dispatcher makes the others so. */
static outcome borrow_torch(call *c, PyObject *object, borrowed *tensor) {
    tensor->is_writable = true;
    if (is_plain_tensor(object) && view_torch_tensor(object, tensor) &&
        (tensor->dl.data || !tensor->count))
        return DONE;
    PyErr_Clear();
    return NEEDS_ADAPTING;
}

bool is_negated(PyObject *object) {
    return is_true(PyObject_CallFunctionObjArgs(torch.is_neg, object, NULL));
}

bool view_cpu_tensor(PyObject *object, borrowed *tensor) {
    return borrow_torch(NULL, object, tensor) == DONE &&
           (tensor->dl.device.device_type == kDLCPU ||
            tensor->dl.device.device_type == kDLCUDAHost);
}

/* Without the argument parser and the dispatcher, which cost more than a small op. NULL, perhaps
 * with no exception, if this PyTorch cannot. */
static PyObject *empty_by_shim(const lops_shape *shape, const int64_t *strides) {
    void *tensor, *data = NULL, *object = NULL;
    if (!torch.shim.to_python || torch.shim.empty_strided(shape->ndim, shape->dims, strides,
                                                          torch.shim.dtypes[shape->dtype](),
                                                          torch.shim.cpu(), 0, &tensor) != 0)
        return NULL;
    int64_t bytes = lops_dlpack_dtype(shape->dtype).bits / 8;
    for (int axis = 0; axis < shape->ndim; axis++)
        bytes *= shape->dims[axis];
    torch.shim.data_of(tensor, &data);
    advise_huge_pages(data, bytes);
    torch.shim.to_python(tensor, NULL, &object);
    torch.shim.delete_tensor(tensor);
    return object;
}

PyObject *new_torch_tensor(PyObject *like, bool is_on_cpu, const lops_shape *shape,
                           bool by_columns) {
    lops_shape strides = {.ndim = shape->ndim};
    for (int64_t i = 0, stride = 1; i < shape->ndim; i++) {
        int64_t axis = shape->ndim - 1 - (by_columns && i < 2 ? 1 - i : i);
        strides.dims[axis] = stride;
        stride *= shape->dims[axis] ? shape->dims[axis] : 1;
    }
    PyObject *tensor = is_on_cpu ? empty_by_shim(shape, strides.dims) : NULL;
    if (tensor || PyErr_Occurred()) /* otherwise the method will say what went wrong */
        return tensor;
    PyObject *args = Py_BuildValue("ONN", like, tuple_of_dims(shape), tuple_of_dims(&strides));
    tensor = args ? PyObject_Call(torch.new_empty_strided, args,
                                  PyTuple_GetItem(torch.dtype_keywords, shape->dtype))
                  : NULL;
    Py_XDECREF(args);
    return tensor;
}

static PyObject *new_tensor(call *c, int index, const lops_shape *shape) {
    return new_torch_tensor(c->floats, c->context.parallel_for, shape, false);
}

static const array_library torch_library = {.borrow = borrow_torch, .make = new_tensor};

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
    loop l = {.work = work, .job = job};
    if (torch.shim.parallel_for(0, n, 1, run_range, &l) != 0)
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
    c->context.allocator_ignores_graphs = false; /* PyTorch's gives each graph a pool */
    c->context.allow_tf32 = !PyErr_Occurred() && is_true(PyObject_CallNoArgs(torch.allows_tf32));
    return !PyErr_Occurred();
}

bool lend_torch_threads(lops_context *context) {
    uint32_t count = 0;
    if (torch.shim.parallel_for && torch.shim.count_threads(&count) == 0)
        context->parallel_for = loop_on_torch;
    else
        count = (uint32_t)(uintptr_t)number_from(PyObject_CallNoArgs(torch.get_num_threads));
    context->n_threads = (int32_t)count;
    return !PyErr_Occurred();
}

static bool lend_context(call *c, DLDevice device) {
    return device.device_type == kDLCUDA ? lend_gpu_context(c, device)
                                         : lend_torch_threads(&c->context);
}

static bool is_any_active(Py_ssize_t n_watchers) {
    bool is_idle = true;
    for (Py_ssize_t i = 0; is_idle && i < 2 * n_watchers; i += 2) {
        PyObject *answer = PyObject_CallNoArgs(PyTuple_GetItem(torch.watchers, i));
        is_idle = answer && PyObject_RichCompareBool(answer, PyTuple_GetItem(torch.watchers, i + 1),
                                                     Py_EQ) == 1;
        Py_XDECREF(answer);
    }
    return !is_idle;
}

bool is_torch_watched(void) {
    return is_any_active(PyTuple_Size(torch.watchers) / 2);
}

/* A transform's tensors refuse by a slow exception, and modes would see to_dlpack. */
bool may_view_tensors(void) {
    return !(torch.exchange ? is_any_active(1) : is_torch_watched());
}

bool needs_gradient(PyObject *const *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (is_true(PyObject_GetAttr(tensors[i], torch.requires_grad)))
            return PyErr_Occurred() || is_true(PyObject_CallNoArgs(torch.is_grad_enabled));
    return false;
}

static bool must_record(const entry *e, PyObject *const *inputs) {
    PyObject *floats[LOPS_MAX_ARGS];
    int count = 0;
    for (int arg = 0; arg < e->decl->n_inputs; arg++)
        if (e->args[arg]->kind == LOPS_FLOATS && inputs[arg] != Py_None)
            floats[count++] = inputs[arg];
    return needs_gradient(floats, count);
}

/* Such an option could change before the backward pass reads it. */
static bool has_tensor_option(const entry *e, PyObject *const *inputs) {
    for (int arg = 0; arg < e->decl->n_inputs; arg++)
        if (!lops_is_tensor(e->args[arg]->kind) &&
            PyObject_TypeCheck(inputs[arg], (PyTypeObject *)torch.tensor_type))
            return true;
    return false;
}

/* call_on_torch(entry, is_direct, *inputs) returns the results, or NotImplemented if a tensor is
 * not plain. A direct call has passed the dispatcher by. It also returns NotImplemented if it is
 * watched or under autocast, and None if autograd must record it. */
PyObject *call_on_torch(PyObject *module, PyObject *const *args, Py_ssize_t n_args) {
    const entry *e = n_args > 2 ? PyModule_GetState(args[0]) : NULL;
    if (!e || n_args != 2 + e->decl->n_inputs)
        return PyErr_Format(PyExc_TypeError,
                            "call_on_torch needs an entry, a flag and all the inputs");
    PyObject *const *inputs = args + 2;
    if (args[1] == Py_True &&
        (is_torch_watched() || is_true(PyObject_CallNoArgs(torch.is_autocasting))))
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_NotImplemented);
    call c;
    outcome read = read_inputs(&c, e, &torch_library, inputs);
    DLDevice device = {.device_type = kDLCPU};
    for (int arg = 0; read == DONE && arg < e->decl->n_inputs; arg++) {
        if (c.inputs[arg].tag != LOPS_TAG_TENSOR)
            continue;
        device = e->args[arg]->kind == LOPS_FLOATS ? c.tensors[arg].dl.device : device;
        if (is_negated(inputs[arg]))
            read = NEEDS_ADAPTING;
    }
    if (read != DONE || PyErr_Occurred())
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_NotImplemented);
    if (args[1] == Py_True && must_record(e, inputs))
        return PyErr_Occurred()
                   ? NULL
                   : Py_NewRef(has_tensor_option(e, inputs) ? Py_NotImplemented : Py_None);
    for (int i = 0; i < e->decl->n_results; i++)
        c.results[i] = NULL;
    PyObject *results = lend_context(&c, device) ? run_and_return_results(&c, NULL) : NULL;
    end_call(&c); /* nothing is kept before the run */
    return results;
}
