/* The dynamic oracle of arc_eager.h: in any state, a move costs as many gold arcs as it puts out of
 * reach (Goldberg and Nivre, "A Dynamic Oracle for Arc-Eager Dependency Parsing", 2012).
 *
 * The two repairs can bring an arc back within reach, so a cost may be negative. The count is the
 * one that spaCy trains with, down to its treatment of unknown heads. */
#ifndef SHARED_ARC_EAGER_ORACLE_H
#define SHARED_ARC_EAGER_ORACLE_H

#include "kernels/shared/arc_eager.h"

/* A token is pushed once, and again after each return to the buffer. It is returned at most once,
 * and once more for each left child. So n tokens have at most 3n pushes, 3n pops and n breaks. */
enum { MOST_MOVES_PER_TOKEN = 7 };

typedef struct {
    const int32_t *heads; /* a root's is itself, and an unknown one is NO_TOKEN */
    const int32_t *labels, *sentence_starts;
    const int32_t *reach; /* the last token that each has an arc with */
} gold_parse;

ON_ANY_DEVICE const int32_t *find_reaches(int32_t *reach, const int32_t *heads, int32_t length) {
    for (int32_t i = 0; i < length; i++) {
        reach[i] = heads[i];
        if (heads[i] != NO_TOKEN && heads[i] < i)
            reach[heads[i]] = reach[heads[i]] > i ? reach[heads[i]] : i;
    }
    return reach;
}

/* The first token whose heads lead out of the sequence or into a cycle, or NO_TOKEN. Each path is
 * followed only until it meets an earlier one, and `paths` is room to note whose a token is on. */
ON_ANY_DEVICE int32_t first_bad_head(int32_t *paths, const int32_t *heads, int32_t length) {
    for (int32_t i = 0; i < length; i++)
        paths[i] = NO_TOKEN;
    for (int32_t start = 0; start < length; start++)
        for (int32_t token = start; paths[token] == NO_TOKEN; token = heads[token]) {
            paths[token] = start;
            if (heads[token] == token || heads[token] == NO_TOKEN)
                break;
            if (heads[token] >= length || paths[heads[token]] == start)
                return start;
        }
    return NO_TOKEN;
}

typedef struct {
    int32_t to_head, to_children;
} gold_arcs;

ON_ANY_DEVICE void count_arcs(gold_arcs *arcs, const gold_parse *gold, int32_t token,
                              int32_t other) {
    arcs->to_head += other != token && gold->heads[token] == other;
    arcs->to_children += other != token && gold->heads[other] == token;
}

ON_ANY_DEVICE int32_t arcs_with_stack(const parse_state *s, const gold_parse *gold, int32_t token) {
    gold_arcs arcs = {.to_head = 0, .to_children = 0};
    for (int32_t other = s->top; other != NO_TOKEN; other = s->nodes[other].next)
        count_arcs(&arcs, gold, token, other);
    return arcs.to_head + arcs.to_children;
}

/* Arcs that cross a sentence's start are lost already. */
ON_ANY_DEVICE gold_arcs arcs_with_buffer(const parse_state *s, const gold_parse *gold,
                                         int32_t token) {
    gold_arcs arcs = {.to_head = 0, .to_children = 0};
    for (int32_t other = s->front;
         other != NO_TOKEN && other <= gold->reach[token] && s->nodes[other].sentence_start != 1;
         other = s->nodes[other].next)
        count_arcs(&arcs, gold, token, other);
    return arcs;
}

ON_ANY_DEVICE int32_t lost_by_popping(const parse_state *s, const gold_parse *gold, int32_t token) {
    gold_arcs arcs = arcs_with_buffer(s, gold, token);
    return arcs.to_head + arcs.to_children;
}

/* Here spaCy takes an unknown head for the first token, and gradients must equal its own. */
ON_ANY_DEVICE bool passes_for_head(const gold_parse *gold, int32_t head, int32_t child) {
    return head == (gold->heads[child] == NO_TOKEN ? 0 : gold->heads[child]);
}

ON_ANY_DEVICE kind_cost cost_of_arc(const gold_parse *gold, int32_t lost, int32_t head,
                                    int32_t child) {
    kind_cost cost = {.base = lost - passes_for_head(gold, head, child),
                      .label =
                          gold->heads[child] == head ? gold->labels[child] : (int32_t)ANY_LABEL};
    return cost;
}

/* A break parts the stack from all but the front of the buffer. */
ON_ANY_DEVICE int32_t cost_of_break(const parse_state *s, const gold_parse *gold) {
    int32_t cost = gold->sentence_starts[s->front + 1] == -1;
    for (int32_t token = s->top; token != NO_TOKEN; token = s->nodes[token].next)
        cost += lost_by_popping(s, gold, token) - passes_for_head(gold, token, s->front) -
                (gold->heads[token] == s->front);
    return cost;
}

/* Fills in the kinds that are valid. */
ON_ANY_DEVICE void parse_costs(const parse_state *s, const gold_parse *gold, state_costs *costs) {
    kind_cost *of = costs->of_kind;
    int32_t top = s->top, front = s->front;
    if (front != NO_TOKEN) {
        of[SHIFT].base = arcs_with_stack(s, gold, front);
        if (costs->valid.kinds >> SENTENCE_BREAK & 1) {
            of[SHIFT].base += gold->sentence_starts[front + 1] == 1; /* the last chance to break */
            of[SENTENCE_BREAK].base = cost_of_break(s, gold);
        }
    }
    if (top == NO_TOKEN || (front != NO_TOKEN && s->nodes[front].sentence_start == 1))
        return;
    bool has_head = s->heads[top] != NO_TOKEN;
    int32_t ahead = lost_by_popping(s, gold, top),
            behind = has_head ? 0 : arcs_with_stack(s, gold, top);
    of[REDUCE].base = ahead - behind;
    if (front == NO_TOKEN)
        return;
    bool undoes_gold_arc = has_head && passes_for_head(gold, s->nodes[top].next, top);
    bool forgoes_head = !s->nodes[front].was_returned && arcs_with_buffer(s, gold, front).to_head;
    of[LEFT_ARC] = of[ADJACENT_LEFT_ARC] =
        cost_of_arc(gold, ahead + behind + undoes_gold_arc, front, top);
    of[RIGHT_ARC] = of[ADJACENT_RIGHT_ARC] =
        cost_of_arc(gold, of[SHIFT].base + forgoes_head, top, front);
}

#endif
