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
    cholesky_update_frame op;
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
INLINE void rotate_below(const update_job *f, double *column, double *sides, int64_t j, double sign,
                         const rotation *rotations, const bool downdates) {
    for (int64_t top = (j + 1) / LANES * LANES; top < f->op.n; top += ROTATED_SPAN) {
        wide_vec l[ROTATED_VECTORS];
        UNROLL
        for (int i = 0; i < ROTATED_VECTORS; i++)
            l[i] = sign * WIDE_AT(column + top + i * LANES);
        for (int64_t k = 0; k < f->op.k; k++) {
            rotation r = rotations[k];
            UNROLL
            for (int i = 0; i < ROTATED_VECTORS; i++)
                ROTATE(wide_vec, l[i], WIDE_AT(sides + k * f->stride + top + i * LANES), r,
                       downdates);
        }
        UNROLL
        for (int i = 0; i < ROTATED_VECTORS; i++)
            WIDE_AT(column + top + i * LANES) = l[i];
    }
}

/* Returns whether it went well. The entries above the diagonal become 0. */
static bool update_column(const update_job *f, double *column, double *sides, int64_t j,
                          rotation *rotations) {
    double sign = column[j] < 0 ? -1 : 1, diagonal = sign * column[j];
    for (int64_t k = 0; k < f->op.k; k++)
        rotations[k] = rotation_for(&diagonal, sides[k * f->stride + j], f->op.downdate);
    if (f->op.downdate)
        rotate_below(f, column, sides, j, sign, rotations, true);
    else
        rotate_below(f, column, sides, j, sign, rotations, false);
    memset(column + j / LANES * LANES, 0, j % LANES * sizeof(double));
    column[j] = diagonal;
    return !f->op.downdate || diagonal > 0;
}

/* Returns 0, or the order of the first minor that is not positive. */
static int32_t update_factor(const update_job *f, elem *L, elem *V, elem *M, double *room) {
    int64_t n = f->op.n, k = f->op.k, stride = f->stride;
    double *sides = room + LANES * stride;
    rotation *rotations = (rotation *)(sides + k * stride);
    memset(room, 0, (LANES + k) * stride * sizeof(double));
    FOR_LANES (left, count, k)
        move_columns(sides + left * stride, stride, V + left, n, k, 0, smaller(count, LANES),
                     false);
    for (int64_t left = 0; left < n && !f->env->is_cancelled(f->env); left += LANES) {
        int64_t count = smaller(n - left, LANES);
        if (!f->op.upper)
            move_columns(room, stride, L + left, n, n, left, count, false);
        for (int64_t j = left; j < left + count; j++) {
            double *column = room + (j - left) * stride;
            if (f->op.upper)
                move_row(column + j, L + j * n + j, n - j, false);
            if (!update_column(f, column, sides, j, rotations))
                return (int32_t)j + 1;
            if (f->op.upper)
                move_row(column + j, M + j * n + j, n - j, true);
            zero_elems(f->op.upper ? M + j * n : M + j * n + j + 1, f->op.upper ? j : n - j - 1);
        }
        if (!f->op.upper)
            move_columns(room, stride, M + left, n, n, left, count, true);
    }
    return 0;
}

TASK(update_factors, update_job) {
    for (int64_t i = begin, n = f.op.n; i < end; i++)
        f.failures[i] =
            update_factor(&f, (elem *)f.op.L + i * n * n, (elem *)f.op.V + i * n * f.op.k,
                          f.op.M + i * n * n, workspace);
}

KERNEL(cholesky_update) {
    update_job job = {.op = *f,
                      .stride = (vectors_in(f->n + ROTATED_SPAN) | 1) * LANES,
                      .failures = env->scratch(env, f->batch, sizeof(int32_t)),
                      .env = env};
    if (!job.failures)
        return LOPS_ERROR_MEMORY;
    TRY(env->parallel(env, update_factors, &job, f->batch, rows_per_task(f->n * (f->n + 64)),
                      (LANES + f->k) * job.stride * sizeof(double) + f->k * sizeof(rotation)));
    for (int64_t i = 0; i < f->batch; i++)
        if (job.failures[i])
            return env->fail(env, LOPS_ERROR_LINALG, BAD_DOWNDATE, i, (int64_t)job.failures[i] - 1);
    return LOPS_OK;
}
