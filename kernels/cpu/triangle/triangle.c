/* Copies between square matrices and their lower triangles packed row by row. Each of the two
 * copies is the other's gradient. */
#include "kernels/cpu/kernel.h"

typedef struct {
    const elem *from;
    elem *to;
    int64_t n;
    bool packs;
} triangle_job;

TASK(move_triangle_rows, triangle_job) {
    int64_t i = begin % f.n, flat = begin / f.n * (f.n * (f.n + 1) / 2) + i * (i + 1) / 2;
    for (int64_t square = begin * f.n; square < end * f.n; square += f.n) {
        copy_elems(f.to + (f.packs ? flat : square), f.from + (f.packs ? square : flat), i + 1);
        if (!f.packs)
            zero_elems(f.to + square + i + 1, f.n - i - 1);
        flat += i + 1;
        i = i + 1 < f.n ? i + 1 : 0;
    }
}

static lops_status move_triangles(triangle_job job, int64_t batch, lops_env *env) {
    return env->parallel(env, move_triangle_rows, &job, batch * job.n, rows_per_task(job.n), 0);
}

KERNEL(pack_triangle) {
    return move_triangles((triangle_job){.from = f->L, .to = f->flat, .n = f->n, .packs = true},
                          f->batch, env);
}

KERNEL(pack_triangle_backward) {
    return move_triangles((triangle_job){.from = f->dflat, .to = f->dL, .n = f->n, .packs = false},
                          f->batch, env);
}

KERNEL(unpack_triangle) {
    return move_triangles((triangle_job){.from = f->flat, .to = f->L, .n = f->n, .packs = false},
                          f->batch, env);
}

KERNEL(unpack_triangle_backward) {
    return move_triangles((triangle_job){.from = f->dL, .to = f->dflat, .n = f->n, .packs = true},
                          f->batch, env);
}
