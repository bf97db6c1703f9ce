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
        real inverse_std = standardize(standard, f.width, f.eps)[0];
        FOR_LANES (column, n, f.width)
            stream_out(
                f.Y + row * f.width + column,
                scale_and_shift(standard[column / LANES], f.gain + column, f.shift + column, n), n);
        if (!IS_SAFE_INVERSE_STD(real, inverse_std, f.eps))
            redo_layer_norm(f, row);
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

/* `sums` is NULL if the row is in them already. */
RARELY void redo_row_backward(layer_norm_backward_frame f, int64_t row, vec *standard, vec *d,
                              vec *sums) {
    const elem *x = f.X + row * f.width;
    row_moments m;
    bool is_finite_row = find_row_moments(&m, x, f.width, f.eps);
    if (is_finite_row)
        for (int64_t i = 0; i < f.width; i++)
            set_real((real *)standard, i, standard_of(&m, element_at(x, i)));
    if (sums)
        standardize_backward(d, standard, splat(NAN), f.gain, f.width, sums);
    if (is_finite_row)
        redo_standardize_backward((real *)d, f.dY + row * f.width, NULL, f.gain, x, &m,
                                  m.inverse_std, f.width);
}

TASK(normalize_rows_backward, layer_norm_backward_job) {
    int64_t width = f.op.width;
    vec *standard = workspace, *d = standard + vectors_in(width),
        *sums = cleared_norm_sums(f.norm, begin);
    for (int64_t row = begin; row < end; row++) {
        stream_row_in(standard, f.op.X + row * width, width);
        stream_row_in(d, f.op.dY + row * width, width);
        vec inverse_std = standardize(standard, width, f.op.eps);
        if (!IS_SAFE_INVERSE_STD(real, inverse_std[0], f.op.eps))
            redo_row_backward(f.op, row, standard, d, sums);
        else if (!standardize_backward(d, standard, inverse_std, f.op.gain, width, sums))
            redo_row_backward(f.op, row, standard, d, NULL);
        FOR_LANES (column, n, width)
            stream_out(f.op.dX + row * width + column, d[column / LANES], n);
    }
}

KERNEL(layer_norm_backward) {
    layer_norm_backward_job job = {
        .op = *f, .norm = {.width = f->width, .dgain = f->dgain, .dshift = f->dshift}};
    if (!plan_norm_gradients(&job.norm, f->batch, env))
        return LOPS_ERROR_MEMORY;
    TRY(env->parallel(env, normalize_rows_backward, &job, f->batch, job.norm.task_rows,
                      2 * vectors_in(f->width) * sizeof(vec)));
    return finish_norm_gradients(&job.norm, env);
}
