// Dropout, which is its own gradient, with a thread for each pack. kernels/shared/dropout.h
// chooses the elements.
#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/dropout.h"

FLAT_KERNEL(dropout) {
    R scale = 1 / (1 - frame.rate);
    return each_pack<N>(env, frame.n_rows * frame.width, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> x = load<N>(frame.X + i, n);
        uint64_t key = key_of_run(frame.seed, i / ELEMENTS_PER_KEY);
        uint32_t dropped = dropped_share(frame.rate), place = i % ELEMENTS_PER_KEY;
        FOR_PACK (k)
            x[k] = is_kept(key, place + k, dropped) ? x[k] * scale : 0;
        store(frame.Y + i, x, n);
    });
}

FLAT_KERNEL(dropout_backward) {
    return dropout<T, N>({.X = frame.dY,
                          .rate = frame.rate,
                          .Y = frame.dX,
                          .n_rows = frame.n_rows,
                          .width = frame.width,
                          .seed = frame.seed},
                         env);
}
