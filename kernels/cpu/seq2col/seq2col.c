/* seq2col puts each row beside its neighbours, so that a convolution over a sequence becomes a
 * matrix product. It is the one-dimensional form of im2col (Chellapilla, Puri and Simard, 2006). */
#include "kernels/cpu/reduce/row_sum.h"
#include "kernels/shared/ragged.h"

/* Neighbouring rows are contiguous, so a window is one copy between two runs of zeros. */
TASK(copy_windows, seq2col_frame) {
    int64_t n_slots = 2 * f.window + 1;
    FOR_SPANS (s, f, begin, end)
        for (int64_t row = s.begin; row < s.end; row++) {
            int64_t before = smaller(row - s.first, f.window),
                    after = smaller(s.limit - 1 - row, f.window);
            elem *y = f.Y + row * n_slots * f.width;
            zero_elems(y, (f.window - before) * f.width);
            copy_elems(y + (f.window - before) * f.width, f.X + (row - before) * f.width,
                       (before + 1 + after) * f.width);
            zero_elems(y + (f.window + 1 + after) * f.width, (f.window - after) * f.width);
        }
}

KERNEL(seq2col) {
    return env->parallel(env, copy_windows, f, f->n_rows,
                         rows_per_task((2 * f->window + 1) * f->width), 0);
}

/* A row's gradient is the sum over its copies. Each later window holds it one slot further left, so
 * the copies lie on a diagonal of dY. */
TASK(fold_windows, seq2col_backward_frame) {
    int64_t width = f.n_columns / (2 * f.window + 1);
    FOR_SPANS (s, f, begin, end)
        for (int64_t row = s.begin; row < s.end; row++) {
            row_list diagonal = {.base = f.dY + (row + f.window) * width,
                                 .indices = NULL,
                                 .stride = f.n_columns - width,
                                 .width = width};
            sum_rows(f.dX + row * width, NULL, diagonal, larger(row - f.window, s.first),
                     smaller(row + f.window + 1, s.limit), workspace);
        }
}

KERNEL(seq2col_backward) {
    return env->parallel(env, fold_windows, f, f->n_rows, rows_per_task(f->n_columns),
                         row_sum_bytes(f->n_columns / (2 * f->window + 1)));
}
