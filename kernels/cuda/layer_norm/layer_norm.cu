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
        if (t.redoes(!IS_SAFE_INVERSE_STD(R, m.inverse_std, f.eps)))
            redo_layer_norm(f, t.row);
    });
}

template <class R> struct kept_moments {
    moments<R> plain;
    bool is_redone;
    row_moments careful;

    template <int N> __device__ pack<R, N> standardize(pack<R, N> x) const {
        if (!is_redone)
            return plain.standardize(x);
        FOR_PACK (k)
            x[k] = R(double(standard_of(&careful, x[k])));
        return x;
    }
};

KERNEL(layer_norm_backward, f.width) {
    kept_moments<R> *of_row;
    TRY(allocate(env, &of_row, f.batch));
    TRY(each_row<N>(env, f.batch, f.width, [=] __device__(team t) {
        int64_t at = t.row * f.width;
        auto x = [&](int64_t column) { return load<N>(f.X + at + column); };
        moments<R> m = moments_of<R, N>(t, R(f.eps), x);
        bool is_in_range = standardize_backward<N>(
            t, f.gain, m.inverse_std, [&](int64_t column) { return load<N>(f.dY + at + column); },
            [&](int64_t column) { return m.standardize(x(column)); },
            [&](int64_t column, reals<T, N> d) { store(f.dX + at + column, d); });
        bool redoes = t.redoes(!is_in_range || !IS_SAFE_INVERSE_STD(R, m.inverse_std, f.eps));
        if (t.member != 0 || !t.width)
            return;
        kept_moments<R> &kept = of_row[t.row];
        kept.plain = m;
        kept.is_redone = redoes && find_row_moments(&kept.careful, f.X + at, f.width, f.eps);
        if (kept.is_redone)
            redo_standardize_backward(f.dX + at, f.dY + at, static_cast<const T *>(nullptr), f.gain,
                                      f.X + at, &kept.careful, kept.careful.inverse_std, f.width);
    }));
    auto sums = norm_gradients<N>(
        f.dgain, f.dshift, f.batch, f.width,
        [=] __device__(int64_t row, int64_t column) {
            return load<N>(f.dY + row * f.width + column);
        },
        [=] __device__(int64_t row, int64_t column) {
            return of_row[row].standardize(load<N>(f.X + row * f.width + column));
        });
    return run_stages(env, sums);
}
