// The encoder block, a chunk of rows at a time: its windows and pieces exist only for the chunk,
// which is sized to stay in the L2 cache between cuBLAS and our kernels.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/layer_norm/normalize.cuh"
#include "kernels/cuda/product/blas.cuh"
#include "kernels/cuda/seq2col/windows.cuh"
#include "kernels/shared/encoder.h"

static lops_status rows_per_chunk(lops_env *env, int64_t n_rows, int64_t row_bytes,
                                  int64_t *count) {
    enum { FEWEST_ROWS = 128 };
    int cache_bytes;
    TRY(attribute_of(env, cudaDevAttrL2CacheSize, &cache_bytes));
    *count = smaller(round_up(cache_bytes / 2 / row_bytes + 1, FEWEST_ROWS), larger(n_rows, 1));
    return LOPS_OK;
}

// The maxima of N outputs, from their pieces before the bias. A maximum could hide an overflow.
template <int N, class T>
DEVICE reals<T, N> maxima_of(const real_of<T> *pieces, const T *bias, int64_t n_pieces,
                             pack<int32_t, N> &which, int *has_overflowed) {
    reals<T, N> best = {};
    FOR_PACK (k)
        for (int64_t piece = 0, at = k * n_pieces; piece < n_pieces; piece++, at++) {
            real_of<T> value = pieces[at] + real_of<T>(bias[at]);
            if (piece == 0 || beats(value, best[k])) {
                best[k] = value;
                which[k] = int32_t(piece);
            }
            *has_overflowed |= std::isinf(value);
        }
    return best;
}

template <class T, int N>
static lops_status finish_chunk(encoder_block_frame<T> f, const real_of<T> *pieces, int64_t top,
                                int64_t n_rows, lops_env *env) {
    using R = real_of<T>;
    return each_row<N>(env, n_rows, f.n_out, [=] __device__(team t) {
        pack<int32_t, N> which = {};
        int has_overflowed = 0;
        auto maxima = [&](int64_t column) {
            return maxima_of<N>(pieces + (t.row * f.n_out + column) * f.n_pieces,
                                f.b + column * f.n_pieces, f.n_pieces, which, &has_overflowed);
        };
        moments<R> m = moments_of<R, N>(t, R(f.eps), maxima);
        FOR_COLUMNS (column, t) {
            int64_t at = (top + t.row) * f.n_out + column;
            reals<T, N> standard = m.standardize(maxima(column)),
                        y = scale_and_shift<N>(standard, f.gain + column, f.shift + column);
            if (f.mask)
                y = times(y, load<N>(f.mask + at));
            FOR_PACK (k)
                has_overflowed |= !std::isfinite(y[k]);
            store(f.Y + at, f.residual ? y += load<N>(f.X + at) : y);
            if (f.which) {
                write(f.which + at, which);
                store(f.normalized + at, standard);
            }
        }
        int64_t row = top + t.row;
        if (f.which && t.member == 0 && t.width && f.wide_state)
            static_cast<R *>(f.inverse_std)[row] = m.inverse_std;
        else if (f.which && t.member == 0 && t.width)
            static_cast<T *>(f.inverse_std)[row] = T(m.inverse_std);
        if (t.redoes(t.sum(has_overflowed) || !IS_SAFE_INVERSE_STD(R, m.inverse_std, f.eps))) {
            span s = ragged{f.offsets, f.n_sequences}.around(row);
            redo_encoder_row(f, row, s.first, s.limit, row, false);
        }
    });
}

