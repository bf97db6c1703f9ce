/* Doc.to_array for a whole batch. spaCy's own takes some microseconds for each document, and asks
 * for the GIL again at each value. */
#include "bindings/python/spacy/documents/arguments.h"
#include "bindings/python/spacy/native.h"

#include <assert.h>

PyObject *doc_bytes(PyObject *module, PyObject *unused) {
    return PyLong_FromSize_t(sizeof(spacy_doc));
}

/* A subclass may have a to_array of its own. */
static bool are_plain(const doc_batch *docs, PyTypeObject *doc_type) {
    for (Py_ssize_t i = 0; i < docs->count; i++)
        if (!Py_IS_TYPE((PyObject *)doc_at(docs, i), doc_type))
            return false;
    return true;
}

static uint64_t *read_run(const spacy_token *tokens, Py_ssize_t count, const field_list *fields,
                          uint64_t *values) {
    enum { AHEAD = 8 };
    for (Py_ssize_t i = 0; i < count; i++) {
        if (i + AHEAD < count)
            __builtin_prefetch(&tokens[i + AHEAD].lex->norm);
        for (Py_ssize_t column = 0; column < fields->count; column++)
            *values++ = get_field(&tokens[i], fields->of[column]);
    }
    return values;
}

/* Fills `out` with the batch's rows from `start` on. False for an item that is no plain Doc, or an
 * attribute that we do not know. */
PyObject *read_tokens(PyObject *module, PyObject *args) {
    PyTypeObject *doc_type;
    PyObject *columns;
    doc_batch docs;
    field_list fields;
    Py_ssize_t start;
    Py_buffer out;
    if (!PyArg_ParseTuple(args, "O!O!nO!w*", &PyType_Type, &doc_type, &PyTuple_Type, &docs.tuple,
                          &start, &PyList_Type, &columns, &out))
        return NULL;
    bool is_known = count_tokens(&docs, doc_type) && are_plain(&docs, doc_type) &&
                    list_fields(&fields, columns, FLAG_BIT) && fields.count > 0;
    Py_ssize_t n_left = is_known ? out.len / (fields.count * (Py_ssize_t)sizeof(uint64_t)) : 0;
    is_known = is_known && start >= 0 && start + n_left <= docs.n_tokens;
    uint64_t *values = out.buf;
    for (Py_ssize_t d = 0; is_known && n_left; d++) {
        const spacy_doc *doc = doc_at(&docs, d);
        Py_ssize_t skipped = Py_MIN(start, doc->length),
                   count = Py_MIN(doc->length - skipped, n_left);
        values = read_run(doc->tokens + skipped, count, &fields, values);
        start -= skipped, n_left -= count;
    }
    PyBuffer_Release(&out);
    return PyBool_FromLong(is_known);
}

/* True also with an error set. */
static bool is_in_zone(PyObject *vocab) {
    PyObject *answer = PyObject_GetAttrString(vocab, "in_memory_zone");
    bool is_in = answer != Py_False;
    Py_XDECREF(answer);
    return is_in;
}

/* Reads an iterator's documents into `out`, each before it asks for the next, and lists their
 * lengths. It stops at an item that is no plain Doc of this vocab, does not fit, or is in a memory
 * zone that we mind. Returns the number of rows read, and a list of that item, if there was one. */
PyObject *drain_tokens(PyObject *module, PyObject *args) {
    PyTypeObject *doc_type;
    PyObject *docs, *vocab, *columns, *lengths, *item;
    int minds_zones;
    field_list fields;
    Py_buffer out;
    if (!PyArg_ParseTuple(args, "O!OOpO!w*O!", &PyType_Type, &doc_type, &docs, &vocab, &minds_zones,
                          &PyList_Type, &columns, &out, &PyList_Type, &lengths))
        return NULL;
    assert(PyIter_Check(docs));
    bool is_known = list_fields(&fields, columns, FLAG_BIT) && fields.count > 0;
    Py_ssize_t n_read = 0,
               most = is_known ? out.len / (fields.count * (Py_ssize_t)sizeof(uint64_t)) : 0;
    uint64_t *values = out.buf;
    while ((item = PyIter_Next(docs))) {
        const spacy_doc *doc = (spacy_doc *)item;
        if (!is_known || !Py_IS_TYPE(item, doc_type) || doc->vocab != vocab ||
            (minds_zones && is_in_zone(vocab)) || doc->length > most - n_read)
            break;
        PyObject *length = PyLong_FromLong(doc->length);
        values = read_run(doc->tokens, doc->length, &fields, values);
        n_read += doc->length;
        bool is_listed = length && PyList_Append(lengths, length) == 0;
        Py_XDECREF(length);
        if (!is_listed)
            break;
        Py_DECREF(item);
    }
    PyBuffer_Release(&out);
    PyObject *result = PyErr_Occurred() ? NULL : Py_BuildValue(item ? "n[O]" : "n[]", n_read, item);
    Py_XDECREF(item);
    return result;
}
