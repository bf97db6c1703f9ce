#include "kernels/cpu/kernel.h"

/* ---- relu ---- */

LOPS_FRAME(
    relu_frame, struct {
        const elem *X;
        elem *Y;
        int64_t batch;
    });

TASK(relu_span, relu_frame) {
    FOR_LANES (i, n, end - begin) {
        vec x = stream_in(f.X + begin + i, n);
        stream_out(f.Y + begin + i, zero_unless(~(x <= 0), x), n);
    }
}

KERNEL(relu, relu_frame) {
    return env->parallel(env, relu_span, f, f->batch, ELEMENTS_PER_TASK, 0);
}

LOPS_FRAME(
    relu_backward_frame, struct {
        const elem *dY, *Y;
        elem *dX;
        int64_t batch;
    });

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

/* From here on mish is x to double precision, and soon u would overflow. */
#define MISH_IS_LINEAR 22

/* The least x that passes through unchanged. */
INLINE vec mish_cutoff(double threshold) {
    real cutoff = (real)(threshold < MISH_IS_LINEAR ? threshold : MISH_IS_LINEAR);
    return splat(cutoff < threshold ? BY_PRECISION(nextafterf, nextafter)(cutoff, INFINITY)
                                    : cutoff);
}

LOPS_FRAME(
    mish_frame, struct {
        const elem *X;
        elem *Y;
        double threshold;
        int64_t batch;
    });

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

LOPS_FRAME(
    mish_backward_frame, struct {
        const elem *dY, *X;
        elem *dX;
        double threshold;
        int64_t batch;
    });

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
