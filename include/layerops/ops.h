/* Generated from the op table by `make generate`.
 * One function for each op: its inputs, its results, and a context or NULL. Pass NULL for an
 * absent tensor and LOPS_NO_INTEGER for an absent integer. */
#ifndef LAYEROPS_OPS_H
#define LAYEROPS_OPS_H

#include <layerops/layerops.h>

/* One step of Adam. With g = gradient * gradient_scale, the moments move toward g and g * g at
 * the rates 1 - beta1 and 1 - beta2; the weights lose learn_rate * mom1 / (sqrt(mom2) + eps),
 * and then the fraction weight_decay of what is left. Bias correction belongs in learn_rate. A
 * subnormal moment may become 0, since such arithmetic is slow. The moments of 16-bit weights
 * are float32. It is an error if mom2 has underflowed, and eps is so small that this would
 * change the step. */
static inline lops_status lops_adam(const DLTensor *weights, const DLTensor *gradient,
                                    const DLTensor *mom1, const DLTensor *mom2, double learn_rate,
                                    double beta1, double beta2, double eps, double gradient_scale,
                                    double weight_decay, const DLTensor *new_weights,
                                    const DLTensor *new_mom1, const DLTensor *new_mom2,
                                    const lops_context *context) {
    const lops_value inputs[] = {
        lops_tensor(weights),      lops_tensor(gradient),  lops_tensor(mom1), lops_tensor(mom2),
        lops_real(learn_rate),     lops_real(beta1),       lops_real(beta2),  lops_real(eps),
        lops_real(gradient_scale), lops_real(weight_decay)};
    const DLTensor *results[] = {new_weights, new_mom1, new_mom2};
    return lops_call(lops_op_find("adam"), inputs, 10, results, 3, context);
}

/* X @ W.T + b. On the CPU a row's result has the same bits in any batch. */
static inline lops_status lops_affine(const DLTensor *X, const DLTensor *W, const DLTensor *b,
                                      const DLTensor *Y, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X), lops_tensor(W), lops_tensor(b)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("affine"), inputs, 3, results, 1, context);
}

/* The gradients of affine. */
static inline lops_status lops_affine_backward(const DLTensor *dY, const DLTensor *X,
                                               const DLTensor *W, const DLTensor *dX,
                                               const DLTensor *dW, const DLTensor *db,
                                               const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(X), lops_tensor(W)};
    const DLTensor *results[] = {dX, dW, db};
    return lops_call(lops_op_find("affine_backward"), inputs, 3, results, 3, context);
}

/* Greedy dependency parsing of each sequence of X, by spaCy's arc-eager system. A state's hidden
 * layer is the maxout of b plus, for each feature f, W[f] @ X[its token], or padding[f] if it
 * has none. The valid move with the highest move_W @ hidden + move_b is made, the first on a
 * tie, and an unseen one only if no other is valid. The kinds are 0 shift, 1 reduce, 2 left arc,
 * 3 right arc, 4 sentence break, and 5 and 6 for left and right arcs between neighbours only.
 * sentence_starts is 1 where one must start and -1 where none may. heads counts from the start
 * of the sequence, arcs has the move that attached each token, and both are -1 for a root. A
 * state with several valid, seen moves is scored, and it is an error if a piece of its hidden
 * layer or one of those scores is not finite. */
static inline lops_status
lops_arc_eager_decode(const DLTensor *X, const DLTensor *W, const DLTensor *b,
                      const DLTensor *padding, const DLTensor *move_W, const DLTensor *move_b,
                      const DLTensor *kinds, const DLTensor *lengths, const DLTensor *unseen,
                      const DLTensor *sentence_starts, const DLTensor *heads, const DLTensor *arcs,
                      const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X),      lops_tensor(W),
                                 lops_tensor(b),      lops_tensor(padding),
                                 lops_tensor(move_W), lops_tensor(move_b),
                                 lops_tensor(kinds),  lops_tensor(lengths),
                                 lops_tensor(unseen), lops_tensor(sentence_starts)};
    const DLTensor *results[] = {heads, arcs};
    return lops_call(lops_op_find("arc_eager_decode"), inputs, 10, results, 2, context);
}

/* One training pass of the parser of arc_eager_decode. A move costs the gold arcs that it puts
 * out of reach, and 1 for a wrong label or break. In gold_heads a root is its own head and -1 is
 * unknown, and gold_starts is 1, -1 or 0 for yes, no or unknown. Each sequence first makes up to
 * skips of the oracle's moves: the first of the cheapest, while that costs at most 0. Then, for
 * n_rounds or until mask has no more rows, each unfinished sequence in turn makes the model's
 * move. Token i adds added[rows[i], f] as feature f, one piece means relu, and the step's row of
 * mask multiplies the hidden layer. A step's results are its sequence, or -1 if it was not
 * taken; the rows of its features; each move's cost, 2147483647 if invalid; and dscores, the
 * softmax of all scores minus that of the cheapest moves, or 0 if those cost more than 1. There
 * an unseen move has the round's lowest score. fronts has seven places a token: the front of the
 * buffer, or -1, at the start and after each skipped move, and then -2. It is an error if a gold
 * head is beyond its sequence, if gold heads form a cycle, or if a step has a score or a piece
 * of its hidden layer that is not finite. */
static inline lops_status lops_arc_eager_explore(
    const DLTensor *added, const DLTensor *b, const DLTensor *padding, const DLTensor *move_W,
    const DLTensor *move_b, const DLTensor *mask, const DLTensor *rows, const DLTensor *lengths,
    const DLTensor *skips, int64_t n_rounds, const DLTensor *kinds, const DLTensor *labels,
    const DLTensor *gold_heads, const DLTensor *gold_labels, const DLTensor *gold_starts,
    const DLTensor *unseen, const DLTensor *sentence_starts, bool with_fronts,
    const DLTensor *sequences, const DLTensor *features, const DLTensor *costs,
    const DLTensor *dscores, const DLTensor *fronts, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(added),
                                 lops_tensor(b),
                                 lops_tensor(padding),
                                 lops_tensor(move_W),
                                 lops_tensor(move_b),
                                 lops_tensor(mask),
                                 lops_tensor(rows),
                                 lops_tensor(lengths),
                                 lops_tensor(skips),
                                 lops_integer(n_rounds),
                                 lops_tensor(kinds),
                                 lops_tensor(labels),
                                 lops_tensor(gold_heads),
                                 lops_tensor(gold_labels),
                                 lops_tensor(gold_starts),
                                 lops_tensor(unseen),
                                 lops_tensor(sentence_starts),
                                 lops_integer(with_fronts)};
    const DLTensor *results[] = {sequences, features, costs, dscores, fronts};
    return lops_call(lops_op_find("arc_eager_explore"), inputs, 18, results, 5, context);
}

