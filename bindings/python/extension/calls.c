/* Calls from Python: a fast way for plain NumPy and CuPy arrays, and one for the adapter that
 * handles every other kind. */
#include "extension.h"

#include <assert.h>
#include <string.h>

/* Below this, giving up the GIL could cost far more than the work. */
enum { FEWEST_ELEMENTS_WITHOUT_GIL = 2048 };

/* ---- Arguments ---- */

static bool is_numpy_bool(PyObject *object) {
    PyObject *name = PyType_GetName(Py_TYPE(object));
    bool matches = name && (PyUnicode_CompareWithASCIIString(name, "bool") == 0 ||
                            PyUnicode_CompareWithASCIIString(name, "bool_") == 0);
    Py_XDECREF(name);
    return matches;
}

static bool requires_gradient(PyObject *object) {
    if (PyFloat_Check(object) || PyLong_Check(object) || PyUnicode_Check(object))
        return false;
    PyObject *answer = PyObject_GetAttrString(object, "requires_grad");
    bool does = answer == Py_True;
    Py_XDECREF(answer);
    PyErr_Clear();
    return does;
}

/* By what the object is. The runtime says whether the argument may be that. */
static outcome read_option(const call *c, int arg, PyObject *object, lops_value *value) {
    if (requires_gradient(object)) {
        PyErr_Format(PyExc_TypeError,
                     "%s: %s requires a gradient, but an option has none: detach it",
                     c->entry->decl->name, c->entry->args[arg]->name);
        return FAILED;
    }
    lops_kind kind = c->entry->args[arg]->kind;
    /* PyTorch's functions have `inplace` where some of ours have a number. */
    if (PyBool_Check(object) && (kind == LOPS_REAL || kind == LOPS_INTEGER))
        PyErr_SetNone(PyExc_TypeError);
    else if (PyUnicode_Check(object))
        *value = lops_word(PyUnicode_AsUTF8AndSize(object, NULL));
    else if (kind != LOPS_REAL && PyIndex_Check(object))
        *value = (lops_value){.tag = LOPS_TAG_INTEGER, .as.integer = PyLong_AsLongLong(object)};
    else if (!PyFloat_CheckExact(object) && is_numpy_bool(object))
        *value = lops_integer(PyObject_IsTrue(object));
    else
        *value = lops_real(PyFloat_AsDouble(object));
    if (!PyErr_Occurred())
        return DONE;
    PyObject *type =
        PyErr_ExceptionMatches(PyExc_OverflowError) ? PyExc_ValueError : PyExc_TypeError;
    PyErr_Clear();
    PyErr_Format(type, "%s: %s cannot be %.80R", c->entry->decl->name, c->entry->args[arg]->name,
                 object);
    return FAILED;
}

static outcome borrow_input(call *c, int arg, PyObject *object) {
    bool is_list = PyList_CheckExact(object) && c->entry->args[arg]->kind != LOPS_FLOATS;
    return (is_list && c->library->takes_lists ? borrow_integer_list
                                               : c->library->borrow)(c, object, &c->tensors[arg]);
}

void end_call(call *c) {
    Py_CLEAR(c->kept);
}

outcome read_inputs(call *c, const entry *e, const array_library *library,
                    PyObject *const *objects) {
    c->entry = e;
    c->library = library;
    c->floats = Py_None;
    c->kept = NULL;
    c->context = (lops_context){.size = sizeof c->context,
                                .n_threads = threads_for_this_thread(),
                                .user = c,
                                .progress = heed_signals,
                                .trust_indices = e->trusts_indices,
                                .allow_coarse_products = e->allows_coarse_products};
    c->n_elements = 0;
    for (int arg = 0; arg < e->decl->n_inputs; arg++) {
        outcome read = DONE;
        if (objects[arg] == Py_None) {
            c->inputs[arg] = lops_tensor(NULL);
        } else if (!lops_is_tensor(e->args[arg]->kind)) {
            read = read_option(c, arg, objects[arg], &c->inputs[arg]);
        } else if ((read = borrow_input(c, arg, objects[arg])) == DONE) {
            c->inputs[arg] = lops_tensor(&c->tensors[arg].dl);
            c->n_elements += c->tensors[arg].count;
            if (e->args[arg]->kind == LOPS_FLOATS && !e->args[arg]->is_state)
                c->floats = objects[arg];
        }
        if (read != DONE)
            return read;
    }
    return DONE;
}

