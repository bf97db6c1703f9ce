// The gradients of the encoder block in four launches: all that comes before the products, the two
// products, and all that comes after.
//
//   dW and db = dpiecesᵀ·[windows | 1]       dwindows = dpieces·W
//
// Tensor cores keep 11 bits of an operand. That holds all of a 16-bit X or W, but would round
// dpieces. So in a 16-bit call each of those is two terms, its leading bits and the rest (Ootomo
// and Yokota, "Recovering single precision accuracy from Tensor Cores", 2022), and the products are
// in TF32, which has the range of float32.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/encoder/chunks.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/layer_norm/normalize.cuh"
#include "kernels/cuda/maxout/pieces.cuh"
#include "kernels/cuda/product/blas.cuh"
#include "kernels/cuda/seq2col/windows.cuh"
#include "kernels/shared/encoder.h"

template <class T> constexpr int N_TERMS = sizeof(T) < sizeof(float) ? 2 : 1;

// Leaves the leading bits in x, and returns the rest.
template <int N> DEVICE pack<float, N> split_for_tf32(pack<float, N> &x) {
    pack<float, N> rest = {};
    FOR_PACK (k) {
        uint32_t bits;
        float leading;
        memcpy(&bits, &x[k], sizeof bits);
        bits &= ~0u << 13;
        memcpy(&leading, &bits, sizeof bits);
        if (std::isfinite(x[k])) {
            rest[k] = x[k] - leading;
            x[k] = leading;
        }
    }
    return rest;
}

template <class T, int N> struct masked_gradient {
    const T *dY, *mask;
    int64_t n_out;

    __device__ reals<T, N> operator()(int64_t row, int64_t column) const {
        reals<T, N> dy = load<N>(dY + row * n_out + column);
        return mask ? times(dy, load<N>(mask + row * n_out + column)) : dy;
    }
};

// Writes a row's dmaxima, and from them its dpieces. The team's rows count from `base`.
template <class T, int N, class R = real_of<T>> struct through_norm {
    encoder_block_backward_frame<T> frame;
    R *dmaxima, *dpieces;
    int64_t base;

    __device__ void operator()(team t) const {
        int64_t row = base + t.row, at = row * frame.n_out, across = frame.n_out * frame.n_pieces;
        R *dmaximum = dmaxima + t.row * frame.n_out,
          inverse_std = t.width ? frame.inverse_std[row] : 0;
        bool is_in_range = standardize_backward<N>(
            t, frame.gain, inverse_std,
            [&](int64_t column) {
                return masked_gradient<T, N>{
                    .dY = frame.dY, .mask = frame.mask, .n_out = frame.n_out}(row, column);
            },
            [&](int64_t column) { return load<N>(frame.normalized + at + column); },
            [&](int64_t column, reals<T, N> d) { write(dmaximum + column, d); });
        if (t.redoes(!is_in_range))
            redo_standardize_backward(dmaximum, frame.dY + at,
                                      frame.mask ? frame.mask + at : nullptr, frame.gain,
                                      frame.normalized + at, nullptr, inverse_std, frame.n_out);
        t.sync();
        t.width *= frame.n_pieces;
        FOR_COLUMNS (column, t) {
            R *to = dpieces + t.row * N_TERMS<T> * across + column;
            pack<R, N> d =
                gradient_of_pieces<N>(dmaximum, frame.which + at, frame.n_pieces, column);
            if constexpr (N_TERMS<T> == 2)
                write(to + across, split_for_tf32(d));
            write(to, d);
        }
    }
};

// dW is too small to fill the card, and its sums too long for one chain. So a chunk's rows are cut
// into slabs, each with a partial result of its own. The last is padded with zeros.
struct slabs {
    int64_t count, rows;
};

static lops_status cut_into_slabs(lops_env *env, int64_t n_rows, int64_t n_units, int64_t stride,
                                  int64_t real_bytes, slabs *cut) {
    enum { FEWEST_ROWS = 512 };
    int64_t most = most_partial_results(n_units * stride), chunk;
    TRY(rows_per_chunk(env, (n_units + stride) * real_bytes, &chunk));
    chunk = even_part(n_rows, smaller(chunk, most * LONGEST_CHAIN), 1);
    cut->rows = divide_up(chunk, smaller(most, divide_up(chunk, FEWEST_ROWS)));
    cut->count = divide_up(chunk, cut->rows);
    return LOPS_OK;
}

