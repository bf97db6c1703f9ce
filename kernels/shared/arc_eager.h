/* The arc-eager transition system for dependency parsing (Nivre, "An Efficient Algorithm for
 * Projective Dependency Parsing", 2003), in the non-monotonic form that spaCy's models are trained
 * for (Honnibal and Johnson, "An Improved Non-monotonic Transition System", 2015).
 *
 * A state has a stack of tokens, and a buffer of those still to be read. Arcs join the top of the
 * stack and the front of the buffer. Two repairs make it non-monotonic: a left arc may replace a
 * token's head, and a reduce sends a token that has no head back to the buffer. A break marks the
 * second token of the buffer as a sentence's start, and the stack must be empty before that token
 * is read. */
#ifndef SHARED_ARC_EAGER_H
#define SHARED_ARC_EAGER_H

#include "kernels/shared/decoder.h"

enum { SHIFT, REDUCE, LEFT_ARC, RIGHT_ARC, SENTENCE_BREAK, ADJACENT_LEFT_ARC, ADJACENT_RIGHT_ARC };
enum { LEFT, RIGHT };

/* A token is on the stack or in the buffer, never both, so one link serves either list. */
typedef struct {
    int32_t next;            /* the token below it on the stack, or behind it in the buffer */
    int32_t newest_child[2]; /* on each side */
    int32_t older_sibling;   /* the child that its head had got on this side before it */
    int8_t sentence_start;   /* 1 if it is one, -1 if it may not be */
    bool was_returned;       /* to the buffer, so that shifting it again could loop */
} parse_node;

typedef struct {
    parse_node *nodes;
    int32_t *heads, *arcs;
    int32_t length;
    int32_t top, front; /* of the stack and of the buffer, or NO_TOKEN */
    int32_t unread;     /* the first token that has never left the buffer */
} parse_state;

ON_ANY_DEVICE parse_state start_parse(parse_node *nodes, int32_t *heads, int32_t *arcs,
                                      const int32_t *sentence_starts, int32_t length) {
    for (int32_t i = 0; i < length; i++) {
        parse_node fresh = {.next = i + 1 < length ? i + 1 : NO_TOKEN,
                            .newest_child = {NO_TOKEN, NO_TOKEN},
                            .older_sibling = NO_TOKEN,
                            .sentence_start = (int8_t)value_at(sentence_starts, i),
                            .was_returned = false};
        nodes[i] = fresh;
        heads[i] = NO_TOKEN;
        arcs[i] = NO_MOVE;
    }
    parse_state s = {.nodes = nodes,
                     .heads = heads,
                     .arcs = arcs,
                     .length = length,
                     .top = NO_TOKEN,
                     .front = length ? 0 : NO_TOKEN,
                     .unread = 0};
    return s;
}

ON_ANY_DEVICE bool parse_is_over(const parse_state *s) {
    return s->top == NO_TOKEN && s->front == NO_TOKEN;
}

/* ---- Features. Each of these gives NO_TOKEN for NO_TOKEN. ---- */

ON_ANY_DEVICE int32_t next_of(const parse_state *s, int32_t token) {
    return token == NO_TOKEN ? NO_TOKEN : s->nodes[token].next;
}

ON_ANY_DEVICE int32_t newest_child(const parse_state *s, int32_t token, int side) {
    return token == NO_TOKEN ? NO_TOKEN : s->nodes[token].newest_child[side];
}

ON_ANY_DEVICE int32_t second_child(const parse_state *s, int32_t token, int side) {
    int32_t child = newest_child(s, token, side);
    return child == NO_TOKEN ? NO_TOKEN : s->nodes[child].older_sibling;
}

/* Trained weights fix these templates. Those of 3 and 6 tokens are meant for entities, and see
 * only the front of the buffer here. */
ON_ANY_DEVICE void parse_features(const parse_state *s, int64_t count, int32_t *tokens) {
    for (int64_t i = 0; i < count; i++)
        tokens[i] = i == 0 ? s->front : count == 2 ? s->top : NO_TOKEN;
    if (count < 8)
        return;
    int32_t below = next_of(s, s->top);
    tokens[1] = next_of(s, s->front);
    tokens[2] = s->top;
    tokens[3] = below;
    tokens[4] = next_of(s, below);
    tokens[count == 8 ? 5 : 7] = newest_child(s, s->front, LEFT);
    tokens[count == 8 ? 6 : 5] = newest_child(s, s->top, LEFT);
    tokens[count == 8 ? 7 : 6] = newest_child(s, s->top, RIGHT);
    if (count == 8)
        return;
    tokens[8] = second_child(s, s->top, RIGHT);
    tokens[9] = newest_child(s, below, LEFT);
    tokens[10] = second_child(s, below, LEFT);
    tokens[11] = newest_child(s, below, RIGHT);
    tokens[12] = second_child(s, below, RIGHT);
}