/* arc_eager_explore, where added[i, f] is W[f] @ X[i]. The CPU computes that once a step reads
 * it, or ahead for the features that nearly every token takes its turn as. It also gives what a
 * backward needs: each step's hidden layer, after the mask, and which piece won, or -1 where a
 * relu's input is negative. Both are 0 for a step that was not taken. */
static inline lops_status lops_arc_eager_learn(
    const DLTensor *X, const DLTensor *W, const DLTensor *b, const DLTensor *padding,
    const DLTensor *move_W, const DLTensor *move_b, const DLTensor *mask, const DLTensor *rows,
    const DLTensor *lengths, const DLTensor *skips, int64_t n_rounds, const DLTensor *kinds,
    const DLTensor *labels, const DLTensor *gold_heads, const DLTensor *gold_labels,
    const DLTensor *gold_starts, const DLTensor *unseen, const DLTensor *sentence_starts,
    bool with_fronts, const DLTensor *sequences, const DLTensor *features, const DLTensor *costs,
    const DLTensor *dscores, const DLTensor *hidden, const DLTensor *which, const DLTensor *fronts,
    const lops_context *context) {
    const lops_value inputs[] = {
        lops_tensor(X),           lops_tensor(W),          lops_tensor(b),
        lops_tensor(padding),     lops_tensor(move_W),     lops_tensor(move_b),
        lops_tensor(mask),        lops_tensor(rows),       lops_tensor(lengths),
        lops_tensor(skips),       lops_integer(n_rounds),  lops_tensor(kinds),
        lops_tensor(labels),      lops_tensor(gold_heads), lops_tensor(gold_labels),
        lops_tensor(gold_starts), lops_tensor(unseen),     lops_tensor(sentence_starts),
        lops_integer(with_fronts)};
    const DLTensor *results[] = {sequences, features, costs, dscores, hidden, which, fronts};
    return lops_call(lops_op_find("arc_eager_learn"), inputs, 19, results, 7, context);
}

/* The position of the maximum along the last axis: that of the first NaN, or else the first of
 * the equal maxima. */
static inline lops_status lops_argmax(const DLTensor *X, const DLTensor *which,
                                      const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X)};
    const DLTensor *results[] = {which};
    return lops_call(lops_op_find("argmax"), inputs, 1, results, 1, context);
}

/* Greedy entity recognition in each sequence of X, by spaCy's BILUO system, with moves scored as
 * in arc_eager_decode. The kinds are 0 never valid, 1 begin, 2 in, 3 last, 4 unit and 5 out, and
 * the label 0 means none. An iob is 0 for unknown, 1 inside, 2 outside and 3 at an entity's
 * start. Preset entities are kept, and a preset start with no label bars its token from
 * entities. No other entity starts on whitespace or crosses a sentence start of 1. Where no move
 * is valid, the rest of the sequence keeps its presets, and a preset inside that continues
 * nothing starts an entity. probabilities has, for each token, the softmax of its move among the
 * valid ones. */
static inline lops_status
lops_biluo_decode(const DLTensor *X, const DLTensor *W, const DLTensor *b, const DLTensor *padding,
                  const DLTensor *move_W, const DLTensor *move_b, const DLTensor *kinds,
                  const DLTensor *labels, const DLTensor *lengths, const DLTensor *unseen,
                  const DLTensor *sentence_starts, const DLTensor *is_space,
                  const DLTensor *preset_iob, const DLTensor *preset_types, bool with_probabilities,
                  const DLTensor *iob, const DLTensor *types, const DLTensor *probabilities,
                  const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X),
                                 lops_tensor(W),
                                 lops_tensor(b),
                                 lops_tensor(padding),
                                 lops_tensor(move_W),
                                 lops_tensor(move_b),
                                 lops_tensor(kinds),
                                 lops_tensor(labels),
                                 lops_tensor(lengths),
                                 lops_tensor(unseen),
                                 lops_tensor(sentence_starts),
                                 lops_tensor(is_space),
                                 lops_tensor(preset_iob),
                                 lops_tensor(preset_types),
                                 lops_integer(with_probabilities)};
    const DLTensor *results[] = {iob, types, probabilities};
    return lops_call(lops_op_find("biluo_decode"), inputs, 15, results, 3, context);
}

/* What arc_eager_explore does, for the system of biluo_decode. gold_kinds and gold_labels give
 * each token's right move, with the kind 0 if it is unknown. A move costs 1 if it opens a false
 * entity or spoils a true one, and 1 more if it makes one of negatives, each a first row, a last
 * row and a label. It is an error if a known gold move cannot follow the one before it. */
static inline lops_status
lops_biluo_explore(const DLTensor *added, const DLTensor *b, const DLTensor *padding,
                   const DLTensor *move_W, const DLTensor *move_b, const DLTensor *mask,
                   const DLTensor *rows, const DLTensor *lengths, const DLTensor *skips,
                   int64_t n_rounds, const DLTensor *kinds, const DLTensor *labels,
                   const DLTensor *gold_kinds, const DLTensor *gold_labels, const DLTensor *unseen,
                   const DLTensor *sentence_starts, const DLTensor *is_space,
                   const DLTensor *preset_iob, const DLTensor *preset_types,
                   const DLTensor *negatives, const DLTensor *sequences, const DLTensor *features,
                   const DLTensor *costs, const DLTensor *dscores, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(added),        lops_tensor(b),
                                 lops_tensor(padding),      lops_tensor(move_W),
                                 lops_tensor(move_b),       lops_tensor(mask),
                                 lops_tensor(rows),         lops_tensor(lengths),
                                 lops_tensor(skips),        lops_integer(n_rounds),
                                 lops_tensor(kinds),        lops_tensor(labels),
                                 lops_tensor(gold_kinds),   lops_tensor(gold_labels),
                                 lops_tensor(unseen),       lops_tensor(sentence_starts),
                                 lops_tensor(is_space),     lops_tensor(preset_iob),
                                 lops_tensor(preset_types), lops_tensor(negatives)};
    const DLTensor *results[] = {sequences, features, costs, dscores};
    return lops_call(lops_op_find("biluo_explore"), inputs, 20, results, 4, context);
}

