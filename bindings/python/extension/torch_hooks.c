/* Puts the functions of torch_linalg.c in front of PyTorch's, for layerops.torch.enable().
 *
 * A built-in function calls whatever its PyMethodDef points to, and a hook changes that pointer. The
 * function stays the same object, so references to it, and the tables of the compiler and of
 * __torch_function__, hold. A call that we decline goes on to PyTorch within a microsecond.
 *
 * The dispatcher has no such way in. A kernel in Python costs more than a small call does, and one
 * in the stable C interface can neither pass a call on nor raise PyTorch's exceptions. */
#include "extension.h"

#include <stddef.h>
#include <string.h>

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

/* Only the usual spelling: plain tensors by position, True or False for an option, and no `out`.
 * `self` is a method's tensor, or NULL. */
static bool read_call(linalg_call *c, PyObject *self, PyObject *args, PyObject *keywords) {
    Py_ssize_t n_args = PyTuple_Size(args), next = 0;
    for (int i = 0; i < SIGNATURES[c->function].n_tensors; i++) {
        c->tensors[i] = i == 0 && self ? self : next < n_args ? PyTuple_GetItem(args, next++) : NULL;
        if (!c->tensors[i] || !is_plain_tensor(c->tensors[i]))
            return false;
    }
    bool has_upper = next < n_args;
    if (has_upper) {
        PyObject *upper = PyTuple_GetItem(args, next);
        if (!SIGNATURES[c->function].takes_upper_by_position || next + 1 < n_args ||
            !PyBool_Check(upper))
            return false;
        c->upper = upper == Py_True;
    }
    PyObject *keyword, *value;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &keyword, &value);) {
        if (!PyUnicode_Check(keyword))
            return false;
        if (value == Py_None && !self && PyUnicode_CompareWithASCIIString(keyword, "out") == 0)
            continue;
        bool *option = option_named(c, keyword);
        if (!option || !PyBool_Check(value) || (option == &c->upper && has_upper))
            return false;
        *option = value == Py_True;
        has_upper |= option == &c->upper;
    }
    return has_upper || !SIGNATURES[c->function].needs_upper;
}

/* ---- Hooks ---- */

typedef struct {
    linalg_function function;
    bool is_method; /* of Tensor */
    PyCFunctionWithKeywords ours, pytorchs;
    PyMethodDef *definition; /* NULL while it is not hooked */
} hook;

enum { N_HOOKS = 7 };
static hook hooks[N_HOOKS];
static PyObject *recorders[N_LINALG_FUNCTIONS]; /* NULL to leave a gradient to PyTorch */

static PyObject *record(const linalg_call *c) {
    PyObject *recorder = Py_NewRef(recorders[c->function]);
    PyObject *results = PyObject_CallFunction(
        recorder, "OONNNN", c->tensors[0], c->tensors[1] ? c->tensors[1] : Py_None,
        PyBool_FromLong(c->upper), PyBool_FromLong(c->left), PyBool_FromLong(c->unitriangular),
        PyBool_FromLong(c->check_errors));
    Py_DECREF(recorder);
    return results;
}

static PyObject *route(const hook *h, PyObject *self, PyObject *args, PyObject *keywords) {
    linalg_call c = {.function = h->function, .left = true};
    if (read_call(&c, h->is_method ? self : NULL, args, keywords) && !is_torch_watched()) {
        if (!needs_gradient(c.tensors, SIGNATURES[c.function].n_tensors)) {
            PyObject *results = compute_linalg(&c);
            if (results != Py_None)
                return results;
            Py_DECREF(results);
        } else if (!PyErr_Occurred() && recorders[c.function] && is_worth_recording(&c)) {
            return record(&c);
        }
    }
    return PyErr_Occurred() ? NULL : h->pytorchs(self, args, keywords);
}

/* A PyMethodDef has no room for data, so each hook needs a function of its own. */
#define ROUTE(i)                                                                                   \
    static PyObject *route_##i(PyObject *self, PyObject *args, PyObject *keywords) {               \
        return route(&hooks[i], self, args, keywords);                                             \
    }
ROUTE(0)
ROUTE(1)
ROUTE(2)
ROUTE(3)
ROUTE(4)
ROUTE(5)
ROUTE(6)

static hook hooks[N_HOOKS] = {
    {.ours = route_0, .function = CHOLESKY},
    {.ours = route_1, .function = CHOLESKY_EX},
    {.ours = route_2, .function = SOLVE_TRIANGULAR},
    {.ours = route_3, .function = CHOLESKY_SOLVE},
    {.ours = route_4, .function = CHOLESKY_INVERSE},
    {.ours = route_5, .function = CHOLESKY_SOLVE, .is_method = true},
    {.ours = route_6, .function = CHOLESKY_INVERSE, .is_method = true},
};

/* Among the functions of a module or the methods of a type. NULL unless it is called as ours is. */
static PyMethodDef *find_definition(PyObject *owner, const char *name) {
    const PyModuleDef *module = PyModule_Check(owner) ? PyModule_GetDef(owner) : NULL;
    PyMethodDef *each = module                ? module->m_methods
                        : PyType_Check(owner) ? PyType_GetSlot((PyTypeObject *)owner, Py_tp_methods)
                                              : NULL;
    for (; each && each->ml_name; each++)
        if (strcmp(each->ml_name, name) == 0)
            return (each->ml_flags & ~METH_STATIC) == (METH_VARARGS | METH_KEYWORDS) ? each : NULL;
    return NULL;
}

PyObject *hook_torch(PyObject *module, PyObject *args) {
    const char *name;
    PyObject *owner, *recorder;
    int is_method;
    if (!PyArg_ParseTuple(args, "OspO", &owner, &name, &is_method, &recorder))
        return NULL;
    PyMethodDef *definition = find_definition(owner, name);
    for (hook *h = hooks; definition && h < hooks + N_HOOKS; h++) {
        if (strcmp(SIGNATURES[h->function].name, name) != 0 || h->is_method != is_method)
            continue;
        PyObject *former = recorders[h->function];
        recorders[h->function] = recorder == Py_None ? NULL : Py_NewRef(recorder);
        if (!h->definition) {
            h->definition = definition;
            h->pytorchs = (PyCFunctionWithKeywords)(void (*)(void))definition->ml_meth;
            definition->ml_meth = AS_METHOD(h->ours);
        }
        Py_XDECREF(former);
        return Py_NewRef(Py_True);
    }
    return Py_NewRef(Py_False);
}

/* A call that is under way on another thread still finds `pytorchs`. */
PyObject *unhook_torch(PyObject *module, PyObject *unused) {
    for (hook *h = hooks; h < hooks + N_HOOKS; h++) {
        if (h->definition)
            h->definition->ml_meth = AS_METHOD(h->pytorchs);
        h->definition = NULL;
    }
    return Py_NewRef(Py_None);
}
