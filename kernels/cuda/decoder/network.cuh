// The network that scores a state, a value at a time. kernels/cpu/decoder/scorer.c explains it.
#ifndef CUDA_DECODER_NETWORK_CUH
#define CUDA_DECODER_NETWORK_CUH

#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/decoder.h"

template <class T> struct network {
    const T *added; // [n_rows, n_features, n_hidden, n_pieces]
    const T *b, *padding, *move_W, *move_b;
    int64_t n_features, n_hidden, n_pieces, n_moves;

    // The tokens count from the row `first`.
    __device__ T hidden_unit(const int32_t *tokens, int64_t first, int64_t unit) const {
        T best = 0;
        for (int64_t piece = 0, at = unit * n_pieces; piece < n_pieces; piece++, at++) {
            T sum = 0;
            for (int64_t f = 0; f < n_features; f++) {
                const T *row = tokens[f] == NO_TOKEN
                                   ? padding
                                   : added + (first + tokens[f]) * n_features * n_hidden * n_pieces;
                sum += row[f * n_hidden * n_pieces + at];
            }
            sum += b[at];
            best = piece == 0 || beats(sum, best) ? sum : best;
        }
        return best;
    }

    __device__ T score(const T *units, int64_t move) const {
        T sum = 0;
        for (int64_t k = 0; k < n_hidden; k++)
            sum += units[k] * move_W[move * n_hidden + k];
        return sum + move_b[move];
    }
};

template <class T, class Frame> static network<T> network_of(const Frame &f, const T *added) {
    return {added,        f.b,        f.padding,  f.move_W, f.move_b,
            f.n_features, f.n_hidden, f.n_pieces, f.n_moves};
}

#endif
