// relu and its gradient, with a thread for each pack.
#include "kernels/cuda/kernel.cuh"

FLAT_KERNEL(relu) {
    return each_pack<N>(env, f.batch, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> x = load<N>(f.X + i, n);
        FOR_PACK (k)
            x[k] = x[k] <= 0 ? 0 : x[k];
        store(f.Y + i, x, n);
    });
}

FLAT_KERNEL(relu_backward) {
    return each_pack<N>(env, f.batch, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> d = load<N>(f.dY + i, n), y = load<N>(f.Y + i, n);
        FOR_PACK (k)
            d[k] = y[k] <= 0 ? 0 : d[k];
        store(f.dX + i, d, n);
    });
}
