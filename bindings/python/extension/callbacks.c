/* What a running kernel asks of Python, on the caller's thread: whether to go on, and to
 * communicate. And the exception for a call that has failed. */
#include "extension.h"

PyObject *raise_status(lops_status status) {
    PyObject *type = status == LOPS_ERROR_TYPE     ? PyExc_TypeError
                     : status == LOPS_ERROR_VALUE  ? PyExc_ValueError
                     : status == LOPS_ERROR_INDEX  ? PyExc_IndexError
                     : status == LOPS_ERROR_MEMORY ? PyExc_MemoryError
                                                   : PyExc_RuntimeError;
    if (status != LOPS_ERROR_LINALG)
        return PyErr_Format(type, "%s", lops_last_error());
    PyObject *linalg = PyImport_ImportModule("layerops._errors");
    type = linalg ? PyObject_GetAttrString(linalg, "LinAlgError") : NULL;
    if (type)
        PyErr_Format(type, "%s", lops_last_error());
    Py_XDECREF(type);
    Py_XDECREF(linalg);
    return NULL;
}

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

/* mpi4py is called with no Python code in between. There a signal's handler could raise, and this
 * process would miss an exchange that the others wait in. Handlers run in heed_signals alone, and
 * then the others must still be told, so the exception waits aside. */
typedef struct {
    PyObject *type, *value, *traceback;
} exception;

static exception begin_exchange(const call *c) {
    exception pending;
    resume_python(c);
    PyErr_Fetch(&pending.type, &pending.value, &pending.traceback);
    return pending;
}

static bool end_exchange(call *c, exception pending, PyObject *done) {
    Py_XDECREF(done);
    if (pending.type)
        PyErr_Restore(pending.type, pending.value, pending.traceback);
    return pause_python(c, done != NULL);
}

static bool all_reduce(void *user, double *values, int32_t count, lops_reduction reduction) {
    call *c = user;
    exception pending = begin_exchange(c);
    PyObject *done = PyObject_CallFunction(c->mpi.all_reduce, "O(NO)O", c->mpi.in_place,
                                           view_of(values, count * (int64_t)sizeof(double)),
                                           c->mpi.doubles, c->mpi.reductions[reduction]);
    return end_exchange(c, pending, done);
}

static bool all_gather(void *user, const void *mine, void *all, int32_t bytes) {
    call *c = user;
    exception pending = begin_exchange(c);
    PyObject *done =
        PyObject_CallFunction(c->mpi.all_gather, "NN", view_of(mine, bytes),
                              view_of(all, (int64_t)bytes * c->collectives.n_processes));
    return end_exchange(c, pending, done);
}

/* The first exchange, in which a process that could not read its arguments sends its exception.
 * `has_joined` is a list that gets an item, so that Python knows not to send one any more. */
static bool hear_from_all(PyObject *gather_objects, PyObject *has_joined) {
    PyObject *failures = PyList_Append(has_joined, Py_True) == 0
                             ? PyObject_CallFunctionObjArgs(gather_objects, Py_None, NULL)
                             : NULL;
    for (Py_ssize_t i = 0; failures && !PyErr_Occurred() && i < PyList_Size(failures); i++) {
        PyObject *failure = PyList_GetItem(failures, i);
        if (failure != Py_None)
            PyErr_SetObject((PyObject *)Py_TYPE(failure), failure);
    }
    Py_XDECREF(failures);
    return !PyErr_Occurred();
}

bool join_processes(call *c, PyObject *group, Py_buffer *row_ids) {
    lops_collectives *own = &c->collectives;
    PyObject *gather_objects, *has_joined;
    *own = (lops_collectives){
        .size = sizeof *own, .user = c, .all_reduce = all_reduce, .all_gather = all_gather};
    if (!PyArg_ParseTuple(group, "(OOO)(OOOO)iiz*O", &c->mpi.all_reduce, &c->mpi.all_gather,
                          &gather_objects, &c->mpi.in_place, &c->mpi.doubles,
                          &c->mpi.reductions[LOPS_SUM], &c->mpi.reductions[LOPS_MAX], &own->process,
                          &own->n_processes, row_ids, &has_joined))
        return false;
    own->row_ids = row_ids->buf;
    own->n_row_ids = row_ids->len / (int64_t)sizeof(int64_t);
    c->context.collectives = own;
    return hear_from_all(gather_objects, has_joined);
}
