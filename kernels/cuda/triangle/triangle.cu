// Copies between square matrices and their lower triangles packed row by row, with a thread for
// each entry of the square.
#include "kernels/cuda/kernel.cuh"

template <class T>
static lops_status move_triangles(lops_env *env, const T *from, T *to, int64_t batch, int64_t n,
                                  bool packs) {
    return each_cell<1>(env, batch * n, n, [=] __device__(int64_t row, int64_t j) {
        int64_t index = quotient(row, n), i = row - index * n,
                place = index * (n * (n + 1) / 2) + i * (i + 1) / 2 + j;
        if (!packs)
            to[row * n + j] = j <= i ? from[place] : T(0.0f);
        else if (j <= i)
            to[place] = from[row * n + j];
    });
}

FLAT_KERNEL(pack_triangle) {
    return move_triangles(env, frame.L, frame.flat, frame.batch, frame.n, true);
}

FLAT_KERNEL(pack_triangle_backward) {
    return move_triangles(env, frame.dflat, frame.dL, frame.batch, frame.n, false);
}

FLAT_KERNEL(unpack_triangle) {
    return move_triangles(env, frame.flat, frame.L, frame.batch, frame.n, false);
}

FLAT_KERNEL(unpack_triangle_backward) {
    return move_triangles(env, frame.dL, frame.dflat, frame.batch, frame.n, true);
}
