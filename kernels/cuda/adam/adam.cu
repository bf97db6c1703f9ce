// One step of Adam (Kingma and Ba, 2015) in one launch, with a thread for each pack.
// kernels/cpu/adam/adam.c explains its special cases.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/kernel.cuh"

#include "kernels/shared/adam.h"

template <class R> struct adam_reals ADAM_FIELDS(R);

template <class R> DEVICE R normal_or_zero(R x) {
    return std::abs(x) < (sizeof(R) == sizeof(float) ? R(FLT_MIN) : R(DBL_MIN)) ? 0 : x;
}

RARELY void take_careful_step(const adam_plan &p, elem gradient, elem *weight, elem *mom1,
                              elem *mom2) {
    adam_values after =
        stepped(&p, {.weight = *weight, .gradient = gradient, .mom1 = *mom1, .mom2 = *mom2});
    set_real(weight, 0, after.weight);
    set_real(mom1, 0, after.mom1);
    set_real(mom2, 0, after.mom2);
}

template <class T>
static lops_status refuse_doubtful_steps(lops_env *env, adam_frame<T> frame, adam_plan p) {
    double least = least_sure_moment(&p);
    TRY(refuse_first(env, frame.batch, LOPS_ERROR_VALUE, MOMENT_UNDERFLOW,
                     [=] __device__(int64_t i) {
                         return frame.mom2[i] < least &&
                                is_step_in_doubt(&p, {.weight = element_at(frame.weights, i),
                                                      .gradient = element_at(frame.gradient, i),
                                                      .mom1 = frame.mom1[i],
                                                      .mom2 = frame.mom2[i]});
                     }));
    return await_refusal(env); // the step is mostly in place
}

FLAT_KERNEL(adam) {
    adam_plan p = ADAM_OPTIONS(frame);
    plan_adam(&p, DTYPE_OF<T>);
    if (p.has_tiny_eps)
        TRY(refuse_doubtful_steps(env, frame, p));
    adam_reals<R> r = ADAM_REALS(R, p);
    return each_pack<N>(env, frame.batch, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> weights = load<N>(frame.weights + i, n),
                    gradient = load<N>(frame.gradient + i, n);
        reals<T, N> mom1 = load<N>(frame.mom1 + i, n), mom2 = load<N>(frame.mom2 + i, n);
        FOR_PACK (k) {
            R g = gradient[k] * r.scale, first = mom1[k] * r.beta1 + g * r.rate1,
              second = normal_or_zero(mom2[k] * r.beta2 + g * r.rate2 * g);
            R weight = weights[k] - r.learn_rate * (first / (std::sqrt(second) + r.eps));
            weight -= r.decay * weight;
            if (p.is_plain && first * first + second < R(MOST_MOMENTS(R)) &&
                !(r.has_small_eps && second == 0 && first != 0)) {
                first = normal_or_zero(first);
            } else { // through copies, so that the packs can stay in registers
                R old[] = {weights[k], mom1[k], mom2[k]};
                take_careful_step(p, gradient[k], old, old + 1, old + 2);
                weight = old[0];
                first = old[1];
                second = old[2];
            }
            weights[k] = weight;
            mom1[k] = first;
            mom2[k] = second;
        }
        store(frame.new_weights + i, weights, n);
        store(frame.new_mom1 + i, mom1, n);
        store(frame.new_mom2 + i, mom2, n);
    });
}