static outcome read_result(call *c, int i, PyObject *object) {
    int arg = c->entry->decl->n_inputs + i;
    c->results[i] = NULL;
    outcome read = object == Py_None ? DONE : c->library->borrow(c, object, &c->tensors[arg]);
    if (object == Py_None || read != DONE)
        return read;
    if (!c->tensors[arg].is_writable) {
        PyErr_Format(PyExc_ValueError, "%s: the result %s must be writable, but is read-only",
                     c->entry->decl->name, c->entry->args[arg]->name);
        return FAILED;
    }
    c->results[i] = &c->tensors[arg].dl;
    c->n_elements += c->tensors[arg].count;
    return DONE;
}

void pause_python_if_worthwhile(call *c) {
    assert(!c->paused);
    c->paused = c->n_elements >= FEWEST_ELEMENTS_WITHOUT_GIL ? PyEval_SaveThread() : NULL;
}

static bool run(call *c) {
    const entry *e = c->entry;
    /* Results that are yet to be made need the GIL, and each getting it back can mean a wait. */
    c->paused = NULL;
    if (c->results[0])
        pause_python_if_worthwhile(c);
    lops_status status =
        lops_call(e->op, c->inputs, e->decl->n_inputs, c->results, e->decl->n_results, &c->context);
    if (c->paused)
        PyEval_RestoreThread(c->paused);
    return status == LOPS_OK || (!PyErr_Occurred() && raise_status(status));
}

/* ---- The functions that users call ---- */

static int find_keyword(const entry *e, PyObject *keyword) {
    for (int arg = 0; arg <= e->decl->n_inputs; arg++)
        if (e->names[arg] == keyword)
            return arg;
    for (int arg = 0; arg <= e->decl->n_inputs; arg++)
        if (PyUnicode_Compare(e->names[arg], keyword) == 0)
            return arg;
    return -1;
}

/* Fills in the inputs and, after them, `out`. */
static bool gather_arguments(const entry *e, PyObject *const *args, Py_ssize_t n_args,
                             PyObject *keywords, PyObject **objects) {
    const char *name = e->decl->name;
    if (n_args > e->decl->n_inputs)
        return PyErr_Format(PyExc_TypeError,
                            "%s: it takes up to %d arguments by position, but got %zd", name,
                            e->decl->n_inputs, n_args);
    for (int arg = 0; arg <= e->decl->n_inputs; arg++)
        objects[arg] = arg < n_args ? args[arg] : Py_None;
    for (Py_ssize_t k = 0; keywords && k < PyTuple_Size(keywords); k++) {
        PyObject *keyword = PyTuple_GetItem(keywords, k);
        int arg = find_keyword(e, keyword);
        if (arg < n_args)
            return PyErr_Format(PyExc_TypeError,
                                arg < 0 ? "%s: it has no argument %U" : "%s: %U is given twice",
                                name, keyword);
        objects[arg] = args[n_args + k];
    }
    return true;
}

