#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/windows.cuh"

KERNEL(seq2col, seq2col_frame, f.width) {
    return make_windows<N>(env, {{f.offsets, f.n_sequences}, f.window, f.width}, f.Y, f.X, 0,
                           f.n_rows);
}

KERNEL(seq2col_backward, seq2col_backward_frame, f.n_columns / (2 * f.window + 1)) {
    windowing w = {{f.offsets, f.n_sequences}, f.window, f.n_columns / (2 * f.window + 1)};
    return fold_windows<N, T, T>(env, w, f.dY, 0, f.dX, nullptr, 0, f.n_rows);
}
