/* One step of Adam (Kingma and Ba, "Adam: A Method for Stochastic Optimization", 2015), with the
 * decoupled weight decay of Loshchilov and Hutter (2019). The step is bound by memory, so both
 * moments and the weights are updated in one pass. */
#include "kernels/cpu/kernel.h"

#include "kernels/shared/adam.h"

#include <stdatomic.h>

typedef struct {
    adam_frame op;
    adam_plan plan;
    atomic_bool *is_lost;
} adam_job;

typedef struct {
    vec weights, gradient, mom1, mom2;
} adam_vectors;

INLINE adam_vectors read_adam(const adam_frame *f, bool wide_state, int64_t at, int64_t n) {
    return (adam_vectors){stream_in(f->weights + at, n), stream_in(f->gradient + at, n),
                          load_state(f->mom1, wide_state, at, n),
                          load_state(f->mom2, wide_state, at, n)};
}

INLINE adam_values lane_of(adam_vectors v, int lane) {
    return (adam_values){v.weights[lane], v.gradient[lane], v.mom1[lane], v.mom2[lane]};
}

/* The moments of a rare word's row decay until they are subnormal, and then arithmetic is slow. */
INLINE vec normal_or_zero(vec v) {
    return zero_unless(~(magnitude(v) < BY_PRECISION(FLT_MIN, DBL_MIN)), v);
}

/* Stops before a vector that it cannot be sure of, and returns its place. */
INLINE int64_t take_plain_steps(const adam_job *job, int64_t at, int64_t end,
                                const bool wide_state) {
    const adam_frame f = job->op;
    vec least_mom2 = splat((real)job->plan.least_mom2);
    for (int64_t n = end - at; n > 0; at += LANES, n -= LANES) {
        adam_vectors old = read_adam(&f, wide_state, at, n);
        vec g = old.gradient * (real)f.gradient_scale;
        vec mom1 = mul_add(old.mom1, splat((real)f.beta1), g * (real)(1 - f.beta1));
        vec mom2 = mul_add(old.mom2, splat((real)f.beta2), g * (real)(1 - f.beta2) * g);
        mom2 = normal_or_zero(mom2);
        vec step = mom1 / (square_root(mom2) + (real)f.eps);
        vec weights = mul_add(step, splat((real)-f.learn_rate), old.weights);
        weights = mul_add(weights, splat((real)-f.weight_decay), weights);
        if (any_lane(not_finite(weights + mom2) | ((mom2 < least_mom2) & (mom1 != 0))))
            break;
        mom1 = normal_or_zero(mom1);
        /* A gradient must leave some trace, or the next step could not tell that mom2 lost it. */
        if (KERNEL_DTYPE == LOPS_FLOAT16 && !wide_state)
            mom1 = pick((magnitude(mom1) < 0x1p-24f) & (g != 0) & (mom1 != 0),
                        pick(mom1 < 0, splat(-0x1p-24f), splat(0x1p-24f)), mom1);
        store(f.new_weights + at, weights, n);
        store_state(f.new_mom1, wide_state, at, mom1, n);
        store_state(f.new_mom2, wide_state, at, mom2, n);
    }
    return at;
}

RARELY void take_careful_steps(const adam_job *job, int64_t at, int64_t n) {
    const adam_frame *f = &job->op;
    adam_vectors v = read_adam(f, f->wide_state, at, n);
    for (int lane = 0; lane < smaller(n, LANES); lane++) {
        adam_values after = stepped(&job->plan, lane_of(v, lane));
        v.weights[lane] = (real)after.weight;
        v.mom1[lane] = (real)after.mom1;
        v.mom2[lane] = (real)after.mom2;
    }
    store(f->new_weights + at, v.weights, n);
    store_state(f->new_mom1, f->wide_state, at, v.mom1, n);
    store_state(f->new_mom2, f->wide_state, at, v.mom2, n);
}

TASK(adam_span, adam_job) {
    for (int64_t at = begin; at < end; at += LANES) {
        if (f.plan.is_plain)
            at = !ELEM_IS_REAL && f.op.wide_state ? take_plain_steps(&f, at, end, true)
                                                  : take_plain_steps(&f, at, end, false);
        if (at < end)
            take_careful_steps(&f, at, end - at);
    }
}

TASK(find_lost_moments, adam_job) {
    real least = (real)least_sure_moment(&f.plan);
    FOR_LANES (i, n, end - begin) {
        vec mom2 = load_state(f.op.mom2, f.op.wide_state, begin + i, n);
        ivec is_suspect = (mom2 < least) | (mom2 == INFINITY);
        if (!any_lane(is_suspect))
            continue;
        adam_vectors v = read_adam(&f.op, f.op.wide_state, begin + i, n);
        FOR_SET_LANES (lane, is_suspect & ((v.mom1 != 0) | (mom2 == INFINITY)))
            if (is_moment_lost(&f.plan, lane_of(v, (int)lane)))
                *f.is_lost = true;
    }
}

KERNEL(adam) {
    atomic_bool is_lost = false;
    adam_job job = {*f, ADAM_OPTIONS(*f), &is_lost};
    plan_adam(&job.plan, KERNEL_DTYPE, f->wide_state);
    if (job.plan.may_lose_moments) /* first, so that an error leaves the inputs as they were */
        TRY(env->parallel(env, find_lost_moments, &job, f->batch, 2 * ELEMENTS_PER_TASK, 0));
    if (is_lost)
        return env->fail(env, LOPS_ERROR_VALUE, LOST_MOMENT);
    return env->parallel(env, adam_span, &job, f->batch, ELEMENTS_PER_TASK / 2, 0);
}