/* What arc_eager_learn does, for the system of biluo_explore. */
static inline lops_status
lops_biluo_learn(const DLTensor *X, const DLTensor *W, const DLTensor *b, const DLTensor *padding,
                 const DLTensor *move_W, const DLTensor *move_b, const DLTensor *mask,
                 const DLTensor *rows, const DLTensor *lengths, const DLTensor *skips,
                 int64_t n_rounds, const DLTensor *kinds, const DLTensor *labels,
                 const DLTensor *gold_kinds, const DLTensor *gold_labels, const DLTensor *unseen,
                 const DLTensor *sentence_starts, const DLTensor *is_space,
                 const DLTensor *preset_iob, const DLTensor *preset_types,
                 const DLTensor *negatives, const DLTensor *sequences, const DLTensor *features,
                 const DLTensor *costs, const DLTensor *dscores, const DLTensor *hidden,
                 const DLTensor *which, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X),
                                 lops_tensor(W),
                                 lops_tensor(b),
                                 lops_tensor(padding),
                                 lops_tensor(move_W),
                                 lops_tensor(move_b),
                                 lops_tensor(mask),
                                 lops_tensor(rows),
                                 lops_tensor(lengths),
                                 lops_tensor(skips),
                                 lops_integer(n_rounds),
                                 lops_tensor(kinds),
                                 lops_tensor(labels),
                                 lops_tensor(gold_kinds),
                                 lops_tensor(gold_labels),
                                 lops_tensor(unseen),
                                 lops_tensor(sentence_starts),
                                 lops_tensor(is_space),
                                 lops_tensor(preset_iob),
                                 lops_tensor(preset_types),
                                 lops_tensor(negatives)};
    const DLTensor *results[] = {sequences, features, costs, dscores, hidden, which};
    return lops_call(lops_op_find("biluo_learn"), inputs, 21, results, 6, context);
}

/* I + H.T @ diag(d) @ H. */
static inline lops_status lops_capacitance(const DLTensor *H, const DLTensor *d, const DLTensor *C,
                                           const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(H), lops_tensor(d)};
    const DLTensor *results[] = {C};
    return lops_call(lops_op_find("capacitance"), inputs, 2, results, 1, context);
}

/* The gradients of capacitance. Over several processes, each gives its own rows. */
static inline lops_status lops_capacitance_backward(const DLTensor *dC, const DLTensor *H,
                                                    const DLTensor *d, const DLTensor *dH,
                                                    const DLTensor *dd,
                                                    const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dC), lops_tensor(H), lops_tensor(d)};
    const DLTensor *results[] = {dH, dd};
    return lops_call(lops_op_find("capacitance_backward"), inputs, 3, results, 2, context);
}

/* The lower triangle L with A = L @ L.T, or with upper the upper one with A = L.T @ L. Only that
 * triangle of A is read. It is an error if a matrix is not positive definite, as one with a NaN
 * or an infinity is not. */
static inline lops_status lops_cholesky(const DLTensor *A, bool upper, const DLTensor *L,
                                        const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(A), lops_integer(upper)};
    const DLTensor *results[] = {L};
    return lops_call(lops_op_find("cholesky"), inputs, 2, results, 1, context);
}

/* The gradient of cholesky: symmetric, as in PyTorch, or else as in GPy, with the whole of it in
 * the triangle that was read. */
static inline lops_status lops_cholesky_backward(const DLTensor *dL, const DLTensor *L, bool upper,
                                                 bool symmetric, const DLTensor *dA,
                                                 const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dL), lops_tensor(L), lops_integer(upper),
                                 lops_integer(symmetric)};
    const DLTensor *results[] = {dA};
    return lops_call(lops_op_find("cholesky_backward"), inputs, 4, results, 1, context);
}

/* The inverse of A, whole and exactly symmetric, given cholesky's factor of A. A zero on its
 * diagonal is an error. */
static inline lops_status lops_cholesky_inverse(const DLTensor *L, bool upper, const DLTensor *Y,
                                                const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(L), lops_integer(upper)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("cholesky_inverse"), inputs, 2, results, 1, context);
}

/* The gradient of cholesky_inverse. */
static inline lops_status lops_cholesky_inverse_backward(const DLTensor *dY, const DLTensor *L,
                                                         const DLTensor *Y, bool upper,
                                                         const DLTensor *dL,
                                                         const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(L), lops_tensor(Y),
                                 lops_integer(upper)};
    const DLTensor *results[] = {dL};
    return lops_call(lops_op_find("cholesky_inverse_backward"), inputs, 4, results, 1, context);
}

/* X with A @ X = B, given cholesky's factor of A. A zero on its diagonal is an error. */
static inline lops_status lops_cholesky_solve(const DLTensor *L, const DLTensor *B, bool upper,
                                              const DLTensor *X, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(L), lops_tensor(B), lops_integer(upper)};
    const DLTensor *results[] = {X};
    return lops_call(lops_op_find("cholesky_solve"), inputs, 3, results, 1, context);
}

/* The gradients of cholesky_solve. dB has the shape of X: sum it over the axes along which B was
 * broadcast. Where a vector B met a batch, give dX, X and B a last axis of 1. */
static inline lops_status lops_cholesky_solve_backward(const DLTensor *dX, const DLTensor *L,
                                                       const DLTensor *B, const DLTensor *X,
                                                       bool upper, const DLTensor *dL,
                                                       const DLTensor *dB,
                                                       const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dX), lops_tensor(L), lops_tensor(B), lops_tensor(X),
                                 lops_integer(upper)};
    const DLTensor *results[] = {dL, dB};
    return lops_call(lops_op_find("cholesky_solve_backward"), inputs, 5, results, 2, context);
}

/* cholesky's factor of A + V @ V.T, or with downdate of A - V @ V.T, given that of A. It takes
 * time in proportion to k * n**2. It is an error if a downdate is not positive definite. */
static inline lops_status lops_cholesky_update(const DLTensor *L, const DLTensor *V, bool upper,
                                               bool downdate, const DLTensor *M,
                                               const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(L), lops_tensor(V), lops_integer(upper),
                                 lops_integer(downdate)};
    const DLTensor *results[] = {M};
    return lops_call(lops_op_find("cholesky_update"), inputs, 4, results, 1, context);
}

/* The gradients of cholesky_update. They take time in proportion to n**3. dV has L's batch axes:
 * sum it over those along which V was broadcast. */
static inline lops_status lops_cholesky_update_backward(const DLTensor *dM, const DLTensor *L,
                                                        const DLTensor *V, const DLTensor *M,
                                                        bool upper, bool downdate,
                                                        const DLTensor *dL, const DLTensor *dV,
                                                        const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dM), lops_tensor(L),      lops_tensor(V),
                                 lops_tensor(M),  lops_integer(upper), lops_integer(downdate)};
    const DLTensor *results[] = {dL, dV};
    return lops_call(lops_op_find("cholesky_update_backward"), inputs, 6, results, 2, context);
}

