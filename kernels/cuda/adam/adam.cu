// One step of Adam (Kingma and Ba, 2015) in one launch, with a thread for each pack.
#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/adam.h"

template <class R>
constexpr R NEGLIGIBLE = std::is_same_v<R, float> ? NEGLIGIBLE_FLOAT : NEGLIGIBLE_DOUBLE;

template <class R> struct decay {
    R kept, taken;

    __device__ R operator()(R moment, R toward) const {
        moment = moment * kept + toward * taken;
        return std::abs(moment) < NEGLIGIBLE<R> ? 0 : moment;
    }
};

FLAT_KERNEL(adam) {
    decay<R> first = {R(f.beta1), R(1 - f.beta1)}, second = {R(f.beta2), R(1 - f.beta2)};
    R rate = f.learn_rate, eps = f.eps, scale = f.gradient_scale, weight_decay = f.weight_decay;
    return each_pack<N>(env, f.batch, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> weights = load<N>(f.weights + i, n), gradient = load<N>(f.gradient + i, n);
        reals<T, N> mom1 = load<N>(f.mom1 + i, n), mom2 = load<N>(f.mom2 + i, n);
        FOR_PACK (k) {
            R g = gradient[k] * scale;
            mom1[k] = first(mom1[k], g);
            mom2[k] = second(mom2[k], g * g);
            weights[k] -= rate * (mom1[k] / (std::sqrt(mom2[k]) + eps));
            weights[k] -= weight_decay * weights[k];
        }
        store(f.new_weights + i, weights, n);
        store(f.new_mom1 + i, mom1, n);
        store(f.new_mom2 + i, mom2, n);
    });
}
