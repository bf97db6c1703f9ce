/* A walk is one sequence on its way through a transition system, beside its gold annotation. This
 * file gives the two systems one interface, so that each device's training loop is written once. */
#ifndef SHARED_WALK_H
#define SHARED_WALK_H

#include "kernels/shared/arc_eager_oracle.h"
#include "kernels/shared/biluo_oracle.h"

#include <inttypes.h>

enum { INVALID_COST = INT32_MAX, INTEGERS_PER_TOKEN = 3 };

/* What a batch's walks start from. The macros below take it from a frame. */
typedef struct {
    bool is_parse;
    const int64_t *offsets;
    int32_t n_moves;
    const int32_t *kinds, *labels, *sentence_starts, *gold_labels;
    const int32_t *gold_heads, *gold_starts;
    const int32_t *gold_kinds, *is_space, *preset_iob, *preset_types, *rows, *negatives;
    int64_t n_negatives;
    parse_node *nodes; /* scratch, one for each token */
    int32_t *integers; /* scratch, INTEGERS_PER_TOKEN for each */
} gold_batch;

#define GOLD_PARSES(frame)                                                                         \
    ((gold_batch){.is_parse = true,                                                                \
                  .offsets = (frame).offsets,                                                      \
                  .n_moves = (int32_t)(frame).n_moves,                                             \
                  .kinds = (frame).kinds,                                                          \
                  .labels = (frame).labels,                                                        \
                  .sentence_starts = (frame).sentence_starts,                                      \
                  .gold_labels = (frame).gold_labels,                                              \
                  .gold_heads = (frame).gold_heads,                                                \
                  .gold_starts = (frame).gold_starts})
#define GOLD_ENTITIES(frame)                                                                       \
    ((gold_batch){.offsets = (frame).offsets,                                                      \
                  .n_moves = (int32_t)(frame).n_moves,                                             \
                  .kinds = (frame).kinds,                                                          \
                  .labels = (frame).labels,                                                        \
                  .sentence_starts = (frame).sentence_starts,                                      \
                  .gold_labels = (frame).gold_labels,                                              \
                  .gold_kinds = (frame).gold_kinds,                                                \
                  .is_space = (frame).is_space,                                                    \
                  .preset_iob = (frame).preset_iob,                                                \
                  .preset_types = (frame).preset_types,                                            \
                  .rows = (frame).rows,                                                            \
                  .negatives = (frame).negatives,                                                  \
                  .n_negatives = (frame).negatives ? (frame).n_negatives : 0})

typedef union {
    struct {
        parse_state state;
        gold_parse gold;
    } parse;
    struct {
        entity_state state;
        gold_entities gold;
    } entities;
} walk;

/* The first token of a sequence whose gold is impossible, or NO_TOKEN. It uses the walk's room. */
ON_ANY_DEVICE int32_t first_bad_gold(const gold_batch *b, int64_t sequence) {
    int64_t first = b->offsets[sequence];
    int32_t length = (int32_t)(b->offsets[sequence + 1] - first);
    return b->is_parse ? first_bad_head(b->integers + INTEGERS_PER_TOKEN * first,
                                        b->gold_heads + first, length)
                       : first_bad_move(b->gold_kinds + first, b->gold_labels + first, length);
}

/* A format for that sequence and token. */
#define BAD_GOLD(b) ((b).is_parse ? BAD_HEADS : BAD_MOVES)
#define BAD_HEADS                                                                                  \
    "gold_heads must form trees, but in sequence %" PRId64 " those from token %" PRId64            \
    " lead beyond its end or into a cycle"
#define BAD_MOVES                                                                                  \
    "gold_kinds and gold_labels must form whole entities, but in sequence %" PRId64                \
    " do not at token %" PRId64

ON_ANY_DEVICE void start_walk(const gold_batch *b, walk *w, int64_t sequence) {
    int64_t first = b->offsets[sequence], length = b->offsets[sequence + 1] - first;
    int32_t *room = b->integers + INTEGERS_PER_TOKEN * first;
    const int32_t *starts = from_token(b->sentence_starts, first);
    if (b->is_parse) {
        gold_parse gold = {
            .heads = b->gold_heads + first,
            .labels = b->gold_labels + first,
            .sentence_starts = b->gold_starts + first,
            .reach = find_reaches(room + 2 * length, b->gold_heads + first, (int32_t)length)};
        w->parse.gold = gold;
        w->parse.state =
            start_parse(b->nodes + first, room, room + length, starts, (int32_t)length);
    } else {
        gold_entities gold = {.kinds = b->gold_kinds + first,
                              .labels = b->gold_labels + first,
                              .rows = b->rows + first,
                              .negatives = b->negatives,
                              .n_negatives = b->n_negatives};
        w->entities.gold = gold;
        w->entities.state = start_entities(room, room + length, from_token(b->preset_iob, first),
                                           from_token(b->preset_types, first), starts,
                                           from_token(b->is_space, first), (int32_t)length);
    }
}

ON_ANY_DEVICE bool walk_is_over(const gold_batch *b, const walk *w) {
    return b->is_parse ? parse_is_over(&w->parse.state)
                       : w->entities.state.token == w->entities.state.length;
}

ON_ANY_DEVICE void walk_features(const gold_batch *b, const walk *w, int64_t count,
                                 int32_t *tokens) {
    if (b->is_parse)
        parse_features(&w->parse.state, count, tokens);
    else
        entity_features(&w->entities.state, count, tokens);
}

ON_ANY_DEVICE void apply_move(const gold_batch *b, walk *w, int32_t move) {
    if (b->is_parse)
        apply_parse_move(&w->parse.state, b->kinds, move);
    else
        apply_entity_move(&w->entities.state, b->kinds, b->labels, move);
}

ON_ANY_DEVICE state_costs costs_of_state(const gold_batch *b, const walk *w) {
    state_costs costs = {.valid = b->is_parse ? valid_parse_moves(&w->parse.state)
                                              : valid_entity_moves(&w->entities.state)};
    for (int kind = 0; kind < MOST_KINDS; kind++)
        costs.of_kind[kind].label = ANY_LABEL;
    if (b->is_parse)
        parse_costs(&w->parse.state, &w->parse.gold, &costs);
    else
        entity_costs(&w->entities.state, &w->entities.gold, &costs);
    return costs;
}

ON_ANY_DEVICE int32_t cost_of_move(const gold_batch *b, const walk *w, const state_costs *costs,
                                   int32_t move) {
    int32_t kind = b->kinds[move], label = b->labels[move];
    int32_t for_validity = b->is_parse ? 0 : label_in_sets(kind, label);
    if (!IS_IN_SET(costs->valid, 1 << kind, for_validity))
        return INVALID_COST;
    kind_cost cost = costs->of_kind[kind];
    return cost.base + (cost.label != ANY_LABEL && cost.label != label) +
           (costs->is_at_negative &&
            makes_negative(&w->entities.state, &w->entities.gold, kind, label));
}

/* The first of the cheapest moves, or NO_MOVE if every move loses something or the walk is over. */
ON_ANY_DEVICE int32_t oracle_move(const gold_batch *b, const walk *w) {
    if (walk_is_over(b, w))
        return NO_MOVE;
    state_costs costs = costs_of_state(b, w);
    int32_t best = NO_MOVE;
    for (int32_t move = 0, least = 1; move < b->n_moves; move++) {
        if (costs.of_kind[b->kinds[move]].base >= least) /* and the rest only adds to that */
            continue;
        int32_t cost = cost_of_move(b, w, &costs, move);
        best = cost < least ? move : best;
        least = cost < least ? cost : least;
    }
    return best;
}

#endif
