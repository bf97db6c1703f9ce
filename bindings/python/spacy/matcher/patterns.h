/* Token patterns, and the index by which a token finds the few that can involve it.
 *
 * NotImplementedError, from any of this code, leaves a search to spaCy.
 *
 * A pattern is a row of steps, each of which takes tokens that meet its conditions. A token is a
 * row of 64-bit values, with a column for each attribute that some condition reads. */
#ifndef SPACY_MATCHER_PATTERNS_H
#define SPACY_MATCHER_PATTERNS_H

#include "bindings/python/spacy/growable.h"
#include "bindings/python/spacy/hash_map.h"
#include "bindings/python/stable_abi.h"

/* `_matching/predicates.py` has these numbers too. */
typedef enum {
    EQUALS,
    IN_SET,
    NOT_IN_SET,
    BY_VALUE, /* Python decides, from one column alone, so its answers are remembered */
    BY_TOKEN, /* Python decides, perhaps by the user's code, so it is asked just when spaCy would */
} condition_kind;

typedef struct {
    condition_kind kind;
    uint32_t column;
    uint64_t operand; /* the value that it equals, or else its place among the predicates */
} condition;

enum { YES = 1, NO = 2 }; /* as values of a hash_map */

typedef struct {
    condition_kind kind;
    int32_t attribute;
    PyObject *function; /* of a Token */
    hash_map answers;   /* by value: the members of a set, or what Python has said so far */
    uint32_t trigger;   /* from 1, if it is some pattern's anchor */
} predicate;

typedef enum { ONCE, NEGATED, OPTIONAL, REPEATED } quantifier;

typedef struct {
    uint32_t first, end; /* among the conditions; those BY_TOKEN come first */
    uint32_t pattern;
    quantifier quantifier;
    bool is_last;
} step;

enum { UNBOUNDED = INT32_MAX };

typedef struct {
    uint32_t rule;
    uint32_t first, anchor, end; /* among the steps */
    int32_t fewest, most;        /* tokens before the anchor's */
    bool is_ambiguous;           /* it may share out the same tokens in several ways */
} pattern;

/* The patterns that were added under one key. */
typedef struct {
    uint64_t key;
    uint32_t n_patterns;
} rule;

/* A pattern that a trigger wakes, if its witness agrees: a second value that it needs nearby. */
typedef struct {
    uint32_t pattern;
    int16_t distance; /* of the witness, from the anchor */
    int16_t column;   /* of the witness, or -1 if there is none */
    uint64_t value;
} sleeper;

/* A condition, and the patterns that have it as their anchor. */
typedef struct {
    condition condition;
    GROWABLE(sleeper) sleepers;
} trigger;

typedef struct {
    uint32_t trigger, next; /* both from 1; 0 for none */
} trigger_link;

/* For each value, a linked list of the triggers that it meets. */
typedef struct {
    hash_map heads;
    GROWABLE(trigger_link) links;
} trigger_lists;

typedef struct {
    int32_t attribute; /* spaCy's number, or ~n for the matcher's nth extension */
    trigger_lists listed;
    GROWABLE(uint32_t) by_value; /* triggers that Python decides */
    trigger_lists learned;       /* of those, for each value that has been met */
} column_index;

typedef struct {
    GROWABLE(rule) rules;
    GROWABLE(pattern) patterns; /* in the order in which they were added */
    GROWABLE(step) steps;
    GROWABLE(condition) conditions;
    GROWABLE(predicate) predicates;
    GROWABLE(column_index) columns;
    GROWABLE(trigger) triggers;
    GROWABLE(uint32_t) unanchored; /* patterns that every token wakes */
    bool asks_python;              /* then a search holds the GIL, which guards what it learns */
    size_t n_remembered, most_remembered;
} pattern_set;

static inline bool is_optional(const step *s) {
    return s->quantifier == OPTIONAL || s->quantifier == REPEATED;
}

/* ---- compiled.c ---- */

/* Into a set that has the matcher's predicates and nothing else. False if Python has an exception,
 * or if there is no memory. */
bool read_patterns(pattern_set *set, PyObject *matcher);

/* ---- index.c ---- */

/* Each is false if there is no memory. */
bool index_patterns(pattern_set *set);
bool push_trigger(trigger_lists *lists, uint64_t value, uint32_t number);

void clear_lists(trigger_lists *lists);

#endif
