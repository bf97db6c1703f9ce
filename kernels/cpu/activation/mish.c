/* mish(x) = x·tanh(log(1 + eˣ)) (Misra, "Mish: A Self Regularized Non-Monotonic Activation
 * Function", 2019), and its gradient.
 *
 * With e = eˣ and u = e(e + 2), the tanh equals u/(u + 2). That form needs one exponential and
 * no logarithm, and it subtracts nothing, so it stays accurate for very negative x. Where x is
 * too large for the exponential, the result is x. Where it is too small, the tanh equals eˣ, and is
 * applied as four factors, since the result may still be a normal number. */
#include "kernels/cpu/kernel.h"

INLINE vec mish_cutoff(double threshold) {
    return splat(BY_PRECISION(mish_cutoff_float, mish_cutoff_double)(threshold));
}

/* a·b·eˣ in the lanes where x is below EXP_LOWEST. `b` is about x. */
INLINE vec times_tiny_exponential(vec a, vec b, vec x) {
    ivec counts = (x < EXP_LOWEST) & (x > EXP_VANISHES(EXP_LOWEST));
    vec root = zero_unless(counts, exponential(zero_unless(counts, x) / 4));
    return a * root * (zero_unless(counts, b) * root) * root * root;
}

INLINE bool has_tiny(vec x) {
    return !LIKELY(lanes_below(x, splat(EXP_LOWEST)) == 0);
}

/* The formula runs on every lane, and is replaced in those where it does not hold. */
TASK(mish_span, mish_frame) {
    vec cutoff = mish_cutoff(job.threshold);
    FOR_LANES (i, n, end - begin) {
        vec x = stream_in(job.X + begin + i, n);
        vec e = exponential(x), u = e * (e + 2);
        vec y = x * u / (u + 2);
        if (has_tiny(x))
            y = pick(x < EXP_LOWEST, times_tiny_exponential(splat(1), x, x), y);
        stream_out(job.Y + begin + i, pick(x >= cutoff, x, y), n);
    }
}

KERNEL(mish) {
    return PARALLEL(env, mish_span, frame, frame->batch, ELEMENTS_PER_TASK / 2, 0);
}

TASK(mish_backward_span, mish_backward_frame) {
    vec cutoff = mish_cutoff(job.threshold);
    FOR_LANES (i, n, end - begin) {
        vec dy = stream_in(job.dY + begin + i, n), x = stream_in(job.X + begin + i, n);
        vec e = exponential(x), u = e * (e + 2), r = 1 / (u + 2);
        vec dx = dy * (mul_add(4 * x * mul_add(e, e, e), r, u) * r);
        if (has_tiny(x))
            dx = pick(x < EXP_LOWEST, times_tiny_exponential(dy, 1 + x, x), dx);
        stream_out(job.dX + begin + i, pick(x >= cutoff, dy, dx), n);
    }
}

KERNEL(mish_backward) {
    return PARALLEL(env, mish_backward_span, frame, frame->batch, ELEMENTS_PER_TASK / 2, 0);
}
