// The encoder block in three launches: the windows, their product on cuBLAS, and all the rest.
#include "kernels/cuda/encoder/chunks.cuh"
#include "kernels/cuda/encoder/multi_hash.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/layer_norm/normalize.cuh"
#include "kernels/cuda/maxout/pieces.cuh"
#include "kernels/cuda/product/blas.cuh"
#include "kernels/cuda/seq2col/windows.cuh"
#include "kernels/shared/encoder.h"
#include "kernels/shared/encoder_stack.h"

// The maxima of N outputs, from their pieces before the bias. A maximum could hide an overflow.
template <int N, class T, class R = real_of<T>>
DEVICE pack<R, N> maxima_of(const R *pieces, const T *bias, int64_t n_pieces,
                            pack<int32_t, N> &which, int *has_overflowed) {
    auto biased = [&](int p) {
        pack<R, N> x = read<N>(pieces + p * N);
        x += load<N>(bias + p * N);
        FOR_PACK (k)
            *has_overflowed |= std::isinf(x[k]);
        return x;
    };
    if (N > 1 && n_pieces == 3) // spaCy's
        return maxima_of_few<3, R>(biased, which);
    pack<R, N> best = {};
    FOR_PACK (k)
        for (int64_t piece = 0, at = k * n_pieces; piece < n_pieces; piece++, at++) {
            R value = pieces[at] + R(bias[at]);
            if (piece == 0 || beats(value, best[k])) {
                best[k] = value;
                which[k] = int32_t(piece);
            }
            *has_overflowed |= std::isinf(value);
        }
    return best;
}

// A thread leaves its maxima over the first of their pieces, for the norm to read.
template <class T, int N, class R = real_of<T>>
static lops_status finish_chunk(encoder_block_frame<T> frame, windowing w, R *pieces, int64_t top,
                                int64_t n_rows, lops_env *env) {
    return each_row<N>(env, n_rows, frame.n_out, [=] __device__(team t) {
        int64_t row = top + t.row;
        int has_overflowed = 0;
        auto place_of = [&](int64_t column) {
            return pieces + (t.row * frame.n_out + column) * frame.n_pieces;
        };
        auto maxima = [&](int64_t column) { return read<N>(place_of(column)); };
        FOR_COLUMNS (column, t) {
            pack<int32_t, N> which = {};
            write(place_of(column),
                  maxima_of<N>(place_of(column), frame.b + column * frame.n_pieces, frame.n_pieces,
                               which, &has_overflowed));
            if (frame.which)
                write(frame.which + row * frame.n_out + column, which);
        }
        t.sync();
        moments<R> m = moments_of<R, N>(t, R(frame.eps), maxima);
        span source = t.width && w.batch.extra
                          ? w.source_of(row, w.batch.around(row))
                          : span{.sequence = 0, .first = row, .limit = row + 1, .begin = row};
        bool adds_input =
            frame.residual && source.begin >= source.first && source.begin < source.limit;
        FOR_COLUMNS (column, t) {
            int64_t at = row * frame.n_out + column;
            reals<T, N> standard = m.standardize(maxima(column)),
                        y = scale_and_shift<N>(standard, frame.gain + column, frame.shift + column);
            if (frame.mask)
                y = times(y, load<N>(frame.mask + at));
            FOR_PACK (k)
                has_overflowed |= !std::isfinite(y[k]);
            store(frame.Y + at,
                  adds_input ? y += load<N>(frame.X + source.begin * frame.width + column) : y);
            if (frame.which)
                store(frame.normalized + at, standard);
        }
        if (frame.which && t.member == 0 && t.width)
            frame.inverse_std[row] = m.inverse_std;
        if (t.redoes(t.sum(has_overflowed) || !IS_SAFE_INVERSE_STD(R, m.inverse_std, frame.eps))) {
            source = w.source_of(row, w.batch.around(row));
            redo_encoder_row(frame, source.begin, source.first, source.limit, row, false);
        }
    });
}

// The room for a chunk of rows. The first block allocates it, and later ones of its shape share it.
template <class T, class In = T> struct chunk_room {
    multiplier blas;
    int64_t n_rows = 0;
    In *windows = nullptr;
    real_of<T> *pieces = nullptr;

    explicit chunk_room(lops_env *env) : blas{.env = env, .uses_tf32 = env->allows_tf32} {}
};

