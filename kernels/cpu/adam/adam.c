/* One step of Adam (Kingma and Ba, "Adam: A Method for Stochastic Optimization", 2015), with the
 * decoupled weight decay of Loshchilov and Hutter (2019). The step is bound by memory, so both
 * moments and the weights are updated in one pass. */
#include "kernels/cpu/kernel.h"

#include "kernels/shared/adam.h"

#include <stdatomic.h>

typedef struct {
    adam_frame frame;
    adam_plan plan;
    atomic_bool *is_in_doubt;
} adam_job;

typedef struct ADAM_FIELDS(real) adam_reals;

typedef struct {
    vec weights, gradient, mom1, mom2;
} adam_vectors;

INLINE vec stream_moments_in(const real *from, int64_t n) {
    __builtin_prefetch(ahead_of(from));
    return load_reals(from, n);
}

INLINE adam_vectors read_adam(const adam_frame *frame, int64_t at, int64_t n) {
    return (adam_vectors){.weights = stream_in(frame->weights + at, n),
                          .gradient = stream_in(frame->gradient + at, n),
                          .mom1 = stream_moments_in(frame->mom1 + at, n),
                          .mom2 = stream_moments_in(frame->mom2 + at, n)};
}

INLINE adam_values lane_of(adam_vectors v, int lane) {
    return (adam_values){.weight = v.weights[lane],
                         .gradient = v.gradient[lane],
                         .mom1 = v.mom1[lane],
                         .mom2 = v.mom2[lane]};
}

/* The moments of a rare word's row decay until they are subnormal, and then arithmetic is slow. */
INLINE vec normal_or_zero(vec v) {
    return zero_unless(~(magnitude(v) < LEAST_NORMAL_REAL), v);
}

/* Writes nothing, and returns false, if it cannot be sure of the vector. */
INLINE bool take_plain_step(const adam_frame *frame, const adam_reals *r, int64_t at, int64_t n) {
    adam_vectors old = read_adam(frame, at, n);
    vec g = old.gradient * r->scale;
    vec mom1 = mul_add(old.mom1, splat(r->beta1), g * r->rate1);
    vec mom2 = normal_or_zero(mul_add(old.mom2, splat(r->beta2), g * r->rate2 * g));
    if (!is_all_below(mul_add(mom1, mom1, mom2), (real)MOST_MOMENTS(real)) ||
        (!LIKELY(!r->has_small_eps) && lanes_set((mom2 == 0) & (mom1 != 0))))
        return false;
    vec weights = mul_add(mom1 / (square_root(mom2) + r->eps), splat(-r->learn_rate), old.weights);
    store(frame->new_weights + at, mul_add(weights, splat(-r->decay), weights), n);
    store_reals(frame->new_mom1 + at, normal_or_zero(mom1), n);
    store_reals(frame->new_mom2 + at, mom2, n);
    return true;
}

/* Returns where it had to stop. */
INLINE int64_t take_plain_steps(const adam_job *job, int64_t at, int64_t end) {
    const adam_frame frame = job->frame;
    const adam_reals r = ADAM_REALS(real, job->plan);
    for (; at + LANES <= end; at += LANES)
        if (!take_plain_step(&frame, &r, at, LANES))
            return at;
    return at < end && take_plain_step(&frame, &r, at, end - at) ? end : at;
}

RARELY void take_careful_steps(const adam_job *job, int64_t at, int64_t n) {
    const adam_frame *frame = &job->frame;
    adam_vectors v = read_adam(frame, at, n);
    for (int lane = 0; lane < smaller(n, LANES); lane++) {
        adam_values after = stepped(&job->plan, lane_of(v, lane));
        v.weights[lane] = (real)after.weight;
        v.mom1[lane] = (real)after.mom1;
        v.mom2[lane] = (real)after.mom2;
    }
    store(frame->new_weights + at, v.weights, n);
    store_reals(frame->new_mom1 + at, v.mom1, n);
    store_reals(frame->new_mom2 + at, v.mom2, n);
}

TASK(adam_span, adam_job) {
    for (int64_t at = begin; at < end; at += LANES) {
        if (job.plan.is_plain)
            at = take_plain_steps(&job, at, end);
        if (at < end)
            take_careful_steps(&job, at, end - at);
    }
}

TASK(find_doubtful_steps, adam_job) {
    vec least = splat((real)least_sure_moment(&job.plan));
    FOR_LANES (i, n, end - begin) {
        if (!lanes_below(stream_moments_in(job.frame.mom2 + begin + i, n), least))
            continue;
        adam_vectors v = read_adam(&job.frame, begin + i, n);
        FOR_SET_LANES (lane, (v.mom2 < least) & (v.mom1 != 0))
            if (is_step_in_doubt(&job.plan, lane_of(v, (int)lane)))
                *job.is_in_doubt = true;
    }
}

KERNEL(adam) {
    atomic_bool is_in_doubt = false;
    adam_job job = {.frame = *frame, .plan = ADAM_OPTIONS(*frame), .is_in_doubt = &is_in_doubt};
    plan_adam(&job.plan, KERNEL_DTYPE);
    if (job.plan.has_tiny_eps) /* first, so that an error leaves the inputs as they were */
        TRY(PARALLEL(env, find_doubtful_steps, &job, frame->batch, 2 * ELEMENTS_PER_TASK, 0));
    if (is_in_doubt)
        return env->fail(env, LOPS_ERROR_VALUE, MOMENT_UNDERFLOW);
    return PARALLEL(env, adam_span, &job, frame->batch, ELEMENTS_PER_TASK / 2, 0);
}
