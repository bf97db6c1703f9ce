/* The steps of the Cholesky recipes on the CPU, in the arithmetic type.
 * kernels/shared/cholesky_recipes.h says what each does. A matrix is in one of two forms.
 *
 * Small matrices are interleaved, "in lanes": an entry is a vector that holds the same entry of
 * LANES matrices, so even a 2×2 factorization is all vector code. This is the compact layout of
 * Kim et al., "Designing Vector-Friendly Compact BLAS and LAPACK Kernels" (2017).
 *
 * A large matrix is stored plainly and cut in halves recursively, which turns most of the work
 * into products for OpenBLAS or the matrix units (Gustavson, "Recursion leads to automatic variable
 * blocking for dense linear-algebra algorithms", 1997). */
#ifndef CPU_CHOLESKY_STEPS_H
#define CPU_CHOLESKY_STEPS_H

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/product/openblas.h"
#include "kernels/shared/cholesky.h"

/* The most rows of matrices in lanes, and of a plain one in the solves that need no products: row
 * by row, and of one column. */
enum { MOST_IN_LANES = 96, ROW_LEAF = 4, COLUMN_LEAF = 2048 };

typedef struct {
    bool in_lanes;
    const openblas *blas;
    lops_env *env;
    lops_env *threads; /* the env again, or NULL to use this thread alone: the bits are the same */
    int32_t failures[VECTOR_BYTES / sizeof(float)]; /* of each lane's matrix */

    int64_t first, n_matrices; /* of the batch */
    int64_t left, width;       /* of a stripe of the right-hand sides; 0 if they are not cut */
    char *room;

    /* For products on the matrix units. Each part of a step gets such a room as its workspace. */
    void *splitting_room;
    int64_t splitting_bytes;
    bool *lacks_memory; /* for the threads' rooms */
} linalg_context;

INLINE int64_t lanes_of(const linalg_context *ctx) {
    return ctx->in_lanes ? LANES : 1;
}

/* Then the long steps skip their work. Interleaved matrices have none. */
INLINE bool is_stopped(const linalg_context *ctx) {
    return !ctx->in_lanes && ctx->env->is_cancelled(ctx->env);
}

/* Runs the parts that env->parallel would. */
static inline void run_parts(const linalg_context *ctx, lops_task *task, const void *job,
                             int64_t n_items, int64_t grain) {
    /* After a cancel, the runtime fails the call. */
    if (ctx->threads && ctx->threads->parallel(ctx->threads, task, job, n_items, grain,
                                               ctx->splitting_bytes) == LOPS_ERROR_MEMORY)
        *ctx->lacks_memory = true;
    for (int64_t begin = 0; !ctx->threads && begin < n_items; begin += grain)
        task(job, begin, smaller(begin + grain, n_items), ctx->splitting_room);
}

/* The context for one thread's part of a step, whose task adds the splitting room. */
INLINE linalg_context single_threaded(const linalg_context *ctx) {
    return (linalg_context){.in_lanes = ctx->in_lanes,
                            .blas = ctx->blas,
                            .env = ctx->env,
                            .splitting_bytes = ctx->splitting_bytes};
}

/* elementwise.c */
void fill(linalg_context *ctx, matrix m, double value) IN_REALS(fill);
void fill_if_failed(linalg_context *ctx, matrix m, double value) IN_REALS(fill_if_failed);
void assign(linalg_context *ctx, matrix to, double factor, matrix from) IN_REALS(assign);
void fail_on_diagonal(linalg_context *ctx, matrix T, double value) IN_REALS(fail_on_diagonal);
bool has_failed(linalg_context *ctx) IN_REALS(has_failed);
bool can_grow(linalg_context *ctx, matrix added) IN_REALS(can_grow);
void add_jitter(linalg_context *ctx, matrix A, matrix added, double factor) IN_REALS(add_jitter);

/* multiply.c, solve.c, factor.c */
void add_product(linalg_context *ctx, matrix C, double alpha, matrix A, matrix B, double beta)
    IN_REALS(add_product);
void solve(linalg_context *ctx, matrix T, matrix X) IN_REALS(solve);
void factor(linalg_context *ctx, matrix A) IN_REALS(factor);
void factor_backward(linalg_context *ctx, matrix L, matrix D) IN_REALS(factor_backward);

#endif
