// Between N outputs and their pieces, a pack at a time, for maxout and the encoder block.
#ifndef CUDA_MAXOUT_PIECES_CUH
#define CUDA_MAXOUT_PIECES_CUH

#include "kernels/cuda/simt/launch.cuh"

// read_pack(p) for p below P gives all the pieces. With P constant they stay in registers.
template <int P, class R, int N, class Read>
DEVICE pack<R, N> maxima_of_few(Read read_pack, pack<int32_t, N> &which) {
    pack<R, N> x[P], best;
    UNROLL
    for (int p = 0; p < P; p++)
        x[p] = read_pack(p);
    UNROLL
    for (int i = 0; i < N * P; i++)
        if (i % P == 0 || beats(x[i / N][i % N], best[i / P])) {
            best[i / P] = x[i / N][i % N];
            which[i / P] = i % P;
        }
    return best;
}

// The gradients of the n pieces from the ith on, wherever the outputs' ends fall among them.
template <int N, class T>
DEVICE pack<T, N> gradient_of_pieces(const T *dY, const int32_t *which, int64_t n_pieces, int64_t i,
                                     int64_t n = N) {
    int64_t output = quotient(i, n_pieces), piece = i - output * n_pieces;
    pack<T, N> d = {};
    FOR_PACK (k) {
        if (k < n && which[output] == piece)
            d[k] = dY[output];
        if (++piece == n_pieces) {
            piece = 0;
            output++;
        }
    }
    return d;
}

#endif
