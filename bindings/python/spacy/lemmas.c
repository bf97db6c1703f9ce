/* The Python type `Lemmas`: the lemmas of the words that have been met.
 *
 * The user may edit a lemmatizer's tables at any time. So each lemma is kept with its evidence, the
 * few items of lists and dicts from which it came, and a call checks those before it trusts it. */
#include "growable.h"
#include "hash_map.h"
#include "native.h"

enum { MOST_COLUMNS = 5 };

/* The attributes that its lemma may depend on. The first is its text. */
typedef struct {
    uint64_t values[MOST_COLUMNS];
} word;

typedef struct {
    word word;
    uint64_t lemma;
    uint64_t checked;   /* the last call for which it is known to hold */
    PyObject *evidence; /* (lemma, container, key, item, container, ...), or NULL for one call */
} entry;

typedef struct {
    PyObject base;
    GROWABLE(entry) entries;
    hash_map places; /* by the word's hash, from 1 */
    size_t most;
    uint64_t n_calls;
} Lemmas;

typedef struct {
    Lemmas *known;
    uint64_t number;
    PyObject *strings, *find;
} call;

static uint64_t hash_of(const word *w) {
    uint64_t hash = 0;
    for (int i = 0; i < MOST_COLUMNS; i++)
        hash = hash * 0x2545F4914F6CDD1D + w->values[i];
    return hash;
}

static void forget_all(Lemmas *known) {
    for (size_t i = 0; i < known->entries.count; i++)
        Py_XDECREF(known->entries.items[i].evidence);
    known->entries.count = 0;
    map_clear(&known->places);
}

/* An item that a dict lacks is written as the dict itself. */
static bool still_has(PyObject *container, PyObject *key, PyObject *item) {
    if (PyDict_Check(container))
        return PyDict_GetItem(container, key) == (item == container ? NULL : item);
    Py_ssize_t place = PyLong_AsSsize_t(key);
    return place < PyList_Size(container) && PyList_GetItem(container, place) == item;
}

/* A memory zone may have taken the lemma's string with it. */
static bool holds(const call *c, const entry *e) {
    for (Py_ssize_t i = 1, size = PyTuple_Size(e->evidence); i < size; i += 3)
        if (!still_has(PyTuple_GetItem(e->evidence, i), PyTuple_GetItem(e->evidence, i + 1),
                       PyTuple_GetItem(e->evidence, i + 2)))
            return false;
    return e->lemma == e->word.values[0] ||
           PySequence_Contains(c->strings, PyTuple_GetItem(e->evidence, 0)) == 1;
}

static const entry *recall(const call *c, const word *w) {
    uint64_t place = map_get(&c->known->places, hash_of(w));
    entry *e = place ? &c->known->entries.items[place - 1] : NULL;
    if (!e || memcmp(&e->word, w, sizeof *w) != 0 ||
        (e->checked != c->number && !(e->evidence && holds(c, e))))
        return NULL;
    e->checked = c->number;
    return e;
}

/* NULL if Python has an exception. Other threads may use the entries while `find` runs. */
static const entry *learn(const call *c, const word *w, PyObject *doc, Py_ssize_t i) {
    PyObject *token = PyErr_Occurred() ? NULL : PySequence_GetItem(doc, i);
    PyObject *found = token ? PyObject_CallFunctionObjArgs(c->find, token, NULL) : NULL;
    Py_XDECREF(token);
    if (!found)
        return NULL;
    entry e = {.word = *w, .checked = c->number, .evidence = PyTuple_Check(found) ? found : NULL};
    e.lemma = PyLong_AsUnsignedLongLong(e.evidence ? PyTuple_GetItem(found, 0) : found);
    if (!e.evidence)
        Py_DECREF(found);

    Lemmas *known = c->known;
    if (known->entries.count >= known->most)
        forget_all(known);
    uint64_t hash = hash_of(w), place = map_get(&known->places, hash);
    if (!place && APPEND(known->entries, (entry){0}) &&
        map_put(&known->places, hash, known->entries.count))
        place = known->entries.count;
    if (!place) {
        Py_XDECREF(e.evidence);
        return (void *)PyErr_NoMemory();
    }
    Py_XDECREF(known->entries.items[place - 1].evidence);
    known->entries.items[place - 1] = e;
    return &known->entries.items[place - 1];
}

static bool fill_rows(const call *c, PyObject *docs, const Py_buffer *tokens, bool overwrites) {
    Py_ssize_t width = tokens->shape[1];
    uint64_t *row = tokens->buf, *end = row + tokens->shape[0] * width;
    for (Py_ssize_t d = 0; d < PyTuple_Size(docs); d++) {
        PyObject *doc = PyTuple_GetItem(docs, d);
        for (Py_ssize_t i = 0, n = PyObject_Length(doc); i < n && row < end; i++, row += width) {
            if (row[width - 1] && !overwrites)
                continue;
            word w = {0};
            for (Py_ssize_t column = 0; column < width - 1; column++)
                w.values[column] = row[column];
            const entry *e = recall(c, &w);
            if (!e && !(e = learn(c, &w, doc, i)))
                return false;
            row[width - 1] = e->lemma;
        }
    }
    return !PyErr_Occurred();
}

static PyObject *fill(PyObject *self, PyObject *args) {
    call c = {.known = (Lemmas *)self, .number = ++((Lemmas *)self)->n_calls};
    PyObject *docs, *matrix;
    int overwrites;
    Py_buffer tokens;
    if (!PyArg_ParseTuple(args, "O!OpOO", &PyTuple_Type, &docs, &matrix, &overwrites, &c.strings,
                          &c.find) ||
        PyObject_GetBuffer(matrix, &tokens, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE) != 0)
        return NULL;
    assert(tokens.ndim == 2 && tokens.itemsize == sizeof(uint64_t));
    assert(tokens.shape[1] > 1 && tokens.shape[1] <= MOST_COLUMNS + 1);
    bool ok = fill_rows(&c, docs, &tokens, overwrites);
    PyBuffer_Release(&tokens);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *new_lemmas(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    Py_ssize_t most;
    if (!PyArg_ParseTuple(args, "n", &most))
        return NULL;
    Lemmas *self = (Lemmas *)PyType_GenericAlloc(type, 0);
    if (self)
        self->most = most;
    return (PyObject *)self;
}

static void free_lemmas(PyObject *self) {
    forget_all((Lemmas *)self);
    free(((Lemmas *)self)->entries.items);
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static Py_ssize_t count_lemmas(PyObject *self) {
    return ((Lemmas *)self)->entries.count;
}

PyObject *lemmas_type(void) {
    static PyMethodDef methods[] = {{.ml_name = "fill", .ml_meth = fill, .ml_flags = METH_VARARGS},
                                    {0}};
    static PyType_Slot slots[] = {{.slot = Py_tp_new, .pfunc = (void *)new_lemmas},
                                  {.slot = Py_tp_dealloc, .pfunc = (void *)free_lemmas},
                                  {.slot = Py_sq_length, .pfunc = (void *)count_lemmas},
                                  {.slot = Py_tp_methods, .pfunc = methods},
                                  {0}};
    static PyType_Spec spec = {.name = "layerops.spacy._native.Lemmas",
                               .basicsize = sizeof(Lemmas),
                               .flags = Py_TPFLAGS_DEFAULT,
                               .slots = slots};
    return PyType_FromSpec(&spec);
}
