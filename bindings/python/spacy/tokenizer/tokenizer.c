/* The tokenizer as Python sees it: rules in a capsule, and a text's tokens as lists. */
#include "bindings/python/spacy/native.h"
#include "splitting.h"

static const char CAPSULE_NAME[] = "layerops tokenizer rules";

static void free_rules(PyObject *capsule) {
    tokenizer_rules *rules = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    for (int i = 0; i < N_ROLES; i++) {
        Py_XDECREF(rules->functions[i].name);
        clear_regex(&rules->functions[i].compiled);
    }
    clear_special_cases(&rules->special);
    clear_chunks(&rules->cache);
    free(rules);
}

/* None, (name,), or (name, pattern, re_compile, ignores_case). Lists the name if it will be
 * called. */
static bool read_function(tokenizer_function *function, PyObject *description, PyObject *called) {
    PyObject *name, *re_compile;
    const char *pattern = NULL;
    Py_ssize_t size;
    int ignores_case;
    if (description == Py_None)
        return true;
    if (!PyArg_ParseTuple(description, "U|y#Op", &name, &pattern, &size, &re_compile,
                          &ignores_case))
        return false;
    function->name = Py_NewRef(name);
    if (pattern)
        compile_regex(&function->compiled, slice_of(pattern, size), re_compile, ignores_case);
    return !PyErr_Occurred() && (function->compiled.nodes.count || !PyList_Append(called, name));
}

/* (text, [(orth, norm, size in bytes), ...]) */
static bool read_special_case(special_cases *cases, PyObject *description) {
    PyObject *specs;
    const char *text;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(description, "s#O!", &text, &size, &PyList_Type, &specs))
        return false;
    token_list tokens = {0};
    bool is_read = true;
    for (Py_ssize_t i = 0; is_read && i < PyList_Size(specs); i++) {
        token next = {0};
        is_read =
            PyArg_ParseTuple(PyList_GetItem(specs, i), "KKI", &next.orth, &next.norm, &next.size) &&
            APPEND(tokens, next);
    }
    is_read = is_read && enter_chunk(&cases->by_text, hash_of(slice_of(text, size)),
                                     span_of(&tokens, 0, tokens.count));
    free(tokens.items);
    return is_read;
}

/* (orth, ...) */
static bool read_phrase(special_cases *cases, PyObject *orths) {
    size_t node = 0;
    for (Py_ssize_t i = 0; i < PyTuple_Size(orths); i++) {
        node = extend_phrase(cases, node, PyLong_AsUnsignedLongLong(PyTuple_GetItem(orths, i)));
        if (!node)
            return false;
    }
    if (node)
        cases->phrases.items[node].ends_phrase = true;
    return !PyErr_Occurred();
}

/* Returns the capsule, and the names of the functions that it will call. */
PyObject *compile_tokenizer(PyObject *module, PyObject *args) {
    PyObject *functions, *cases, *phrases;
    int has_users_function;
    if (!PyArg_ParseTuple(args, "O!O!O!p", &PyList_Type, &functions, &PyList_Type, &cases,
                          &PyList_Type, &phrases, &has_users_function))
        return NULL;
    assert(PyList_Size(functions) == N_ROLES);
    tokenizer_rules *rules = calloc(1, sizeof *rules);
    PyObject *capsule = rules ? PyCapsule_New(rules, CAPSULE_NAME, free_rules) : NULL;
    if (!capsule) {
        free(rules);
        return PyErr_NoMemory();
    }
    rules->has_users_function = has_users_function;
    PyObject *called = PyList_New(0);
    bool is_read = called;
    for (int i = 0; is_read && i < N_ROLES; i++)
        is_read = read_function(&rules->functions[i], PyList_GetItem(functions, i), called);
    for (Py_ssize_t i = 0; is_read && i < PyList_Size(cases); i++)
        is_read = read_special_case(&rules->special, PyList_GetItem(cases, i));
    for (Py_ssize_t i = 0; is_read && i < PyList_Size(phrases); i++)
        is_read = read_phrase(&rules->special, PyList_GetItem(phrases, i));
    PyObject *result = is_read ? PyTuple_Pack(2, capsule, called) : NULL;
    Py_DECREF(capsule);
    Py_XDECREF(called);
    return result || PyErr_Occurred() ? result : PyErr_NoMemory();
}

static bool append_norm(PyObject *norms, size_t index, uint64_t norm) {
    PyObject *pair = Py_BuildValue("nK", index, norm);
    bool is_added = pair && !PyList_Append(norms, pair);
    Py_XDECREF(pair);
    return is_added;
}

static PyObject *boolean(bool value) {
    return value ? Py_True : Py_False;
}

static PyObject *result_of(const splitting *s, bool is_first_restored) {
    const token_list *tokens = &s->tokens;
    PyObject *orths = PyList_New(tokens->count), *spaces = PyList_New(tokens->count);
    PyObject *norms = PyList_New(0);
    bool is_filled = orths && spaces && norms;
    for (size_t i = 0; is_filled && i < tokens->count; i++) {
        token each = tokens->items[i];
        PyObject *orth = PyLong_FromUnsignedLongLong(each.orth);
        is_filled = orth && !PyList_SetItem(orths, i, orth) &&
                    !PyList_SetItem(spaces, i, Py_NewRef(boolean(each.has_space))) &&
                    (!each.norm || append_norm(norms, i, each.norm));
    }
    PyObject *result = NULL;
    if (is_filled)
        result = PyTuple_Pack(5, orths, spaces, norms, boolean(is_first_restored),
                              boolean(s->has_met_special_case));
    Py_XDECREF(orths);
    Py_XDECREF(spaces);
    Py_XDECREF(norms);
    return result;
}

/* Returns the orths, the spaces, (index, norm) for each token that has a norm of its own, whether
 * the last pass made the first token, and `has_met_special_case`. None leaves the text to spaCy. */
PyObject *tokenize_text(PyObject *module, PyObject *args) {
    PyObject *capsule;
    const char *bytes;
    Py_ssize_t size;
    splitting s = {0};
    if (!PyArg_ParseTuple(args, "Oy#OOn", &capsule, &bytes, &size, &s.tokenizer, &s.add_string,
                          &s.max_cached) ||
        !(s.rules = PyCapsule_GetPointer(capsule, CAPSULE_NAME)))
        return NULL;
    slice text = slice_of(bytes, size);
    bool is_first_restored = false;
    bool is_done = RESERVE(s.tokens, size_of(text) / 6) && split_text(&s, text) &&
                   restore_special_cases(&s.rules->special, text, &s.tokens, &is_first_restored);
    PyObject *result = is_done ? result_of(&s, is_first_restored) : NULL;
    free(s.tokens.items);
    return result || PyErr_Occurred() ? result : Py_NewRef(Py_None);
}
