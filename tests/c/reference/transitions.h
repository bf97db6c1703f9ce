/* The two transition systems in their plainest form, for the decoders and the oracles. */
#ifndef REFERENCE_TRANSITIONS_H
#define REFERENCE_TRANSITIONS_H

#include "tests/c/conformance/trial.h"

#include <stdlib.h>
#include <string.h>

/* One flipped choice changes all the later ones, so no rounding may happen: with multiples of 1/4,
 * every score is exact. Presets are sparse, and most tables have a move of each kind. */
static inline void make_exact(trial *t, int n_kinds) {
    EACH (arg, t->op->decl.n_inputs) {
        const char *name = t->op->args[arg].name;
        bool is_label = strstr(name, "labels") || strcmp(name, "preset_types") == 0;
        EACH (i, t->args[arg].values ? t->args[arg].count : 0) {
            double *x = &t->args[arg].values[i];
            if (t->op->args[arg].kind == LOPS_FLOATS)
                *x = isnan(*x) ? 0 : round(2 * *x) / 4;
            else if (is_label)
                *x = (double)(random_below(6) ? 1 + random_below(2) : 0);
            else if (strcmp(name, "kinds") == 0)
                *x = t->kind == COARSE ? *x : (double)(i % n_kinds);
            else if (t->op->args[arg].presence == LOPS_OPTIONAL && arg != t->op->lengths &&
                     t->kind != COARSE && random_below(5))
                *x = 0;
        }
    }
}

static inline double or_zero(const double *values, int64_t i) {
    return values ? values[i] : 0;
}

/* ---- Arc-eager ---- */

typedef struct {
    int64_t *tokens, count; /* the last is the top of the stack, or the front of the buffer */
} pile;

static inline int64_t nth(pile p, int64_t n) {
    return n < p.count ? p.tokens[p.count - 1 - n] : -1;
}

/* The nth most recently attached of a token's children on one side. */
static inline int64_t child_of(pile attached, const double *heads, int64_t head, bool is_left,
                               int n) {
    EACH (i, head < 0 ? 0 : attached.count) {
        int64_t child = nth(attached, i);
        if (child >= 0 && heads[child] == (double)head && (child < head) == is_left && n-- == 0)
            return child;
    }
    return -1;
}

typedef struct {
    pile stack, buffer, attached;
    int64_t *starts, *was_returned, unread;
    double *heads, *arcs;
} parser;

static inline parser new_parser(const trial *t, int64_t first, int64_t length) {
    int64_t *memory = calloc(6 * length + 1, sizeof(int64_t));
    double *tree = calloc(2 * length + 1, sizeof(double));
    parser p = {.stack = {.tokens = memory + 2 * length},
                .buffer = {.tokens = memory + 3 * length, .count = length},
                .attached = {.tokens = memory + 4 * length},
                .starts = memory,
                .was_returned = memory + length,
                .unread = 0,
                .heads = tree,
                .arcs = tree + length};
    EACH (i, length) {
        p.heads[i] = p.arcs[i] = -1;
        p.starts[i] = (int64_t)or_zero(ARRAY(sentence_starts), first + i);
        p.buffer.tokens[i] = length - 1 - i;
    }
    return p;
}

static inline void free_parser(parser p) {
    free(p.starts);
    free(p.heads);
}

/* Gives the tokens that are features, and the moves that are valid. */
static inline void look_at_parse(const trial *t, parser p, int64_t *tokens, bool *is_valid) {
    int64_t s0 = nth(p.stack, 0), s1 = nth(p.stack, 1), b0 = nth(p.buffer, 0),
            b1 = nth(p.buffer, 1), n = SIZE(n_features);
#define CHILD(head, is_left, nth) child_of(p.attached, p.heads, head, is_left, nth)
    int64_t of_2[] = {b0, s0}, of_6[] = {b0, -1, -1, -1, -1, -1};
    int64_t of_8[] = {b0,
                      b1,
                      s0,
                      s1,
                      nth(p.stack, 2),
                      CHILD(b0, true, 0),
                      CHILD(s0, true, 0),
                      CHILD(s0, false, 0)};
    int64_t of_13[] = {b0,
                       b1,
                       s0,
                       s1,
                       nth(p.stack, 2),
                       of_8[6],
                       of_8[7],
                       of_8[5],
                       CHILD(s0, false, 1),
                       CHILD(s1, true, 0),
                       CHILD(s1, true, 1),
                       CHILD(s1, false, 0),
                       CHILD(s1, false, 1)};
    bool arc = s0 >= 0 && b0 >= 0 && p.starts[b0] != 1;
    bool by_kind[] = {s0 < 0 || (b1 >= 0 && p.starts[b0] != 1 && !p.was_returned[b0]),
                      s0 >= 0 && (b0 < 0 || s1 >= 0 || p.starts[b0] != -1),
                      arc,
                      arc,
                      b1 >= 0 && b1 == b0 + 1 && p.starts[b1] == 0,
                      arc && s0 + 1 == b0,
                      arc && s0 + 1 == b0};
    EACH (move, SIZE(n_moves))
        is_valid[move] = by_kind[(int)ARRAY(kinds)[move]];
    memcpy(tokens, n == 2 ? of_2 : n == 8 ? of_8 : n == 13 ? of_13 : of_6, n * sizeof *tokens);
}

