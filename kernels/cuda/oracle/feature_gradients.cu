// The gradients of a transition system's first layer. To learn how many rows were read would take
// a wait, so all of them are multiplied.
#include "kernels/cuda/gather/scatter.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/product/blas.cuh"

KERNEL_FOR(LIST_WIDE, feature_gradients, frame.n_out) {
    int64_t n_features = frame.n_features, across = n_features * frame.n_out, *places;
    T *sums; // [1 + n_vectors, n_features, n_out]: the padding's, and then each row's
    TRY(allocate(env, &places, frame.n_steps * n_features));
    TRY(allocate(env, &sums, (1 + frame.n_vectors) * across));
    TRY(each(env, frame.n_steps * n_features, [=] __device__(int64_t i) {
        places[i] = (1 + int64_t(frame.features[i])) * n_features + i % n_features;
    }));
    TRY(clear(env, sums, (1 + frame.n_vectors) * across));
    TRY(scatter<N>(env, sums, (1 + frame.n_vectors) * n_features, frame.n_out, frame.dY, places,
                   frame.n_steps, n_features));
    TRY(convert_all(env, frame.dpadding, sums, across));
    multiplier blas = {.env = env};
    TRY(multiply(blas, {.m = frame.n_vectors, .n = frame.width, .k = across}, sums + across,
                 frame.W, frame.dX));
    TRY(multiply(blas, {.m = across, .n = frame.width, .k = frame.n_vectors, .trans_a = true},
                 sums + across, frame.X, frame.dW));
    return sum_columns<N>(env, frame.db, frame.dY, frame.n_steps, frame.n_out);
}
