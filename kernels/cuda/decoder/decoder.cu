// Greedy decoding, with a warp for each sequence.
//
// One product gives what every token adds as every feature. Then the warp's first lane runs the
// transition system, and for each state all the lanes share the hidden units and the moves.
#include "kernels/cuda/decoder/network.cuh"
#include "kernels/shared/arc_eager.h"
#include "kernels/shared/biluo.h"

// What the first lane tells the others about a state.
struct question {
    bool is_over;
    int32_t tokens[MOST_FEATURES];
    move_set valid;
};

template <class T> struct scorer {
    network<T> net;
    const int32_t *kinds, *labels, *unseen;
    T *hidden; // [n_sequences, n_hidden]

    // visit(move, its score) for this lane's share of the valid moves that are seen, or unseen.
    template <class Visit>
    __device__ void each_valid(team t, move_set valid, const T *units, int32_t is_unseen,
                               Visit visit) const {
        for (int64_t move = t.member; move < net.n_moves; move += WARP)
            if (IS_IN_SET(valid, 1 << kinds[move],
                          labels ? label_in_sets(kinds[move], labels[move]) : 0) &&
                value_at(unseen, int32_t(move)) == is_unseen)
                visit(move, is_unseen ? T(0) : net.score(units, move));
    }

    // The best valid move, in every lane. Its probability is written by the first.
    __device__ int32_t choose(team t, const question &q, span s, T *probability) const {
        T *units = hidden + s.sequence * net.n_hidden;
        int32_t winner;
        for (int64_t unit = t.member; unit < net.n_hidden; unit += WARP)
            units[unit] = net.hidden_unit(q.tokens, s.first, unit, &winner);
        __syncwarp();
        for (int32_t is_unseen = 0; is_unseen < 2; is_unseen++) {
            running_max<T> best = {.value = -INFINITY, .position = INT64_MAX};
            T nan_if_not_finite = 0;
            int32_t n_rivals = 0;
            each_valid(t, q.valid, units, is_unseen, [&](int64_t move, T x) {
                best = best.merged_with({.value = x, .position = move});
                nan_if_not_finite += 0 * x;
                n_rivals++;
            });
            if (t.sum(n_rivals) > 1) // a move that is alone needs no score
                net.refuse_unless_finite(nan_if_not_finite);
            best =
                t.merged(best, [](running_max<T> x, running_max<T> y) { return x.merged_with(y); });
            if (best.position == INT64_MAX)
                continue;
            T sum = 0;
            if (probability) {
                each_valid(t, q.valid, units, is_unseen, [&](int64_t move, T x) {
                    sum += move == best.position ? 1 : std::exp(x - best.value);
                });
                sum = t.sum(sum);
            }
            if (probability && t.member == 0)
                *probability = 1 / sum;
            return int32_t(best.position);
        }
        return NO_MOVE;
    }
};

template <class T, class Frame>
static lops_status prepare_scorer(lops_env *env, Frame frame, const int32_t *labels, scorer<T> *s) {
    T *added;
    TRY(find_added(env, frame, frame.n_rows, &added));
    *s = scorer<T>{.kinds = frame.kinds, .labels = labels, .unseen = frame.unseen};
    TRY(prepare_network(env, frame, added, &s->net));
    return allocate(env, &s->hidden, frame.n_sequences * frame.n_hidden);
}

// Only the first lane calls ask(question) and apply(move). `probabilities` has one for each move
// made.
template <class T, class Ask, class Apply>
DEVICE void decode(const scorer<T> &s, span sequence, T *probabilities, Ask ask, Apply apply) {
    __shared__ question questions[BLOCK / WARP];
    question &q = questions[threadIdx.x / WARP];
    team t = warp_over(0);
    for (int64_t step = 0;; step++) {
        __syncwarp(); // all have finished with the last question
        if (t.member == 0)
            ask(q);
        __syncwarp();
        if (q.is_over)
            return;
        int32_t move = s.choose(t, q, sequence, probabilities ? probabilities + step : nullptr);
        if (t.member == 0)
            apply(move);
    }
}

WIDE_KERNEL(arc_eager_decode) {
    scorer<T> chooser;
    parse_node *nodes;
    TRY(prepare_scorer(env, frame, nullptr, &chooser));
    TRY(allocate(env, &nodes, frame.n_rows));
    return each_warp(env, frame.n_sequences, [=] __device__(int64_t i) {
        int64_t first = frame.offsets[i];
        parse_state s = {};
        if (threadIdx.x % WARP == 0)
            s = start_parse(nodes + first, frame.heads + first, frame.arcs + first,
                            from_token(frame.sentence_starts, first),
                            int32_t(frame.offsets[i + 1] - first));
        auto ask = [&](question &q) {
            q.is_over = parse_is_over(&s);
            parse_features(&s, frame.n_features, q.tokens);
            q.valid = valid_parse_moves(&s);
        };
        decode<T>(chooser, {.sequence = i, .first = first}, nullptr, ask,
                  [&](int32_t move) { apply_parse_move(&s, frame.kinds, move); });
    });
}

WIDE_KERNEL(biluo_decode) {
    scorer<T> chooser;
    TRY(prepare_scorer(env, frame, frame.labels, &chooser));
    if (frame.probabilities)
        TRY(clear(env, frame.probabilities, frame.n_rows));
    return each_warp(env, frame.n_sequences, [=] __device__(int64_t i) {
        int64_t first = frame.offsets[i];
        entity_state s = {};
        if (threadIdx.x % WARP == 0)
            s = start_entities(
                frame.iob + first, frame.types + first, from_token(frame.preset_iob, first),
                from_token(frame.preset_types, first), from_token(frame.sentence_starts, first),
                from_token(frame.is_space, first), int32_t(frame.offsets[i + 1] - first));
        auto ask = [&](question &q) {
            if ((q.is_over = s.token == s.length))
                return finish_entities(&s);
            entity_features(&s, frame.n_features, q.tokens);
            q.valid = valid_entity_moves(&s);
        };
        decode<T>(chooser, {.sequence = i, .first = first},
                  frame.probabilities ? frame.probabilities + first : nullptr, ask,
                  [&](int32_t move) { apply_entity_move(&s, frame.kinds, frame.labels, move); });
    });
}
