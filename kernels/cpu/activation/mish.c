/* mish(x) = x·tanh(log(1 + eˣ)) (Misra, "Mish: A Self Regularized Non-Monotonic Activation
 * Function", 2019), and its gradient.
 *
 * With e = eˣ and u = e(e + 2), the tanh equals u/(u + 2). That form needs one exponential and
 * no logarithm, and it subtracts nothing, so it stays accurate for very negative x. Where x is
 * too large or too small for the exponential, the result is its limit, x or 0. */
#include "kernels/cpu/kernel.h"

INLINE vec mish_cutoff(double threshold) {
    return splat(BY_PRECISION(mish_cutoff_float, mish_cutoff_double)(threshold));
}

TASK(mish_span, mish_frame) {
    vec cutoff = mish_cutoff(f.threshold);
    FOR_LANES (i, n, end - begin) {
        vec x = stream_in(f.X + begin + i, n);
        ivec is_linear = x >= cutoff;
        vec safe_x = zero_unless(~(is_linear | (x < EXP_LOWEST)), x);
        vec e = exponential(safe_x), u = e * (e + 2);
        stream_out(f.Y + begin + i, pick(is_linear, x, safe_x * u / (u + 2)), n);
    }
}

KERNEL(mish) {
    return env->parallel(env, mish_span, f, f->batch, ELEMENTS_PER_TASK / 2, 0);
}

TASK(mish_backward_span, mish_backward_frame) {
    vec cutoff = mish_cutoff(f.threshold);
    FOR_LANES (i, n, end - begin) {
        vec dy = stream_in(f.dY + begin + i, n), x = stream_in(f.X + begin + i, n);
        ivec is_linear = x >= cutoff, is_curved = ~(is_linear | (x < EXP_LOWEST));
        x = zero_unless(is_curved, x);
        vec e = exponential(x), u = e * (e + 2), r = 1 / (u + 2);
        vec slope = mul_add(4 * x * mul_add(e, e, e), r, u) * r;
        stream_out(f.dX + begin + i, pick(is_linear, dy, dy * zero_unless(is_curved, slope)), n);
    }
}

KERNEL(mish_backward) {
    return env->parallel(env, mish_backward_span, f, f->batch, ELEMENTS_PER_TASK / 2, 0);
}
