/* Layer normalization (Ba, Kiros and Hinton, "Layer Normalization", 2016) and its gradients.
 * Each row is read from memory once. The backward pass recomputes the mean and variance, which
 * costs less than storing them. */
#include "kernels/cpu/layer_norm/normalize.h"

INLINE void stream_row_in(vec *row, const elem *from, int64_t width) {
    FOR_LANES (column, n, width)
        row[column / LANES] = stream_in(from + column, n);
}

TASK(normalize_rows, layer_norm_frame) {
    vec *standard = workspace;
    for (int64_t row = begin; row < end; row++) {
        stream_row_in(standard, f.X + row * f.width, f.width);
        standardize(standard, f.width, f.eps);
        FOR_LANES (column, n, f.width)
            stream_out(
                f.Y + row * f.width + column,
                scale_and_shift(standard[column / LANES], f.gain + column, f.shift + column, n), n);
    }
}

KERNEL(layer_norm) {
    return env->parallel(env, normalize_rows, f, f->batch, rows_per_task(2 * f->width),
                         vectors_in(f->width) * sizeof(vec));
}

typedef struct {
    layer_norm_backward_frame op;
    norm_gradients norm;
} layer_norm_backward_job;

TASK(normalize_rows_backward, layer_norm_backward_job) {
    int64_t width = f.op.width;
    vec *standard = workspace, *d = standard + vectors_in(width),
        *sums = cleared_norm_sums(f.norm, begin);
    for (int64_t row = begin; row < end; row++) {
        stream_row_in(standard, f.op.X + row * width, width);
        stream_row_in(d, f.op.dY + row * width, width);
        standardize_backward(d, standard, standardize(standard, width, f.op.eps), f.op.gain, width,
                             sums);
        FOR_LANES (column, n, width)
            stream_out(f.op.dX + row * width + column, d[column / LANES], n);
    }
}

KERNEL(layer_norm_backward) {
    layer_norm_backward_job job = {*f, {f->width, .dgain = f->dgain, .dshift = f->dshift}};
    if (!plan_norm_gradients(&job.norm, f->batch, env))
        return LOPS_ERROR_MEMORY;
    TRY(env->parallel(env, normalize_rows_backward, &job, f->batch, job.norm.task_rows,
                      2 * vectors_in(f->width) * sizeof(vec)));
    return finish_norm_gradients(&job.norm, env);
}
