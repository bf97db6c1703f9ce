/* Greedy decoding: each state's best move is made, and never taken back.
 *
 * A sequence's moves depend on each other, but sequences do not, so each is decoded from start to
 * end by one thread. A sequence that is alone shares out only its matrix products. */
#include "kernels/cpu/decoder/scorer.h"
#include "kernels/shared/arc_eager.h"
#include "kernels/shared/biluo.h"

#include <stdatomic.h>

typedef struct decoding decoding;
struct decoding {
    void (*decode)(const decoding *job, scoring *at, int64_t first);
    const arc_eager_decode_frame *parser; /* one of these two */
    const biluo_decode_frame *recognizer;
    const real *X;
    const int64_t *offsets;
    scorer scorer;
    parse_node *nodes;
    lops_env *env;
    bool is_alone;
    atomic_bool *has_failed;
};

#define SCORER_OF(frame, move_labels, eager)                                                       \
    ((scorer){.W = (frame).W,                                                                      \
              .b = (frame).b,                                                                      \
              .padding = (frame).padding,                                                          \
              .move_W = (frame).move_W,                                                            \
              .move_b = (frame).move_b,                                                            \
              .kinds = (frame).kinds,                                                              \
              .labels = (move_labels),                                                             \
              .unseen = (frame).unseen,                                                            \
              .width = (frame).width,                                                              \
              .n_features = (frame).n_features,                                                    \
              .n_hidden = (frame).n_hidden,                                                        \
              .n_pieces = (frame).n_pieces,                                                        \
              .n_moves = (frame).n_moves,                                                          \
              .n_eager = (eager)})

TASK(decode_sequences, decoding) {
    for (int64_t s = begin; s < end; s++) {
        int64_t first = job.offsets[s];
        scoring at = {.s = &job.scorer,
                      .X = job.X + first * job.scorer.width,
                      .length = (int32_t)(job.offsets[s + 1] - first),
                      .env = job.is_alone ? job.env : NULL,
                      .room = workspace};
        job.decode(&job, &at, first);
        if (at.has_failed)
            *job.has_failed = true;
    }
}

static lops_status decode_batch(decoding job, int64_t n_sequences, lops_env *env) {
    enum { TOKENS_PER_TASK = 32 };
    atomic_bool has_failed = false;
    job.env = env;
    job.has_failed = &has_failed;
    TRY(prepare_scorer(&job.scorer, n_sequences, job.offsets[n_sequences], env));
    size_t room_bytes = scoring_bytes(&job.scorer);
    if (n_sequences > 1) {
        TRY(PARALLEL(env, decode_sequences, &job, n_sequences,
                     TOKENS_PER_TASK * n_sequences / job.offsets[n_sequences], room_bytes));
    } else {
        void *room = env->scratch(env, 1, room_bytes);
        if (!room)
            return LOPS_ERROR_MEMORY;
        job.is_alone = true;
        decode_sequences(&job, 0, 1, room);
    }
    return has_failed ? env->fail(env, LOPS_ERROR_VALUE, SCORES_NOT_FINITE) : LOPS_OK;
}

INLINE bool stops_before(const decoding *job, int64_t move) {
    enum { MOVES_BETWEEN_CHECKS = 256 };
    return move % MOVES_BETWEEN_CHECKS == 0 && job->env->is_cancelled(job->env);
}

static void parse(const decoding *job, scoring *at, int64_t first) {
    const arc_eager_decode_frame *frame = job->parser;
    parse_state s = start_parse(job->nodes + first, frame->heads + first, frame->arcs + first,
                                from_token(frame->sentence_starts, first), at->length);
    int32_t tokens[MOST_FEATURES];
    for (int64_t move = 1; !parse_is_over(&s) && !stops_before(job, move); move++) {
        parse_features(&s, frame->n_features, tokens);
        apply_parse_move(&s, frame->kinds, choose_move(at, tokens, valid_parse_moves(&s), NULL));
    }
}

KERNEL(arc_eager_decode) {
    decoding job = {.decode = parse,
                    .parser = frame,
                    .X = frame->X,
                    .offsets = frame->offsets,
                    .scorer = SCORER_OF(*frame, NULL, frame->n_features),
                    .nodes = env->scratch(env, frame->n_rows, sizeof(parse_node))};
    return job.nodes ? decode_batch(job, frame->n_sequences, env) : LOPS_ERROR_MEMORY;
}

static void find_entities(const decoding *job, scoring *at, int64_t first) {
    const biluo_decode_frame *frame = job->recognizer;
    entity_state s = start_entities(
        frame->iob + first, frame->types + first, from_token(frame->preset_iob, first),
        from_token(frame->preset_types, first), from_token(frame->sentence_starts, first),
        from_token(frame->is_space, first), at->length);
    if (frame->probabilities)
        zero_elems(frame->probabilities + first, at->length);
    for (int32_t tokens[MOST_FEATURES]; s.token < s.length && !stops_before(job, s.token + 1);) {
        real *probability = frame->probabilities ? frame->probabilities + first + s.token : NULL;
        entity_features(&s, frame->n_features, tokens);
        apply_entity_move(&s, frame->kinds, frame->labels,
                          choose_move(at, tokens, valid_entity_moves(&s), probability));
    }
    finish_entities(&s);
}

/* Features other than the current token are present only inside entities, which are few. */
KERNEL(biluo_decode) {
    return decode_batch((decoding){.decode = find_entities,
                                   .recognizer = frame,
                                   .X = frame->X,
                                   .offsets = frame->offsets,
                                   .scorer = SCORER_OF(*frame, frame->labels, 1)},
                        frame->n_sequences, env);
}
