/* seq2col puts each row beside its neighbours, so that a convolution over a sequence becomes a
 * matrix product. It is the one-dimensional form of im2col (Chellapilla, Puri and Simard, 2006). */
#include "kernels/cpu/reduce/row_sum.h"
#include "kernels/shared/ragged.h"

/* Neighbouring rows are contiguous, so a window is one copy between two runs of zeros. */
TASK(copy_windows, seq2col_frame) {
    int64_t n_slots = 2 * job.window + 1;
    FOR_SPANS (s, job, begin, end)
        for (int64_t row = s.begin; row < s.end; row++) {
            int64_t before = smaller(row - s.first, job.window),
                    after = smaller(s.limit - 1 - row, job.window);
            elem *y = job.Y + row * n_slots * job.width;
            zero_elems(y, (job.window - before) * job.width);
            copy_elems(y + (job.window - before) * job.width, job.X + (row - before) * job.width,
                       (before + 1 + after) * job.width);
            zero_elems(y + (job.window + 1 + after) * job.width, (job.window - after) * job.width);
        }
}

KERNEL(seq2col) {
    return PARALLEL(env, copy_windows, frame, frame->n_rows,
                    rows_per_task((2 * frame->window + 1) * frame->width), 0);
}

/* A row's gradient is the sum over its copies. Each later window holds it one slot further left, so
 * the copies lie on a diagonal of dY. */
TASK(fold_windows, seq2col_backward_frame) {
    int64_t width = job.n_columns / (2 * job.window + 1);
    FOR_SPANS (s, job, begin, end)
        for (int64_t row = s.begin; row < s.end; row++) {
            row_list diagonal = {.base = job.dY + (row + job.window) * width,
                                 .stride = job.n_columns - width,
                                 .width = width};
            sum_rows(job.dX + row * width, NULL, diagonal, larger(row - job.window, s.first),
                     smaller(row + job.window + 1, s.limit), workspace);
        }
}

KERNEL(seq2col_backward) {
    return PARALLEL(env, fold_windows, frame, frame->n_rows, rows_per_task(frame->n_columns),
                    row_sum_bytes(frame->n_columns / (2 * frame->window + 1)));
}
