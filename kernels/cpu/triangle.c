#include "kernels/cpu/kernel.h"

typedef struct {
    elem *square, *flat;
    int64_t n;
    bool packs;
} triangle_job;

TASK(move_triangle_rows, triangle_job) {
    int64_t i = begin % f.n;
    elem *flat = f.flat + begin / f.n * (f.n * (f.n + 1) / 2) + i * (i + 1) / 2;
    for (elem *row = f.square + begin * f.n; row < f.square + end * f.n; row += f.n) {
        copy_elems(f.packs ? flat : row, f.packs ? row : flat, i + 1);
        zero_elems(row + i + 1, f.packs ? 0 : f.n - i - 1);
        flat += i + 1;
        i = i + 1 < f.n ? i + 1 : 0;
    }
}

static lops_status move_triangles(triangle_job job, int64_t batch, lops_env *env) {
    return env->parallel(env, move_triangle_rows, &job, batch * job.n, rows_per_task(job.n), 0);
}

KERNEL(pack_triangle, triangle_frame) {
    return move_triangles((triangle_job){f->L, f->flat, f->n, true}, f->batch, env);
}

KERNEL(pack_triangle_backward, triangle_backward_frame) {
    return move_triangles((triangle_job){f->dL, f->dflat, f->n, false}, f->batch, env);
}

KERNEL(unpack_triangle, triangle_frame) {
    return move_triangles((triangle_job){f->L, f->flat, f->n, false}, f->batch, env);
}

KERNEL(unpack_triangle_backward, triangle_backward_frame) {
    return move_triangles((triangle_job){f->dL, f->dflat, f->n, true}, f->batch, env);
}
