/* Reads a Matcher's patterns from where spaCy has compiled them.
 *
 * `Matcher.get` will not do. It gives the caller's own objects, which may have been edited since,
 * and it has lost the order between rules, which decides the order of matches. So this file follows
 * spaCy's Cython header, matcher.pxd, and runs only if that has the fingerprint that we know. */
#include "bindings/python/spacy/native.h"
#include "patterns.h"

typedef struct {
    int32_t attribute;
    uint64_t value;
} spacy_literal;

enum { SPACY_ZERO, SPACY_ZERO_ONE, SPACY_ZERO_PLUS, SPACY_ONE, SPACY_END = 5 };

/* A pattern is an array of these. The one at its end has the rule's key as its only literal. */
typedef struct {
    const spacy_literal *literals;
    const int32_t *predicates;
    const spacy_literal *extensions;
    int32_t n_literals, n_extensions, n_predicates, quantifier;
    uint64_t hash;
    int32_t place;
} spacy_step;

typedef struct {
    PyObject base;
    PyObject *pool;
    const spacy_step *const *first, *const *end, *const *end_of_storage; /* a std::vector */
    PyObject *vocab;
} spacy_matcher;

/* Returns the cymem.Pool that owns the patterns, or None if the matcher is not laid out as we know
 * it, and their version: their number and the last one's address. The pool frees nothing, so that
 * changes whenever a pattern is added or removed. */
PyObject *look_into_matcher(PyObject *module, PyObject *args) {
    PyObject *matcher, *vocab;
    if (!PyArg_ParseTuple(args, "OO", &matcher, &vocab))
        return NULL;
    const spacy_matcher *m = (spacy_matcher *)matcher;
    bool is_known = m->vocab == vocab;
    Py_ssize_t count = is_known ? m->end - m->first : 0;
    return Py_BuildValue("O(nn)", is_known ? m->pool : Py_None, count,
                         count ? (Py_ssize_t)m->end[-1] : 0);
}

static bool add_condition(pattern_set *set, condition_kind kind, int32_t attribute,
                          uint64_t operand) {
    uint32_t at = 0;
    if (kind != BY_TOKEN) {
        while (at < set->columns.count && set->columns.items[at].attribute != attribute)
            at++;
        if (at == set->columns.count &&
            !APPEND(set->columns, (column_index){.attribute = attribute}))
            return false;
    }
    set->asks_python |= kind == BY_VALUE || kind == BY_TOKEN;
    return APPEND(set->conditions, (condition){.kind = kind, .column = at, .operand = operand});
}

static bool add_predicates(pattern_set *set, const spacy_step *from, bool are_by_token) {
    for (int32_t i = 0; i < from->n_predicates; i++) {
        if ((size_t)from->predicates[i] >= set->predicates.count) {
            PyErr_SetString(PyExc_NotImplementedError,
                            "another thread has added a pattern meanwhile");
            return false;
        }
        const predicate *p = &set->predicates.items[from->predicates[i]];
        if ((p->kind == BY_TOKEN) == are_by_token &&
            !add_condition(set, p->kind, p->attribute, from->predicates[i]))
            return false;
    }
    return true;
}

static bool add_step(pattern_set *set, const spacy_step *from) {
    static const quantifier ours[] = {[SPACY_ZERO] = NEGATED,
                                      [SPACY_ZERO_ONE] = OPTIONAL,
                                      [SPACY_ZERO_PLUS] = REPEATED,
                                      [SPACY_ONE] = ONCE};
    assert(from->quantifier >= SPACY_ZERO && from->quantifier <= SPACY_ONE);
    uint32_t first = set->conditions.count;
    bool ok = add_predicates(set, from, true);
    for (int32_t i = 0; ok && i < from->n_literals; i++)
        ok = add_condition(set, EQUALS, from->literals[i].attribute, from->literals[i].value);
    for (int32_t i = 0; ok && i < from->n_extensions; i++)
        ok = add_condition(set, EQUALS, ~from->extensions[i].attribute, from->extensions[i].value);
    return ok && add_predicates(set, from, false) &&
           APPEND(set->steps, (step){.first = first,
                                     .end = set->conditions.count,
                                     .pattern = set->patterns.count,
                                     .quantifier = ours[from->quantifier],
                                     .is_last = from[1].quantifier == SPACY_END});
}

/* `rules` gives each key's place among the rules, from 1. */
static bool add_pattern(pattern_set *set, const spacy_step *from, hash_map *rules) {
    pattern p = {.first = set->steps.count};
    int32_t n_optional = 0;
    for (; from->quantifier != SPACY_END; from++) {
        if (!add_step(set, from))
            return false;
        n_optional += is_optional(&set->steps.items[set->steps.count - 1]);
    }
    uint64_t key = from->literals[0].value;
    if (!map_get(rules, key) &&
        !(APPEND(set->rules, (rule){.key = key}) && map_put(rules, key, set->rules.count)))
        return false;
    p.rule = map_get(rules, key) - 1;
    p.end = set->steps.count;
    p.is_ambiguous = n_optional > 1;
    set->rules.items[p.rule].n_patterns++;
    return APPEND(set->patterns, p);
}

bool read_patterns(pattern_set *set, PyObject *matcher) {
    const spacy_matcher *m = (spacy_matcher *)matcher;
    hash_map rules = {0};
    bool ok = true;
    for (const spacy_step *const *from = m->first; ok && from != m->end; from++)
        if ((*from)->quantifier != SPACY_END) /* as {"OP": "{0}"} alone gives */
            ok = add_pattern(set, *from, &rules);
    map_clear(&rules);
    return ok;
}
