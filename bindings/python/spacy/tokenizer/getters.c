/* Shortcuts for the functions that give a new lexeme its attributes.
 *
 * Each is bound to a tuple of spaCy's own function and one more value. It answers where that is
 * easy, and otherwise calls that function. */
#include "bindings/python/spacy/native.h"

static PyObject *call_item(PyObject *bound, Py_ssize_t index, PyObject *word) {
    return PyObject_CallFunctionObjArgs(PyTuple_GetItem(bound, index), word, NULL);
}

static PyObject *call_stock(PyObject *bound, PyObject *word) {
    return call_item(bound, 0, word);
}

/* The value is a built-in function that does the same to a str. */
static PyObject *same_as(PyObject *bound, PyObject *word) {
    return PyUnicode_CheckExact(word) ? call_item(bound, 1, word) : call_stock(bound, word);
}

/* The value is a built-in test that only words without the attribute pass. */
static PyObject *false_if(PyObject *bound, PyObject *word) {
    PyObject *passes = PyUnicode_CheckExact(word) ? call_item(bound, 1, word) : Py_NewRef(Py_False);
    if (!passes)
        return NULL;
    bool is_false = passes == Py_True;
    Py_DECREF(passes);
    return is_false ? Py_NewRef(Py_False) : call_stock(bound, word);
}

/* Strings keep their hashes, so this is far quicker than `in`. */
static bool may_hold(PyObject *list, Py_hash_t hash) {
    if (!list || !PyList_CheckExact(list))
        return true;
    for (Py_ssize_t i = 0, count = PyList_Size(list); i < count; i++) {
        PyObject *item = PyList_GetItem(list, i);
        if (!PyUnicode_CheckExact(item) || PyObject_Hash(item) == hash)
            return true;
    }
    return false;
}

static bool is_letter(Py_UCS4 c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

enum { LONGEST_WORD = 99 }; /* that has a shape of its own */

/* Its length, or 0 unless it is a str of ASCII that fits. */
static Py_ssize_t read_ascii(PyObject *word, char chars[LONGEST_WORD]) {
    Py_ssize_t length = PyUnicode_CheckExact(word) ? PyUnicode_GetLength(word) : 0;
    for (Py_ssize_t i = 0; i < length; i++) {
        Py_UCS4 c = PyUnicode_ReadChar(word, i);
        if (c >= 0x80 || i == LONGEST_WORD)
            return 0;
        chars[i] = c;
    }
    return length;
}

/* A word of letters has the attribute only if one of some lists has it in lower case. Users extend
 * those, so the value is their module's namespace followed by their names. */
static PyObject *false_if_unlisted(PyObject *bound, PyObject *word) {
    char chars[LONGEST_WORD];
    Py_ssize_t length = read_ascii(word, chars), n_letters = 0;
    while (n_letters < length && is_letter(chars[n_letters]))
        chars[n_letters++] |= 0x20;
    if (!length || n_letters < length)
        return call_stock(bound, word);
    PyObject *lower = PyUnicode_FromStringAndSize(chars, length);
    if (!lower)
        return NULL;
    Py_hash_t hash = PyObject_Hash(lower);
    Py_DECREF(lower);
    PyObject *lists = PyTuple_GetItem(bound, 1), *namespace = PyTuple_GetItem(lists, 0);
    for (Py_ssize_t i = 1; i < PyTuple_Size(lists); i++)
        if (may_hold(PyDict_GetItem(namespace, PyTuple_GetItem(lists, i)), hash))
            return call_stock(bound, word);
    return Py_NewRef(Py_False);
}

/* X, x and d stand for capitals, small letters and digits, and a run is cut to four. */
static PyObject *shape(PyObject *bound, PyObject *word) {
    char chars[LONGEST_WORD];
    Py_ssize_t length = read_ascii(word, chars), n_kept = 0, run = 0;
    for (Py_ssize_t i = 0; i < length; i++) {
        char c = chars[i];
        c = is_letter(c) ? (c < 'a' ? 'X' : 'x') : c >= '0' && c <= '9' ? 'd' : c;
        run = n_kept && chars[n_kept - 1] == c ? run + 1 : 1;
        if (run <= 4)
            chars[n_kept++] = c;
    }
    return length ? PyUnicode_FromStringAndSize(chars, n_kept) : call_stock(bound, word);
}

/* A bound function is pickled as the attribute of its own name, hence theirs. */
PyObject *make_shortcut(PyObject *module, PyObject *args) {
    static PyMethodDef kinds[] = {
        {.ml_name = "stock", .ml_meth = same_as, .ml_flags = METH_O},
        {.ml_name = "stock", .ml_meth = false_if, .ml_flags = METH_O},
        {.ml_name = "stock", .ml_meth = false_if_unlisted, .ml_flags = METH_O},
        {.ml_name = "stock", .ml_meth = shape, .ml_flags = METH_O},
    };
    PyObject *bound;
    unsigned kind;
    if (!PyArg_ParseTuple(args, "IO!", &kind, &PyTuple_Type, &bound))
        return NULL;
    assert(kind < sizeof kinds / sizeof *kinds && PyTuple_Size(bound) == 2);
    return PyCFunction_New(&kinds[kind], bound);
}
