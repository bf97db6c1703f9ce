// One step of Adam (Kingma and Ba, 2015) in one launch, with a thread for each pack.
// kernels/cpu/adam/adam.c explains its special cases.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/kernel.cuh"

#include "kernels/shared/adam.h"

template <class R> DEVICE R normal_or_zero(R x) {
    return std::abs(x) < (sizeof(R) == sizeof(float) ? R(FLT_MIN) : R(DBL_MIN)) ? 0 : x;
}

RARELY void take_careful_step(const adam_plan &p, elem gradient, elem *weight, elem *mom1,
                              elem *mom2) {
    adam_values after = stepped(&p, {*weight, gradient, *mom1, *mom2});
    set_real(weight, 0, after.weight);
    set_real(mom1, 0, after.mom1);
    set_real(mom2, 0, after.mom2);
}

template <class T, class State>
static lops_status refuse_lost_moments(lops_env *env, adam_frame<T> f, adam_plan p) {
    auto *mom1 = static_cast<const State *>(f.mom1), *mom2 = static_cast<const State *>(f.mom2);
    double least = least_sure_moment(&p);
    int32_t *is_lost;
    TRY(allocate(env, &is_lost, 1));
    TRY(clear(env, is_lost, 1));
    TRY(each(env, f.batch, [=] __device__(int64_t i) {
        real_of<T> second = mom2[i];
        if ((second < least || second == INFINITY) &&
            is_moment_lost(&p, {element_at(f.weights, i), element_at(f.gradient, i),
                                element_at(mom1, i), second}))
            *is_lost = 1;
    }));
    return refuse_first_fault(env, is_lost, 1, LOPS_ERROR_VALUE, LOST_MOMENT);
}

template <class T, int N, class State, class R = real_of<T>>
static lops_status take_steps(lops_env *env, adam_frame<T> f) {
    adam_plan p = ADAM_OPTIONS(f);
    plan_adam(&p, DTYPE_OF<T>, f.wide_state);
    if (p.may_lose_moments)
        TRY((refuse_lost_moments<T, State>(env, f, p)));
    R beta1 = f.beta1, beta2 = f.beta2, rate1 = 1 - f.beta1, rate2 = 1 - f.beta2, eps = f.eps;
    R rate = f.learn_rate, scale = f.gradient_scale, decay = f.weight_decay, least = p.least_mom2;
    return each_pack<N>(env, f.batch, [=] __device__(int64_t i, int64_t n) {
        reals<T, N> weights = load<N>(f.weights + i, n), gradient = load<N>(f.gradient + i, n);
        reals<T, N> mom1 = load<N>(static_cast<const State *>(f.mom1) + i, n),
                    mom2 = load<N>(static_cast<const State *>(f.mom2) + i, n);
        FOR_PACK (k) {
            R g = gradient[k] * scale, first = mom1[k] * beta1 + g * rate1,
              second = normal_or_zero(mom2[k] * beta2 + g * rate2 * g);
            R weight = weights[k] - rate * (first / (std::sqrt(second) + eps));
            weight -= decay * weight;
            if (p.is_plain && std::isfinite(weight + second) && !(second < least && first != 0)) {
                first = normal_or_zero(first);
                if (std::is_same_v<State, __half> && g != 0 && first != 0)
                    first = std::copysign(std::fmax(std::abs(first), R(0x1p-24)), first);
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
        store(f.new_weights + i, weights, n);
        store(static_cast<State *>(f.new_mom1) + i, mom1, n);
        store(static_cast<State *>(f.new_mom2) + i, mom2, n);
    });
}

FLAT_KERNEL(adam) {
    return f.wide_state ? take_steps<T, N, R>(env, f) : take_steps<T, N, T>(env, f);
}