/* One object for each result: None where it is left to us, or does not exist. */
static bool spread_out(const entry *e, PyObject *out, PyObject **results) {
    bool is_tuple = PyTuple_Check(out);
    Py_ssize_t n_given = is_tuple ? PyTuple_Size(out) : 1, n_certain = 0;
    for (int i = 0; i < e->decl->n_results; i++) {
        results[i] = i >= n_given ? Py_None : is_tuple ? PyTuple_GetItem(out, i) : out;
        n_certain += !e->args[e->decl->n_inputs + i]->only_if;
    }
    if (out == Py_None || (n_given >= n_certain && n_given <= e->decl->n_results))
        return true;
    return PyErr_Format(
        PyExc_TypeError,
        "%s: out must be a tuple with an array for each of the %zd results, but gives %zd",
        e->decl->name, n_certain, n_given);
}

static PyObject *tuple_of(PyObject *const *objects, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(objects[i]));
    return tuple;
}

static const DLTensor *make_result(void *user, int32_t index, const lops_shape *shape) {
    call *c = user;
    if (c->paused)
        PyEval_RestoreThread(c->paused);
    c->paused = NULL;
    c->made[index] = c->library->make(c, index, shape);
    if (!c->made[index] || read_result(c, index, c->made[index]) != DONE)
        return NULL;
    const lops_arg *next = lops_op_arg(c->entry->op, c->entry->decl->n_inputs + index + 1);
    if (!next || next->only_if || c->results[index + 1])
        pause_python_if_worthwhile(c);
    return c->results[index];
}

PyObject *run_and_return_results(call *c, PyObject *const *given) {
    int n_results = c->entry->decl->n_results, count = 0;
    c->context.make_result = make_result;
    for (int i = 0; i < n_results; i++)
        c->made[i] = NULL;
    PyObject *results[LOPS_MAX_ARGS], *returned = NULL;
    if (run(c)) {
        for (int i = 0; i < n_results; i++)
            if (c->made[i] || c->results[i])
                results[count++] = c->made[i] ? c->made[i] : given[i];
        returned = count == 1 ? Py_NewRef(results[0]) : tuple_of(results, count);
    }
    for (int i = 0; i < n_results; i++)
        Py_XDECREF(c->made[i]);
    return returned;
}

static PyObject *call_op(PyObject *self, PyObject *const *args, Py_ssize_t n_args,
                         PyObject *keywords) {
    const entry *e = PyModule_GetState(self);
    int n_inputs = e->decl->n_inputs, n_results = e->decl->n_results;
    PyObject *objects[LOPS_MAX_ARGS], *results[LOPS_MAX_ARGS];
    objects[0] = Py_None;
    if (!gather_arguments(e, args, n_args, keywords, objects) ||
        !spread_out(e, objects[n_inputs], results))
        return NULL;
    call c;
    const array_library *cupy = cupy_library_for(objects[0]);
    outcome read = read_inputs(&c, e, cupy ? cupy : &numpy_library, objects);
    for (int i = 0; read == DONE && i < n_results; i++)
        read = read_result(&c, i, results[i]);
    if (read == DONE && cupy)
        read = lend_cupy_context(&c);
    PyObject *returned = read == DONE ? run_and_return_results(&c, results) : NULL;
    end_call(&c);
    if (read == NEEDS_ADAPTING)
        return PyObject_CallFunction(e->adapt, "ONN", self, tuple_of(objects, n_inputs),
                                     tuple_of(results, n_results));
    return returned;
}

/* Each function's entry lives in a module of its own, which makes it a plain built-in function to
 * inspect and pickle. Like the table's entries, it is never freed. */
static PyModuleDef entry_module = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "layerops._entry", .m_size = sizeof(entry)};

