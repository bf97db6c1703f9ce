// The linear layer and its gradients: products on cuBLAS, and a sum down the columns for the
// bias.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/product/blas.cuh"
#include "kernels/cuda/reduce/segments.cuh"

// The product is added to the bias, so that a 16-bit result is rounded once.
KERNEL(affine, frame.n_out) {
    if (frame.b)
        TRY(each_cell<N>(env, frame.n_rows, frame.n_out,
                         [=] __device__(int64_t row, int64_t column) {
                             write(frame.Y + row * frame.n_out + column, read<N>(frame.b + column));
                         }));
    multiplier blas = {.env = env, .uses_tf32 = env->allows_tf32};
    return multiply(blas,
                    {.m = frame.n_rows,
                     .n = frame.n_out,
                     .k = frame.n_in,
                     .trans_b = true,
                     .adds = frame.b != nullptr},
                    frame.X, frame.W, frame.Y);
}

KERNEL(affine_backward, frame.n_out) {
    multiplier blas = {.env = env, .uses_tf32 = env->allows_tf32};
    TRY(multiply(blas, {.m = frame.n_rows, .n = frame.n_in, .k = frame.n_out}, frame.dY, frame.W,
                 frame.dX));
    TRY(multiply(blas, {.m = frame.n_out, .n = frame.n_in, .k = frame.n_rows, .trans_a = true},
                 frame.dY, frame.X, frame.dW));
    return sum_columns<N>(env, frame.db, frame.dY, frame.n_rows, frame.n_out);
}
