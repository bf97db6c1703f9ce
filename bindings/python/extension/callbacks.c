/* What a running kernel asks of Python, on the caller's thread: whether to go on, and to
 * communicate. */
#include "extension.h"

static void resume_python(const call *c) {
    if (c->paused)
        PyEval_RestoreThread(c->paused);
}

static bool pause_python(call *c, bool outcome_so_far) {
    c->paused = PyEval_SaveThread();
    return outcome_so_far;
}

bool heed_signals(void *user, int64_t done, int64_t total) {
    resume_python(user);
    return pause_python(user, PyErr_CheckSignals() == 0);
}

static PyObject *view_of(const void *memory, int64_t bytes) {
    return PyMemoryView_FromMemory((char *)memory, bytes, PyBUF_WRITE);
}

/* After Ctrl-C the others must still be told, so its exception waits aside. */
static bool call_group(call *c, const char *method, const void *first, int64_t first_bytes,
                       void *second, int64_t number) {
    resume_python(c);
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *done =
        PyObject_CallMethod(c->group, method, "NN", view_of(first, first_bytes),
                            second ? view_of(second, number) : PyLong_FromLongLong(number));
    Py_XDECREF(done);
    if (type)
        PyErr_Restore(type, value, traceback);
    return pause_python(c, done != NULL);
}

static bool all_reduce(void *user, double *values, int32_t count, lops_reduction reduction) {
    return call_group(user, "all_reduce", values, count * (int64_t)sizeof(double), NULL, reduction);
}

static bool all_gather(void *user, const void *mine, void *all, int32_t bytes) {
    return call_group(user, "all_gather", mine, bytes, all,
                      (int64_t)bytes * ((call *)user)->collectives.n_processes);
}

bool join_processes(call *c, PyObject *group, Py_buffer *row_ids) {
    lops_collectives *own = &c->collectives;
    *own = (lops_collectives){sizeof *own, .user = c, all_reduce, all_gather};
    if (!PyArg_ParseTuple(group, "Oiiz*", &c->group, &own->process, &own->n_processes, row_ids))
        return false;
    own->row_ids = row_ids->buf;
    own->n_row_ids = row_ids->len / (int64_t)sizeof(int64_t);
    c->context.collectives = own;
    return true;
}
