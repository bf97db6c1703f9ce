// Training with exploration. kernels/shared/exploration.h has the method.
//
// Rounds need a barrier between them, so one block makes all the moves, with a warp for each step.
// A step's scores wait in `dscores` until a second launch replaces them with their gradient.
#include "kernels/cuda/decoder/network.cuh"
#include "kernels/shared/exploration.h"

template <class T> struct explorer {
    exploration e;
    network<T> net;
    const T *mask;
    T *dscores;
    T *hidden;      // [n_steps, n_hidden]
    int32_t *which; // the same, or null
    T *lowest;      // each step's lowest score, and then its round's

    __device__ void take_step(int64_t step) const {
        team t = warp_over(0);
        T *units = hidden + step * net.n_hidden, *scores = dscores + step * net.n_moves,
          least = INFINITY;
        if (t.member == 0) {
            write_features(&e, step);
            write_costs(&e, step);
        }
        __syncwarp();
        for (int64_t unit = t.member; unit < net.n_hidden; unit += WARP) {
            int32_t winner = 0;
            T x = net.hidden_unit(e.features + step * e.n_features, 0, unit, &winner);
            net.refuse_unless_finite(x);
            bool is_cut_off = net.n_pieces == 1 && x < 0;
            units[unit] = (is_cut_off ? 0 : x) * mask[step * net.n_hidden + unit];
            if (which)
                which[step * net.n_hidden + unit] = is_cut_off ? -1 : winner;
        }
        __syncwarp();
        for (int64_t move = t.member; move < net.n_moves; move += WARP) {
            least = std::fmin(least, scores[move] = net.score(units, move));
            net.refuse_unless_finite(scores[move]);
        }
        __syncwarp();
        least = t.merged(least, [](T a, T b) { return std::fmin(a, b); });
        if (t.member == 0) {
            lowest[step] = least;
            MAKE_BEST_MOVE(&e, step, scores);
        }
    }

    __device__ void make_all_moves() const {
        __shared__ int64_t planned;
        int64_t first = 0;
        for (int64_t round = 0; round < e.n_rounds; round++) {
            if (threadIdx.x == 0)
                planned = plan_round(&e, first);
            __syncthreads();
            int64_t end = planned;
            if (end == first)
                break;
            for (int64_t step = first + threadIdx.x / WARP; step < end; step += BLOCK / WARP)
                take_step(step);
            __syncthreads();
            for (int64_t step = first + 1; threadIdx.x == 0 && step < end; step++)
                lowest[first] = std::fmin(lowest[first], lowest[step]);
            for (int64_t step = first + 1; threadIdx.x == 0 && step < end; step++)
                lowest[step] = lowest[first];
            first = end;
        }
        for (int64_t step = first + threadIdx.x; step < e.n_steps; step += BLOCK)
            describe_unused_step(&e, step);
        for (int64_t i = first * net.n_hidden + threadIdx.x; which && i < e.n_steps * net.n_hidden;
             i += BLOCK) {
            hidden[i] = 0;
            which[i] = 0;
        }
    }

    // Each lane reads and writes only its own moves.
    __device__ void write_gradient(int64_t step) const {
        team t = warp_over(0);
        int32_t wanted = cost_to_learn(&e, step);
        T *scores = dscores + step * net.n_moves, highest[2] = {-INFINITY, -INFINITY}, sum[2] = {};
        auto each_move = [&](auto visit) { // with its score among all moves, and the cheapest
            for (int32_t move = t.member; move < net.n_moves; move += WARP) {
                T score = wanted == INVALID_COST     ? 0
                          : value_at(e.unseen, move) ? lowest[step]
                                                     : scores[move];
                bool is_cheapest = e.costs[step * net.n_moves + move] == wanted;
                T among[2] = {score, is_cheapest ? score : T(-INFINITY)};
                visit(move, among);
            }
        };
        for (int set = 0; set < 2; set++) {
            each_move([&](int32_t, T *x) { highest[set] = std::fmax(highest[set], x[set]); });
            highest[set] = t.merged(highest[set], [](T a, T b) { return std::fmax(a, b); });
            each_move([&](int32_t, T *x) { sum[set] += std::exp(x[set] - highest[set]); });
            sum[set] = t.sum(sum[set]);
        }
        each_move([&](int32_t move, T *x) {
            scores[move] = wanted == INVALID_COST ? 0
                                                  : std::exp(x[0] - highest[0]) / sum[0] -
                                                        std::exp(x[1] - highest[1]) / sum[1];
        });
    }
};

template <class T, class Frame>
static lops_status explore(lops_env *env, Frame frame, exploration e, const T *added,
                           T *hidden = nullptr, int32_t *which = nullptr) {
    explorer<T> job = {.e = e,
                       .net = {},
                       .mask = frame.mask,
                       .dscores = frame.dscores,
                       .hidden = hidden,
                       .which = which};
    TRY(prepare_network(env, frame, added, &job.net));
    TRY(allocate(env, &job.e.batch.nodes, frame.n_rows));
    TRY(allocate(env, &job.e.batch.integers, frame.n_rows * INTEGERS_PER_TOKEN));
    TRY(allocate(env, &job.e.walks, frame.n_sequences));
    if (!hidden)
        TRY(allocate(env, &job.hidden, frame.n_steps * frame.n_hidden));
    TRY(allocate(env, &job.lowest, frame.n_steps));
    TRY(refuse_first(env, frame.n_sequences, LOPS_ERROR_VALUE, BAD_GOLD(e.batch),
                     [=] __device__(int64_t i) { return first_bad_gold(&job.e.batch, i) + 1; }));
    TRY(each(env, frame.n_sequences, [=] __device__(int64_t i) { skip_to_start(&job.e, i); }));
    TRY(each_block(env, 1, [=] __device__(int64_t) { job.make_all_moves(); }));
    return each_warp(env, frame.n_steps,
                     [=] __device__(int64_t step) { job.write_gradient(step); });
}

WIDE_KERNEL(arc_eager_explore) {
    return explore<T>(env, frame, EXPLORATION(frame, GOLD_PARSES(frame), frame.fronts),
                      frame.added);
}

WIDE_KERNEL(biluo_explore) {
    return explore<T>(env, frame, EXPLORATION(frame, GOLD_ENTITIES(frame), nullptr), frame.added);
}

// One product for all tokens and features costs a GPU less than finding those that are read.
template <class T, class Frame>
static lops_status learn(lops_env *env, Frame frame, exploration e) {
    T *added;
    TRY(find_added(env, frame, frame.n_steps ? frame.n_vectors : 0, &added));
    return explore<T>(env, frame, e, added, frame.hidden, frame.which);
}

WIDE_KERNEL(arc_eager_learn) {
    return learn<T>(env, frame, EXPLORATION(frame, GOLD_PARSES(frame), frame.fronts));
}

WIDE_KERNEL(biluo_learn) {
    return learn<T>(env, frame, EXPLORATION(frame, GOLD_ENTITIES(frame), nullptr));
}