/* sum(w*a*b) / sqrt(sum(w*a*a) * sum(w*b*b)) for each row a of A and b of B, or 0 if either is a
 * zero vector. It is never outside [-1, 1], and within 1e-5 in float32 at any scale. No weight
 * may be negative. */
static inline lops_status lops_cosine_similarity(const DLTensor *A, const DLTensor *B,
                                                 const DLTensor *weights, const DLTensor *Y,
                                                 const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(A), lops_tensor(B), lops_tensor(weights)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("cosine_similarity"), inputs, 3, results, 1, context);
}

/* The gradients of cosine_similarity for A and B. A zero vector's is 0. */
static inline lops_status lops_cosine_similarity_backward(const DLTensor *dY, const DLTensor *A,
                                                          const DLTensor *B,
                                                          const DLTensor *weights,
                                                          const DLTensor *dA, const DLTensor *dB,
                                                          const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(A), lops_tensor(B),
                                 lops_tensor(weights)};
    const DLTensor *results[] = {dA, dB};
    return lops_call(lops_op_find("cosine_similarity_backward"), inputs, 4, results, 2, context);
}

/* Each element becomes 0 with the probability rate, and the others are divided by 1 - rate.
 * Which ones depends only on the seed and the element's place in row-major order, on every
 * device. Give each call a new seed. */
static inline lops_status lops_dropout(const DLTensor *X, double rate, int64_t seed,
                                       const DLTensor *Y, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X), lops_real(rate), lops_integer(seed)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("dropout"), inputs, 3, results, 1, context);
}

/* The gradient of dropout, which drops the same elements. */
static inline lops_status lops_dropout_backward(const DLTensor *dY, double rate, int64_t seed,
                                                const DLTensor *dX, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_real(rate), lops_integer(seed)};
    const DLTensor *results[] = {dX};
    return lops_call(lops_op_find("dropout_backward"), inputs, 3, results, 1, context);
}

/* One layer of a maxout window encoder in one pass: seq2col, affine, maxout, layer_norm, times
 * the dropout mask if there is one, plus X if residual. The mask is a constant. With
 * for_backward, it also returns what its backward needs. On the CPU a row's result has the same
 * bits in any batch. */
static inline lops_status
lops_encoder_block(const DLTensor *X, const DLTensor *W, const DLTensor *b, const DLTensor *gain,
                   const DLTensor *shift, int64_t window, bool residual, const DLTensor *mask,
                   const DLTensor *lengths, double eps, bool for_backward, const DLTensor *Y,
                   const DLTensor *which, const DLTensor *normalized, const DLTensor *inverse_std,
                   const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X),
                                 lops_tensor(W),
                                 lops_tensor(b),
                                 lops_tensor(gain),
                                 lops_tensor(shift),
                                 lops_integer(window),
                                 lops_integer(residual),
                                 lops_tensor(mask),
                                 lops_tensor(lengths),
                                 lops_real(eps),
                                 lops_integer(for_backward)};
    const DLTensor *results[] = {Y, which, normalized, inverse_std};
    return lops_call(lops_op_find("encoder_block"), inputs, 11, results, 4, context);
}

/* The gradients of encoder_block. */
static inline lops_status
lops_encoder_block_backward(const DLTensor *dY, const DLTensor *X, const DLTensor *W,
                            const DLTensor *gain, const DLTensor *which, const DLTensor *normalized,
                            const DLTensor *inverse_std, int64_t window, bool residual,
                            const DLTensor *mask, const DLTensor *lengths, const DLTensor *dX,
                            const DLTensor *dW, const DLTensor *db, const DLTensor *dgain,
                            const DLTensor *dshift, const lops_context *context) {
    const lops_value inputs[] = {
        lops_tensor(dY),          lops_tensor(X),       lops_tensor(W),
        lops_tensor(gain),        lops_tensor(which),   lops_tensor(normalized),
        lops_tensor(inverse_std), lops_integer(window), lops_integer(residual),
        lops_tensor(mask),        lops_tensor(lengths)};
    const DLTensor *results[] = {dX, dW, db, dgain, dshift};
    return lops_call(lops_op_find("encoder_block_backward"), inputs, 11, results, 5, context);
}

/* sqrt(sum(w * (a - b)**2)) for each row a of A and b of B. Every pair is within 1e-4 relative
 * in float32 and 1e-10 in float64, and equal rows give exactly 0. No weight may be negative. */
static inline lops_status lops_euclidean_distance(const DLTensor *A, const DLTensor *B,
                                                  const DLTensor *weights, const DLTensor *Y,
                                                  const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(A), lops_tensor(B), lops_tensor(weights)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("euclidean_distance"), inputs, 3, results, 1, context);
}

/* The gradients of euclidean_distance for A and B. A pair at distance 0 adds nothing. */
static inline lops_status lops_euclidean_distance_backward(const DLTensor *dY, const DLTensor *A,
                                                           const DLTensor *B,
                                                           const DLTensor *weights,
                                                           const DLTensor *dA, const DLTensor *dB,
                                                           const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(A), lops_tensor(B),
                                 lops_tensor(weights)};
    const DLTensor *results[] = {dA, dB};
    return lops_call(lops_op_find("euclidean_distance_backward"), inputs, 4, results, 2, context);
}

/* The gradients of the first layer of arc_eager_learn and biluo_learn, with its pieces side by
 * side. There Y[s] is b plus, for each feature f, W[f] @ X[features[s, f]], or padding[f] for
 * the row -1. On the CPU only the rows that were read are multiplied. */
static inline lops_status lops_feature_gradients(const DLTensor *dY, const DLTensor *X,
                                                 const DLTensor *W, const DLTensor *features,
                                                 const DLTensor *dX, const DLTensor *dW,
                                                 const DLTensor *db, const DLTensor *dpadding,
                                                 const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(X), lops_tensor(W),
                                 lops_tensor(features)};
    const DLTensor *results[] = {dX, dW, db, dpadding};
    return lops_call(lops_op_find("feature_gradients"), inputs, 4, results, 4, context);
}

/* For each row of indices, the sum of those rows of the table. An index equal to padding_index,
 * which may be any integer, adds nothing and gets no gradient. */
static inline lops_status lops_gather_add(const DLTensor *table, const DLTensor *indices,
                                          int64_t padding_index, const DLTensor *Y,
                                          const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(table), lops_tensor(indices),
                                 lops_integer(padding_index)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("gather_add"), inputs, 3, results, 1, context);
}

