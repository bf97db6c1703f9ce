#include "functions.h"

static search_result find_first(const tokenizer_function *function, slice text, slice *match) {
    *match = (slice){0};
    return function->name ? find_next(&function->compiled, text, match) : SEARCH_FAILED;
}

/* Once our own search has given up. */
static PyObject *call(const tokenizer_function *function, PyObject *tokenizer, slice text) {
    PyObject *string = PyErr_Occurred() ? NULL : str_of(text);
    PyObject *answer =
        string ? PyObject_CallMethodObjArgs(tokenizer, function->name, string, NULL) : NULL;
    Py_XDECREF(string);
    return answer;
}

/* Negative on failure. */
static Py_ssize_t position_of(PyObject *match, PyObject *method) {
    PyObject *position = PyObject_CallMethodObjArgs(match, method, NULL);
    Py_ssize_t value = position && PyLong_Check(position) ? PyLong_AsSsize_t(position) : -1;
    Py_XDECREF(position);
    return value;
}

/* Counted in characters. */
static bool read_match(PyObject *match, Py_ssize_t *start, Py_ssize_t *end) {
    static PyObject *start_method, *end_method;
    return (start_method || (start_method = PyUnicode_InternFromString("start"))) &&
           (end_method || (end_method = PyUnicode_InternFromString("end"))) &&
           (*end = position_of(match, end_method)) >= 0 &&
           (*start = position_of(match, start_method)) >= 0;
}

/* The size of so many characters at one end of the text. Negative if it has not that many. */
static Py_ssize_t size_of_chars(slice text, Py_ssize_t count, bool is_at_end) {
    slice rest = text;
    for (; count > 0 && size_of(rest); count--)
        if (is_at_end)
            rest.end = previous_char(rest.end);
        else
            take_char(&rest.start);
    return count ? -1 : (Py_ssize_t)(size_of(text) - size_of(rest));
}

int function_matches(const tokenizer_function *function, PyObject *tokenizer, slice text) {
    slice match;
    search_result result = find_first(function, text, &match);
    if (result != SEARCH_GAVE_UP)
        return result == SEARCH_FOUND;
    PyObject *answer = call(function, tokenizer, text);
    int is_true = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return is_true;
}

Py_ssize_t size_of_affix(const tokenizer_function *function, PyObject *tokenizer, slice text,
                         bool is_suffix) {
    slice match;
    Py_ssize_t start = 0, end = 0;
    if (find_first(function, text, &match) == SEARCH_GAVE_UP) {
        PyObject *answer = call(function, tokenizer, text);
        bool is_read = answer && (answer == Py_None || read_match(answer, &start, &end));
        Py_XDECREF(answer);
        if (!is_read)
            return -1;
    }
    for (; size_of(match); end++)
        take_char(&match.start);
    return size_of_chars(text, end - start, is_suffix);
}

/* They must come in order, and not overlap. */
static bool read_infixes(PyObject *matches, slice text, slice_list *infixes) {
    Py_ssize_t start, end, last_end = 0;
    for (Py_ssize_t i = 0; i < PyList_Size(matches); i++, last_end = end) {
        if (!read_match(PyList_GetItem(matches, i), &start, &end))
            return false;
        Py_ssize_t to_start = size_of_chars(text, start - last_end, false);
        Py_ssize_t to_end = size_of_chars(text, end - last_end, false);
        if (to_start < 0 || to_end < to_start ||
            !APPEND(*infixes, between(text.start + to_start, text.start + to_end)))
            return false;
        text.start += to_end;
    }
    return true;
}

bool find_infixes(const tokenizer_function *function, PyObject *tokenizer, slice text,
                  slice_list *infixes) {
    slice match;
    search_result result = find_first(function, text, &match);
    for (infixes->count = 0; result == SEARCH_FOUND;
         result = find_next(&function->compiled, text, &match))
        if (!APPEND(*infixes, match))
            return false;
    if (result == SEARCH_FAILED)
        return true;
    infixes->count = 0;
    PyObject *answer = call(function, tokenizer, text);
    PyObject *matches = answer ? PySequence_List(answer) : NULL;
    bool is_read = matches && read_infixes(matches, text, infixes);
    Py_XDECREF(answer);
    Py_XDECREF(matches);
    return is_read;
}
