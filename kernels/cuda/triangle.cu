#include "kernels/cuda/kernel.cuh"

template <class T>
static lops_status move_triangles(lops_env *env, T *square, T *flat, int64_t batch, int64_t n,
                                  bool packs) {
    return each_cell<1>(env, batch * n, n, [=] __device__(int64_t row, int64_t j) {
        int64_t index = quotient(row, n), i = row - index * n,
                place = index * (n * (n + 1) / 2) + i * (i + 1) / 2 + j;
        if (!packs)
            square[row * n + j] = j <= i ? flat[place] : T(0.0f);
        else if (j <= i)
            flat[place] = square[row * n + j];
    });
}

FLAT_KERNEL(pack_triangle, triangle_frame) {
    return move_triangles(env, f.L, f.flat, f.batch, f.n, true);
}

FLAT_KERNEL(pack_triangle_backward, triangle_backward_frame) {
    return move_triangles(env, f.dL, f.dflat, f.batch, f.n, false);
}

FLAT_KERNEL(unpack_triangle, triangle_frame) {
    return move_triangles(env, f.L, f.flat, f.batch, f.n, false);
}

FLAT_KERNEL(unpack_triangle_backward, triangle_backward_frame) {
    return move_triangles(env, f.dL, f.dflat, f.batch, f.n, true);
}
