// relu and its gradient, with a thread for each pack.
#include "kernels/cuda/kernel.cuh"

FLAT_KERNEL(relu) {
    return each_pack<N>(env, frame.batch, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> x = load<N>(frame.X + i, n);
        FOR_PACK (k)
            x[k] = x[k] <= 0 ? 0 : x[k];
        store(frame.Y + i, x, n);
    });
}

FLAT_KERNEL(relu_backward) {
    return each_pack<N>(env, frame.batch, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> d = load<N>(frame.dY + i, n), y = load<N>(frame.Y + i, n);
        FOR_PACK (k)
            d[k] = y[k] <= 0 ? 0 : d[k];
        store(frame.dX + i, d, n);
    });
}
