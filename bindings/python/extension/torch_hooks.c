/* Puts the functions of torch_linalg.c in front of PyTorch's, for layerops.torch.enable().
 *
 * Python calls a built-in function through a pointer in the object (PEP 590), and a hook changes
 * that pointer. The function keeps its identity and its hash, so references to it hold, and so do
 * the tables of the compiler and of __torch_function__. The pointer in its PyMethodDef would not
 * do, since it is part of the hash. A call that we decline goes on to PyTorch within a microsecond.
 *
 * The dispatcher has no such way in. A kernel in Python costs more than a small call does, and one
 * in the stable C interface can neither pass a call on nor raise PyTorch's exceptions. */
#include "extension.h"

#include <assert.h>
#include <stddef.h>

/* ---- Reading a call ---- */

#define OPTION(field) {.name = #field, .offset = offsetof(linalg_call, field)}

static const struct {
    const char *name;
    int n_tensors;
    bool takes_upper_by_position, needs_upper;
    struct {
        const char *name;
        size_t offset;
    } options[3];
} SIGNATURES[N_LINALG_FUNCTIONS] = {
    [CHOLESKY] = {.name = "linalg_cholesky", .n_tensors = 1, .options = {OPTION(upper)}},
    [CHOLESKY_EX] = {.name = "linalg_cholesky_ex",
                     .n_tensors = 1,
                     .options = {OPTION(upper), OPTION(check_errors)}},
    [SOLVE_TRIANGULAR] = {.name = "linalg_solve_triangular",
                          .n_tensors = 2,
                          .needs_upper = true,
                          .options = {OPTION(upper), OPTION(left), OPTION(unitriangular)}},
    [CHOLESKY_SOLVE] = {.name = "cholesky_solve",
                        .n_tensors = 2,
                        .takes_upper_by_position = true,
                        .options = {OPTION(upper)}},
    [CHOLESKY_INVERSE] = {.name = "cholesky_inverse",
                          .n_tensors = 1,
                          .takes_upper_by_position = true,
                          .options = {OPTION(upper)}},
};

static bool *option_named(linalg_call *c, PyObject *keyword) {
    for (int i = 0; i < LOPS_COUNT(SIGNATURES->options); i++) {
        const char *name = SIGNATURES[c->function].options[i].name;
        if (name && PyUnicode_CompareWithASCIIString(keyword, name) == 0)
            return (bool *)((char *)c + SIGNATURES[c->function].options[i].offset);
    }
    return NULL;
}

typedef struct {
    PyObject *const
        *values; /* those by position, of which a method's tensor is first, then the rest */
    Py_ssize_t n_by_position, n_by_name;
    PyObject *names; /* a tuple, or NULL */
} arguments;

/* Only the usual spelling: plain tensors by position, True or False for an option, and no `out`. */
static bool read_call(linalg_call *c, const arguments *given, bool is_method) {
    int n_tensors = SIGNATURES[c->function].n_tensors;
    bool has_upper = given->n_by_position > n_tensors;
    if (given->n_by_position < n_tensors ||
        given->n_by_position > n_tensors + SIGNATURES[c->function].takes_upper_by_position ||
        (has_upper && !PyBool_Check(given->values[n_tensors])))
        return false;
    for (int i = 0; i < n_tensors; i++) {
        c->tensors[i] = given->values[i];
        if (!is_plain_tensor(c->tensors[i]))
            return false;
    }
    c->upper = has_upper && given->values[n_tensors] == Py_True;
    for (Py_ssize_t i = 0; i < given->n_by_name; i++) {
        PyObject *name = PyTuple_GetItem(given->names, i),
                 *value = given->values[given->n_by_position + i];
        if (value == Py_None && !is_method && PyUnicode_CompareWithASCIIString(name, "out") == 0)
            continue;
        bool *option = option_named(c, name);
        if (!option || !PyBool_Check(value) || (option == &c->upper && has_upper))
            return false;
        *option = value == Py_True;
        has_upper |= option == &c->upper;
    }
    return has_upper || !SIGNATURES[c->function].needs_upper;
}

/* ---- Vectorcall, which the limited API of Python 3.11 leaves out ---- */

typedef PyObject *(*vectorcall)(PyObject *callable, PyObject *const *values, size_t count_and_flag,
                                PyObject *names);

/* The start of a PyTypeObject. It cannot change, since extensions initialize it by position. */
typedef struct {
    PyVarObject head;
    const char *name;
    Py_ssize_t basic_size, item_size;
    destructor dealloc;
    Py_ssize_t vectorcall_offset;
} type_layout;

static vectorcall *vectorcall_of(PyObject *builtin) {
    const type_layout *type = (const type_layout *)Py_TYPE(builtin);
    assert(type->vectorcall_offset > 0 && type->vectorcall_offset < type->basic_size);
    return (vectorcall *)((char *)builtin + type->vectorcall_offset);
}

