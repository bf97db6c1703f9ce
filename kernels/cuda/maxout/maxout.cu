// The maximum and its position along the last axis (Goodfellow et al., 2013), and its gradient.
// With two to four pieces a thread takes several rows, so that its loads stay wide. Longer rows
// each get a team of threads.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/maxout/pieces.cuh"

// A thread takes N rows of P pieces: P packs in, one out.
template <class T, int N, int P>
static lops_status maxout_of_few(maxout_frame<T> frame, lops_env *env) {
    return each_pack<N>(env, frame.batch, [=] __device__(int64_t row, int64_t n) {
        pack<int32_t, N> which;
        reals<T, N> best = maxima_of_few<P, real_of<T>>(
            [&](int p) { return load<N>(frame.X + row * P + p * N, n * P - p * N); }, which);
        if (frame.Y)
            store(frame.Y + row, best, n);
        write(frame.which + row, which, n);
    });
}

template <class T, int N> static lops_status maxout_by_teams(maxout_frame<T> frame, lops_env *env) {
    using entry = running_max<real_of<T>>;
    return each_row<N>(env, frame.batch, frame.n_pieces, [=] __device__(team t) {
        entry best = {.value = -INFINITY, .position = t.member * N};
        FOR_COLUMNS (column, t) {
            reals<T, N> x = load<N>(frame.X + t.row * frame.n_pieces + column);
            FOR_PACK (k)
                if (beats(x[k], best.value))
                    best = {.value = x[k], .position = column + k};
        }
        best = t.merged(best, [](entry a, entry b) { return a.merged_with(b); });
        if (t.member != 0 || !t.width)
            return;
        if (frame.Y)
            frame.Y[t.row] = T(best.value);
        frame.which[t.row] = int32_t(best.position);
    });
}

FLAT_KERNEL(maxout) {
    switch (frame.n_pieces) {
    case 2:
        return maxout_of_few<T, N, 2>(frame, env);
    case 3:
        return maxout_of_few<T, N, 3>(frame, env);
    case 4:
        return maxout_of_few<T, N, 4>(frame, env);
    default:
        return frame.n_pieces % N ? maxout_by_teams<T, 1>(frame, env)
                                  : maxout_by_teams<T, N>(frame, env);
    }
}

FLAT_KERNEL(argmax) {
    return maxout<T, N>(
        {.X = frame.X, .which = frame.which, .batch = frame.batch, .n_pieces = frame.n_pieces},
        env);
}

FLAT_KERNEL(maxout_backward) {
    return each_pack<N>(env, frame.batch * frame.n_pieces, [=] __device__(int64_t i, int64_t n) {
        write(frame.dX + i, gradient_of_pieces<N>(frame.dY, frame.which, frame.n_pieces, i, n), n);
    });
}
