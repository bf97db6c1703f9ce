// Dropout, which is its own gradient, with a thread for each pack. kernels/shared/dropout.h
// chooses the elements.
#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/dropout.h"

FLAT_KERNEL(dropout) {
    R scale = 1 / (1 - f.rate);
    return each_pack<N>(env, f.n_rows * f.width, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> x = load<N>(f.X + i, n);
        uint64_t key = key_of_run(f.seed, i / ELEMENTS_PER_KEY);
        uint32_t dropped = dropped_share(f.rate), place = i % ELEMENTS_PER_KEY;
        FOR_PACK (k)
            x[k] = is_kept(key, place + k, dropped) ? x[k] * scale : 0;
        store(f.Y + i, x, n);
    });
}

FLAT_KERNEL(dropout_backward) {
    return dropout<T, N>({.X = f.dY,
                          .rate = f.rate,
                          .Y = f.dX,
                          .n_rows = f.n_rows,
                          .width = f.width,
                          .seed = f.seed},
                         env);
}
