/* The Python type `Patterns`: a Matcher's patterns as they are now, indexed. `_native.pyi`
 * describes its methods. */
#include "batch.h"
#include "bindings/python/spacy/native.h"

typedef struct {
    PyObject base;
    pattern_set set;
} Patterns;

/* From (kind, attribute, function, members). */
static bool add_predicate(pattern_set *set, PyObject *description) {
    int kind;
    PyObject *members;
    predicate p = {0};
    if (!PyArg_ParseTuple(description, "iiOO!", &kind, &p.attribute, &p.function, &PyTuple_Type,
                          &members))
        return false;
    assert(kind > EQUALS && kind <= BY_TOKEN);
    p.kind = kind;
    if (!APPEND(set->predicates, p))
        return PyErr_NoMemory();
    Py_INCREF(p.function);
    hash_map *answers = &set->predicates.items[set->predicates.count - 1].answers;
    for (Py_ssize_t i = 0; i < PyTuple_Size(members); i++)
        if (!map_put(answers, PyLong_AsUnsignedLongLong(PyTuple_GetItem(members, i)), YES))
            return PyErr_NoMemory();
    return !PyErr_Occurred();
}

static PyObject *new_patterns(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *matcher, *predicates;
    Py_ssize_t most_remembered;
    if (!PyArg_ParseTuple(args, "OO!n", &matcher, &PyTuple_Type, &predicates, &most_remembered))
        return NULL;
    Patterns *self = (Patterns *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->set.most_remembered = most_remembered;
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyTuple_Size(predicates); i++)
        ok = add_predicate(&self->set, PyTuple_GetItem(predicates, i));
    if (ok && read_patterns(&self->set, matcher) && index_patterns(&self->set))
        return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_Occurred() ? NULL : PyErr_NoMemory();
}

static int traverse_patterns(PyObject *self, visitproc visit, void *arg) {
    const pattern_set *set = &((Patterns *)self)->set;
    Py_VISIT(Py_TYPE(self));
    for (size_t i = 0; i < set->predicates.count; i++)
        Py_VISIT(set->predicates.items[i].function);
    return 0;
}

static void free_patterns(PyObject *self) {
    pattern_set *set = &((Patterns *)self)->set;
    PyObject_GC_UnTrack(self);
    for (size_t i = 0; i < set->predicates.count; i++) {
        Py_DECREF(set->predicates.items[i].function);
        map_clear(&set->predicates.items[i].answers);
    }
    for (size_t i = 0; i < set->columns.count; i++) {
        clear_lists(&set->columns.items[i].listed);
        clear_lists(&set->columns.items[i].learned);
        free(set->columns.items[i].by_value.items);
    }
    for (size_t i = 0; i < set->triggers.count; i++)
        free(set->triggers.items[i].sleepers.items);
    free(set->rules.items);
    free(set->patterns.items);
    free(set->steps.items);
    free(set->conditions.items);
    free(set->predicates.items);
    free(set->columns.items);
    free(set->triggers.items);
    free(set->unanchored.items);
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

static PyObject *attributes(PyObject *self, PyObject *unused) {
    const pattern_set *set = &((Patterns *)self)->set;
    PyObject *list = PyList_New(set->columns.count);
    for (size_t i = 0; list && i < set->columns.count; i++) {
        PyObject *attribute = PyLong_FromLong(set->columns.items[i].attribute);
        if (!attribute || PyList_SetItem(list, i, attribute) != 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *find(PyObject *self, PyObject *args) {
    PyObject *docs, *tokens;
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &docs, &tokens))
        return NULL;
    searched_batch batch = {.set = &((Patterns *)self)->set};
    PyObject *result = search_batch(&batch, docs, tokens) ? list_matches(&batch) : NULL;
    free_batch(&batch);
    return result;
}

static PyObject *set_tokens(PyObject *self, PyObject *args) {
    PyObject *docs, *tokens, *effects, *result = NULL;
    if (!PyArg_ParseTuple(args, "O!OO", &PyTuple_Type, &docs, &tokens, &effects))
        return NULL;
    searched_batch batch = {.set = &((Patterns *)self)->set};
    if (search_batch(&batch, docs, tokens))
        result = set_matched_tokens(&batch, effects);
    free_batch(&batch);
    return result;
}

PyObject *patterns_type(void) {
    static PyMethodDef methods[] = {
        {.ml_name = "attributes", .ml_meth = attributes, .ml_flags = METH_NOARGS},
        {.ml_name = "find", .ml_meth = find, .ml_flags = METH_VARARGS},
        {.ml_name = "set_tokens", .ml_meth = set_tokens, .ml_flags = METH_VARARGS},
        {0}};
    static PyType_Slot slots[] = {{.slot = Py_tp_new, .pfunc = (void *)new_patterns},
                                  {.slot = Py_tp_traverse, .pfunc = (void *)traverse_patterns},
                                  {.slot = Py_tp_dealloc, .pfunc = (void *)free_patterns},
                                  {.slot = Py_tp_methods, .pfunc = methods},
                                  {0}};
    static PyType_Spec spec = {.name = "layerops.spacy._native.Patterns",
                               .basicsize = sizeof(Patterns),
                               .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
                               .slots = slots};
    return PyType_FromSpec(&spec);
}