/* The gradient of gather_add for a table of n_rows rows. */
static inline lops_status lops_gather_add_backward(const DLTensor *dY, const DLTensor *indices,
                                                   int64_t n_rows, int64_t padding_index,
                                                   const DLTensor *dtable,
                                                   const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(indices), lops_integer(n_rows),
                                 lops_integer(padding_index)};
    const DLTensor *results[] = {dtable};
    return lops_call(lops_op_find("gather_add_backward"), inputs, 4, results, 1, context);
}

/* The matrix product of A and B, either of them transposed first. */
static inline lops_status lops_gemm(const DLTensor *A, const DLTensor *B, bool trans_a,
                                    bool trans_b, const DLTensor *Y, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(A), lops_tensor(B), lops_integer(trans_a),
                                 lops_integer(trans_b)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("gemm"), inputs, 4, results, 1, context);
}

/* The gradients of gemm. */
static inline lops_status lops_gemm_backward(const DLTensor *dY, const DLTensor *A,
                                             const DLTensor *B, bool trans_a, bool trans_b,
                                             const DLTensor *dA, const DLTensor *dB,
                                             const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(A), lops_tensor(B),
                                 lops_integer(trans_a), lops_integer(trans_b)};
    const DLTensor *results[] = {dA, dB};
    return lops_call(lops_op_find("gemm_backward"), inputs, 5, results, 2, context);
}

/* For each id, the sum of the four rows of the table that it hashes to, as in thinc's HashEmbed.
 * An id is any 64 bits. */
static inline lops_status lops_hash_embed(const DLTensor *table, const DLTensor *ids, int64_t seed,
                                          const DLTensor *Y, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(table), lops_tensor(ids), lops_integer(seed)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("hash_embed"), inputs, 3, results, 1, context);
}

/* The gradient of hash_embed for a table of n_rows rows. */
static inline lops_status lops_hash_embed_backward(const DLTensor *dY, const DLTensor *ids,
                                                   int64_t n_rows, int64_t seed,
                                                   const DLTensor *dtable,
                                                   const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(ids), lops_integer(n_rows),
                                 lops_integer(seed)};
    const DLTensor *results[] = {dtable};
    return lops_call(lops_op_find("hash_embed_backward"), inputs, 4, results, 1, context);
}

/* The four rows of the table that hash_embed adds for each id. Only the table's shape matters. */
static inline lops_status lops_hash_rows(const DLTensor *table, const DLTensor *ids, int64_t seed,
                                         const DLTensor *rows, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(table), lops_tensor(ids), lops_integer(seed)};
    const DLTensor *results[] = {rows};
    return lops_call(lops_op_find("hash_rows"), inputs, 3, results, 1, context);
}

/* pivoted_cholesky of kernel_matrix(X, X), which is never formed. Its entries are negated where
 * labels differ. Pivots are random by default. gamma is 1 by default, and not 1 / width as in
 * scikit-learn. */
static inline lops_status lops_incomplete_cholesky(
    const DLTensor *X, int64_t max_rank, const DLTensor *labels, const char *kernel, double gamma,
    double coef0, int64_t degree, double threshold, const char *pivoting, int64_t seed,
    const DLTensor *H, const DLTensor *pivots, const DLTensor *rank, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X),       lops_integer(max_rank), lops_tensor(labels),
                                 lops_word(kernel),    lops_real(gamma),       lops_real(coef0),
                                 lops_integer(degree), lops_real(threshold),   lops_word(pivoting),
                                 lops_integer(seed)};
    const DLTensor *results[] = {H, pivots, rank};
    return lops_call(lops_op_find("incomplete_cholesky"), inputs, 10, results, 3, context);
}

/* The kernel's value for each row a of A and b of B. linear is a @ b, polynomial (gamma * a @ b
 * + coef0)**degree, rbf exp(-gamma * sum((a - b)**2)) and laplacian exp(-gamma * sum(abs(a -
 * b))). With r = gamma * norm(a - b), matern32 is (1 + s) * exp(-s) for s = sqrt(3) * r, and
 * matern52 is (1 + s + s**2 / 3) * exp(-s) for s = sqrt(5) * r. Equal rows give exactly 1 in the
 * last four. The defaults differ from scikit-learn's, where gamma is 1 / width and coef0 is 1. */
static inline lops_status lops_kernel_matrix(const DLTensor *A, const DLTensor *B,
                                             const char *kernel, double gamma, double coef0,
                                             int64_t degree, const DLTensor *Y,
                                             const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(A),   lops_tensor(B),   lops_word(kernel),
                                 lops_real(gamma), lops_real(coef0), lops_integer(degree)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("kernel_matrix"), inputs, 6, results, 1, context);
}

/* The gradients of kernel_matrix for A and B. In laplacian, equal coordinates add nothing. */
static inline lops_status lops_kernel_matrix_backward(const DLTensor *dY, const DLTensor *A,
                                                      const DLTensor *B, const char *kernel,
                                                      double gamma, double coef0, int64_t degree,
                                                      const DLTensor *dA, const DLTensor *dB,
                                                      const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY),     lops_tensor(A),   lops_tensor(B),
                                 lops_word(kernel),   lops_real(gamma), lops_real(coef0),
                                 lops_integer(degree)};
    const DLTensor *results[] = {dA, dB};
    return lops_call(lops_op_find("kernel_matrix_backward"), inputs, 7, results, 2, context);
}

/* (x - mean) / sqrt(variance + eps) * gain + shift, along the last axis. */
static inline lops_status lops_layer_norm(const DLTensor *X, const DLTensor *gain,
                                          const DLTensor *shift, double eps, const DLTensor *Y,
                                          const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X), lops_tensor(gain), lops_tensor(shift),
                                 lops_real(eps)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("layer_norm"), inputs, 4, results, 1, context);
}

/* The gradients of layer_norm. */
static inline lops_status lops_layer_norm_backward(const DLTensor *dY, const DLTensor *X,
                                                   const DLTensor *gain, double eps,
                                                   const DLTensor *dX, const DLTensor *dgain,
                                                   const DLTensor *dshift,
                                                   const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(X), lops_tensor(gain),
                                 lops_real(eps)};
    const DLTensor *results[] = {dX, dgain, dshift};
    return lops_call(lops_op_find("layer_norm_backward"), inputs, 4, results, 3, context);
}

/* The maximum along the last axis, and its position as argmax gives it. */
static inline lops_status lops_maxout(const DLTensor *X, const DLTensor *Y, const DLTensor *which,
                                      const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X)};
    const DLTensor *results[] = {Y, which};
    return lops_call(lops_op_find("maxout"), inputs, 1, results, 2, context);
}

