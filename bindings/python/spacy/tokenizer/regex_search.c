/* Walks the graph of a regular expression, depth first. */
#include "regex.h"

/* A repeated group takes a frame of the C stack each time round, and a thread's may be small. */
enum { MAX_DEPTH = 400, STEPS_BETWEEN_SIGNALS = 1024 };

typedef struct {
    const regex *graph;
    slice text;
    const uint8_t *last_empty_match; /* which is not to be found again */
    unsigned n_steps;
    bool gave_up;
} search;

static inline bool admits(const search *s, int index, const uint8_t *at) {
    const regex_node *node = &s->graph->nodes.items[index];
    return has_byte(&node->after, at < s->text.end ? *at : EDGE) &&
           has_byte(&node->before, at > s->text.start ? at[-1] : EDGE);
}

/* Moves past the next character, if it is in the set. */
static inline bool take_member(search *s, char_set *set, const uint8_t **at) {
    const uint8_t *after = *at;
    if (after == s->text.end || !has_byte(&set->bytes, *after))
        return false;
    uint32_t c = take_char(&after);
    if (c >= 0x80) {
        uint64_t members = map_get(&set->blocks, c / CHARS_IN_BLOCK);
        if (!members && !(members = learn_block(set, c / CHARS_IN_BLOCK)))
            s->gave_up = true;
        if (!(members >> c % CHARS_IN_BLOCK & 1))
            return false;
    }
    *at = after;
    return true;
}

static const uint8_t *match_from(search *s, int index, const uint8_t *at, int depth);

static bool passes_lookaround(search *s, const regex_node *node, const uint8_t *at, int depth) {
    int n_behind = 0;
    for (; n_behind < node->n_behind && at > s->text.start; n_behind++)
        at = previous_char(at);
    bool matches = n_behind == node->n_behind && match_from(s, node->branch, at, depth + 1);
    return matches != node->is_negated;
}

/* Where the first way from this node to acceptance ends, or NULL if there is none. */
static const uint8_t *match_from(search *s, int index, const uint8_t *at, int depth) {
    if (depth > MAX_DEPTH || (++s->n_steps % STEPS_BETWEEN_SIGNALS == 0 && PyErr_CheckSignals()))
        s->gave_up = true;
    while (!s->gave_up && admits(s, index, at)) {
        const regex_node *node = &s->graph->nodes.items[index];
        const uint8_t *end;
        int count = 0;
        switch (node->kind) {
        case NODE_ACCEPT:
            return index == END_OF_PATTERN && at == s->last_empty_match ? NULL : at;
        case NODE_ANCHOR:
            break;
        case NODE_CHARS:
            while (count < node->most && take_member(s, &s->graph->sets.items[node->set], &at))
                count++;
            if (count < node->least)
                return NULL;
            for (; count > node->least && !s->gave_up; count--, at = previous_char(at))
                if (admits(s, node->next, at) && (end = match_from(s, node->next, at, depth + 1)))
                    return end;
            break;
        case NODE_CHOICE:
            if (admits(s, node->branch, at) && (end = match_from(s, node->branch, at, depth + 1)))
                return end;
            break;
        case NODE_LOOKAROUND:
            if (!passes_lookaround(s, node, at, depth))
                return NULL;
        }
        index = node->next;
    }
    return NULL;
}

search_result find_next(const regex *compiled, slice text, slice *match) {
    if (!compiled->nodes.count)
        return SEARCH_GAVE_UP;
    search s = {
        .graph = compiled, .text = text, .last_empty_match = size_of(*match) ? NULL : match->end};
    for (const uint8_t *at = match->end ? match->end : text.start, *end;; take_char(&at)) {
        if (admits(&s, compiled->entry, at) && (end = match_from(&s, compiled->entry, at, 0))) {
            *match = between(at, end);
            return SEARCH_FOUND;
        }
        if (s.gave_up || at == text.end)
            return s.gave_up ? SEARCH_GAVE_UP : SEARCH_FAILED;
    }
}
