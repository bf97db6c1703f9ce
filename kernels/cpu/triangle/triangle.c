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
    int64_t i = begin % job.n, flat = begin / job.n * (job.n * (job.n + 1) / 2) + i * (i + 1) / 2;
    for (int64_t square = begin * job.n; square < end * job.n; square += job.n) {
        copy_elems(job.to + (job.packs ? flat : square), job.from + (job.packs ? square : flat),
                   i + 1);
        if (!job.packs)
            zero_elems(job.to + square + i + 1, job.n - i - 1);
        flat += i + 1;
        i = i + 1 < job.n ? i + 1 : 0;
    }
}

static lops_status move_triangles(triangle_job job, int64_t batch, lops_env *env) {
    return PARALLEL(env, move_triangle_rows, &job, batch * job.n, rows_per_task(job.n), 0);
}

KERNEL(pack_triangle) {
    return move_triangles(
        (triangle_job){.from = frame->L, .to = frame->flat, .n = frame->n, .packs = true},
        frame->batch, env);
}

KERNEL(pack_triangle_backward) {
    return move_triangles((triangle_job){.from = frame->dflat, .to = frame->dL, .n = frame->n},
                          frame->batch, env);
}

KERNEL(unpack_triangle) {
    return move_triangles((triangle_job){.from = frame->flat, .to = frame->L, .n = frame->n},
                          frame->batch, env);
}

KERNEL(unpack_triangle_backward) {
    return move_triangles(
        (triangle_job){.from = frame->dL, .to = frame->dflat, .n = frame->n, .packs = true},
        frame->batch, env);
}
