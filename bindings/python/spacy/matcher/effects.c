/* The attribute ruler's loop: each match sets attributes of one token, the later rule last. */
#include "batch.h"

typedef struct {
    int32_t precedence;
    Py_ssize_t index; /* of the token in a match, from its end if negative */
    PyObject *attrs;
} effect;

typedef struct {
    GROWABLE(effect) effects; /* of the rules that have matched */
    hash_map by_rule;         /* places among those, from 1 */
    hash_map by_precedence;   /* the same */
    pair_list targets;        /* rows and precedences */
    bool is_outside;          /* some index is not in its match */
} plan;

/* NULL if Python has an exception. */
static const effect *effect_of_rule(plan *p, const pattern_set *set, uint32_t number,
                                    PyObject *effects) {
    uint64_t place = map_get(&p->by_rule, number);
    if (place)
        return &p->effects.items[place - 1];
    effect e;
    PyObject *key = PyLong_FromUnsignedLongLong(set->rules.items[number].key);
    PyObject *told = key ? PyObject_GetItem(effects, key) : NULL;
    Py_XDECREF(key);
    bool ok = told && PyArg_ParseTuple(told, "inO", &e.precedence, &e.index, &e.attrs);
    if (ok && APPEND(p->effects, e)) {
        Py_INCREF(e.attrs);
        place = p->effects.count;
    }
    Py_XDECREF(told);
    if (place && map_put(&p->by_rule, number, place) &&
        map_put(&p->by_precedence, e.precedence, place))
        return &p->effects.items[place - 1];
    return ok ? (void *)PyErr_NoMemory() : NULL;
}

static bool make_plan(plan *p, const searched_batch *batch, PyObject *effects) {
    for (size_t i = 0; i < batch->documents.count; i++) {
        const document *d = &batch->documents.items[i];
        for (size_t j = 0; j < d->n_matches; j++) {
            match m = d->matches[j];
            const effect *e = effect_of_rule(p, batch->set, m.rule, effects);
            if (!e)
                return false;
            Py_ssize_t length = m.end - m.start;
            p->is_outside =
                e->index < -length || e->index >= length || d->first_row + m.end > UINT32_MAX;
            if (p->is_outside)
                return true;
            size_t row = d->first_row + (e->index < 0 ? m.end : m.start) + e->index;
            if (!APPEND(p->targets, pair(row, e->precedence)))
                return PyErr_NoMemory();
        }
    }
    sort_pairs(p->targets.items, p->targets.count);
    return true;
}

static bool carry_out(const plan *p, const searched_batch *batch, const attribute_ruler *ruler) {
    const document *d = batch->documents.items;
    for (size_t i = 0; i < p->targets.count;) {
        size_t row = p->targets.items[i] >> 32;
        while (row >= d->first_row + d->n_tokens)
            d++;
        PyObject *token = PyObject_CallFunction(ruler->token_of, "On", d->doc, row - d->first_row);
        for (; token && i < p->targets.count && p->targets.items[i] >> 32 == row; i++) {
            uint64_t place = map_get(&p->by_precedence, (uint32_t)p->targets.items[i]);
            PyObject *attrs = p->effects.items[place - 1].attrs;
            PyObject *result = PyObject_CallFunctionObjArgs(ruler->set_token, token, attrs, NULL);
            if (!result)
                Py_CLEAR(token);
            Py_XDECREF(result);
        }
        if (!token)
            return false;
        Py_DECREF(token);
    }
    return true;
}

PyObject *set_matched_tokens(const searched_batch *batch, const attribute_ruler *ruler) {
    plan p = {0};
    bool ok = make_plan(&p, batch, ruler->effects) && (p.is_outside || carry_out(&p, batch, ruler));
    for (size_t i = 0; i < p.effects.count; i++)
        Py_DECREF(p.effects.items[i].attrs);
    free(p.effects.items);
    free(p.targets.items);
    map_clear(&p.by_rule);
    map_clear(&p.by_precedence);
    return ok ? PyBool_FromLong(!p.is_outside) : NULL;
}
