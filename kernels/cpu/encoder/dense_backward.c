/* The matrix units are so much faster than a sparse product that they can afford to multiply the
 * losing pieces' zeros too. The rows go through in chunks, which bounds the memory. */
#include "kernels/cpu/encoder/dense_backward.h"

#include "kernels/cpu/encoder/windows.h"
#include "kernels/cpu/product/matmul.h"

typedef struct {
    encoder_block_backward_frame frame;
    const real *dmaxima;
    windowing windows;
    int64_t n_units, depth; /* the rows and columns of W as a matrix */
    int64_t top, bottom;    /* the chunk's rows */
    int64_t first, limit;   /* the same with the rows that their windows reach */
    real *dpieces;          /* [first to limit, n_units] */
    real *inputs;           /* [first to limit, depth + 1]: each window, and a 1 for the bias */
    real *dwindows;         /* [first to limit, depth] */
    real *of_chunk;         /* [n_units, depth + 1]: dW and db */
    double *totals;         /* of all the chunks */
} dense_job;

bool suits_dense_backward(const encoder_block_backward_frame *frame) {
    enum { MOST_PIECES = ELEM_IS_BFLOAT16 ? 6 : 3 };
    int64_t n_units = frame->n_out * frame->n_pieces,
            depth = (2 * frame->window + 1) * frame->width;
    if (frame->n_pieces > MOST_PIECES ||
        !repays_splitting(smaller(frame->n_rows, n_units), depth, n_units))
        return false;
    /* A loser's 0 must not meet an infinity. */
    return all_finite(frame->W, n_units * depth) &&
           all_finite(frame->X, frame->n_rows * frame->width);
}

TASK(spread_rows, dense_job) {
    const encoder_block_backward_frame *frame = &job.frame;
    int64_t width = frame->width, n_out = frame->n_out;
    FOR_SPANS (s, job.windows, job.first + begin, job.first + end)
        for (int64_t row = s.begin; row < s.end; row++) {
            real *dpieces = job.dpieces + (row - job.first) * job.n_units,
                 *input = job.inputs + (row - job.first) * (job.depth + 1);
            memset(dpieces, 0, job.n_units * sizeof(real));
            for (int64_t i = 0; i < n_out; i++)
                dpieces[i * frame->n_pieces + frame->which[row * n_out + i]] =
                    job.dmaxima[row * n_out + i];
            for (int64_t at = row - frame->window; at <= row + frame->window; at++, input += width)
                if (at >= s.first && at < s.limit)
                    widen_elems(input, frame->X + at * width, width);
                else
                    memset(input, 0, width * sizeof(real));
            *input = 1;
        }
}

/* A row's gradient is the sum over the windows that hold it. */
TASK(add_up_windows, dense_job) {
    const encoder_block_backward_frame *frame = &job.frame;
    int64_t width = frame->width, reach = frame->window;
    FOR_SPANS (s, job.windows, job.top + begin, job.top + end)
        for (int64_t row = s.begin; row < s.end; row++)
            FOR_LANES (column, n, width) {
                vec dx = splat(0);
                for (int64_t at = larger(row - reach, s.first);
                     at < smaller(row + reach + 1, s.limit); at++)
                    dx += load_reals(job.dwindows + (at - job.first) * job.depth +
                                         (row - at + reach) * width + column,
                                     n);
                int64_t place = row * width + column;
                store(frame->dX + place, frame->residual ? dx + load(frame->dY + place, n) : dx, n);
            }
}

TASK(add_chunk, dense_job) {
    int64_t size = job.depth + 1;
    for (int64_t unit = begin; unit < end; unit++) {
        real *sums = job.of_chunk + unit * size;
        double *totals = job.totals + unit * size;
        for (int64_t k = 0; k < size; k++)
            sums[k] = (real)(totals[k] = (job.top ? totals[k] : 0) + sums[k]);
        if (job.bottom == job.frame.n_rows) {
            round_reals(job.frame.dW + unit * job.depth, sums, job.depth);
            round_reals(job.frame.db + unit, sums + job.depth, 1);
        }
    }
}

static lops_status take_chunk(const dense_job *job, const real *W, lops_env *env) {
    int64_t n_reached = job->limit - job->first, skipped = job->top - job->first,
            n_rows = job->bottom - job->top, grain = rows_per_task(job->depth);
    TRY(PARALLEL(env, spread_rows, job, n_reached, grain, 0));
    TRY(multiply_reals((blas_product){.A = job->dpieces,
                                      .B = W,
                                      .C = job->dwindows,
                                      .m = n_reached,
                                      .n = job->depth,
                                      .k = job->n_units},
                       ELEM_PARTS, env));
    TRY(PARALLEL(env, add_up_windows, job, n_rows, grain, 0));
    TRY(multiply_reals((blas_product){.A = job->dpieces + skipped * job->n_units,
                                      .B = job->inputs + skipped * (job->depth + 1),
                                      .C = job->of_chunk,
                                      .trans_a = true,
                                      .m = job->n_units,
                                      .n = job->depth + 1,
                                      .k = n_rows},
                       ELEM_PARTS, env));
    return PARALLEL(env, add_chunk, job, job->n_units, grain, 0);
}

lops_status find_dense_gradients(const encoder_block_backward_frame *frame, const real *dmaxima,
                                 lops_env *env) {
    enum { MOST_CHUNK_ROWS = 1000 }; /* which BLAS's tiling takes without memory of its own */
    dense_job job = {.frame = *frame,
                     .dmaxima = dmaxima,
                     .windows = WINDOWS_OF(*frame),
                     .n_units = frame->n_out * frame->n_pieces,
                     .depth = (2 * frame->window + 1) * frame->width};
    int64_t chunk_rows = even_part(frame->n_rows, MOST_CHUNK_ROWS, 1),
            most = smaller(chunk_rows + 2 * frame->window, frame->n_rows),
            n_sums = job.n_units * (job.depth + 1);
    const real *W = as_reals(frame->W, job.n_units * job.depth, env);
    job.totals = env->scratch(env, n_sums, sizeof(double));
    job.of_chunk =
        env->scratch(env, n_sums + most * (job.n_units + 2 * job.depth + 1), sizeof(real));
    if (!W || !job.totals || !job.of_chunk)
        return LOPS_ERROR_MEMORY;
    job.dpieces = job.of_chunk + n_sums;
    job.dwindows = job.dpieces + most * job.n_units;
    job.inputs = job.dwindows + most * job.depth;
    for (; job.top < frame->n_rows; job.top = job.bottom) {
        job.bottom = smaller(job.top + chunk_rows, frame->n_rows);
        job.first = larger(job.top - frame->window, 0);
        job.limit = smaller(job.bottom + frame->window, frame->n_rows);
        TRY(take_chunk(&job, W, env));
    }
    return LOPS_OK;
}
