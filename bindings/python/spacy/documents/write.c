/* Puts a model's choices into a batch's tokens, as the components' set_annotations do.
 *
 * A choice is an int32 for each token, and names a row in a table of uint64 values. All are checked
 * before any token changes. */
#include "bindings/python/spacy/documents/arguments.h"
#include "bindings/python/spacy/native.h"

#include <string.h>

/* Whether there is a choice for each token, from `least` to below `limit`. */
static bool are_choices(const Py_buffer *choices, const doc_batch *docs, int32_t least,
                        Py_ssize_t limit) {
    bool holds = choices->len == docs->n_tokens * (Py_ssize_t)sizeof(int32_t);
    for (const int32_t *choice = choices->buf;
         holds && choice < (int32_t *)choices->buf + docs->n_tokens; choice++)
        holds = *choice >= least && *choice < limit;
    return holds;
}

static Py_ssize_t n_values_in(const Py_buffer *table) {
    return table->len / (Py_ssize_t)sizeof(uint64_t);
}

static PyObject *refuse(void) {
    return PyErr_Format(PyExc_ValueError,
                        "a model's choices do not fit its labels or the documents");
}

/* With None for the choices, the table has a row for each token. Without `overwrites`, only values
 * of 0 are replaced. */
PyObject *set_labels(PyObject *module, PyObject *args) {
    PyTypeObject *doc_type;
    PyObject *columns;
    doc_batch docs;
    field_list fields;
    Py_buffer choices, table;
    int overwrites;
    if (!PyArg_ParseTuple(args, "O!O!O!z*y*p", &PyType_Type, &doc_type, &PyTuple_Type, &docs.tuple,
                          &PyList_Type, &columns, &choices, &table, &overwrites))
        return NULL;
    const int32_t *choice = choices.buf;
    const uint64_t *values = table.buf;
    bool fits = count_tokens(&docs, doc_type) && list_fields(&fields, columns, WIDE_FIELD) &&
                (choice && fields.count > 0
                     ? are_choices(&choices, &docs, 0, n_values_in(&table) / fields.count)
                     : n_values_in(&table) == docs.n_tokens * fields.count);
    if (fits)
        FOR_TOKENS (docs) {
            const uint64_t *chosen = values + (choice ? choice[row] : row) * fields.count;
            for (Py_ssize_t column = 0; column < fields.count; column++)
                if (overwrites || !get_field(token, fields.of[column]))
                    set_field(token, fields.of[column], chosen[column]);
        }
    PyBuffer_Release(&choices);
    PyBuffer_Release(&table);
    return fits ? Py_NewRef(Py_None) : refuse();
}

/* All of an entity gets its first token's link. */
PyObject *set_entities(PyObject *module, PyObject *args) {
    enum { INSIDE = 1, N_IOB_VALUES = 4 };
    PyTypeObject *doc_type;
    doc_batch docs;
    Py_buffer iob, choices, table;
    if (!PyArg_ParseTuple(args, "O!O!y*y*y*", &PyType_Type, &doc_type, &PyTuple_Type, &docs.tuple,
                          &iob, &choices, &table))
        return NULL;
    bool fits = count_tokens(&docs, doc_type) && are_choices(&iob, &docs, 0, N_IOB_VALUES) &&
                are_choices(&choices, &docs, 0, n_values_in(&table));
    if (fits)
        FOR_TOKENS (docs) {
            token->ent_iob = ((const int32_t *)iob.buf)[row];
            token->ent_type = ((const uint64_t *)table.buf)[((const int32_t *)choices.buf)[row]];
            if (token->ent_iob == INSIDE && i > 0)
                token->ent_kb_id = token[-1].ent_kb_id;
        }
    PyBuffer_Release(&iob);
    PyBuffer_Release(&choices);
    PyBuffer_Release(&table);
    return fits ? Py_NewRef(Py_None) : refuse();
}

/* ---- Parses ---- */

typedef struct {
    doc_batch docs;
    Py_buffer heads, arcs, labels, lifts; /* the last has a byte for each label */
    unsigned long long root;
} parse;

static bool parse_fits(parse *p, PyTypeObject *doc_type) {
    bool fits = count_tokens(&p->docs, doc_type) && p->lifts.len == n_values_in(&p->labels) &&
                are_choices(&p->arcs, &p->docs, -1, p->lifts.len) &&
                are_choices(&p->heads, &p->docs, -1, p->docs.n_tokens);
    const int32_t *heads = p->heads.buf, *arcs = p->arcs.buf;
    for (Py_ssize_t d = 0, row = 0; fits && d < p->docs.count; d++)
        for (int length = doc_at(&p->docs, d)->length, i = 0; i < length; i++, row++)
            fits &= arcs[row] < 0 || (heads[row] >= 0 && heads[row] < length);
    return fits;
}

/* A token that gets no arc keeps any head that it had, and is otherwise a root. `may_lift` has a
 * byte for each document, and a label that we did not set may be any. */
static void set_arcs(const parse *p, char *may_lift) {
    const int32_t *heads = p->heads.buf, *arcs = p->arcs.buf;
    memset(may_lift, 0, p->docs.count);
    FOR_TOKENS (p->docs) {
        if (arcs[row] >= 0) {
            token->head = heads[row] - (int32_t)i;
            token->dep = ((const uint64_t *)p->labels.buf)[arcs[row]];
        }
        if (token->head == 0)
            token->dep = p->root;
        else if (arcs[row] < 0 || ((const char *)p->lifts.buf)[arcs[row]])
            may_lift[d] = true;
    }
}

/* The capsule has spaCy's set_children_from_heads. Returns a byte for each document: whether one of
 * its labels may say that an arc was lifted. */
PyObject *set_parse(PyObject *module, PyObject *args) {
    PyTypeObject *doc_type;
    PyObject *capsule;
    parse p;
    if (!PyArg_ParseTuple(args, "O!O!y*y*y*y*KO", &PyType_Type, &doc_type, &PyTuple_Type,
                          &p.docs.tuple, &p.heads, &p.arcs, &p.labels, &p.lifts, &p.root, &capsule))
        return NULL;
    int (*set_children)(spacy_token *, int, int) =
        PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
    PyObject *may_lift = !set_children              ? NULL
                         : parse_fits(&p, doc_type) ? PyBytes_FromStringAndSize(NULL, p.docs.count)
                                                    : refuse();
    if (may_lift)
        set_arcs(&p, PyBytes_AsString(may_lift));
    for (Py_ssize_t d = 0; may_lift && d < p.docs.count; d++)
        if (set_children(doc_at(&p.docs, d)->tokens, 0, doc_at(&p.docs, d)->length) < 0)
            Py_CLEAR(may_lift);
    PyBuffer_Release(&p.heads);
    PyBuffer_Release(&p.arcs);
    PyBuffer_Release(&p.labels);
    PyBuffer_Release(&p.lifts);
    return may_lift;
}