/* As Python calls an object whose pointer is NULL. */
static PyObject *call_with_tuple(PyObject *callable, const arguments *given) {
    PyObject *args = PyTuple_New(given->n_by_position);
    PyObject *keywords = args && given->n_by_name ? PyDict_New() : NULL;
    bool is_packed = args && (keywords || !given->n_by_name);
    for (Py_ssize_t i = 0; is_packed && i < given->n_by_position; i++)
        PyTuple_SetItem(args, i, Py_NewRef(given->values[i]));
    for (Py_ssize_t i = 0; is_packed && i < given->n_by_name; i++)
        is_packed = PyDict_SetItem(keywords, PyTuple_GetItem(given->names, i),
                                   given->values[given->n_by_position + i]) == 0;
    ternaryfunc tp_call = (ternaryfunc)PyType_GetSlot(Py_TYPE(callable), Py_tp_call);
    PyObject *results = is_packed ? tp_call(callable, args, keywords) : NULL;
    Py_XDECREF(keywords);
    Py_XDECREF(args);
    return results;
}

/* ---- Hooks ---- */

typedef struct {
    PyObject *builtin; /* kept for good, also when it is unhooked */
    linalg_function function;
    vectorcall pytorchs; /* may be NULL */
    PyObject *recorder;  /* None to leave a gradient to PyTorch */
} hook;

static hook hooks[2 * N_LINALG_FUNCTIONS]; /* each as a function and as a method */
static int n_hooks;

static hook *find_hook(PyObject *builtin) {
    for (int i = 0; i < n_hooks; i++)
        if (hooks[i].builtin == builtin)
            return &hooks[i];
    return NULL;
}

static PyObject *record(PyObject *recorder, const linalg_call *c) {
    return PyObject_CallFunction(recorder, "OONNN", c->tensors[0],
                                 c->tensors[1] ? c->tensors[1] : Py_None, PyBool_FromLong(c->upper),
                                 PyBool_FromLong(c->left), PyBool_FromLong(c->check_errors));
}

/* The shapes come first, so that most calls are declined for the least. Our ops know
 * no unit diagonal, and a copy that had one would often cost more than the solve. */
static bool is_ours(linalg_call *c) {
    return !c->unitriangular && may_view_tensors() && view_linalg(c) && !is_torch_watched() &&
           !is_negated(c->tensors[0]) && !(c->tensors[1] && is_negated(c->tensors[1]));
}

static PyObject *route(PyObject *builtin, PyObject *const *values, size_t count_and_flag,
                       PyObject *names) {
    const hook *h = find_hook(builtin);
    assert(h);
    arguments given = {.values = values,
                       .n_by_position = (Py_ssize_t)(count_and_flag & PY_SSIZE_T_MAX),
                       .n_by_name = names ? PyTuple_Size(names) : 0,
                       .names = names};
    linalg_call c = {.function = h->function, .left = true};
    if (read_call(&c, &given, !PyCFunction_Check(builtin)) && is_ours(&c)) {
        if (!needs_gradient(c.tensors, SIGNATURES[c.function].n_tensors)) {
            PyObject *results = compute_linalg(&c);
            if (results != Py_None)
                return results;
            Py_DECREF(results);
        } else if (!PyErr_Occurred() && h->recorder != Py_None && is_worth_recording(&c)) {
            return record(h->recorder, &c);
        }
    }
    return PyErr_Occurred() ? NULL
           : h->pytorchs    ? h->pytorchs(builtin, values, count_and_flag, names)
                            : call_with_tuple(builtin, &given);
}

/* NULL, with no exception, unless it is a built-in function or method that we stand in for. */
static hook *add_hook(PyObject *builtin, PyObject *name, PyObject *recorder) {
    bool is_builtin =
        Py_IS_TYPE(builtin, &PyCFunction_Type) || Py_IS_TYPE(builtin, &PyMethodDescr_Type);
    for (int i = 0; is_builtin && n_hooks < LOPS_COUNT(hooks) && i < N_LINALG_FUNCTIONS; i++) {
        if (PyUnicode_CompareWithASCIIString(name, SIGNATURES[i].name) != 0)
            continue;
        hooks[n_hooks] = (hook){.builtin = Py_NewRef(builtin),
                                .function = i,
                                .pytorchs = *vectorcall_of(builtin),
                                .recorder = Py_NewRef(recorder)};
        return &hooks[n_hooks++];
    }
    return NULL;
}

PyObject *hook_torch(PyObject *module, PyObject *args) {
    PyObject *builtin, *name, *recorder;
    if (!PyArg_ParseTuple(args, "OUO", &builtin, &name, &recorder))
        return NULL;
    bool has_hook = find_hook(builtin) || add_hook(builtin, name, recorder);
    if (has_hook)
        *vectorcall_of(builtin) = route;
    return PyBool_FromLong(has_hook);
}

PyObject *unhook_torch(PyObject *module, PyObject *unused) {
    for (int i = 0; i < n_hooks; i++)
        *vectorcall_of(hooks[i].builtin) = hooks[i].pytorchs;
    return Py_NewRef(Py_None);
}