KERNEL(encoder_block_backward, frame.width | frame.n_out) {
    windowing w = {.batch = {.offsets = frame.offsets, .n_sequences = frame.n_sequences},
                   .window = reach_of(frame.window, frame.width),
                   .width = frame.width};
    int64_t depth = w.n_columns(), stride = depth + N, across = frame.n_out * frame.n_pieces,
            n_units = N_TERMS<T> * across;
    slabs cut;
    TRY(cut_into_slabs(env, frame.n_rows, n_units, stride, sizeof(R), &cut));
    int64_t chunk = cut.count * cut.rows,
            most_rows = chunk + smaller(2 * w.window, frame.n_rows); // dX needs the neighbours' too
    R *dmaxima, *dpieces, *windows, *partials, *W = reinterpret_cast<R *>(const_cast<T *>(frame.W));
    TRY(allocate(env, &dmaxima, most_rows * frame.n_out));
    TRY(allocate(env, &dpieces, most_rows * n_units));
    TRY(allocate(env, &windows, most_rows * stride));
    TRY(allocate(env, &partials, cut.count * n_units * stride));
    if (N_TERMS<T> > 1)
        TRY(allocate(env, &W, n_units * depth));

    auto widened_weights =
        cells<N>(N_TERMS<T> > 1 ? n_units : 0, depth, [=] __device__(int64_t unit, int64_t column) {
            write(W + unit * depth + column, load<N>(frame.W + unit % across * depth + column));
        });
    int64_t n_partials = frame.n_rows ? cut.count * N_TERMS<T> : 0;
    auto weight_sums = cells<N>(across, stride, [=] __device__(int64_t unit, int64_t column) {
        reals<T, N> sum = {};
        for (int64_t i = 0; i < n_partials; i++)
            sum += read<N>(partials + (i * across + unit) * stride + column);
        column < depth ? store(frame.dW + unit * depth + column, sum)
                       : void(frame.db[unit] = T(sum[0]));
    });
    auto norm_sums = norm_gradients<N>(
        frame.dgain, frame.dshift, frame.n_rows, frame.n_out,
        masked_gradient<T, N>{.dY = frame.dY, .mask = frame.mask, .n_out = frame.n_out},
        masked_gradient<T, N>{.dY = frame.normalized, .mask = nullptr, .n_out = frame.n_out});
    TRY(norm_sums.make_room(env));
    int last_stage = norm_sums.n_stages() - 1;

    multiplier blas = {.env = env, .uses_tf32 = N_TERMS<T> > 1 || env->allows_tf32};
    for (int64_t top = 0, bottom = -1; bottom < frame.n_rows; top = bottom) {
        bottom = smaller(top + chunk, frame.n_rows);
        int64_t base = larger(top - w.window, 0), n_rows = bottom - top,
                n_reached = smaller(bottom + w.window, frame.n_rows) - base,
                n_slabs = divide_up(n_rows, cut.rows), n_padding = n_slabs * cut.rows - n_rows;
        R *own_dpieces = dpieces + (top - base) * n_units;
        auto ones = items(n_rows, [=] __device__(int64_t row) {
            write(windows + row * stride + depth, pack<R, N>{.at = {1}});
        });
        auto padding =
            cells<N>(n_padding, stride + n_units, [=] __device__(int64_t i, int64_t column) {
                write(column < stride ? windows + (n_rows + i) * stride + column
                                      : own_dpieces + (n_rows + i) * n_units + column - stride,
                      pack<R, N>{});
            });
        TRY(launch(
            env,
            rows<N>(n_reached, frame.n_out,
                    through_norm<T, N>{
                        .frame = frame, .dmaxima = dmaxima, .dpieces = dpieces, .base = base}),
            windows_of<N>(w, frame.X, top, bottom, windows, stride), ones, padding,
            only_if(top == 0, widened_weights), only_if(top == 0, norm_sums.at_stage(0))));
        for (int stage = 1; top == 0 && stage < last_stage; stage++)
            TRY(launch(env, norm_sums.at_stage(stage)));

        matrix of_slab = row_major(own_dpieces, cut.rows, n_units, sizeof(R));
        int64_t slab_bytes = cut.rows * sizeof(R);
        TRY(blas.update_each({.count = n_slabs,
                              .of_c = n_units * stride * int64_t(sizeof(R)),
                              .of_a = slab_bytes * n_units,
                              .of_b = slab_bytes * stride},
                             CUDA_TYPE<R>, row_major(partials, n_units, stride, sizeof(R)), 1,
                             CUDA_TYPE<R>, transposed(of_slab),
                             row_major(windows, cut.rows, stride, sizeof(R)), top > 0));
        TRY(multiply(blas, {.m = n_reached, .n = depth, .k = n_units}, dpieces, W, windows));

        bool is_last = bottom == frame.n_rows;
        TRY(launch(
            env,
            folded<N>(w, windows, base, frame.dX, frame.residual ? frame.dY : nullptr, top, bottom),
            only_if(is_last, weight_sums),
            only_if(is_last && last_stage > 0, norm_sums.at_stage(last_stage))));
    }
    return LOPS_OK;
}
