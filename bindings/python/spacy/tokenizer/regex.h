/* Regular expressions that find just what Python's `re` finds, by backtracking in the same order.
 *
 * A tokenizer's are long lists of alternatives, which `re` tries one by one at every position. Here
 * each node knows which bytes can lie on either side of it, and alternatives form a balanced tree,
 * so most positions are dismissed by two bits. */
#ifndef TOKENIZER_REGEX_H
#define TOKENIZER_REGEX_H

#include "char_set.h"

typedef enum {
    NODE_ACCEPT,
    NODE_ANCHOR, /* asks for nothing but its bytes */
    NODE_CHARS,  /* as many characters of a set as it can get */
    NODE_CHOICE,
    NODE_LOOKAROUND,
} node_kind;

typedef struct {
    byte_set before, after; /* no match goes through here between other bytes */
    node_kind kind;
    int next;
    int shortest;    /* the fewest characters from here to acceptance */
    int set;         /* of characters */
    int least, most; /* how many of them */
    int branch;      /* what a choice tries before `next`, or a lookaround's body */
    int n_behind;    /* how many characters back that body starts */
    bool is_negated; /* whether it must fail */
} regex_node;

/* The first two nodes. */
enum { END_OF_PATTERN, END_OF_LOOKAROUND };

/* All zeros is none. */
typedef struct {
    GROWABLE(regex_node) nodes;
    GROWABLE(char_set) sets;
    int entry;
} regex;

/* Takes a pattern that `re` accepts, with no comment and no MULTILINE or VERBOSE;
 * `read_char_set` explains the other arguments. Leaves none if there is an exception, or if the
 * pattern has what only `re` can do, such as a backreference. */
void compile_regex(regex *compiled, slice pattern, PyObject *re_compile, bool ignores_case);

void clear_regex(regex *compiled);

/* With no exception set, giving up means that `re` must be asked. */
typedef enum { SEARCH_GAVE_UP = -1, SEARCH_FAILED, SEARCH_FOUND } search_result;

/* Replaces `match` by the one that `finditer` gives after it. All zeros comes before the first. */
search_result find_next(const regex *compiled, slice text, slice *match);

#endif