/* The gradient of maxout: dY at the piece that won, and 0 at the others. */
static inline lops_status lops_maxout_backward(const DLTensor *dY, const DLTensor *which,
                                               int64_t n_pieces, const DLTensor *dX,
                                               const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(which), lops_integer(n_pieces)};
    const DLTensor *results[] = {dX};
    return lops_call(lops_op_find("maxout_backward"), inputs, 3, results, 1, context);
}

/* spaCy's MaxoutWindowEncoder, for inference: one to four residual blocks with a window of 1,
 * each given by its W, b, gain and shift. Each sequence gets a row of zeros at either end for
 * every block, and the blocks treat those like any rows. The result is that of
 * winograd_encoder_block with that padding, and then with none for each further block. */
static inline lops_status
lops_maxout_window_encoder(const DLTensor *X, const DLTensor *lengths, const DLTensor *W1,
                           const DLTensor *b1, const DLTensor *gain1, const DLTensor *shift1,
                           const DLTensor *W2, const DLTensor *b2, const DLTensor *gain2,
                           const DLTensor *shift2, const DLTensor *W3, const DLTensor *b3,
                           const DLTensor *gain3, const DLTensor *shift3, const DLTensor *W4,
                           const DLTensor *b4, const DLTensor *gain4, const DLTensor *shift4,
                           double eps, const DLTensor *Y, const lops_context *context) {
    const lops_value inputs[] = {
        lops_tensor(X),     lops_tensor(lengths), lops_tensor(W1), lops_tensor(b1),
        lops_tensor(gain1), lops_tensor(shift1),  lops_tensor(W2), lops_tensor(b2),
        lops_tensor(gain2), lops_tensor(shift2),  lops_tensor(W3), lops_tensor(b3),
        lops_tensor(gain3), lops_tensor(shift3),  lops_tensor(W4), lops_tensor(b4),
        lops_tensor(gain4), lops_tensor(shift4),  lops_real(eps)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("maxout_window_encoder"), inputs, 19, results, 1, context);
}

/* x * tanh(log(1 + exp(x))) for each element, and x itself from the threshold on. */
static inline lops_status lops_mish(const DLTensor *X, double threshold, const DLTensor *Y,
                                    const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X), lops_real(threshold)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("mish"), inputs, 2, results, 1, context);
}

/* The gradient of mish. */
static inline lops_status lops_mish_backward(const DLTensor *dY, const DLTensor *X,
                                             double threshold, const DLTensor *dX,
                                             const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(X), lops_real(threshold)};
    const DLTensor *results[] = {dX};
    return lops_call(lops_op_find("mish_backward"), inputs, 3, results, 1, context);
}

/* spaCy's MultiHashEmbed, for inference. Each column of ids goes through hash_embed, with a
 * table and a seed of its own. With with_vectors, one more part is vector_W @ vectors[row], or
 * zeros for the row -1. The parts, side by side, go through encoder_block. On the CPU each
 * distinct id is multiplied once, and a word's result has the same bits in any batch. */
static inline lops_status lops_multi_hash_embed(
    const DLTensor *W, const DLTensor *b, const DLTensor *gain, const DLTensor *shift,
    const DLTensor *ids, const DLTensor *seeds, const DLTensor *table1, const DLTensor *table2,
    const DLTensor *table3, const DLTensor *table4, const DLTensor *table5, const DLTensor *table6,
    const DLTensor *table7, const DLTensor *table8, bool with_vectors, const DLTensor *vectors,
    const DLTensor *vector_rows, const DLTensor *vector_W, double eps, const DLTensor *Y,
    const lops_context *context) {
    const lops_value inputs[] = {
        lops_tensor(W),       lops_tensor(b),           lops_tensor(gain),
        lops_tensor(shift),   lops_tensor(ids),         lops_tensor(seeds),
        lops_tensor(table1),  lops_tensor(table2),      lops_tensor(table3),
        lops_tensor(table4),  lops_tensor(table5),      lops_tensor(table6),
        lops_tensor(table7),  lops_tensor(table8),      lops_integer(with_vectors),
        lops_tensor(vectors), lops_tensor(vector_rows), lops_tensor(vector_W),
        lops_real(eps)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("multi_hash_embed"), inputs, 19, results, 1, context);
}

/* For each row of A, the k rows of B with the largest cosine similarity, the smallest Euclidean
 * distance or the largest dot product, best first. The lowest index wins a tie, and NaN ranks
 * last. It never holds all the pairs. With allowed, only the rows where it is true count, and
 * places that are left over get the index -1 and the worst score, -inf or for distances inf. */
static inline lops_status lops_nearest(const DLTensor *A, const DLTensor *B, int64_t k,
                                       const char *metric, const DLTensor *allowed,
                                       const DLTensor *scores, const DLTensor *indices,
                                       const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(A), lops_tensor(B), lops_integer(k), lops_word(metric),
                                 lops_tensor(allowed)};
    const DLTensor *results[] = {scores, indices};
    return lops_call(lops_op_find("nearest"), inputs, 5, results, 2, context);
}

/* The lower triangle, row by row. */
static inline lops_status lops_pack_triangle(const DLTensor *L, const DLTensor *flat,
                                             const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(L)};
    const DLTensor *results[] = {flat};
    return lops_call(lops_op_find("pack_triangle"), inputs, 1, results, 1, context);
}

/* The gradient of pack_triangle, which is unpack_triangle. */
static inline lops_status lops_pack_triangle_backward(const DLTensor *dflat, int64_t n,
                                                      const DLTensor *dL,
                                                      const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dflat), lops_integer(n)};
    const DLTensor *results[] = {dL};
    return lops_call(lops_op_find("pack_triangle_backward"), inputs, 2, results, 1, context);
}

/* H with H @ H.T close to the symmetric, positive semidefinite Q, column by column. A row's
 * residual is Q[i, i] - H[i] @ H[i]. A greedy pivot is the row with the largest, and the lowest
 * wins a tie. A random pivot is drawn in proportion to its residual, which usually approximates
 * better. It stops early when the other rows' residuals add up to less than threshold, or each
 * has sunk to the rounding level of its own diagonal entry. Columns from rank on are 0, and
 * their pivots -1. Only the lower triangle of Q is read. A NaN or an infinity there is an error,
 * and so is a residual that is clearly negative. */
static inline lops_status lops_pivoted_cholesky(const DLTensor *Q, int64_t max_rank,
                                                double threshold, const char *pivoting,
                                                int64_t seed, const DLTensor *H,
                                                const DLTensor *pivots, const DLTensor *rank,
                                                const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(Q), lops_integer(max_rank), lops_real(threshold),
                                 lops_word(pivoting), lops_integer(seed)};
    const DLTensor *results[] = {H, pivots, rank};
    return lops_call(lops_op_find("pivoted_cholesky"), inputs, 5, results, 3, context);
}

