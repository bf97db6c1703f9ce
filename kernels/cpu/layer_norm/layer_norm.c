/* Layer normalization (Ba, Kiros and Hinton, "Layer Normalization", 2016) and its gradients.
 * Each row is read from memory once. The backward pass recomputes the mean and variance, which
 * costs less than storing them. */
#include "kernels/cpu/layer_norm/normalize.h"

/* The rows are taken a few at a time, so that the latencies of their statistics overlap. */
enum { MOST_NORM_ROWS = 4 };

INLINE int64_t norm_rows_at_once(int64_t width) {
    return smaller(rows_per_task(8 * width), MOST_NORM_ROWS);
}

INLINE void find_statistics(row_statistics *all, const elem *X, int64_t n_rows, int64_t width,
                            double eps) {
    for (int64_t row = 0; row < n_rows; row++)
        all[row] = statistics_of(X + row * width, true, width, eps);
}

/* Meanwhile the next few rows come from memory. */
INLINE vec load_standardized(const elem *x, int64_t n, row_statistics s, int64_t elements_ahead) {
    __builtin_prefetch((const void *)((uintptr_t)x + elements_ahead * sizeof(elem)));
    return standardized(load(x, n), s);
}

TASK(normalize_rows, layer_norm_frame) {
    int64_t width = job.width, n_at_once = norm_rows_at_once(width);
    row_statistics all[MOST_NORM_ROWS];
    for (int64_t row = begin, i = 0; row < end; row++, i = i + 1 < n_at_once ? i + 1 : 0) {
        const elem *x = job.X + row * width;
        if (i == 0)
            find_statistics(all, x, smaller(n_at_once, end - row), width, job.eps);
        row_statistics s = all[i];
        FOR_LANES (column, n, width) {
            vec standard = load_standardized(x + column, n, s, n_at_once * width);
            stream_out(job.Y + row * width + column,
                       scale_and_shift(standard, job.gain + column, job.shift + column, n), n);
        }
        if (!IS_SAFE_INVERSE_STD(real, s.inverse_std[0], job.eps))
            redo_layer_norm(job, row);
    }
}

KERNEL(layer_norm) {
    return PARALLEL(env, normalize_rows, frame, frame->batch, rows_per_task(frame->width), 0);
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
    int64_t width = job.frame.width, n_at_once = norm_rows_at_once(width);
    row_statistics all[MOST_NORM_ROWS];
    vec *standard = workspace, *d = standard + vectors_in(width),
        *sums = cleared_norm_sums(job.norm, begin);
    for (int64_t row = begin, i = 0; row < end; row++, i = i + 1 < n_at_once ? i + 1 : 0) {
        const elem *x = job.frame.X + row * width, *dy = job.frame.dY + row * width;
        if (i == 0)
            find_statistics(all, x, smaller(n_at_once, end - row), width, job.frame.eps);
        row_statistics s = all[i];
        vec inverse_std = s.inverse_std;
        FOR_LANES (column, n, width) {
            standard[column / LANES] =
                first_lanes(load_standardized(x + column, n, s, n_at_once * width), n);
            d[column / LANES] = stream_in(dy + column, n);
        }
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
