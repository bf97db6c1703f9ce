#include "kernels/cpu/kernel.h"

/* ---- relu ---- */

TASK(relu_span, relu_frame) {
    FOR_LANES (i, n, end - begin) {
        vec x = stream_in(f.X + begin + i, n);
        stream_out(f.Y + begin + i, zero_unless(~(x <= 0), x), n);
    }
}

KERNEL(relu, relu_frame) {
    return env->parallel(env, relu_span, f, f->batch, ELEMENTS_PER_TASK, 0);
}

TASK(relu_backward_span, relu_backward_frame) {
    FOR_LANES (i, n, end - begin) {
        vec dy = stream_in(f.dY + begin + i, n), y = stream_in(f.Y + begin + i, n);
        stream_out(f.dX + begin + i, zero_unless(~(y <= 0), dy), n);
    }
}

KERNEL(relu_backward, relu_backward_frame) {
    return env->parallel(env, relu_backward_span, f, f->batch, ELEMENTS_PER_TASK, 0);
}

/* ---- mish ----
 * With e = eˣ and u = e(e + 2), tanh(log(1 + e)) = u/(u + 2): one exponential, and nothing
 * cancels. Lanes whose x is too large or too small for it are replaced by their limits. */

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

KERNEL(mish, mish_frame) {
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

KERNEL(mish_backward, mish_backward_frame) {
    return env->parallel(env, mish_backward_span, f, f->batch, ELEMENTS_PER_TASK / 2, 0);
}
