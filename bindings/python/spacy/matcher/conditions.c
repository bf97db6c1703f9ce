/* Whether a step takes a token. */
#include "search.h"

void make_room(pattern_set *set, size_t count) {
    set->n_remembered += count;
    if (set->n_remembered <= set->most_remembered)
        return;
    set->n_remembered = count;
    for (size_t i = 0; i < set->predicates.count; i++)
        if (set->predicates.items[i].kind == BY_VALUE)
            map_clear(&set->predicates.items[i].answers);
    for (size_t i = 0; i < set->columns.count; i++)
        clear_lists(&set->columns.items[i].learned);
}

/* Other threads may search meanwhile, and change what the set remembers. */
bool python_says(search *s, const condition *c, int32_t token) {
    if (s->has_failed)
        return false;
    PyObject *function = s->set->predicates.items[c->operand].function;
    if (!s->token || s->token_place != token) {
        Py_XDECREF(s->token);
        s->token = PySequence_GetItem(s->doc, token), s->token_place = token;
    }
    PyObject *answer = s->token ? PyObject_CallFunctionObjArgs(function, s->token, NULL) : NULL;
    bool is_yes = answer == Py_True || answer == Py_None; /* spaCy lets None pass */
    if (answer && !is_yes && answer != Py_False)
        PyErr_SetString(PyExc_NotImplementedError, "a predicate's result is not a bool");
    s->has_failed = PyErr_Occurred() != NULL;
    Py_XDECREF(answer);
    return is_yes;
}

/* YES, NO, or 0 if Python has not been asked. */
static inline uint64_t known_answer(const search *s, const condition *c, int32_t token) {
    if (c->kind == BY_TOKEN)
        return map_get(&s->answers, pair(c->operand, token));
    uint64_t value = value_at(s, token, c->column);
    if (c->kind == EQUALS)
        return value == c->operand ? YES : NO;
    uint64_t answer = map_get(&s->set->predicates.items[c->operand].answers, value);
    if (c->kind == BY_VALUE)
        return answer;
    return (answer == YES) == (c->kind == IN_SET) ? YES : NO;
}

static uint64_t ask(search *s, const condition *c, int32_t token) {
    uint64_t answer = python_says(s, c, token) ? YES : NO;
    if (s->has_failed)
        return NO;
    if (c->kind == BY_TOKEN) {
        s->has_failed = !map_put(&s->answers, pair(c->operand, token), answer);
    } else {
        make_room(s->set, 1);
        hash_map *answers = &s->set->predicates.items[c->operand].answers;
        s->has_failed = !map_put(answers, value_at(s, token, c->column), answer);
    }
    return answer;
}

bool takes(search *s, const step *at, int32_t token) {
    bool meets_all = true;
    for (uint32_t i = at->first; i < at->end; i++) {
        const condition *c = &s->set->conditions.items[i];
        if (!meets_all && c->kind != BY_TOKEN) /* spaCy asks all of those */
            break;
        uint64_t answer = known_answer(s, c, token);
        meets_all &= (answer ? answer : ask(s, c, token)) == YES;
    }
    return meets_all != (at->quantifier == NEGATED);
}

bool may_take(const search *s, const step *at, int32_t token) {
    bool is_negated = at->quantifier == NEGATED, is_sure = true;
    for (uint32_t i = at->first; i < at->end; i++) {
        uint64_t answer = known_answer(s, &s->set->conditions.items[i], token);
        if (answer == NO)
            return is_negated;
        is_sure &= answer == YES;
    }
    return !(is_negated && is_sure);
}
