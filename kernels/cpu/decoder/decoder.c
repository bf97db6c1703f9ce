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

#define SCORER_OF(f, move_labels, eager)                                                           \
    ((scorer){.W = (f).W,                                                                          \
              .b = (f).b,                                                                          \
              .padding = (f).padding,                                                              \
              .move_W = (f).move_W,                                                                \
              .move_b = (f).move_b,                                                                \
              .kinds = (f).kinds,                                                                  \
              .labels = (move_labels),                                                             \
              .unseen = (f).unseen,                                                                \
              .width = (f).width,                                                                  \
              .n_features = (f).n_features,                                                        \
              .n_hidden = (f).n_hidden,                                                            \
              .n_pieces = (f).n_pieces,                                                            \
              .n_moves = (f).n_moves,                                                              \
              .n_eager = (eager)})

TASK(decode_sequences, decoding) {
    for (int64_t s = begin; s < end; s++) {
        int64_t first = f.offsets[s];
        scoring at = {.s = &f.scorer,
                      .X = f.X + first * f.scorer.width,
                      .length = (int32_t)(f.offsets[s + 1] - first),
                      .env = f.is_alone ? f.env : NULL,
                      .room = workspace};
        f.decode(&f, &at, first);
        if (at.has_failed)
            *f.has_failed = true;
    }
}

static lops_status decode_batch(decoding job, int64_t n_sequences, lops_env *env) {
    enum { TOKENS_PER_TASK = 32 };
    atomic_bool has_failed = false;
    job.env = env;
    job.has_failed = &has_failed;
    TRY(prepare_scorer(&job.scorer, env));
    size_t room_bytes = scoring_bytes(&job.scorer);
    if (n_sequences > 1) {
        TRY(env->parallel(env, decode_sequences, &job, n_sequences,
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
    const arc_eager_decode_frame *f = job->parser;
    parse_state s = start_parse(job->nodes + first, f->heads + first, f->arcs + first,
                                from_token(f->sentence_starts, first), at->length);
    int32_t tokens[MOST_FEATURES];
    for (int64_t move = 1; !parse_is_over(&s) && !stops_before(job, move); move++) {
        parse_features(&s, f->n_features, tokens);
        apply_parse_move(&s, f->kinds, choose_move(at, tokens, valid_parse_moves(&s), NULL));
    }
}

KERNEL(arc_eager_decode) {
    decoding job = {.decode = parse,
                    .parser = f,
                    .X = f->X,
                    .offsets = f->offsets,
                    .scorer = SCORER_OF(*f, NULL, f->n_features),
                    .nodes = env->scratch(env, f->n_rows, sizeof(parse_node))};
    return job.nodes ? decode_batch(job, f->n_sequences, env) : LOPS_ERROR_MEMORY;
}

static void find_entities(const decoding *job, scoring *at, int64_t first) {
    const biluo_decode_frame *f = job->recognizer;
    entity_state s =
        start_entities(f->iob + first, f->types + first, from_token(f->preset_iob, first),
                       from_token(f->preset_types, first), from_token(f->sentence_starts, first),
                       from_token(f->is_space, first), at->length);
    if (f->probabilities)
        zero_elems(f->probabilities + first, at->length);
    for (int32_t tokens[MOST_FEATURES]; s.token < s.length && !stops_before(job, s.token + 1);) {
        real *probability = f->probabilities ? f->probabilities + first + s.token : NULL;
        entity_features(&s, f->n_features, tokens);
        apply_entity_move(&s, f->kinds, f->labels,
                          choose_move(at, tokens, valid_entity_moves(&s), probability));
    }
    finish_entities(&s);
}

/* Features other than the current token are present only inside entities, which are few. */
KERNEL(biluo_decode) {
    return decode_batch((decoding){.decode = find_entities,
                                   .recognizer = f,
                                   .X = f->X,
                                   .offsets = f->offsets,
                                   .scorer = SCORER_OF(*f, f->labels, 1)},
                        f->n_sequences, env);
}
