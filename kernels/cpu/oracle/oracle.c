/* Training with exploration. kernels/shared/exploration.h has the method.
 *
 * In each round the threads share out the hidden units, and then the steps. At the end they share
 * out the gradients. A step's scores wait in `dscores` until their gradient replaces them. */
#include "kernels/cpu/oracle/feature_layer.h"
#include "kernels/cpu/product/packed_weights.h"
#include "kernels/shared/exploration.h"

typedef struct {
    exploration e;
    feature_layer *layer;
    weights moves;
    real *dscores;
    int64_t first, n_used; /* the first step of this round, and the steps of all rounds */
    real *lowest;          /* each step's lowest score, and then its round's */
} exploration_job;

TASK(start_walks, exploration_job) {
    for (int64_t sequence = begin; sequence < end; sequence++)
        skip_to_start(&job.e, sequence);
}

INLINE real greatest_lane(vec v) {
    UNROLL
    for (lane_int distance = LANES / 2; distance > 0; distance /= 2)
        v = greater_of(v, permute(v, lane_numbers() ^ distance));
    return v[0];
}

/* NaN if a score is not finite. */
INLINE real lowest_of(const real *scores, int64_t count) {
    vec negated = splat(-INFINITY), nan_if_not_finite = splat(0);
    FOR_LANES (move, n, count) {
        vec v = load(scores + move, n);
        nan_if_not_finite = mul_add(v, splat(0), nan_if_not_finite);
        negated = greater_of(pick(lane_numbers() < splat_int(n), -v, negated), negated);
    }
    return is_all_finite(nan_if_not_finite) ? -greatest_lane(negated) : NAN;
}

