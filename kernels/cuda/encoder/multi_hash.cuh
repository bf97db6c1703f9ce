// The parts of each word's embedding, side by side, as the input of the block that mixes them.
#ifndef CUDA_ENCODER_MULTI_HASH_CUH
#define CUDA_ENCODER_MULTI_HASH_CUH

#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/product/blas.cuh"
#include "kernels/shared/word_parts.h"

template <class T>
static lops_status project_vectors(multi_hash_embed_frame<T> frame, T **projected, lops_env *env) {
    T *gathered;
    int64_t depth = frame.vector_width;
    const int64_t *rows = frame.vector_rows;
    const T *vectors = frame.vectors;
    TRY(allocate(env, &gathered, frame.n_words * depth));
    TRY(allocate(env, projected, frame.n_words * frame.width));
    TRY(each(env, frame.n_words * depth, [=] __device__(int64_t i) {
        int64_t word = quotient(i, depth);
        gathered[i] = rows[word] < 0 ? 0 : vectors[rows[word] * depth + (i - word * depth)];
    }));
    multiplier blas = {.env = env, .uses_tf32 = env->allows_tf32};
    return multiply(blas, {.m = frame.n_words, .n = frame.width, .k = depth, .trans_b = true},
                    gathered, frame.vector_W, *projected);
}

struct hashed_tables {
    hashed_table of[MOST_TABLES];
};

template <int N, class T>
static lops_status embed_parts(multi_hash_embed_frame<T> frame, T *X, lops_env *env) {
    hashed_tables tables;
    T *projected = nullptr;
    TRY(list_tables(frame, tables.of, env));
    if (frame.with_vectors)
        TRY(project_vectors(frame, &projected, env));
    int64_t width = frame.width, n_tables = frame.n_tables, n_parts = n_tables + frame.with_vectors;
    const int64_t *ids = frame.ids;
    const int32_t *seeds = frame.seeds;
    return each_pack<N>(env, frame.n_words * n_parts * width, [=] __device__(int64_t at, int64_t) {
        int64_t item = quotient(at, width), column = at - item * width,
                word = quotient(item, n_parts), part = item - word * n_parts, rows[ROWS_PER_ID];
        if (part == n_tables)
            return store(X + at, load<N>(projected + word * width + column));
        hashed_table table = tables.of[part];
        rows_of_id(ids[word * n_tables + part], seeds[part], table.n_rows, rows);
        reals<T, N> sum = {};
        for (int64_t row : rows)
            sum += load<N>(static_cast<const T *>(table.rows) + row * width + column);
        store(X + at, sum);
    });
}

#endif
