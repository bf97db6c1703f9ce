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

typedef struct ADAM_FIELDS(real) adam_reals;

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

/* Writes nothing, and returns false, if it cannot be sure of the vector. */
INLINE bool take_plain_step(const adam_frame *f, const adam_reals *r, int64_t at, int64_t n,
                            const bool wide_state) {
    adam_vectors old = read_adam(f, wide_state, at, n);
    vec g = old.gradient * r->scale;
    vec mom1 = mul_add(old.mom1, splat(r->beta1), g * r->rate1);
    vec mom2 = normal_or_zero(mul_add(old.mom2, splat(r->beta2), g * r->rate2 * g));
    if (!is_all_below(mul_add(mom1, mom1, mom2), (real)MOST_MOMENTS(real)) ||
        (!LIKELY(!r->has_small_eps) && lanes_set((mom2 == 0) & (mom1 != 0))))
        return false;
    vec weights = mul_add(mom1 / (square_root(mom2) + r->eps), splat(-r->learn_rate), old.weights);
    mom1 = normal_or_zero(mom1);
    /* The trace of a gradient, as in `stepped`. */
    if (ELEM_IS_FLOAT16 && !wide_state && lanes_below(magnitude(mom1), splat(0x1p-24f)))
        mom1 = pick((magnitude(mom1) < 0x1p-24f) & (g != 0) & (mom1 != 0),
                    pick(mom1 < 0, splat(-0x1p-24f), splat(0x1p-24f)), mom1);
    store(f->new_weights + at, mul_add(weights, splat(-r->decay), weights), n);
    store_state(f->new_mom1, wide_state, at, mom1, n);
    store_state(f->new_mom2, wide_state, at, mom2, n);
    return true;
}

/* Returns where it had to stop. */
INLINE int64_t take_plain_steps(const adam_job *job, int64_t at, int64_t end,
                                const bool wide_state) {
    const adam_frame f = job->op;
    const adam_reals r = ADAM_REALS(real, job->plan);
    for (; at + LANES <= end; at += LANES)
        if (!take_plain_step(&f, &r, at, LANES, wide_state))
            return at;
    return at < end && take_plain_step(&f, &r, at, end - at, wide_state) ? end : at;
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

/* From least_sure_moment up, and finite. It goes by their bits, which is several times faster than
 * widening them. */
INLINE bool are_sure_halves(const uint16_t *bits, int64_t count) {
    enum { LEAST = 16, INFINITE = ELEM_IS_FLOAT16 ? 0x7C00 : 0x7F80 };
    uint16_t most = 0;
    for (int64_t i = 0; i < count; i++)
        most = (uint16_t)(bits[i] - LEAST) > most ? (uint16_t)(bits[i] - LEAST) : most;
    return most < INFINITE - LEAST;
}

TASK(find_lost_moments, adam_job) {
    if (!ELEM_IS_REAL && !f.op.wide_state &&
        are_sure_halves((const uint16_t *)f.op.mom2 + begin, end - begin))
        return;
    real least = (real)least_sure_moment(&f.plan);
    FOR_LANES (i, n, end - begin) {
        vec mom2 = load_state(f.op.mom2, !ELEM_IS_REAL && f.op.wide_state, begin + i, n);
        if (!lanes_below(mom2, splat(least)) && is_all_below(mom2, INFINITY))
            continue;
        adam_vectors v = read_adam(&f.op, f.op.wide_state, begin + i, n);
        FOR_SET_LANES (lane, ((mom2 < least) & (v.mom1 != 0)) | (mom2 == INFINITY))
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
