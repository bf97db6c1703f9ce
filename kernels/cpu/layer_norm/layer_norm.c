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
        stream_row_in(standard, job.X + row * job.width, job.width);
        real inverse_std = standardize(standard, job.width, job.eps)[0];
        FOR_LANES (column, n, job.width)
            stream_out(
                job.Y + row * job.width + column,
                scale_and_shift(standard[column / LANES], job.gain + column, job.shift + column, n),
                n);
        if (!IS_SAFE_INVERSE_STD(real, inverse_std, job.eps))
            redo_layer_norm(job, row);
    }
}

KERNEL(layer_norm) {
    return PARALLEL(env, normalize_rows, frame, frame->batch, rows_per_task(2 * frame->width),
                    vectors_in(frame->width) * sizeof(vec));
}

typedef struct {
    layer_norm_backward_frame frame;
    norm_gradients norm;
} layer_norm_backward_job;

/* `sums` is NULL if the row is in them already. */
RARELY void redo_row_backward(layer_norm_backward_frame frame, int64_t row, vec *standard, vec *d,
                              vec *sums) {
    const elem *x = frame.X + row * frame.width;
    row_moments m;
    bool is_finite_row = find_row_moments(&m, x, frame.width, frame.eps);
    if (is_finite_row)
        for (int64_t i = 0; i < frame.width; i++)
            set_real((real *)standard, i, standard_of(&m, element_at(x, i)));
    if (sums)
        standardize_backward(d, standard, splat(NAN), frame.gain, frame.width, sums);
    if (is_finite_row)
        redo_standardize_backward((real *)d, frame.dY + row * frame.width, NULL, frame.gain, x, &m,
                                  m.inverse_std, frame.width);
}

TASK(normalize_rows_backward, layer_norm_backward_job) {
    int64_t width = job.frame.width;
    vec *standard = workspace, *d = standard + vectors_in(width),
        *sums = cleared_norm_sums(job.norm, begin);
    for (int64_t row = begin; row < end; row++) {
        stream_row_in(standard, job.frame.X + row * width, width);
        stream_row_in(d, job.frame.dY + row * width, width);
        vec inverse_std = standardize(standard, width, job.frame.eps);
        if (!IS_SAFE_INVERSE_STD(real, inverse_std[0], job.frame.eps))
            redo_row_backward(job.frame, row, standard, d, sums);
        else if (!standardize_backward(d, standard, inverse_std, job.frame.gain, width, sums))
            redo_row_backward(job.frame, row, standard, d, NULL);
        FOR_LANES (column, n, width)
            stream_out(job.frame.dX + row * width + column, d[column / LANES], n);
    }
}

KERNEL(layer_norm_backward) {
    layer_norm_backward_job job = {
        .frame = *frame,
        .norm = {.width = frame->width, .dgain = frame->dgain, .dshift = frame->dshift}};
    if (!plan_norm_gradients(&job.norm, frame->batch, env))
        return LOPS_ERROR_MEMORY;
    TRY(PARALLEL(env, normalize_rows_backward, &job, frame->batch, job.norm.task_rows,
                 2 * vectors_in(frame->width) * sizeof(vec)));
    return finish_norm_gradients(&job.norm, env);
}
