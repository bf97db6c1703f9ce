// seq2col and its gradient. The encoder uses the same code, so it is in windows.cuh.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/seq2col/windows.cuh"

KERNEL(seq2col, frame.width) {
    windowing w = {.batch = {.offsets = frame.offsets, .n_sequences = frame.n_sequences},
                   .window = frame.window,
                   .width = frame.width};
    return launch(env, windows_of<N>(w, frame.X, 0, frame.n_rows, frame.Y, w.n_columns()));
}

KERNEL(seq2col_backward, frame.n_columns / (2 * frame.window + 1)) {
    windowing w = {.batch = {.offsets = frame.offsets, .n_sequences = frame.n_sequences},
                   .window = frame.window,
                   .width = frame.n_columns / (2 * frame.window + 1)};
    return launch(env, folded<N, T, T>(w, frame.dY, 0, frame.dX, nullptr, 0, frame.n_rows));
}