// The product's operands are of type In.
template <class T, int N, class In>
static lops_status encode(encoder_block_frame<T> f, const In *W, lops_env *env) {
    windowing w = {{f.offsets, f.n_sequences}, reach_of(f.window, f.width), f.width};
    int64_t depth = w.n_columns(), across = f.n_out * f.n_pieces, chunk;
    TRY(rows_per_chunk(env, f.n_rows, depth * sizeof(In) + across * sizeof(real_of<T>), &chunk));
    In *windows;
    real_of<T> *pieces;
    TRY(allocate(env, &windows, chunk * depth));
    TRY(allocate(env, &pieces, chunk * across));
    multiplier blas = {env};
    for (int64_t top = 0; top < f.n_rows; top += chunk) {
        int64_t n_rows = smaller(chunk, f.n_rows - top);
        TRY(make_windows<N>(env, w, windows, f.X, top, top + n_rows));
        TRY(multiply(blas, {n_rows, across, depth, false, true, false}, windows, W, pieces));
        TRY((finish_chunk<T, N>(f, pieces, top, n_rows, env)));
    }
    return LOPS_OK;
}

KERNEL(encoder_block, f.width | f.n_out) {
    bool widens;
    TRY(needs_widening<T>(env, &widens));
    if (!widens)
        return encode<T, N>(f, f.W, env);
    R *W;
    TRY(as_reals(env, f.W, f.n_out * f.n_pieces * (2 * f.window + 1) * f.width, &W));
    return encode<T, N>(f, W, env);
}

// cuBLAS is fast enough without Winograd's method. The sequences are copied with their padding, run
// as one through the plain block, and the rows whose windows lie within a sequence are kept.
WIDE_KERNEL(winograd_encoder_block) {
    int64_t margin = 2 * f.padding, n_padded = f.n_rows + margin * f.n_sequences, *offsets;
    T *X, *Y;
    TRY(allocate(env, &X, n_padded * f.width));
    TRY(allocate(env, &Y, n_padded * f.n_out));
    TRY(allocate(env, &offsets, 2));
    TRY(each(env, 2, [=] __device__(int64_t i) { offsets[i] = i * n_padded; }));
    TRY(each_cell<1>(env, n_padded, f.width, [=] __device__(int64_t row, int64_t column) {
        int64_t s = last_sequence_by(f.offsets, f.n_sequences, row, margin),
                from = row - s * margin - f.padding;
        X[row * f.width + column] =
            from >= f.offsets[s] && from < f.offsets[s + 1] ? f.X[from * f.width + column] : 0;
    }));
    encoder_block_frame<T> plain = {X, f.W, f.b, f.gain, f.shift, nullptr, offsets, f.eps, Y};
    plain.n_rows = n_padded;
    plain.n_sequences = plain.window = 1;
    plain.width = f.width;
    plain.n_out = f.n_out;
    plain.n_pieces = f.n_pieces;
    plain.residual = f.residual;
    TRY((encoder_block<T, 1>(plain, env)));
    return each_cell<1>(env, n_padded - 2 * f.n_sequences, f.n_out,
                        [=] __device__(int64_t row, int64_t column) {
                            int64_t s = last_sequence_by(f.offsets, f.n_sequences, row, margin - 2);
                            f.Y[row * f.n_out + column] = Y[(row + 2 * s + 1) * f.n_out + column];
                        });
}

// ---- Backward ----
// Its products are in the arithmetic type, so that each gradient is rounded once.

template <class T>
DEVICE real_of<T> dpiece_at(const encoder_block_backward_frame<T> &f, const real_of<T> *dmaxima,
                            int64_t i) {
    int64_t output = quotient(i, f.n_pieces);
    return f.which[output] == i - output * f.n_pieces ? dmaxima[output] : 0;
}

template <class T>
static lops_status refuse_lost_inverse_std(encoder_block_backward_frame<T> f, lops_env *env) {
    int32_t *faults;
    TRY(allocate(env, &faults, f.n_rows));
    TRY(each(env, f.n_rows, [=] __device__(int64_t row) {
        faults[row] = needs_lost_inverse_std(f.dY + row * f.n_out, f.n_out,
                                             static_cast<const T *>(f.inverse_std) + row);
    }));
    return refuse_first_fault(env, faults, f.n_rows, LOPS_ERROR_VALUE, LOST_INVERSE_STD);
}