static inline void move_parser(const trial *t, parser *p, int64_t move) {
    int64_t s0 = nth(p->stack, 0), s1 = nth(p->stack, 1), b0 = nth(p->buffer, 0),
            b1 = nth(p->buffer, 1);
    int kind = move < 0 ? -1 : (int)ARRAY(kinds)[move];
    bool is_left = kind == 2 || kind == 5, is_right = kind == 3 || kind == 6;
    if (is_left || is_right) {
        int64_t child = is_left ? s0 : b0;
        EACH (i, p->attached.count)
            p->attached.tokens[i] = p->attached.tokens[i] == child ? -1 : p->attached.tokens[i];
        p->attached.tokens[p->attached.count++] = child;
        p->heads[child] = (double)(is_left ? b0 : s0);
        p->arcs[child] = (double)move;
    }
    if (kind == 0 || is_right) {
        p->stack.tokens[p->stack.count++] = p->buffer.tokens[--p->buffer.count];
        p->unread = b0 < p->unread ? p->unread : b0 + 1;
    }
    if (kind == 1 && p->heads[s0] < 0 && s1 >= 0)
        p->was_returned[p->buffer.tokens[p->buffer.count++] = s0] = true;
    if (is_left)
        p->was_returned[b0] = false;
    if (kind == 4)
        p->starts[b1] = 1;
    p->stack.count -= kind == 1 || is_left;
    while (move < 0 && p->buffer.count && (s0 < 0 || p->buffer.tokens[0] >= p->unread))
        memmove(p->buffer.tokens, p->buffer.tokens + 1, --p->buffer.count * sizeof(int64_t));
    p->stack.count = move < 0 ? 0 : p->stack.count;
}

/* ---- BILUO ---- */

enum { INSIDE = 1, OUTSIDE = 2, START = 3 };
enum { BEGIN = 1, IN, LAST, UNIT, OUT };

typedef struct {
    double preset, preset_label, next, open_label;
    bool is_open, is_last, is_space, ends_sentence;
} situation;

static inline bool is_valid_tag(situation s, int kind, double label) {
    bool is_preset = label == s.preset_label, may_go_on = !s.is_last && s.next != START;
    if (kind == 5)
        return !s.is_open && s.preset != START && s.preset != INSIDE;
    if (label == 0)
        return kind == 4 && s.preset == START && is_preset;
    if (s.is_open != (kind == 2 || kind == 3))
        return false;
    switch (kind) {
    case 1:
        return s.preset == START
                   ? is_preset && s.next == INSIDE
                   : s.preset != INSIDE && may_go_on && !s.ends_sentence && !s.is_space;
    case 2:
        return label == s.open_label && may_go_on &&
               (s.preset == INSIDE ? is_preset && s.next == INSIDE : !s.ends_sentence);
    case 3:
        return s.next != INSIDE && (s.preset == INSIDE ? is_preset : label == s.open_label);
    default:
        return kind == 4 && s.next != INSIDE && (s.preset == START ? is_preset : !s.is_space);
    }
}

typedef struct {
    int64_t first, length, token, open;
    double open_label;
} recognizer;

static inline void look_at_entities(const trial *t, recognizer r, int64_t *tokens, bool *is_valid) {
    const double *presets = ARRAY(preset_iob), *kinds = ARRAY(kinds), *labels = ARRAY(labels);
    int64_t i = r.token, at = r.first + i, n = SIZE(n_features);
    bool is_last = i + 1 == r.length;
    situation s = {.preset = or_zero(presets, at),
                   .preset_label = or_zero(ARRAY(preset_types), at),
                   .next = is_last ? 0 : or_zero(presets, at + 1),
                   .open_label = r.open_label,
                   .is_open = r.open >= 0,
                   .is_last = is_last,
                   .is_space = or_zero(ARRAY(is_space), at) == 1,
                   .ends_sentence = !is_last && or_zero(ARRAY(sentence_starts), at + 1) == 1};
    EACH (m, SIZE(n_moves))
        is_valid[m] = is_valid_tag(s, (int)kinds[m], labels[m]);
    tokens[0] = i;
    for (int64_t feature = 1; feature < n; feature++)
        tokens[feature] = n >= 8 && feature == 1 && !is_last ? i + 1
                          : r.open < 0                       ? -1
                          : n == 3                           ? (feature == 1 ? r.open : i - 1)
                          : n == 6 && r.open + feature <= i  ? r.open + feature - 1
                                                             : -1;
}

/* Returns the start of the entity that the move closes, or -1. */
static inline int64_t move_recognizer(const trial *t, recognizer *r, int64_t move) {
    int kind = move < 0 ? 0 : (int)ARRAY(kinds)[move];
    if (kind == 1 || kind == 4) {
        r->open = r->token;
        r->open_label = ARRAY(labels)[move];
    }
    int64_t closed = kind == 3 || kind == 4 ? r->open : -1;
    r->open = closed < 0 ? r->open : -1;
    r->token = move < 0 ? r->length : r->token + 1;
    return closed;
}

static inline void prepare_recognition(trial *t) {
    make_exact(t, 6);
    EACH (i, t->kind == COARSE ? 0 : SIZE(n_moves)) /* so that most labels have all their moves */
        ARRAY(labels)[i] = (double)((1 + i / 6) % 3);
}

#endif
