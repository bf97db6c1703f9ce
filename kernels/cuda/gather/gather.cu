// Embeddings: sums of a table's rows, and their gradient, which adds into those rows.
#include "kernels/cuda/gather/scatter.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/reduce/segments.cuh"
#include "kernels/shared/gather.h"

KERNEL(gather_add, frame.width) {
    return reduce_segments<reals<T, N>, N>(
        env,
        equal_segments{.count = frame.n_bags,
                       .n_rows = frame.n_bags * frame.bag_size,
                       .longest = frame.bag_size},
        frame.width,
        [=] __device__(int64_t i, int64_t column) {
            int64_t row = frame.indices[i]; // -1 for padding
            return row < 0 ? reals<T, N>{} : load<N>(frame.table + row * frame.width + column);
        },
        [=] __device__(span bag, int64_t column, reals<T, N> sum) {
            store(frame.Y + bag.sequence * frame.width + column, sum);
        });
}

KERNEL(gather_add_backward, frame.width) {
    TRY(clear(env, frame.dtable, frame.n_rows * frame.width));
    return scatter<N>(env, frame.dtable, frame.n_rows, frame.width, frame.dY, frame.indices,
                      frame.n_bags, frame.bag_size);
}

KERNEL(scatter_add, frame.width) {
    if (frame.Y != frame.table)
        TRY_CUDA(cudaMemcpyAsync(frame.Y, frame.table, frame.n_rows * frame.width * sizeof(T),
                                 cudaMemcpyDeviceToDevice, stream_of(env)));
    return scatter<N>(env, frame.Y, frame.n_rows, frame.width, frame.values, frame.indices,
                      frame.n_values, 1);
}

static lops_status hash_ids(lops_env *env, const int64_t *ids, int64_t count, int64_t seed,
                            int64_t n_rows, int64_t *rows) {
    return each(env, count, [=] __device__(int64_t i) {
        rows_of_id(ids[i], seed, n_rows, rows + i * ROWS_PER_ID);
    });
}

FLAT_KERNEL(hash_rows) {
    return hash_ids(env, frame.ids, frame.batch, frame.seed, frame.n_rows, frame.rows);
}

KERNEL(hash_embed, frame.width) {
    int64_t *rows;
    TRY(allocate(env, &rows, frame.batch * ROWS_PER_ID));
    TRY(hash_ids(env, frame.ids, frame.batch, frame.seed, frame.n_rows, rows));
    return gather_add<T, N>({.table = frame.table,
                             .indices = rows,
                             .Y = frame.Y,
                             .n_rows = frame.n_rows,
                             .width = frame.width,
                             .n_bags = frame.batch,
                             .bag_size = ROWS_PER_ID},
                            env);
}

KERNEL(hash_embed_backward, frame.width) {
    int64_t *rows;
    TRY(allocate(env, &rows, frame.batch * ROWS_PER_ID));
    TRY(hash_ids(env, frame.ids, frame.batch, frame.seed, frame.n_rows, rows));
    TRY(clear(env, frame.dtable, frame.n_rows * frame.width));
    return scatter<N>(env, frame.dtable, frame.n_rows, frame.width, frame.dY, rows, frame.batch,
                      ROWS_PER_ID);
}
