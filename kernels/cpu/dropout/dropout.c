/* Dropout, which is its own gradient. kernels/shared/dropout.h chooses the elements. */
#include "kernels/shared/dropout.h"
#include "kernels/cpu/kernel.h"

TASK(drop_runs, dropout_frame) {
    real scale = (real)(1 / (1 - job.rate));
    uint32_t dropped = dropped_share(job.rate);
    for (int64_t run = begin; run < end; run++) {
        int64_t first = run * ELEMENTS_PER_KEY,
                count = smaller(job.n_rows * job.width - first, ELEMENTS_PER_KEY);
        uint64_t key = key_of_run(job.seed, run);
        real kept[ELEMENTS_PER_KEY];
        for (int32_t i = 0; i < (int32_t)count; i++)
            kept[i] = is_kept(key, i, dropped) ? 1 : 0;
        FOR_LANES (i, n, count) {
            vec y = stream_in(job.X + first + i, n) * scale;
            stream_out(job.Y + first + i, zero_unless(load_reals(kept + i, n) > 0, y), n);
        }
    }
}

KERNEL(dropout) {
    return PARALLEL(env, drop_runs, frame,
                    divide_up(frame->n_rows * frame->width, ELEMENTS_PER_KEY),
                    ELEMENTS_PER_TASK / ELEMENTS_PER_KEY, 0);
}

KERNEL(dropout_backward) {
    return dropout_body(&(dropout_frame){.X = frame->dY,
                                         .rate = frame->rate,
                                         .Y = frame->dX,
                                         .n_rows = frame->n_rows,
                                         .width = frame->width,
                                         .seed = frame->seed},
                        env);
}
