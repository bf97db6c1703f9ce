// The maximum and its position along the last axis (Goodfellow et al., 2013), and its gradient.
// With two to four pieces a thread takes several rows, so that its loads stay wide. Longer rows
// each get a team of threads.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/maxout/pieces.cuh"

// A thread takes N rows of P pieces: P packs in, one out.
template <class T, int N, int P>
static lops_status maxout_of_few(maxout_frame<T> f, lops_env *env) {
    return each_pack<N>(env, f.batch, [=] __device__(int64_t row, int64_t n) {
        pack<int32_t, N> which;
        reals<T, N> best = maxima_of_few<P, real_of<T>>(
            [&](int p) { return load<N>(f.X + row * P + p * N, n * P - p * N); }, which);
        if (f.Y)
            store(f.Y + row, best, n);
        write(f.which + row, which, n);
    });
}

template <class T, int N> static lops_status maxout_by_teams(maxout_frame<T> f, lops_env *env) {
    using entry = running_max<real_of<T>>;
    return each_row<N>(env, f.batch, f.n_pieces, [=] __device__(team t) {
        entry best = {.value = -INFINITY, .position = t.member * N};
        FOR_COLUMNS (column, t) {
            reals<T, N> x = load<N>(f.X + t.row * f.n_pieces + column);
            FOR_PACK (k)
                if (beats(x[k], best.value))
                    best = {.value = x[k], .position = column + k};
        }
        best = t.merged(best, [](entry a, entry b) { return a.merged_with(b); });
        if (t.member != 0 || !t.width)
            return;
        if (f.Y)
            f.Y[t.row] = T(best.value);
        f.which[t.row] = int32_t(best.position);
    });
}

FLAT_KERNEL(maxout) {
    switch (f.n_pieces) {
    case 2:
        return maxout_of_few<T, N, 2>(f, env);
    case 3:
        return maxout_of_few<T, N, 3>(f, env);
    case 4:
        return maxout_of_few<T, N, 4>(f, env);
    default:
        return f.n_pieces % N ? maxout_by_teams<T, 1>(f, env) : maxout_by_teams<T, N>(f, env);
    }
}

FLAT_KERNEL(argmax) {
    return maxout<T, N>({.X = f.X, .which = f.which, .batch = f.batch, .n_pieces = f.n_pieces},
                        env);
}

FLAT_KERNEL(maxout_backward) {
    return each_pack<N>(env, f.batch * f.n_pieces, [=] __device__(int64_t i, int64_t n) {
        write(f.dX + i, gradient_of_pieces<N>(f.dY, f.which, f.n_pieces, i, n), n);
    });
}
