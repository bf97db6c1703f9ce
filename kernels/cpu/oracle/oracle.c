/* Training with exploration. kernels/shared/exploration.h has the method.
 *
 * The threads share out each round's steps, and then the gradients of all the steps. A step's
 * scores wait in `dscores` until their gradient replaces them. */
#include "kernels/cpu/product/packed_weights.h"
#include "kernels/shared/exploration.h"

#include <stdatomic.h>

typedef struct {
    exploration e;
    const real *added, *b, *padding, *mask;
    int64_t n_pieces;
    weights moves;
    real *dscores;
    int64_t first, n_used; /* the first step of this round, and the steps of all rounds */
    real *lowest;          /* each step's lowest score, and then its round's */
    atomic_bool *has_failed;
} exploration_job;

TASK(start_walks, exploration_job) {
    for (int64_t sequence = begin; sequence < end; sequence++)
        skip_to_start(&job.e, sequence);
}

/* `hidden` has room for all the pieces, and ends up with one value for each unit. Returns zeros,
 * with a NaN among them if a piece is not finite. */
INLINE vec hidden_of_step(const exploration_job *job, int64_t step, real *hidden) {
    int64_t n_hidden = job->moves.depth, width = n_hidden * job->n_pieces,
            count = job->e.n_features;
    const int32_t *rows = job->e.features + step * count;
    vec nan_if_not_finite = splat(0);
    FOR_LANES (i, n, width) {
        vec sum = splat(0);
        for (int64_t feature = 0; feature < count; feature++) {
            const real *of_token = rows[feature] == NO_TOKEN
                                       ? job->padding
                                       : job->added + rows[feature] * count * width;
            sum += load(of_token + feature * width + i, n);
        }
        sum += load(job->b + i, n);
        nan_if_not_finite = mul_add(sum, splat(0), nan_if_not_finite);
        store(hidden + i, sum, n);
    }
    for (int64_t unit = 0; unit < n_hidden; unit++) {
        const real *pieces = hidden + unit * job->n_pieces;
        real best = job->n_pieces == 1 ? 0 : pieces[0];
        for (int64_t piece = 0; piece < job->n_pieces; piece++)
            best = pieces[piece] > best ? pieces[piece] : best;
        hidden[unit] = best * job->mask[step * n_hidden + unit];
    }
    return nan_if_not_finite;
}

TASK(take_steps, exploration_job) {
    for (int64_t step = job.first + begin; step < job.first + end; step++) {
        real *scores = job.dscores + step * job.moves.n_out, lowest = INFINITY;
        describe_step(&job.e, step);
        bool has_finite_pieces = is_all_finite(hidden_of_step(&job, step, workspace));
        product_block block;
        block.rows[0] = workspace;
        block.n_rows = 1;
        block.left = 0;
        block.right = block.out_stride = job.moves.n_out;
        block.out = scores;
        multiply_block(&job.moves, &block, NULL);
        if (!has_finite_pieces || !all_finite(scores, job.moves.n_out))
            *job.has_failed = true;
        MAKE_BEST_MOVE(&job.e, step, scores);
        for (int64_t move = 0; move < job.moves.n_out; move++)
            lowest = scores[move] < lowest ? scores[move] : lowest;
        job.lowest[step] = lowest;
    }
}

static void spread_lowest(real *lowest, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        lowest[0] = lowest[i] < lowest[0] ? lowest[i] : lowest[0];
    for (int64_t i = 1; i < count; i++)
        lowest[i] = lowest[0];
}

static void softmax_in_place(vec *scores, int64_t n_vectors) {
    vec most = scores[0], sum = splat(0);
    for (int64_t v = 1; v < n_vectors; v++)
        most = pick(scores[v] > most, scores[v], most);
    real highest = most[0];
    for (int lane = 1; lane < LANES; lane++)
        highest = most[lane] > highest ? most[lane] : highest;
    for (int64_t v = 0; v < n_vectors; v++) {
        vec behind = scores[v] - highest;
        ivec counts = ~(behind < EXP_LOWEST);
        sum += scores[v] = zero_unless(counts, exponential(zero_unless(counts, behind)));
    }
    for (int64_t v = 0; v < n_vectors; v++)
        scores[v] /= sum_lanes(sum);
}

