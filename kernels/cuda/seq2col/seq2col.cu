// seq2col and its gradient. The encoder uses the same code, so it is in windows.cuh.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/seq2col/windows.cuh"

KERNEL(seq2col, f.width) {
    return make_windows<N>(env, {{f.offsets, f.n_sequences}, f.window, f.width}, f.Y, f.X, 0,
                           f.n_rows);
}

KERNEL(seq2col_backward, f.n_columns / (2 * f.window + 1)) {
    windowing w = {{f.offsets, f.n_sequences}, f.window, f.n_columns / (2 * f.window + 1)};
    return fold_windows<N, T, T>(env, w, f.dY, 0, f.dX, nullptr, 0, f.n_rows);
}
