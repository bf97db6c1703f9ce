/* One step of Adam (Kingma and Ba, "Adam: A Method for Stochastic Optimization", 2015), with the
 * decoupled weight decay of Loshchilov and Hutter (2019). The step is bound by memory, so both
 * moments and the weights are updated in one pass. */
#include "kernels/shared/adam.h"
#include "kernels/cpu/kernel.h"

INLINE vec decayed(vec moment, double beta, vec toward) {
    const real negligible = BY_PRECISION(NEGLIGIBLE_FLOAT, NEGLIGIBLE_DOUBLE);
    moment = mul_add(moment, splat((real)beta), toward * (real)(1 - beta));
    return zero_unless(~((moment < negligible) & (moment > -negligible)), moment);
}

TASK(adam_span, adam_frame) {
    FOR_LANES (i, n, end - begin) {
        int64_t at = begin + i;
        vec g = stream_in(f.gradient + at, n) * (real)f.gradient_scale;
        vec mom1 = decayed(stream_in(f.mom1 + at, n), f.beta1, g);
        vec mom2 = decayed(stream_in(f.mom2 + at, n), f.beta2, g * g);
        vec step = mom1 / (square_root(mom2) + (real)f.eps);
        vec weights = mul_add(step, splat((real)-f.learn_rate), stream_in(f.weights + at, n));
        store(f.new_weights + at, mul_add(weights, splat((real)-f.weight_decay), weights), n);
        store(f.new_mom1 + at, mom1, n);
        store(f.new_mom2 + at, mom2, n);
    }
}

KERNEL(adam) {
    return env->parallel(env, adam_span, f, f->batch, ELEMENTS_PER_TASK / 2, 0);
}
