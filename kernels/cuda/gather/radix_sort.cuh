// Groups rows by the index that they are added to, keeping their order, so that a scatter can be
// a segment reduction and repeat bit for bit.
#ifndef CUDA_GATHER_RADIX_SORT_CUH
#define CUDA_GATHER_RADIX_SORT_CUH

#include "kernels/cuda/simt/launch.cuh"

struct sorted_pair {
    int64_t target, source;
};

// A layout for reduce_segments. Each position is a segment, empty unless a group starts there.
struct groups {
    int64_t count, n_rows, longest;
    const sorted_pair *pairs;

    // Groups are mostly short, so the search first gallops.
    __device__ int64_t limit_around(int64_t i) const {
        int64_t target = pairs[i].target, step = 1;
        for (; i + step < count && pairs[i + step].target == target; step *= 2)
            i += step;
        for (step /= 2; step > 0; step /= 2)
            i += i + step < count && pairs[i + step].target == target ? step : 0;
        return i + 1;
    }

    __device__ span at(int64_t i) const {
        int64_t target = pairs[i].target;
        bool starts_group = target >= 0 && (i == 0 || pairs[i - 1].target != target);
        return {.sequence = target, .first = i, .limit = starts_group ? limit_around(i) : i};
    }
};

// Sorts indices[n_sources, per_source], each in [-1, n_targets).
lops_status sort_indices(lops_env *env, const int64_t *indices, int64_t n_sources,
                         int64_t per_source, int64_t n_targets, groups *sorted);

#endif
