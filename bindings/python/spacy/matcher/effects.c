/* The attribute ruler's loop: each match sets attributes of one token, the later rule last. */
#include "batch.h"
#include "bindings/python/spacy/documents/arguments.h"

typedef struct {
    field field;
    uint64_t value;
} assignment;

typedef struct {
    int32_t precedence;
    Py_ssize_t index;  /* of the token in a match, from its end if negative */
    size_t first, end; /* among the assignments */
} effect;

typedef struct {
    PyObject *told;           /* the effects in Python, by a rule's key */
    GROWABLE(effect) effects; /* of the rules that have matched */
    GROWABLE(assignment) assignments;
    hash_map by_rule;       /* places among the effects, from 1 */
    hash_map by_precedence; /* the same */
    pair_list targets;      /* rows and precedences */
    bool is_left;           /* to spaCy */
} plan;

/* From (precedence, index, attrs). Setting anything but a token's own field changes the word
 * wherever it occurs, or runs an extension's setter. */
static bool add_effect(plan *p, PyObject *description) {
    effect e = {.first = p->assignments.count};
    PyObject *attrs, *attribute, *value;
    if (!PyArg_ParseTuple(description, "inO!", &e.precedence, &e.index, &PyDict_Type, &attrs))
        return false;
    for (Py_ssize_t at = 0; PyDict_Next(attrs, &at, &attribute, &value);) {
        assignment a = {.field = field_of(attribute), .value = PyLong_AsUnsignedLongLong(value)};
        p->is_left |= a.field.kind < WIDE_FIELD || PyErr_Occurred();
        PyErr_Clear();
        if (!APPEND(p->assignments, a))
            return false;
    }
    e.end = p->assignments.count;
    return APPEND(p->effects, e) && map_put(&p->by_precedence, e.precedence, p->effects.count);
}

static const effect *effect_of(plan *p, const pattern_set *set, uint32_t number) {
    uint64_t place = map_get(&p->by_rule, number);
    if (!place) {
        PyObject *key = PyLong_FromUnsignedLongLong(set->rules.items[number].key);
        PyObject *description = key ? PyObject_GetItem(p->told, key) : NULL;
        if (description && add_effect(p, description) &&
            map_put(&p->by_rule, number, p->effects.count))
            place = p->effects.count;
        Py_XDECREF(key);
        Py_XDECREF(description);
    }
    return place ? &p->effects.items[place - 1] : NULL;
}

/* False if Python has an exception, or if there is no memory. */
static bool make_plan(plan *p, const searched_batch *batch) {
    for (size_t i = 0; i < batch->documents.count; i++) {
        const document *d = &batch->documents.items[i];
        for (size_t j = 0; j < d->n_matches; j++) {
            match m = d->matches[j];
            const effect *e = effect_of(p, batch->set, m.rule);
            if (!e)
                return false;
            Py_ssize_t length = m.end - m.start;
            p->is_left |=
                e->index < -length || e->index >= length || d->first_row + m.end > UINT32_MAX;
            if (p->is_left)
                return true;
            size_t row = d->first_row + (e->index < 0 ? m.end : m.start) + e->index;
            if (!APPEND(p->targets, pair(row, e->precedence)))
                return false;
        }
    }
    sort_pairs(p->targets.items, p->targets.count);
    return true;
}

static void carry_out(const plan *p, const searched_batch *batch) {
    const document *d = batch->documents.items;
    for (size_t i = 0; i < p->targets.count; i++) {
        size_t row = p->targets.items[i] >> 32;
        while (row >= d->first_row + d->n_tokens)
            d++;
        const spacy_doc *doc = (spacy_doc *)d->doc;
        uint64_t place = map_get(&p->by_precedence, (uint32_t)p->targets.items[i]);
        const effect *e = &p->effects.items[place - 1];
        for (size_t at = e->first; at < e->end && row - d->first_row < (size_t)doc->length; at++) {
            assignment a = p->assignments.items[at];
            set_field(&doc->tokens[row - d->first_row], a.field, a.value);
        }
    }
}

PyObject *set_matched_tokens(const searched_batch *batch, PyObject *effects) {
    plan p = {.told = effects};
    bool ok = make_plan(&p, batch);
    if (ok && !p.is_left)
        carry_out(&p, batch);
    free(p.effects.items);
    free(p.assignments.items);
    free(p.targets.items);
    map_clear(&p.by_rule);
    map_clear(&p.by_precedence);
    if (!ok)
        return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    return PyBool_FromLong(!p.is_left);
}
