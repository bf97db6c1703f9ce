// The network that scores a state, a value at a time. kernels/cpu/decoder/scorer.c explains it.
#ifndef CUDA_DECODER_NETWORK_CUH
#define CUDA_DECODER_NETWORK_CUH

#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/product/blas.cuh"
#include "kernels/shared/decoder.h"

template <class T> struct network {
    const T *added; // [n_rows, n_features, n_hidden, n_pieces]
    const T *b, *padding, *move_W, *move_b;
    int64_t n_features, n_hidden, n_pieces, n_moves;
    refuser refusal;

    // The kernel goes on, with moves that are valid but arbitrary.
    __device__ void refuse_unless_finite(T x) const {
        if (!std::isfinite(x))
            refusal(finding{});
    }

    // The tokens count from the row `first`. It is NaN if a piece is not finite, which the maximum
    // could hide.
    __device__ T hidden_unit(const int32_t *tokens, int64_t first, int64_t unit,
                             int32_t *which) const {
        T best = 0, nan_if_not_finite = 0;
        for (int64_t piece = 0, at = unit * n_pieces; piece < n_pieces; piece++, at++) {
            T sum = 0;
            for (int64_t feature = 0; feature < n_features; feature++) {
                const T *row =
                    tokens[feature] == NO_TOKEN
                        ? padding
                        : added + (first + tokens[feature]) * n_features * n_hidden * n_pieces;
                sum += row[feature * n_hidden * n_pieces + at];
            }
            sum += b[at];
            nan_if_not_finite += 0 * sum;
            if (piece == 0 || sum > best) {
                best = sum;
                *which = int32_t(piece);
            }
        }
        return best + nan_if_not_finite;
    }

    __device__ T score(const T *units, int64_t move) const {
        T sum = 0;
        for (int64_t k = 0; k < n_hidden; k++)
            sum += units[k] * move_W[move * n_hidden + k];
        return sum + move_b[move];
    }
};

// What each of the first rows of X adds as each feature.
template <class T, class Frame>
static lops_status find_added(lops_env *env, const Frame &frame, int64_t n_rows, T **added) {
    int64_t across = frame.n_features * frame.n_hidden * frame.n_pieces;
    multiplier blas = {.env = env};
    TRY(allocate(env, added, n_rows * across));
    return multiply(blas, {.m = n_rows, .n = across, .k = frame.width, .trans_b = true}, frame.X,
                    frame.W, *added);
}

template <class T, class Frame>
static lops_status prepare_network(lops_env *env, const Frame &frame, const T *added,
                                   network<T> *net) {
    *net = {.added = added,
            .b = frame.b,
            .padding = frame.padding,
            .move_W = frame.move_W,
            .move_b = frame.move_b,
            .n_features = frame.n_features,
            .n_hidden = frame.n_hidden,
            .n_pieces = frame.n_pieces,
            .n_moves = frame.n_moves};
    net->refusal.wording = {
        .op = env->op, .message = SCORES_NOT_FINITE, .status = LOPS_ERROR_VALUE};
    return find_recipient(env, USUAL, &net->refusal.reader);
}

#endif