/* ---- Moves ---- */

ON_ANY_DEVICE move_set valid_parse_moves(const parse_state *s) {
    move_set valid = {.kinds = 1 << REDUCE, .least_label = 0, .most_label = 0};
    if (s->front == NO_TOKEN)
        return valid;
    parse_node front = s->nodes[s->front];
    bool has_stack = s->top != NO_TOKEN, can_attach = has_stack && front.sentence_start != 1;
    bool can_shift = !has_stack || (can_attach && front.next != NO_TOKEN && !front.was_returned);
    /* Emptying the stack makes the front of the buffer start a sentence. */
    bool can_reduce = has_stack && (next_of(s, s->top) != NO_TOKEN || front.sentence_start != -1);
    bool can_break = front.next == s->front + 1 && s->nodes[front.next].sentence_start == 0;
    bool is_adjacent = can_attach && s->top + 1 == s->front;
    valid.kinds = can_shift << SHIFT | can_reduce << REDUCE | can_break << SENTENCE_BREAK |
                  can_attach << LEFT_ARC | can_attach << RIGHT_ARC |
                  is_adjacent << ADJACENT_LEFT_ARC | is_adjacent << ADJACENT_RIGHT_ARC;
    return valid;
}

/* Moves the first token of one list to the start of the other. */
ON_ANY_DEVICE void move_token(parse_state *s, int32_t *from, int32_t *to) {
    int32_t token = *from;
    *from = s->nodes[token].next;
    s->nodes[token].next = *to;
    *to = token;
    s->unread = token < s->unread ? s->unread : token + 1;
}

ON_ANY_DEVICE void attach(parse_state *s, int32_t child, int32_t head, int32_t move) {
    /* Only the top of the stack can have a head already, and it is that head's newest right child.
     */
    assert(s->heads[child] == NO_TOKEN || newest_child(s, s->heads[child], RIGHT) == child);
    if (s->heads[child] != NO_TOKEN)
        s->nodes[s->heads[child]].newest_child[RIGHT] = s->nodes[child].older_sibling;
    int32_t *newest = &s->nodes[head].newest_child[child < head ? LEFT : RIGHT];
    s->nodes[child].older_sibling = *newest;
    *newest = child;
    s->heads[child] = head;
    s->arcs[child] = move;
}

/* A table that lacks some kinds can leave no move valid. The stack and the unread tokens are then
 * dropped, and only tokens that were returned to the buffer get another chance. */
ON_ANY_DEVICE void abandon_parse(parse_state *s) {
    int32_t *link = &s->front;
    while (s->top != NO_TOKEN && *link != NO_TOKEN && *link < s->unread)
        link = &s->nodes[*link].next;
    *link = s->top = NO_TOKEN;
}

ON_ANY_DEVICE void apply_parse_move(parse_state *s, const int32_t *kinds, int32_t move) {
    assert(move == NO_MOVE || valid_parse_moves(s).kinds & 1 << kinds[move]);
    int32_t kind = move == NO_MOVE ? NO_MOVE : kinds[move], below = next_of(s, s->top);
    if (kind == SHIFT) {
        move_token(s, &s->front, &s->top);
    } else if (kind == REDUCE && (s->heads[s->top] != NO_TOKEN || below == NO_TOKEN)) {
        s->top = below;
    } else if (kind == REDUCE) {
        s->nodes[s->top].was_returned = true;
        move_token(s, &s->top, &s->front);
    } else if (kind == LEFT_ARC || kind == ADJACENT_LEFT_ARC) {
        attach(s, s->top, s->front, move);
        s->nodes[s->front].was_returned = false; /* the stack has changed, so it cannot loop */
        s->top = below;
    } else if (kind == RIGHT_ARC || kind == ADJACENT_RIGHT_ARC) {
        attach(s, s->front, s->top, move);
        move_token(s, &s->front, &s->top);
    } else if (kind == SENTENCE_BREAK) {
        s->nodes[s->front + 1].sentence_start = 1;
    } else {
        abandon_parse(s);
    }
}

#endif
