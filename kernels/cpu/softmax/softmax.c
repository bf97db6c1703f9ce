/* The softmax down each column of each sequence, and its gradient.
 *
 * A sequence is walked a stripe at a time, with a running value for each element of a stripe. A
 * stripe is one row, or as many narrow rows as fill a vector: attention has a single column. Sums
 * are compensated (Kahan, "Further remarks on reducing truncation errors", 1965), since a
 * sequence may be of any length. */
#include "kernels/cpu/kernel.h"
#include "kernels/shared/ragged.h"

typedef struct {
    vec highest, sum, lost;
} column_state;

/* The elements [first, limit) of one sequence. */
typedef struct {
    int64_t first, limit, width, stripe;
    column_state *states; /* one for each vector of a stripe */
} sequence_walk;

/* Visits each vector of the sequence: `n` elements from `at` on, whose state is `*state`. */
#define FOR_VECTORS(at, n, state, w)                                                               \
    for (int64_t top = (w).first; top < (w).limit; top += (w).stripe)                              \
        for (int64_t at = top, n = smaller((w).stripe, (w).limit - top); n > 0; n = 0)             \
            for (column_state *state = (w).states; n > 0; at += LANES, n -= LANES, state++)

INLINE int64_t stripe_of(int64_t width) {
    int64_t stripe = width;
    while (2 * stripe <= LANES)
        stripe *= 2;
    return stripe;
}

INLINE sequence_walk begin_walk(const int64_t *offsets, int64_t width, void *workspace) {
    sequence_walk w = {.first = offsets[0] * width,
                       .limit = offsets[1] * width,
                       .width = width,
                       .stripe = stripe_of(width),
                       .states = workspace};
    for (int64_t v = 0; v < vectors_in(w.stripe); v++)
        w.states[v] = (column_state){.highest = splat(-INFINITY)};
    return w;
}

INLINE vec higher(vec a, vec b) {
    return pick(a < b, b, a);
}

INLINE void accumulate(column_state *state, vec term) {
    vec corrected = term - state->lost, sum = state->sum + corrected;
    state->lost = sum - state->sum - corrected;
    state->sum = sum;
}

/* Combines the rows of a stripe, so that each lane has its whole column's maximum or sum. */
INLINE vec across_stripe(sequence_walk w, vec v, const bool is_max) {
    for (int64_t distance = w.stripe / 2; w.stripe > w.width && distance >= w.width;
         distance /= 2) {
        ivec lane = lane_numbers() + (lane_int)distance;
        vec other = permute(v, lane - ((lane >= (lane_int)w.stripe) & (lane_int)w.stripe));
        v = is_max ? higher(v, other) : v + other;
    }
    return v;
}

/* Spare lanes hold -inf, which counts for nothing. */
INLINE vec load_scores(const elem *from, int64_t n) {
    return n >= LANES ? load(from, n)
                      : pick(lane_numbers() < (lane_int)n, load(from, n), splat(-INFINITY));
}

INLINE vec unnormalized(vec x, vec highest) {
    vec gap = x - highest;
    ivec counts = ~(gap < EXP_LOWEST);
    return zero_unless(counts, exponential(zero_unless(counts, gap)));
}

INLINE void softmax_of(sequence_walk w, const elem *X, elem *Y) {
    FOR_VECTORS (at, n, state, w) {
        __builtin_prefetch(ahead_of(X + at));
        state->highest = higher(state->highest, load_scores(X + at, n));
    }
    for (column_state *state = w.states; state < w.states + vectors_in(w.stripe); state++) {
        vec highest = across_stripe(w, state->highest, true);
        state->highest = zero_unless(highest != -INFINITY, highest);
    }
    FOR_VECTORS (at, n, state, w) {
        vec weight = unnormalized(load_scores(X + at, n), state->highest);
        accumulate(state, weight);
        if (ELEM_IS_REAL)
            stream_out(Y + at, weight, n);
    }
    for (column_state *state = w.states; state < w.states + vectors_in(w.stripe); state++) {
        vec sum = across_stripe(w, state->sum, false);
        state->sum = zero_unless(sum != 0, 1 / sum);
    }
    /* The 16-bit types compute the weight again, so that they round once. */
    FOR_VECTORS (at, n, state, w) {
        vec weight = ELEM_IS_REAL ? load(Y + at, n) : unnormalized(load(X + at, n), state->highest);
        store(Y + at, weight * state->sum, n);
    }
}

/* A task takes the sequences that start in its part, counted in rows plus sequences. */
#define FOR_OWN_SEQUENCES(s, job, begin, end)                                                      \
    for (int64_t s = last_sequence_by((job).offsets, (job).n_sequences, begin, 1);                 \
         s < (job).n_sequences && (job).offsets[s] + s < (end); s++)                               \
        if ((job).offsets[s] + s >= (begin))

#define RUN_ON_SEQUENCES(task)                                                                     \
    PARALLEL(env, task, frame, frame->n_rows + frame->n_sequences,                                 \
             rows_per_task(2 * frame->width), vectors_in(frame->width) * sizeof(column_state))

TASK(softmax_sequences, ragged_softmax_frame) {
    FOR_OWN_SEQUENCES (s, job, begin, end)
        softmax_of(begin_walk(job.offsets + s, job.width, workspace), job.X, job.Y);
}

KERNEL(ragged_softmax) {
    return RUN_ON_SEQUENCES(softmax_sequences);
}

/* dX = Y·(dY - Σ Y·dY). Y goes into the difference, which might otherwise overflow. */
TASK(softmax_gradients, ragged_softmax_backward_frame) {
    FOR_OWN_SEQUENCES (s, job, begin, end) {
        sequence_walk w = begin_walk(job.offsets + s, job.width, workspace);
        FOR_VECTORS (at, n, state, w)
            accumulate(state, stream_in(job.Y + at, n) * stream_in(job.dY + at, n));
        w.states->sum = across_stripe(w, w.states->sum, false);
        FOR_VECTORS (at, n, state, w) {
            vec y = load(job.Y + at, n);
            stream_out(job.dX + at, y * load(job.dY + at, n) - y * state->sum, n);
        }
    }
}

KERNEL(ragged_softmax_backward) {
    return RUN_ON_SEQUENCES(softmax_gradients);
}
