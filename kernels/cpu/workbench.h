/* Dense linear algebra in the arithmetic type, on matrices in one of two forms.
 *
 * In lanes, an entry is a vector that holds the same entry of LANES small matrices, so that even a
 * 2×2 factorization is all vector code. Otherwise there is one matrix, which is cut by halves into
 * products for OpenBLAS. kernels/cholesky.h says what each step does. */
#ifndef CPU_WORKBENCH_H
#define CPU_WORKBENCH_H

#include "kernels/cpu/common/openblas.h"
#include "kernels/cpu/kernel.h"
#include "kernels/recipe.h"

enum { MOST_IN_LANES = 96 }; /* rows */

typedef struct {
    bool in_lanes;
    const openblas *blas;
    lops_env *env; /* whose threads to use, or NULL for this one alone: the bits are the same */
    int32_t failures[VECTOR_BYTES / sizeof(float)]; /* of each lane's matrix */

    int64_t first, n_matrices; /* of the batch */
    char *room;
} workbench;

INLINE int64_t lanes_of(const workbench *w) {
    return w->in_lanes ? LANES : 1;
}

/* Runs the parts that env->parallel would. */
static inline void share_out(const workbench *w, lops_task *task, const void *job, int64_t n_items,
                             int64_t grain) {
    if (w->env)
        w->env->parallel(w->env, task, job, n_items, grain,
                         0); /* needs no memory, so cannot fail */
    for (int64_t begin = 0; !w->env && begin < n_items; begin += grain)
        task(job, begin, smaller(begin + grain, n_items), NULL);
}

/* For a task's share of a step. */
INLINE workbench alone(const workbench *w) {
    return (workbench){w->in_lanes, w->blas};
}

/* entries.c */
void fill(workbench *w, matrix m, double value) IN_REALS(fill);
void fill_if_failed(workbench *w, matrix m, double value) IN_REALS(fill_if_failed);
void assign(workbench *w, matrix to, double factor, matrix from) IN_REALS(assign);
void fail_on_diagonal(workbench *w, matrix T, double value) IN_REALS(fail_on_diagonal);
bool has_failed(workbench *w) IN_REALS(has_failed);
void add_jitter(workbench *w, matrix A, matrix added, double factor) IN_REALS(add_jitter);

/* product.c, solve.c, factor.c */
void add_product(workbench *w, matrix C, double alpha, matrix A, matrix B, double beta)
    IN_REALS(add_product);
void solve(workbench *w, matrix T, matrix X) IN_REALS(solve);
void factor(workbench *w, matrix A) IN_REALS(factor);
void unfactor(workbench *w, matrix L, matrix D) IN_REALS(unfactor);

#endif