/* The softmax down each column, over the rows of one sequence. -inf gives 0, also where the
 * whole sequence is -inf. NaN or +inf makes its column NaN in that sequence. */
static inline lops_status lops_ragged_softmax(const DLTensor *X, const DLTensor *lengths,
                                              const DLTensor *Y, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X), lops_tensor(lengths)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("ragged_softmax"), inputs, 2, results, 1, context);
}

/* The gradient of ragged_softmax. */
static inline lops_status lops_ragged_softmax_backward(const DLTensor *dY, const DLTensor *Y,
                                                       const DLTensor *lengths, const DLTensor *dX,
                                                       const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(Y), lops_tensor(lengths)};
    const DLTensor *results[] = {dX};
    return lops_call(lops_op_find("ragged_softmax_backward"), inputs, 3, results, 1, context);
}

/* The maximum of each sequence's rows, and its row counted from the sequence's start: that of
 * the first NaN, or else the first of the equal maxima. An empty sequence is an error, or with
 * allow_empty gives 0 and the row -1. */
static inline lops_status lops_reduce_max(const DLTensor *X, const DLTensor *lengths,
                                          bool allow_empty, const DLTensor *Y,
                                          const DLTensor *which, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X), lops_tensor(lengths), lops_integer(allow_empty)};
    const DLTensor *results[] = {Y, which};
    return lops_call(lops_op_find("reduce_max"), inputs, 3, results, 2, context);
}

/* The gradient of reduce_max: dY at the row that won, and 0 at the others. n_rows is the sum of
 * the lengths; giving it saves reading them to size the result. */
static inline lops_status lops_reduce_max_backward(const DLTensor *dY, const DLTensor *which,
                                                   const DLTensor *lengths, int64_t n_rows,
                                                   bool allow_empty, const DLTensor *dX,
                                                   const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(which), lops_tensor(lengths),
                                 lops_integer(n_rows), lops_integer(allow_empty)};
    const DLTensor *results[] = {dX};
    return lops_call(lops_op_find("reduce_max_backward"), inputs, 5, results, 1, context);
}

/* The mean of each sequence's rows. An empty sequence gives 0. */
static inline lops_status lops_reduce_mean(const DLTensor *X, const DLTensor *lengths,
                                           const DLTensor *Y, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X), lops_tensor(lengths)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("reduce_mean"), inputs, 2, results, 1, context);
}

/* The gradient of reduce_mean: each row of dY over its length, repeated over its sequence.
 * n_rows is the sum of the lengths; giving it saves reading them to size the result. */
static inline lops_status lops_reduce_mean_backward(const DLTensor *dY, const DLTensor *lengths,
                                                    int64_t n_rows, const DLTensor *dX,
                                                    const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(lengths), lops_integer(n_rows)};
    const DLTensor *results[] = {dX};
    return lops_call(lops_op_find("reduce_mean_backward"), inputs, 3, results, 1, context);
}

/* The sum of each sequence's rows. An empty sequence gives 0. */
static inline lops_status lops_reduce_sum(const DLTensor *X, const DLTensor *lengths,
                                          const DLTensor *Y, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X), lops_tensor(lengths)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("reduce_sum"), inputs, 2, results, 1, context);
}

/* The gradient of reduce_sum: each row of dY, repeated over its sequence. n_rows is the sum of
 * the lengths; giving it saves reading them to size the result. */
static inline lops_status lops_reduce_sum_backward(const DLTensor *dY, const DLTensor *lengths,
                                                   int64_t n_rows, const DLTensor *dX,
                                                   const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(lengths), lops_integer(n_rows)};
    const DLTensor *results[] = {dX};
    return lops_call(lops_op_find("reduce_sum_backward"), inputs, 3, results, 1, context);
}

/* max(x, 0) for each element. */
static inline lops_status lops_relu(const DLTensor *X, const DLTensor *Y,
                                    const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("relu"), inputs, 1, results, 1, context);
}

/* The gradient of relu: 0 where Y is 0 or less, and dY elsewhere. */
static inline lops_status lops_relu_backward(const DLTensor *dY, const DLTensor *Y,
                                             const DLTensor *dX, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(Y)};
    const DLTensor *results[] = {dX};
    return lops_call(lops_op_find("relu_backward"), inputs, 2, results, 1, context);
}

/* The table plus each row of values at the row that its index names. Repeated indices add up,
 * and the index -1 is skipped. In place, only the named rows are touched. */
static inline lops_status lops_scatter_add(const DLTensor *table, const DLTensor *indices,
                                           const DLTensor *values, const DLTensor *Y,
                                           const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(table), lops_tensor(indices), lops_tensor(values)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("scatter_add"), inputs, 3, results, 1, context);
}

/* Each row beside `window` neighbours on either side, left to right, with zeros past the ends of
 * its sequence. Without lengths, all rows are one sequence. */
static inline lops_status lops_seq2col(const DLTensor *X, int64_t window, const DLTensor *lengths,
                                       const DLTensor *Y, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X), lops_integer(window), lops_tensor(lengths)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("seq2col"), inputs, 3, results, 1, context);
}

/* The gradient of seq2col: for each row, the sum over the windows that hold it. */
static inline lops_status lops_seq2col_backward(const DLTensor *dY, int64_t window,
                                                const DLTensor *lengths, const DLTensor *dX,
                                                const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_integer(window), lops_tensor(lengths)};
    const DLTensor *results[] = {dX};
    return lops_call(lops_op_find("seq2col_backward"), inputs, 3, results, 1, context);
}

/* The inverse of the lower triangle of T, or of the upper, or with transpose the transpose of
 * that. A zero on the diagonal is an error. */
static inline lops_status lops_triangular_inverse(const DLTensor *T, bool upper, bool transpose,
                                                  const DLTensor *Y, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(T), lops_integer(upper), lops_integer(transpose)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("triangular_inverse"), inputs, 3, results, 1, context);
}

/* The gradient of triangular_inverse. */
static inline lops_status lops_triangular_inverse_backward(const DLTensor *dY, const DLTensor *T,
                                                           bool upper, bool transpose,
                                                           const DLTensor *dT,
                                                           const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dY), lops_tensor(T), lops_integer(upper),
                                 lops_integer(transpose)};
    const DLTensor *results[] = {dT};
    return lops_call(lops_op_find("triangular_inverse_backward"), inputs, 4, results, 1, context);
}

