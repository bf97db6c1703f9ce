/* Training with exploration (Goldberg and Nivre, "Training Deterministic Parsers with
 * Non-Deterministic Oracles", 2013): a walk follows the model's own moves, right or wrong, and the
 * oracle says in each state what would have been best.
 *
 * The walks advance together in rounds, one step each. That is spaCy's order, and two things depend
 * on it: which row of the dropout mask a step gets, and the score of an unseen move, which is the
 * lowest of its round. This file has all but the arithmetic. */
#ifndef SHARED_EXPLORATION_H
#define SHARED_EXPLORATION_H

#include "kernels/shared/walk.h"

enum { NO_STATE = -2 };

typedef struct {
    const int32_t *rows, *skips, *unseen;
    int64_t n_sequences, n_features, n_steps, n_rounds;
    int32_t *sequences, *features, *costs; /* the results, with a row for each step */
    gold_batch batch;
    int32_t *fronts; /* or NULL */
    walk *walks;     /* scratch, one for each sequence */
} exploration;

#define EXPLORATION(frame, gold, its_fronts)                                                       \
    ((exploration){.rows = (frame).rows,                                                           \
                   .skips = (frame).skips,                                                         \
                   .unseen = (frame).unseen,                                                       \
                   .n_sequences = (frame).n_sequences,                                             \
                   .n_features = (frame).n_features,                                               \
                   .n_steps = (frame).n_steps,                                                     \
                   .n_rounds = (frame).n_rounds,                                                   \
                   .sequences = (frame).sequences,                                                 \
                   .features = (frame).features,                                                   \
                   .costs = (frame).costs,                                                         \
                   .batch = (gold),                                                                \
                   .fronts = (its_fronts)})

ON_ANY_DEVICE void skip_to_start(const exploration *e, int64_t sequence) {
    walk *w = &e->walks[sequence];
    start_walk(&e->batch, w, sequence);
    int64_t place = MOST_MOVES_PER_TOKEN * e->batch.offsets[sequence],
            end = MOST_MOVES_PER_TOKEN * e->batch.offsets[sequence + 1];
    for (int32_t n_made = 0; place < end; n_made++) {
        if (e->fronts)
            e->fronts[place++] = w->parse.state.front;
        int32_t move = n_made < e->skips[sequence] ? oracle_move(&e->batch, w) : (int32_t)NO_MOVE;
        if (move == NO_MOVE)
            break;
        apply_move(&e->batch, w, move);
    }
    while (e->fronts && place < end)
        e->fronts[place++] = NO_STATE;
}

/* Gives each unfinished walk one of the steps from `step` on, and returns the first step left. */
ON_ANY_DEVICE int64_t plan_round(const exploration *e, int64_t step) {
    for (int32_t sequence = 0; sequence < e->n_sequences && step < e->n_steps; sequence++)
        if (!walk_is_over(&e->batch, &e->walks[sequence]))
            e->sequences[step++] = sequence;
    return step;
}

ON_ANY_DEVICE void write_features(const exploration *e, int64_t step) {
    const int32_t *rows = e->rows + e->batch.offsets[e->sequences[step]];
    int32_t *features = e->features + step * e->n_features;
    walk_features(&e->batch, &e->walks[e->sequences[step]], e->n_features, features);
    for (int64_t i = 0; i < e->n_features; i++)
        features[i] = features[i] == NO_TOKEN ? features[i] : rows[features[i]];
}

ON_ANY_DEVICE void write_costs(const exploration *e, int64_t step) {
    const gold_batch b = e->batch; /* a copy, which no store below can change */
    const walk *w = &e->walks[e->sequences[step]];
    state_costs of_state = costs_of_state(&b, w);
    int32_t *costs = e->costs + step * b.n_moves;
    for (int32_t move = 0; move < b.n_moves; move++)
        costs[move] = cost_of_move(&b, w, &of_state, move);
}

ON_ANY_DEVICE void describe_unused_step(const exploration *e, int64_t step) {
    e->sequences[step] = -1;
    for (int64_t i = 0; i < e->n_features; i++)
        e->features[step * e->n_features + i] = NO_TOKEN;
    for (int64_t move = 0; move < e->batch.n_moves; move++)
        e->costs[step * e->batch.n_moves + move] = INVALID_COST;
}

/* The cost of the moves that a step learns to prefer, or INVALID_COST if all are too dear. */
ON_ANY_DEVICE int32_t cost_to_learn(const exploration *e, int64_t step) {
    const int32_t *costs = e->costs + step * e->batch.n_moves;
    int32_t least = INVALID_COST;
    for (int32_t move = 0; move < e->batch.n_moves; move++)
        least = costs[move] < least ? costs[move] : least;
    return least <= 1 ? least : (int32_t)INVALID_COST;
}

/* Makes the valid move with the best score, the first on a tie, and an unseen one only if no other
 * is valid. It is a macro for the sake of the scores' type. */
#define MAKE_BEST_MOVE(e, step, scores)                                                            \
    do {                                                                                           \
        int32_t n_moves = (e)->batch.n_moves, best = NO_MOVE;                                      \
        for (int32_t move = 0; move < n_moves; move++)                                             \
            if ((e)->costs[(step) * n_moves + move] != INVALID_COST &&                             \
                (best == NO_MOVE ||                                                                \
                 (!value_at((e)->unseen, move) &&                                                  \
                  (value_at((e)->unseen, best) || (scores)[move] > (scores)[best]))))              \
                best = move;                                                                       \
        apply_move(&(e)->batch, &(e)->walks[(e)->sequences[step]], best);                          \
    } while (0)

#endif
