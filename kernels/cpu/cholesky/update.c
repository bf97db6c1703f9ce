/* cholesky_update, by the rotations of kernels/shared/cholesky_update.h.
 *
 * Columns of L and of V are copied out so that they run along memory. A column of L is done after
 * its own step, so only a few are out at a time. */
#include "kernels/cpu/kernel.h"
#include "kernels/shared/cholesky_update.h"

typedef double wide_vec __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));
#define WIDE_AT(place) (*(wide_vec *)(place))

enum { ROTATED_VECTORS = sizeof(real) / 2, ROTATED_SPAN = ROTATED_VECTORS * LANES };

typedef struct {
    cholesky_update_frame frame;
    int64_t stride; /* between the copied columns, which have room for a span past their end */
    int32_t *failures;
    lops_env *env;
} update_job;

/* Between up to LANES columns of a matrix, from the row `top` down, and their copies. */
INLINE void move_columns(double *copies, int64_t stride, elem *from, int64_t n_rows, int64_t width,
                         int64_t top, int64_t count, const bool moves_back) {
    for (; top < n_rows; top += LANES) {
        vec block[LANES];
        UNROLL
        for (int r = 0; r < LANES; r++)
            block[r] = moves_back ? __builtin_convertvector(
                                        WIDE_AT(copies + smaller(r, count - 1) * stride + top), vec)
                                  : load(from + smaller(top + r, n_rows - 1) * width, count);
        transpose(block);
        UNROLL
        for (int r = 0; r < LANES; r++)
            if (moves_back && top + r < n_rows)
                store(from + (top + r) * width, block[r], count);
            else if (!moves_back && r < count)
                WIDE_AT(copies + r * stride + top) = __builtin_convertvector(block[r], wide_vec);
    }
}

/* Between a row of an upper triangle and its copy. */
INLINE void move_row(double *copy, elem *row, int64_t count, const bool moves_back) {
    FOR_LANES (i, n, count)
        if (moves_back)
            store(row + i, __builtin_convertvector(WIDE_AT(copy + i), vec), n);
        else
            WIDE_AT(copy + i) = __builtin_convertvector(load(row + i, n), wide_vec);
}

/* Several vectors go side by side, since each rotation waits for the one before. */
INLINE void rotate_below(const update_job *job, double *column, double *sides, int64_t j,
                         double sign, const rotation *rotations, const bool downdates) {
    for (int64_t top = (j + 1) / LANES * LANES; top < job->frame.n; top += ROTATED_SPAN) {
        wide_vec l[ROTATED_VECTORS];
        UNROLL
        for (int i = 0; i < ROTATED_VECTORS; i++)
            l[i] = sign * WIDE_AT(column + top + i * LANES);
        for (int64_t k = 0; k < job->frame.k; k++) {
            rotation r = rotations[k];
            UNROLL
            for (int i = 0; i < ROTATED_VECTORS; i++)
                ROTATE(wide_vec, l[i], WIDE_AT(sides + k * job->stride + top + i * LANES), r,
                       downdates);
        }
        UNROLL
        for (int i = 0; i < ROTATED_VECTORS; i++)
            WIDE_AT(column + top + i * LANES) = l[i];
    }
}

/* Returns whether it went well. The entries above the diagonal become 0. */
static bool update_column(const update_job *job, double *column, double *sides, int64_t j,
                          rotation *rotations) {
    double sign = column[j] < 0 ? -1 : 1, diagonal = sign * column[j];
    for (int64_t k = 0; k < job->frame.k; k++)
        rotations[k] = rotation_for(&diagonal, sides[k * job->stride + j], job->frame.downdate);
    if (job->frame.downdate)
        rotate_below(job, column, sides, j, sign, rotations, true);
    else
        rotate_below(job, column, sides, j, sign, rotations, false);
    memset(column + j / LANES * LANES, 0, j % LANES * sizeof(double));
    column[j] = diagonal;
    return !job->frame.downdate || diagonal > 0;
}

/* Returns 0, or the order of the first minor that is not positive. */
static int32_t update_factor(const update_job *job, elem *L, elem *V, elem *M, double *room) {
    int64_t n = job->frame.n, k = job->frame.k, stride = job->stride;
    double *sides = room + LANES * stride;
    rotation *rotations = (rotation *)(sides + k * stride);
    memset(room, 0, (LANES + k) * stride * sizeof(double));
    FOR_LANES (left, count, k)
        move_columns(sides + left * stride, stride, V + left, n, k, 0, smaller(count, LANES),
                     false);
    for (int64_t left = 0; left < n && !job->env->is_cancelled(job->env); left += LANES) {
        int64_t count = smaller(n - left, LANES);
        if (!job->frame.upper)
            move_columns(room, stride, L + left, n, n, left, count, false);
        for (int64_t j = left; j < left + count; j++) {
            double *column = room + (j - left) * stride;
            if (job->frame.upper)
                move_row(column + j, L + j * n + j, n - j, false);
            if (!update_column(job, column, sides, j, rotations))
                return (int32_t)j + 1;
            if (job->frame.upper)
                move_row(column + j, M + j * n + j, n - j, true);
            zero_elems(job->frame.upper ? M + j * n : M + j * n + j + 1,
                       job->frame.upper ? j : n - j - 1);
        }
        if (!job->frame.upper)
            move_columns(room, stride, M + left, n, n, left, count, true);
    }
    return 0;
}

TASK(update_factors, update_job) {
    for (int64_t i = begin, n = job.frame.n; i < end; i++)
        job.failures[i] = update_factor(&job, (elem *)job.frame.L + i * n * n,
                                        (elem *)job.frame.V + i * n * job.frame.k,
                                        job.frame.M + i * n * n, workspace);
}

KERNEL(cholesky_update) {
    update_job job = {.frame = *frame,
                      .stride = (vectors_in(frame->n + ROTATED_SPAN) | 1) * LANES,
                      .failures = env->scratch(env, frame->batch, sizeof(int32_t)),
                      .env = env};
    if (!job.failures)
        return LOPS_ERROR_MEMORY;
    TRY(PARALLEL(env, update_factors, &job, frame->batch, rows_per_task(frame->n * (frame->n + 64)),
                 (LANES + frame->k) * job.stride * sizeof(double) + frame->k * sizeof(rotation)));
    for (int64_t i = 0; i < frame->batch; i++)
        if (job.failures[i])
            return env->fail(env, LOPS_ERROR_LINALG, BAD_DOWNDATE, i, (int64_t)job.failures[i] - 1);
    return LOPS_OK;
}