TASK(score_gradients, exploration_job) {
    int64_t n_moves = job.moves.n_out, n_vectors = vectors_in(n_moves);
    vec *all = workspace, *cheapest = all + n_vectors;
    for (int64_t step = begin; step < end; step++) {
        real *scores = job.dscores + step * n_moves;
        if (step >= job.n_used)
            describe_unused_step(&job.e, step);
        int32_t wanted = cost_to_learn(&job.e, step);
        if (wanted == INVALID_COST) {
            zero_elems(scores, n_moves);
            continue;
        }
        all[n_vectors - 1] = cheapest[n_vectors - 1] = splat(-INFINITY);
        for (int32_t move = 0; move < n_moves; move++) {
            real score = value_at(job.e.unseen, move) ? job.lowest[step] : scores[move];
            ((real *)all)[move] = score;
            ((real *)cheapest)[move] =
                job.e.costs[step * n_moves + move] == wanted ? score : -INFINITY;
        }
        softmax_in_place(all, n_vectors);
        softmax_in_place(cheapest, n_vectors);
        FOR_LANES (move, n, n_moves)
            store(scores + move, all[move / LANES] - cheapest[move / LANES], n);
    }
}

static lops_status explore(exploration_job job, int64_t n_tokens, lops_env *env) {
    enum { STEPS_PER_TASK = 4, GRADIENTS_PER_TASK = 32 };
    exploration *e = &job.e;
    e->batch.nodes = env->scratch(env, n_tokens, sizeof(parse_node));
    e->batch.integers = env->scratch(env, n_tokens, sizeof(int32_t[INTEGERS_PER_TOKEN]));
    e->walks = env->scratch(env, e->n_sequences, sizeof(walk));
    job.lowest = env->scratch(env, e->n_steps, sizeof(real));
    if (!e->batch.nodes || !e->batch.integers || !e->walks || !job.lowest)
        return LOPS_ERROR_MEMORY;
    for (int64_t sequence = 0; sequence < e->n_sequences; sequence++) {
        int64_t token = first_bad_gold(&e->batch, sequence);
        if (token != NO_TOKEN)
            return env->fail(env, LOPS_ERROR_VALUE, BAD_GOLD(e->batch), sequence, token);
    }
    atomic_bool has_failed = false;
    job.has_failed = &has_failed;
    TRY(pack_weights(&job.moves, env));
    TRY(PARALLEL(env, start_walks, &job, e->n_sequences, 1, 0));
    for (int64_t round = 0;
         round < e->n_rounds && (job.n_used = plan_round(e, job.first)) > job.first; round++) {
        TRY(PARALLEL(env, take_steps, &job, job.n_used - job.first, STEPS_PER_TASK,
                     job.moves.depth * job.n_pieces * sizeof(real)));
        if (has_failed)
            return env->fail(env, LOPS_ERROR_VALUE, SCORES_NOT_FINITE);
        spread_lowest(job.lowest + job.first, job.n_used - job.first);
        job.first = job.n_used;
    }
    return PARALLEL(env, score_gradients, &job, e->n_steps, GRADIENTS_PER_TASK,
                    2 * vectors_in(job.moves.n_out) * sizeof(vec));
}

#define JOB_OF(frame, walks)                                                                       \
    ((exploration_job){.e = (walks),                                                               \
                       .added = (frame).added,                                                     \
                       .b = (frame).b,                                                             \
                       .padding = (frame).padding,                                                 \
                       .mask = (frame).mask,                                                       \
                       .n_pieces = (frame).n_pieces,                                               \
                       .moves = {.W = (frame).move_W,                                              \
                                 .bias = (frame).move_b,                                           \
                                 .n_out = (frame).n_moves,                                         \
                                 .n_pieces = 1,                                                    \
                                 .depth = (frame).n_hidden},                                       \
                       .dscores = (frame).dscores})

KERNEL(arc_eager_explore) {
    exploration walks = EXPLORATION(*frame, GOLD_PARSES(*frame), frame->fronts);
    return explore(JOB_OF(*frame, walks), frame->n_rows, env);
}

KERNEL(biluo_explore) {
    exploration walks = EXPLORATION(*frame, GOLD_ENTITIES(*frame), NULL);
    return explore(JOB_OF(*frame, walks), frame->n_rows, env);
}