// The product's operands are of type In. Each sequence has `extra` more results than rows.
template <int N, class T, class In>
static lops_status encode(encoder_block_frame<T> frame, const In *W, int64_t extra,
                          chunk_room<T, In> &room, lops_env *env) {
    windowing w = {
        .batch = {.offsets = frame.offsets, .n_sequences = frame.n_sequences, .extra = extra},
        .window = reach_of(frame.window, frame.width),
        .width = frame.width};
    int64_t depth = w.n_columns(), across = frame.n_out * frame.n_pieces,
            n_results = frame.n_rows + extra * frame.n_sequences;
    if (!room.n_rows) {
        TRY(rows_per_chunk(env, depth * sizeof(In) + across * sizeof(real_of<T>), &room.n_rows));
        room.n_rows = even_part(n_results, room.n_rows, 1);
        TRY(allocate(env, &room.windows, room.n_rows * depth));
        TRY(allocate(env, &room.pieces, room.n_rows * across));
    }
    for (int64_t top = 0; top < n_results; top += room.n_rows) {
        int64_t n_rows = smaller(room.n_rows, n_results - top);
        TRY(launch(env, windows_of<N>(w, frame.X, top, top + n_rows, room.windows, depth)));
        TRY(multiply(room.blas, {.m = n_rows, .n = across, .k = depth, .trans_b = true},
                     room.windows, W, room.pieces));
        TRY((finish_chunk<T, N>(frame, w, room.pieces, top, n_rows, env)));
    }
    return LOPS_OK;
}

template <int N, class T, class In>
static lops_status encode_alone(encoder_block_frame<T> frame, const In *W, lops_env *env) {
    chunk_room<T, In> room(env);
    return encode<N>(frame, W, 0, room, env);
}

KERNEL(encoder_block, frame.width | frame.n_out) {
    if constexpr (std::is_same_v<T, __nv_bfloat16>) {
        bool widens;
        TRY(needs_widening<T>(env, &widens));
        R *W;
        if (widens) {
            TRY(as_reals(env, frame.W,
                         frame.n_out * frame.n_pieces * (2 * frame.window + 1) * frame.width, &W));
            return encode_alone<N>(frame, W, env);
        }
    }
    return encode_alone<N>(frame, frame.W, env);
}

// cuBLAS is fast enough without Winograd's method, so this is the plain block on padded sequences.
template <int N, class T>
static lops_status encode_padded(encoder_block_frame<T> block, int64_t padding, chunk_room<T> &room,
                                 lops_env *env) {
    return encode<N>(block, block.W, 2 * (padding - 1), room, env);
}

KERNEL_FOR(LIST_WIDE, winograd_encoder_block, frame.width | frame.n_out) {
    chunk_room<T> room(env);
    return encode_padded<N, T>(PLAIN_BLOCK_OF(frame), frame.padding, room, env);
}

KERNEL_FOR(LIST_WIDE, winograd_training_block, frame.width | frame.n_out) {
    return encode_alone<N>(training_block_of(frame), frame.W, env);
}

KERNEL_FOR(LIST_WIDE, maxout_window_encoder, frame.width) {
    encoder_block_frame<T> blocks[MOST_BLOCKS];
    int64_t n_blocks = 0, *inner = nullptr, count = frame.n_sequences + 1;
    TRY(plan_stack(frame, blocks, &n_blocks, &inner, env));
    const int64_t *offsets = frame.offsets;
    TRY(each(env, (n_blocks - 1) * count, [=] __device__(int64_t i) {
        inner[i] = padded_offset(offsets, i % count, n_blocks - 1 - i / count);
    }));
    chunk_room<T> room(env);
    for (int64_t i = 0; i < n_blocks; i++)
        TRY(encode_padded<N>(blocks[i], padding_of_block(i, n_blocks), room, env));
    return LOPS_OK;
}

// Multiplying every word costs a GPU less than finding the distinct ones would.
KERNEL_FOR(LIST_WIDE, multi_hash_embed, frame.width | frame.n_out) {
    encoder_block_frame<T> block = mixing_block(frame);
    T *X;
    int64_t *offsets, n_words = frame.n_words;
    TRY(allocate(env, &X, n_words * block.width));
    TRY(allocate(env, &offsets, 2));
    TRY(embed_parts<N>(frame, X, env));
    TRY(each(env, 2, [=] __device__(int64_t i) { offsets[i] = i * n_words; }));
    block.X = X;
    block.offsets = offsets;
    block.n_sequences = 1;
    return encode_alone<N>(block, block.W, env);
}