/* X with T @ X = B, or with transpose T.T @ X = B. Only the lower triangle of T is read, or the
 * upper. A zero on its diagonal is an error. */
static inline lops_status lops_triangular_solve(const DLTensor *T, const DLTensor *B, bool upper,
                                                bool transpose, const DLTensor *X,
                                                const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(T), lops_tensor(B), lops_integer(upper),
                                 lops_integer(transpose)};
    const DLTensor *results[] = {X};
    return lops_call(lops_op_find("triangular_solve"), inputs, 4, results, 1, context);
}

/* The gradients of triangular_solve. dB has the shape of X: sum it over the axes along which B
 * was broadcast. Where a vector B met a batch, give dX, X and B a last axis of 1. */
static inline lops_status lops_triangular_solve_backward(const DLTensor *dX, const DLTensor *T,
                                                         const DLTensor *X, bool upper,
                                                         bool transpose, const DLTensor *dT,
                                                         const DLTensor *dB,
                                                         const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dX), lops_tensor(T), lops_tensor(X),
                                 lops_integer(upper), lops_integer(transpose)};
    const DLTensor *results[] = {dT, dB};
    return lops_call(lops_op_find("triangular_solve_backward"), inputs, 5, results, 2, context);
}

/* cholesky that never fails on values. A matrix that is not positive definite is tried again up
 * to `tries` times, with jitter * mean(diagonal) * 10**k added to its diagonal for k = 0, 1,
 * ...; added is the last amount. info is 0, or the order of the leading minor that still fails,
 * and then the factor is NaN. */
static inline lops_status lops_try_cholesky(const DLTensor *A, bool upper, int64_t tries,
                                            double jitter, const DLTensor *L, const DLTensor *info,
                                            const DLTensor *added, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(A), lops_integer(upper), lops_integer(tries),
                                 lops_real(jitter)};
    const DLTensor *results[] = {L, info, added};
    return lops_call(lops_op_find("try_cholesky"), inputs, 4, results, 3, context);
}

/* The gradient of try_cholesky, with added as a constant. It is 0 for a matrix whose factor is
 * NaN. */
static inline lops_status lops_try_cholesky_backward(const DLTensor *dL, const DLTensor *L,
                                                     bool upper, bool symmetric, const DLTensor *dA,
                                                     const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dL), lops_tensor(L), lops_integer(upper),
                                 lops_integer(symmetric)};
    const DLTensor *results[] = {dA};
    return lops_call(lops_op_find("try_cholesky_backward"), inputs, 4, results, 1, context);
}

/* The lower triangular matrix whose rows pack_triangle laid end to end. */
static inline lops_status lops_unpack_triangle(const DLTensor *flat, int64_t n, const DLTensor *L,
                                               const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(flat), lops_integer(n)};
    const DLTensor *results[] = {L};
    return lops_call(lops_op_find("unpack_triangle"), inputs, 2, results, 1, context);
}

/* The gradient of unpack_triangle, which is pack_triangle. */
static inline lops_status lops_unpack_triangle_backward(const DLTensor *dL, const DLTensor *dflat,
                                                        const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dL)};
    const DLTensor *results[] = {dflat};
    return lops_call(lops_op_find("unpack_triangle_backward"), inputs, 1, results, 1, context);
}

/* encoder_block with a window of 1, for inference, which on the CPU takes half the
 * multiplications. As in a convolution, each sequence gets `padding` rows of zeros at either
 * end, and there is a result for every row but the outermost two. Rows are computed four at a
 * time, so a row gets the rounding errors of neighbours that are up to 16 times its size. On the
 * CPU a sequence has the same bits in any batch. */
static inline lops_status lops_winograd_encoder_block(const DLTensor *X, const DLTensor *W,
                                                      const DLTensor *b, const DLTensor *gain,
                                                      const DLTensor *shift,
                                                      const DLTensor *lengths, int64_t padding,
                                                      bool residual, double eps, const DLTensor *Y,
                                                      const lops_context *context) {
    const lops_value inputs[] = {
        lops_tensor(X),        lops_tensor(W),         lops_tensor(b),
        lops_tensor(gain),     lops_tensor(shift),     lops_tensor(lengths),
        lops_integer(padding), lops_integer(residual), lops_real(eps)};
    const DLTensor *results[] = {Y};
    return lops_call(lops_op_find("winograd_encoder_block"), inputs, 9, results, 1, context);
}

/* encoder_block with a window of 1 and for_backward, by the method of winograd_encoder_block.
 * Its rounding can part two pieces that tie, and which is arbitrary if a weight or a bias is not
 * finite. encoder_block_backward takes the results. */
static inline lops_status
lops_winograd_training_block(const DLTensor *X, const DLTensor *W, const DLTensor *b,
                             const DLTensor *gain, const DLTensor *shift, bool residual,
                             const DLTensor *mask, const DLTensor *lengths, double eps,
                             const DLTensor *Y, const DLTensor *which, const DLTensor *normalized,
                             const DLTensor *inverse_std, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(X),    lops_tensor(W),       lops_tensor(b),
                                 lops_tensor(gain), lops_tensor(shift),   lops_integer(residual),
                                 lops_tensor(mask), lops_tensor(lengths), lops_real(eps)};
    const DLTensor *results[] = {Y, which, normalized, inverse_std};
    return lops_call(lops_op_find("winograd_training_block"), inputs, 9, results, 4, context);
}

/* X with (diag(diagonal) + H @ H.T) @ X = B, in time linear in the rows. The diagonal must be
 * positive and H finite. The identity cancels, so it computes in float64 for float32 too. */
static inline lops_status lops_woodbury_solve(const DLTensor *H, const DLTensor *diagonal,
                                              const DLTensor *B, const DLTensor *X,
                                              const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(H), lops_tensor(diagonal), lops_tensor(B)};
    const DLTensor *results[] = {X};
    return lops_call(lops_op_find("woodbury_solve"), inputs, 3, results, 1, context);
}

/* The gradients of woodbury_solve. */
static inline lops_status
lops_woodbury_solve_backward(const DLTensor *dX, const DLTensor *H, const DLTensor *diagonal,
                             const DLTensor *X, const DLTensor *dH, const DLTensor *ddiagonal,
                             const DLTensor *dB, const lops_context *context) {
    const lops_value inputs[] = {lops_tensor(dX), lops_tensor(H), lops_tensor(diagonal),
                                 lops_tensor(X)};
    const DLTensor *results[] = {dH, ddiagonal, dB};
    return lops_call(lops_op_find("woodbury_solve_backward"), inputs, 4, results, 3, context);
}

#endif
