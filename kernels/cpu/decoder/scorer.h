/* Scores the moves of a transition system's states, and chooses the best valid one. */
#ifndef CPU_DECODER_SCORER_H
#define CPU_DECODER_SCORER_H

#include "kernels/cpu/kernel.h"
#include "kernels/shared/decoder.h"

/* The caller fills in the fields down to `n_eager`, and prepare_scorer the rest. */
typedef struct {
    const real *W, *b, *padding, *move_W, *move_b;
    const int32_t *kinds, *labels, *unseen;
    int64_t width, n_features, n_hidden, n_pieces, n_moves;
    int64_t n_eager; /* the first features, which nearly every token takes its turn as */

    int64_t row_vectors;      /* in what one token adds to the hidden layer as one feature */
    int n_parts;              /* of W on the matrix units, or 0 */
    size_t multiplying_bytes; /* for a block of tokens */
    real *packed_W, *packed_move_W;
    vec *packed_padding, *packed_b, *packed_move_b;
    ivec *kind_bits, *move_labels, *is_seen;
} scorer;

lops_status prepare_scorer(scorer *s, int64_t n_sequences, int64_t n_tokens, lops_env *env)
    IN_REALS(prepare_scorer);

/* A scorer at work on one sequence. */
typedef struct {
    const scorer *s;
    const real *X;
    int32_t length;
    lops_env *env; /* whose threads to use, or NULL for this one alone: the bits are the same */
    void *room;    /* of scoring_bytes */
    int32_t n_ready;
    bool has_failed; /* a score or a piece of the hidden layer was not finite */
} scoring;

size_t scoring_bytes(const scorer *s) IN_REALS(scoring_bytes);

/* The best of the valid moves in the state whose features are `tokens`, or NO_MOVE. Also gives
 * its probability among them, unless that is NULL. After a failure it gives NO_MOVE. */
int32_t choose_move(scoring *at, const int32_t *tokens, move_set valid, real *probability)
    IN_REALS(choose_move);

#endif
