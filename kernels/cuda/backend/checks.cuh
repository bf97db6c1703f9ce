// Checks of values that are on the device. They only queue work: verdicts.cuh has the rest.
#ifndef CUDA_BACKEND_CHECKS_CUH
#define CUDA_BACKEND_CHECKS_CUH

#include "kernels/cuda/backend/verdicts.cuh"
#include "kernels/cuda/simt/scan.cuh"

// What is known of some items: the first at fault, and the sum of all.
struct finding {
    static constexpr int64_t NONE = INT64_MAX;
    int64_t where, detail, sum;

    __device__ finding merged_with(finding other) const {
        finding first = other.where < where ? other : *this;
        return {.where = first.where, .detail = first.detail, .sum = capped_sum(sum, other.sum)};
    }
};

// A block merges look(i) over its tile. Without `of_tile` it is the only one, and concludes.
template <class Look, class Conclude> struct inspection {
    int64_t n_blocks, count, tile;
    Look look;
    Conclude conclude;
    finding *of_tile;

    __device__ void operator()(int64_t block) const {
        finding found = {.where = finding::NONE};
        for (int64_t i = block * tile + threadIdx.x; i < smaller((block + 1) * tile, count);
             i += BLOCK)
            found = found.merged_with(look(i));
        found = block_over(0).merged(found, [](finding a, finding b) { return a.merged_with(b); });
        if (threadIdx.x == 0 && of_tile)
            of_tile[block] = found;
        else if (threadIdx.x == 0)
            conclude(found);
    }
};

struct stored_findings {
    const finding *findings;

    __device__ finding operator()(int64_t i) const {
        return findings[i];
    }
};

// conclude(the merge of all look(i)), on one thread. The other passes join the first launch.
template <class Look, class Conclude, class... Passes>
static lops_status inspect(lops_env *env, int64_t count, Look look, Conclude conclude,
                           Passes... others) {
    enum { LEAST_TILE = 8 * BLOCK };
    int64_t tile = larger(LEAST_TILE, round_up(count / LEAST_TILE, BLOCK));
    inspection<Look, Conclude> all = {.n_blocks = larger(divide_up(count, tile), 1),
                                      .count = count,
                                      .tile = tile,
                                      .look = look,
                                      .conclude = conclude};
    if (all.n_blocks > 1)
        TRY(allocate(env, &all.of_tile, all.n_blocks));
    TRY(launch(env, all, others...));
    return launch(env, inspection<stored_findings, Conclude>{.n_blocks = all.n_blocks > 1,
                                                             .count = all.n_blocks,
                                                             .tile = all.n_blocks,
                                                             .look = {.findings = all.of_tile},
                                                             .conclude = conclude});
}

struct refuser {
    recipient reader;
    decltype(gpu_failure::refusal) wording;

    __device__ void operator()(finding found) const {
        if (found.where != finding::NONE)
            reader.report([&](gpu_failure &failure) {
                failure.refusal = {.op = wording.op,
                                   .message = wording.message,
                                   .status = wording.status,
                                   .where = found.where,
                                   .detail = found.detail};
            });
    }
};

// Fails the call at the first i whose fault_at(i) is not 0. The message is a format for that i and,
// if it wants that, the fault less 1. The kernel goes on, and must stay in bounds.
template <class FaultAt>
static lops_status refuse_first(lops_env *env, int64_t count, lops_status status,
                                const char *message, FaultAt fault_at) {
    refuser conclude = {.reader = {},
                        .wording = {.op = env->op, .message = message, .status = status}};
    TRY(find_recipient(env, USUAL, &conclude.reader));
    auto look = [=] __device__(int64_t i) {
        int64_t fault = fault_at(i);
        return finding{.where = fault ? i : finding::NONE, .detail = fault - 1};
    };
    return inspect(env, count, look, conclude);
}

// The same, for faults that are in memory.
lops_status refuse_first_fault(lops_env *env, const int32_t *faults, int64_t count,
                               lops_status status, const char *message);

lops_status check_indices(lops_env *env, const index_check *check, check_result *);

#endif
