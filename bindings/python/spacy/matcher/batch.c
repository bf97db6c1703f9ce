/* Searches a list of documents, side by side and without the GIL if no predicate needs it. */
#include "batch.h"

/* Less than this is done sooner than another thread wakes, or than the GIL comes back. */
enum { TOKENS_IN_A_SHARE = 1024 };

typedef void parallel_for(int32_t n, void (*work)(void *job, int32_t i), void *job);

static void search_share(void *job, int32_t i) {
    searched_batch *batch = job;
    share *its = &batch->shares.items[i];
    search s = its->search; /* which would share a cache line with its neighbours */
    for (size_t at = its->first; at < its->end && !s.has_failed; at++) {
        document *d = &batch->documents.items[at];
        size_t n_before = s.matches.count;
        s.doc = d->doc, s.rows = batch->rows + d->first_row * s.width, s.n_tokens = d->n_tokens;
        search_document(&s);
        d->n_matches = s.matches.count - n_before;
    }
    for (size_t at = its->first, first = 0; at < its->end && s.matches.count; at++) {
        batch->documents.items[at].matches = s.matches.items + first;
        first += batch->documents.items[at].n_matches;
    }
    its->search = s;
}

/* Returns the number of tokens, or -1 if Python has an exception. */
static Py_ssize_t share_out(searched_batch *batch, PyObject *docs, size_t width) {
    Py_ssize_t n_docs = PyTuple_Size(docs), n_rows = 0, n_shared = 0;
    share next = {.search = {.set = batch->set, .width = width}};
    for (Py_ssize_t i = 0; i < n_docs; i++) {
        document d = {.doc = PyTuple_GetItem(docs, i), .first_row = n_rows};
        if ((d.n_tokens = PyObject_Length(d.doc)) < 0)
            return -1;
        n_rows += d.n_tokens;
        next.end = i + 1;
        bool is_full =
            i + 1 == n_docs || (n_rows - n_shared >= TOKENS_IN_A_SHARE && !batch->set->asks_python);
        if (!APPEND(batch->documents, d) || (is_full && !APPEND(batch->shares, next))) {
            PyErr_NoMemory();
            return -1;
        }
        if (is_full)
            next.first = next.end, n_shared = n_rows;
    }
    return n_rows;
}

static bool search_rows(searched_batch *batch, PyObject *docs, const Py_buffer *tokens) {
    bool fits = tokens->ndim == 2 && tokens->itemsize == sizeof(uint64_t) &&
                (size_t)tokens->shape[1] >= batch->set->columns.count;
    Py_ssize_t n_rows = fits ? share_out(batch, docs, tokens->shape[1]) : 0;
    if (n_rows < 0)
        return false;
    if (!fits || n_rows != tokens->shape[0]) {
        PyErr_SetString(PyExc_ValueError, "the matrix does not fit the documents and the patterns");
        return false;
    }
    batch->rows = tokens->buf;
    if (n_rows >= TOKENS_IN_A_SHARE && !batch->set->asks_python) {
        parallel_for *run = (parallel_for *)PyCapsule_Import("layerops._core.parallel_for", false);
        if (!run)
            return false;
        PyThreadState *state = PyEval_SaveThread();
        run(batch->shares.count, search_share, batch);
        PyEval_RestoreThread(state);
    } else if (batch->shares.count) {
        search_share(batch, 0);
    }
    for (size_t i = 0; i < batch->shares.count; i++)
        if (batch->shares.items[i].search.has_failed && !PyErr_Occurred())
            PyErr_NoMemory();
    return !PyErr_Occurred();
}

bool search_batch(searched_batch *batch, PyObject *docs, PyObject *tokens) {
    Py_buffer view;
    if (PyObject_GetBuffer(tokens, &view, PyBUF_C_CONTIGUOUS) != 0)
        return false;
    bool ok = search_rows(batch, docs, &view);
    PyBuffer_Release(&view);
    return ok;
}

void free_batch(searched_batch *batch) {
    for (size_t i = 0; i < batch->shares.count; i++)
        free_search(&batch->shares.items[i].search);
    free(batch->shares.items);
    free(batch->documents.items);
}

static PyObject *matches_of(const pattern_set *set, const document *d) {
    PyObject *list = PyList_New(d->n_matches);
    for (size_t i = 0; list && i < d->n_matches; i++) {
        match m = d->matches[i];
        unsigned long long key = set->rules.items[m.rule].key;
        PyObject *item = Py_BuildValue("Kii", key, m.start, m.end);
        if (!item || PyList_SetItem(list, i, item) != 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *list_matches(const searched_batch *batch) {
    PyObject *lists = PyList_New(batch->documents.count);
    for (size_t i = 0; lists && i < batch->documents.count; i++) {
        PyObject *list = matches_of(batch->set, &batch->documents.items[i]);
        if (!list || PyList_SetItem(lists, i, list) != 0)
            Py_CLEAR(lists);
    }
    return lists;
}
