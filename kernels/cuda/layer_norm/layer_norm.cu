// Layer normalization (Ba, Kiros and Hinton, 2016) and its gradients, with a team of threads for
// each row.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/layer_norm/normalize.cuh"

KERNEL(layer_norm, frame.width) {
    return each_row<N>(env, frame.batch, frame.width, [=] __device__(team t) {
        auto x = [&](int64_t column) { return load<N>(frame.X + t.row * frame.width + column); };
        moments<R> m = moments_of<R, N>(t, R(frame.eps), x);
        FOR_COLUMNS (column, t)
            store(frame.Y + t.row * frame.width + column,
                  scale_and_shift<N>(m.standardize(x(column)), frame.gain + column,
                                     frame.shift + column));
        if (t.redoes(!IS_SAFE_INVERSE_STD(R, m.inverse_std, frame.eps)))
            redo_layer_norm(frame, t.row);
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

KERNEL(layer_norm_backward, frame.width) {
    kept_moments<R> *of_row;
    TRY(allocate(env, &of_row, frame.batch));
    TRY(each_row<N>(env, frame.batch, frame.width, [=] __device__(team t) {
        int64_t at = t.row * frame.width;
        auto x = [&](int64_t column) { return load<N>(frame.X + at + column); };
        moments<R> m = moments_of<R, N>(t, R(frame.eps), x);
        bool is_in_range = standardize_backward<N>(
            t, frame.gain, m.inverse_std,
            [&](int64_t column) { return load<N>(frame.dY + at + column); },
            [&](int64_t column) { return m.standardize(x(column)); },
            [&](int64_t column, reals<T, N> d) { store(frame.dX + at + column, d); });
        bool redoes = t.redoes(!is_in_range || !IS_SAFE_INVERSE_STD(R, m.inverse_std, frame.eps));
        if (t.member != 0 || !t.width)
            return;
        kept_moments<R> &kept = of_row[t.row];
        kept.plain = m;
        kept.is_redone =
            redoes && find_row_moments(&kept.careful, frame.X + at, frame.width, frame.eps);
        if (kept.is_redone)
            redo_standardize_backward(frame.dX + at, frame.dY + at, static_cast<const T *>(nullptr),
                                      frame.gain, frame.X + at, &kept.careful,
                                      kept.careful.inverse_std, frame.width);
    }));
    auto sums = norm_gradients<N>(
        frame.dgain, frame.dshift, frame.batch, frame.width,
        [=] __device__(int64_t row, int64_t column) {
            return load<N>(frame.dY + row * frame.width + column);
        },
        [=] __device__(int64_t row, int64_t column) {
            return of_row[row].standardize(load<N>(frame.X + row * frame.width + column));
        });
    return run_stages(env, sums);
}
