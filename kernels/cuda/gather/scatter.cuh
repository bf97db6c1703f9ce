// Scatter-add. Atomic additions would sum in a different order on each run, so this sorts the
// indices and then sums each group as a segment.
#ifndef CUDA_GATHER_SCATTER_CUH
#define CUDA_GATHER_SCATTER_CUH

#include "kernels/cuda/gather/radix_sort.cuh"
#include "kernels/cuda/reduce/segments.cuh"

// Adds values[i] to each of the rows indices[i][..] of the table.
template <int N, class T>
static lops_status scatter(lops_env *env, T *table, int64_t n_rows, int64_t width, const T *values,
                           const int64_t *indices, int64_t n_values, int64_t per_value) {
    groups sorted;
    TRY(sort_indices(env, indices, n_values, per_value, n_rows, &sorted));
    return reduce_segments<reals<T, N>, N>(
        env, sorted, width,
        [=] __device__(int64_t i, int64_t column) {
            return load<N>(values + sorted.pairs[i].source * width + column);
        },
        [=] __device__(span group, int64_t column, reals<T, N> sum) {
            if (group.limit > group.first)
                store(table + group.sequence * width + column,
                      sum += load<N>(table + group.sequence * width + column));
        });
}

#endif
