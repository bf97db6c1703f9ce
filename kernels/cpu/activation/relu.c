/* relu and its gradient. Both test for x <= 0 and keep every other value, so a NaN passes
 * through. */
#include "kernels/cpu/kernel.h"

TASK(relu_span, relu_frame) {
    FOR_LANES (i, n, end - begin) {
        vec x = stream_in(job.X + begin + i, n);
        stream_out(job.Y + begin + i, zero_unless(~(x <= 0), x), n);
    }
}

KERNEL(relu) {
    return PARALLEL(env, relu_span, frame, frame->batch, ELEMENTS_PER_TASK, 0);
}

TASK(relu_backward_span, relu_backward_frame) {
    FOR_LANES (i, n, end - begin) {
        vec dy = stream_in(job.dY + begin + i, n), y = stream_in(job.Y + begin + i, n);
        stream_out(job.dX + begin + i, zero_unless(~(y <= 0), dy), n);
    }
}

KERNEL(relu_backward) {
    return PARALLEL(env, relu_backward_span, frame, frame->batch, ELEMENTS_PER_TASK, 0);
}