template <class T, int N>
static lops_status through_norm(encoder_block_backward_frame<T> f, real_of<T> *dmaxima,
                                lops_env *env) {
    bool has_float16_state = std::is_same_v<T, __half> && !f.wide_state;
    if (has_float16_state)
        TRY(refuse_lost_inverse_std(f, env));
    auto read_dy = [=] __device__(int64_t row, int64_t column) {
        reals<T, N> dy = load<N>(f.dY + row * f.n_out + column);
        return f.mask ? times(dy, load<N>(f.mask + row * f.n_out + column)) : dy;
    };
    auto read_standard = [=] __device__(int64_t row, int64_t column) {
        return load<N>(f.normalized + row * f.n_out + column);
    };
    TRY(each_row<N>(env, f.n_rows, f.n_out, [=] __device__(team t) {
        int64_t at = t.row * f.n_out;
        real_of<T> inverse_std = !t.width ? 0
                                 : f.wide_state
                                     ? static_cast<const real_of<T> *>(f.inverse_std)[t.row]
                                     : real_of<T>(static_cast<const T *>(f.inverse_std)[t.row]);
        if (has_float16_state && is_lost_in_float16(inverse_std))
            inverse_std = 0; // as the row's gradient is
        bool is_in_range = standardize_backward<N>(
            t, f.gain, inverse_std, [&](int64_t column) { return read_dy(t.row, column); },
            [&](int64_t column) { return read_standard(t.row, column); },
            [&](int64_t column, reals<T, N> d) { write(dmaxima + at + column, d); });
        if (t.redoes(!is_in_range))
            redo_standardize_backward(dmaxima + at, f.dY + at, f.mask ? f.mask + at : nullptr,
                                      f.gain, f.normalized + at, nullptr, inverse_std, f.n_out);
    }));
    return norm_gradients<N>(env, f.dgain, f.dshift, f.n_rows, f.n_out, read_dy, read_standard);
}

KERNEL(encoder_block_backward, f.width | f.n_out) {
    windowing w = {{f.offsets, f.n_sequences}, reach_of(f.window, f.width), f.width};
    int64_t depth = w.n_columns(), across = f.n_out * f.n_pieces, chunk;
    TRY(rows_per_chunk(env, f.n_rows, (depth + across) * sizeof(R), &chunk));
    int64_t most_rows =
        smaller(chunk + 2 * w.window, f.n_rows); // dX needs the neighbours' windows too
    R *dmaxima, *dpieces, *windows, *W, *dW;
    TRY(allocate(env, &dmaxima, f.n_rows * f.n_out));
    TRY(allocate(env, &dpieces, most_rows * across));
    TRY(allocate(env, &windows, most_rows * depth));
    TRY(allocate(env, &dW, across * depth));
    TRY(as_reals(env, f.W, across * depth, &W));
    TRY(clear(env, dW, across * depth));

    TRY((through_norm<T, N>(f, dmaxima, env)));
    TRY(sum_columns<1>(env, f.db, f.n_rows, across, [=] __device__(int64_t row, int64_t column) {
        return pack<R, 1>{{dpiece_at(f, dmaxima, row * across + column)}};
    }));
    multiplier blas = {env};
    for (int64_t top = 0; top < f.n_rows; top += chunk) {
        int64_t bottom = smaller(top + chunk, f.n_rows), base = larger(top - w.window, 0);
        int64_t n_reached = smaller(bottom + w.window, f.n_rows) - base;
        TRY(each(env, n_reached * across, [=] __device__(int64_t i) {
            dpieces[i] = dpiece_at(f, dmaxima, base * across + i);
        }));
        TRY(make_windows<N>(env, w, windows, f.X, top, bottom));
        TRY(multiply(blas, {across, depth, bottom - top, true, false, true},
                     dpieces + (top - base) * across, windows, dW));
        TRY(multiply(blas, {n_reached, depth, across, false, false, false}, dpieces, W, windows));
        TRY(fold_windows<N>(env, w, windows, base, f.dX, f.residual ? f.dY : nullptr, top, bottom));
    }
    return convert_all(env, f.dW, dW, across * depth);
}
