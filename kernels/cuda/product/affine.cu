// The linear layer and its gradients: products on cuBLAS, and a sum down the columns for the
// bias.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/product/blas.cuh"
#include "kernels/cuda/reduce/segments.cuh"

// The product is added to the bias, so that a 16-bit result is rounded once.
KERNEL(affine, f.n_out) {
    if (f.b)
        TRY(each_cell<N>(env, f.n_rows, f.n_out, [=] __device__(int64_t row, int64_t column) {
            write(f.Y + row * f.n_out + column, read<N>(f.b + column));
        }));
    multiplier blas = {.env = env, .uses_tf32 = env->allows_tf32};
    return multiply(
        blas, {.m = f.n_rows, .n = f.n_out, .k = f.n_in, .trans_b = true, .adds = f.b != nullptr},
        f.X, f.W, f.Y);
}

KERNEL(affine_backward, f.n_out) {
    multiplier blas = {.env = env, .uses_tf32 = env->allows_tf32};
    TRY(multiply(blas, {.m = f.n_rows, .n = f.n_in, .k = f.n_out}, f.dY, f.W, f.dX));
    TRY(multiply(blas, {.m = f.n_out, .n = f.n_in, .k = f.n_rows, .trans_a = true}, f.dY, f.X,
                 f.dW));
    return reduce_segments<reals<T, N>, N>(
        env, equal_segments{.count = 1, .n_rows = f.n_rows, .longest = f.n_rows}, f.n_out,
        [=] __device__(int64_t row, int64_t column) {
            return load<N>(f.dY + row * f.n_out + column);
        },
        [=] __device__(span, int64_t column, reals<T, N> sum) { store(f.db + column, sum); });
}
