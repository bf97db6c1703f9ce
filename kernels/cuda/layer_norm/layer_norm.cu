// Layer normalization (Ba, Kiros and Hinton, 2016) and its gradients, with a team of threads for
// each row.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/layer_norm/normalize.cuh"

KERNEL(layer_norm, f.width) {
    return each_row<N>(env, f.batch, f.width, [=] __device__(team t) {
        auto x = [&](int64_t column) { return load<N>(f.X + t.row * f.width + column); };
        moments<R> m = moments_of<R, N>(t, R(f.eps), x);
        FOR_COLUMNS (column, t)
            store(f.Y + t.row * f.width + column,
                  scale_and_shift<N>(m.standardize(x(column)), f.gain + column, f.shift + column));
    });
}

KERNEL(layer_norm_backward, f.width) {
    moments<R> *of_row;
    TRY(allocate(env, &of_row, f.batch));
    TRY(each_row<N>(env, f.batch, f.width, [=] __device__(team t) {
        int64_t at = t.row * f.width;
        auto x = [&](int64_t column) { return load<N>(f.X + at + column); };
        moments<R> m = moments_of<R, N>(t, R(f.eps), x);
        if (t.member == 0 && t.width)
            of_row[t.row] = m;
        standardize_backward<N>(
            t, f.gain, m.inverse_std, [&](int64_t column) { return load<N>(f.dY + at + column); },
            [&](int64_t column) { return m.standardize(x(column)); },
            [&](int64_t column, reals<T, N> d) { store(f.dX + at + column, d); });
    }));
    return norm_gradients<N>(
        env, f.dgain, f.dshift, f.batch, f.width,
        [=] __device__(int64_t row, int64_t column) {
            return load<N>(f.dY + row * f.width + column);
        },
        [=] __device__(int64_t row, int64_t column) {
            return of_row[row].standardize(load<N>(f.X + row * f.width + column));
        });
}