TASK(take_steps, exploration_job) {
    assert(end - begin <= BLOCK_ROWS);
    int64_t width = job.moves.n_out, first = job.first + begin;
    product_block block;
    block.n_rows = end - begin;
    block.left = 0;
    block.right = block.out_stride = width;
    block.out = job.dscores + first * width;
    for (int64_t i = 0; i < block.n_rows; i++)
        block.rows[i] = job.layer->hidden + (first + i) * job.moves.depth;
    multiply_block(&job.moves, &block, NULL);
    for (int64_t step = first; step < job.first + end; step++) {
        const real *scores = job.dscores + step * width;
        write_costs(&job.e, step);
        MAKE_BEST_MOVE(&job.e, step, scores);
        job.lowest[step] = lowest_of(scores, width);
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
    real highest = greatest_lane(most);
    for (int64_t v = 0; v < n_vectors; v++) {
        vec behind = scores[v] - highest;
        ivec counts = ~(behind < EXP_LOWEST);
        sum += scores[v] = zero_unless(counts, exponential(zero_unless(counts, behind)));
    }
    sum = sum_lanes(sum);
    for (int64_t v = 0; v < n_vectors; v++)
        scores[v] /= sum;
}

TASK(score_gradients, exploration_job) {
    int64_t n_moves = job.moves.n_out, n_vectors = vectors_in(n_moves);
    vec *all = workspace, *cheapest = all + n_vectors;
    for (int64_t step = begin; step < end; step++) {
        real *scores = job.dscores + step * n_moves;
        if (step >= job.n_used) {
            describe_unused_step(&job.e, step);
            clear_step(job.layer, step);
        }
        int32_t wanted = cost_to_learn(&job.e, step);
        if (wanted == INVALID_COST) {
            zero_elems(scores, n_moves);
            continue;
        }
        FOR_LANES (move, n, n_moves) {
            vec score = load(scores + move, n), never = splat(-INFINITY);
            if (job.e.unseen)
                score =
                    pick(load_int32s(job.e.unseen + move, n) != 0, splat(job.lowest[step]), score);
            all[move / LANES] = score = pick(lane_numbers() < splat_int(n), score, never);
            ivec costs = load_int32s(job.e.costs + step * n_moves + move, n);
            cheapest[move / LANES] = pick(costs == wanted, score, never);
        }
        softmax_in_place(all, n_vectors);
        softmax_in_place(cheapest, n_vectors);
        FOR_LANES (move, n, n_moves)
            store(scores + move, all[move / LANES] - cheapest[move / LANES], n);
    }
}

static lops_status take_round(const exploration_job *job, lops_env *env) {
    enum { LEAST_WORK_PER_TASK = 1 << 16 };
    int64_t count = job->n_used - job->first;
    for (int64_t step = job->first; step < job->n_used; step++)
        write_features(&job->e, step);
    TRY(find_hidden(job->layer, job->first, job->n_used, env));
    int64_t least = LEAST_WORK_PER_TASK / (job->moves.n_out * (job->moves.depth + 64) + 1) + 1,
            grain = smaller(larger(divide_up(count, env->n_threads), least), BLOCK_ROWS);
    TRY(PARALLEL(env, take_steps, job, count, grain, 0));
    if (job->layer->has_failed ||
        !all_finite(job->lowest + job->first, job->moves.n_out ? count : 0))
        return env->fail(env, LOPS_ERROR_VALUE, SCORES_NOT_FINITE);
    spread_lowest(job->lowest + job->first, count);
    return LOPS_OK;
}

static lops_status explore(exploration_job job, int64_t n_tokens, lops_env *env) {
    enum { GRADIENTS_PER_TASK = 32 };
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
    TRY(PARALLEL(env, start_walks, &job, e->n_sequences, 1, 0));
    if (e->n_steps == 0)
        return LOPS_OK;
    TRY(pack_weights(&job.moves, env));
    TRY(prepare_feature_layer(job.layer, env));
    for (int64_t round = 0;
         round < e->n_rounds && (job.n_used = plan_round(e, job.first)) > job.first; round++) {
        TRY(take_round(&job, env));
        job.first = job.n_used;
    }
    return PARALLEL(env, score_gradients, &job, e->n_steps, GRADIENTS_PER_TASK,
                    2 * vectors_in(job.moves.n_out) * sizeof(vec));
}

/* The last arguments are the feature layer's own fields. */
#define JOB_OF(frame, walks, ...)                                                                  \
    ((exploration_job){.e = (walks),                                                               \
                       .layer = &(feature_layer){.b = (frame).b,                                   \
                                                 .padding = (frame).padding,                       \
                                                 .mask = (frame).mask,                             \
                                                 .features = (frame).features,                     \
                                                 .n_vectors = (frame).n_vectors,                   \
                                                 .n_features = (frame).n_features,                 \
                                                 .n_hidden = (frame).n_hidden,                     \
                                                 .n_pieces = (frame).n_pieces,                     \
                                                 .n_steps = (frame).n_steps,                       \
                                                 __VA_ARGS__},                                     \
                       .moves = {.W = (frame).move_W,                                              \
                                 .bias = (frame).move_b,                                           \
                                 .n_out = (frame).n_moves,                                         \
                                 .n_pieces = 1,                                                    \
                                 .depth = (frame).n_hidden},                                       \
                       .dscores = (frame).dscores})
#define LEARNING_JOB_OF(frame, walks, eager)                                                       \
    JOB_OF(frame, walks, .X = (frame).X, .W = (frame).W, .width = (frame).width,                   \
           .n_eager = (eager), .hidden = (frame).hidden, .which = (frame).which)

KERNEL(arc_eager_explore) {
    exploration walks = EXPLORATION(*frame, GOLD_PARSES(*frame), frame->fronts);
    return explore(JOB_OF(*frame, walks, .added = frame->added), frame->n_rows, env);
}

KERNEL(biluo_explore) {
    exploration walks = EXPLORATION(*frame, GOLD_ENTITIES(*frame), NULL);
    return explore(JOB_OF(*frame, walks, .added = frame->added), frame->n_rows, env);
}

/* The usual templates start with the first two tokens of the buffer, and the top of the stack. */
KERNEL(arc_eager_learn) {
    exploration walks = EXPLORATION(*frame, GOLD_PARSES(*frame), frame->fronts);
    return explore(LEARNING_JOB_OF(*frame, walks, frame->n_features >= 8 ? 3 : 1), frame->n_rows,
                   env);
}

KERNEL(biluo_learn) {
    exploration walks = EXPLORATION(*frame, GOLD_ENTITIES(*frame), NULL);
    return explore(LEARNING_JOB_OF(*frame, walks, 1), frame->n_rows, env);
}