PyObject *make_function(PyObject *module, PyObject *args) {
    const char *name;
    PyObject *doc, *adapt;
    int trusts, is_coarse;
    if (!PyArg_ParseTuple(args, "sUOpp", &name, &doc, &adapt, &trusts, &is_coarse))
        return NULL;
    const lops_op *op = lops_op_find(name);
    PyObject *holder = op ? PyModule_Create(&entry_module) : raise_status(LOPS_ERROR_VALUE);
    if (!holder)
        return NULL;
    entry *e = PyModule_GetState(holder);
    *e = (entry){.op = op,
                 .decl = lops_op_decl(op),
                 .adapt = Py_NewRef(adapt),
                 .trusts_indices = trusts,
                 .allows_coarse_products = is_coarse};
    e->method = (PyMethodDef){
        .ml_name = e->decl->name,
        .ml_meth = AS_METHOD(call_op),
        .ml_flags = METH_FASTCALL | METH_KEYWORDS,
        .ml_doc = PyUnicode_AsUTF8AndSize(Py_NewRef(doc), NULL),
    };
    for (int arg = 0; arg < e->decl->n_inputs + e->decl->n_results; arg++)
        e->args[arg] = lops_op_arg(op, arg);
    for (int arg = 0; arg <= e->decl->n_inputs; arg++)
        e->names[arg] = PyUnicode_InternFromString(
            arg < e->decl->n_inputs ? lops_op_arg(op, arg)->name : "out");
    PyObject *package = PyErr_Occurred() ? NULL : PyUnicode_FromString("layerops");
    PyObject *function = package ? PyCFunction_NewEx(&e->method, holder, package) : NULL;
    Py_XDECREF(package);
    return function;
}

/* ---- For the adapter, which lends every array as NumPy's or as a capsule ---- */

static PyObject *make_through_adapter(call *c, int index, const lops_shape *shape) {
    return PyObject_CallFunction(c->maker, "iNs", index, tuple_of_dims(shape),
                                 lops_dtype_name(shape->dtype));
}

static bool read_adapted(call *c, const entry *e, const array_library *library,
                         PyObject **objects) {
    outcome read = read_inputs(c, e, library, objects);
    for (int i = 0; read == DONE && i < e->decl->n_results; i++)
        read = read_result(c, i, objects[e->decl->n_inputs + i]);
    if (read == NEEDS_ADAPTING)
        PyErr_Format(PyExc_TypeError, "%s: an array was not adapted", e->decl->name);
    return read == DONE;
}

static bool lend_adapted_gpu(call *c, PyObject *gpu) {
    int device, lends_memory, allows_tf32, synchronizes;
    unsigned long long stream;
    if (!PyArg_ParseTuple(gpu, "iKppp", &device, &stream, &lends_memory, &allows_tf32,
                          &synchronizes))
        return false;
    lend_gpu(c, (DLDevice){.device_type = kDLCUDA, .device_id = device}, (void *)stream,
             lends_memory);
    c->context.allow_tf32 = allows_tf32;
    c->context.synchronize = synchronizes;
    return true;
}

/* call(entry, arguments, make, gpu, group): _core.pyi has the types. */
PyObject *call_adapted(PyObject *module, PyObject *args) {
    call c;
    PyObject *holder, *tuple, *gpu, *group = NULL, *objects[LOPS_MAX_ARGS];
    if (!PyArg_ParseTuple(args, "O!O!OO|O!", &PyModule_Type, &holder, &PyTuple_Type, &tuple,
                          &c.maker, &gpu, &PyTuple_Type, &group))
        return NULL;
    const entry *e = PyModule_GetState(holder);
    int count = e->decl->n_inputs + e->decl->n_results;
    for (int arg = 0; arg < LOPS_MAX_ARGS; arg++)
        if (!(objects[arg] = arg < count ? PyTuple_GetItem(tuple, arg) : Py_None))
            return NULL;
    array_library library = {.borrow = numpy_library.borrow, .make = make_through_adapter};
    Py_buffer row_ids = {0};
    bool is_ready = read_adapted(&c, e, &library, objects) &&
                    (gpu == Py_None || lend_adapted_gpu(&c, gpu)) &&
                    (!group || join_processes(&c, group, &row_ids));
    PyObject *lent = is_ready ? run_and_return_results(&c, objects + e->decl->n_inputs) : NULL;
    PyBuffer_Release(&row_ids);
    end_call(&c);
    return lent;
}
