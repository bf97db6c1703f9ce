/* Doc.to_array for a whole batch. spaCy's own takes some microseconds for each document, and asks
 * for the GIL again at each value. */
#include "bindings/python/spacy/documents/arguments.h"
#include "bindings/python/spacy/native.h"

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

/* False for an item that is no plain Doc, or an attribute that we do not know. */
PyObject *read_tokens(PyObject *module, PyObject *args) {
    enum { AHEAD = 8 };
    PyTypeObject *doc_type;
    PyObject *columns;
    doc_batch docs;
    field_list fields;
    Py_buffer out;
    if (!PyArg_ParseTuple(args, "O!O!O!w*", &PyType_Type, &doc_type, &PyTuple_Type, &docs.tuple,
                          &PyList_Type, &columns, &out))
        return NULL;
    bool is_known = count_tokens(&docs, doc_type) && are_plain(&docs, doc_type) &&
                    list_fields(&fields, columns, FLAG_BIT) &&
                    out.len == docs.n_tokens * fields.count * (Py_ssize_t)sizeof(uint64_t);
    uint64_t *values = out.buf;
    if (is_known)
        FOR_TOKENS (docs) {
            if (i + AHEAD < doc->length)
                __builtin_prefetch(&token[AHEAD].lex->norm);
            for (Py_ssize_t column = 0; column < fields.count; column++)
                values[row * fields.count + column] = get_field(token, fields.of[column]);
        }
    PyBuffer_Release(&out);
    return PyBool_FromLong(is_known);
}
