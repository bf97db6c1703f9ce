// seq2col and its gradient. The encoder uses the same code, so it is in windows.cuh.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/seq2col/windows.cuh"

KERNEL(seq2col, f.width) {
    windowing w = {.batch = {.offsets = f.offsets, .n_sequences = f.n_sequences},
                   .window = f.window,
                   .width = f.width};
    return launch(env, windows_of<N>(w, f.X, 0, f.n_rows, f.Y, w.n_columns()));
}

KERNEL(seq2col_backward, f.n_columns / (2 * f.window + 1)) {
    windowing w = {.batch = {.offsets = f.offsets, .n_sequences = f.n_sequences},
                   .window = f.window,
                   .width = f.n_columns / (2 * f.window + 1)};
    return launch(env, folded<N, T, T>(w, f.dY, 0, f.dX, nullptr, 0, f.n_rows));
}
