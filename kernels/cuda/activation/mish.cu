// mish and its gradient, with a thread for each pack. kernels/cpu/activation/mish.c explains the
// formula.
#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/activation.h"

template <class R>
constexpr R MISH_LOWEST = std::is_same_v<R, float> ? EXP_LOWEST_FLOAT : EXP_LOWEST_DOUBLE;

template <class R> static R mish_cutoff(double threshold) {
    return std::is_same_v<R, float> ? mish_cutoff_float(threshold) : mish_cutoff_double(threshold);
}

// The root's error counts four times, and CUDA's expf may be 2 ulp off. So it is in double.
template <class R> static OUT_OF_LINE R times_tiny_exponential(R a, R b, R x) {
    double root = std::exp(double(x) / 4);
    return x > EXP_VANISHES(MISH_LOWEST<R>) ? R(a * root * (b * root) * root * root) : a * 0;
}

FLAT_KERNEL(mish) {
    R cutoff = mish_cutoff<R>(frame.threshold);
    return each_pack<N>(env, frame.batch, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> x = load<N>(frame.X + i, n);
        FOR_PACK (k) {
            R e = std::exp(x[k]), u = e * (e + 2);
            x[k] = x[k] >= cutoff          ? x[k]
                   : x[k] < MISH_LOWEST<R> ? times_tiny_exponential(R(1), x[k], x[k])
                                           : x[k] * u / (u + 2);
        }
        store(frame.Y + i, x, n);
    });
}

FLAT_KERNEL(mish_backward) {
    R cutoff = mish_cutoff<R>(frame.threshold);
    return each_pack<N>(env, frame.batch, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> d = load<N>(frame.dY + i, n), x = load<N>(frame.X + i, n);
        FOR_PACK (k) {
            R e = std::exp(x[k]), u = e * (e + 2), r = 1 / (u + 2);
            d[k] = x[k] >= cutoff          ? d[k]
                   : x[k] < MISH_LOWEST<R> ? times_tiny_exponential(d[k], 1 + x[k], x[k])
                                           : d[k] * ((4 * x[k] * (e * e + e) * r + u) * r);
        }
        store(frame.dX + i, d, n);
    });
}
