/* What each kernel receives, on any device. The runtime fills the fields by name, as plugin.h
 * describes. The includer defines FRAME, and `elem` is the element type. */
#ifndef KERNELS_FRAMES_H
#define KERNELS_FRAMES_H

#include <stdint.h>

/* ---- activation ---- */

FRAME(relu_frame, {
    const elem *X;
    elem *Y;
    int64_t batch;
});

FRAME(relu_backward_frame, {
    const elem *dY, *Y;
    elem *dX;
    int64_t batch;
});

FRAME(mish_frame, {
    const elem *X;
    elem *Y;
    double threshold;
    int64_t batch;
});

FRAME(mish_backward_frame, {
    const elem *dY, *X;
    elem *dX;
    double threshold;
    int64_t batch;
});

/* ---- maxout ---- */

FRAME(maxout_frame, {
    const elem *X;
    elem *Y; /* NULL for argmax */
    int32_t *which;
    int64_t batch, n_pieces;
});

FRAME(argmax_frame, {
    const elem *X;
    int32_t *which;
    int64_t batch, n_pieces;
});

FRAME(maxout_backward_frame, {
    const elem *dY;
    const int32_t *which;
    elem *dX;
    int64_t batch, n_pieces;
});

/* ---- reduce ---- */

FRAME(reduce_frame, {
    const elem *X;
    const int64_t *offsets;
    elem *Y;
    int64_t n_sequences, n_rows, width;
});

FRAME(reduce_backward_frame, {
    const elem *dY;
    const int64_t *offsets;
    elem *dX;
    int64_t n_sequences, n_rows, width;
});

FRAME(reduce_max_frame, {
    const elem *X;
    const int64_t *offsets;
    elem *Y;
    int32_t *which;
    int64_t n_sequences, n_rows, width;
});

FRAME(reduce_max_backward_frame, {
    const elem *dY;
    const int32_t *which;
    const int64_t *offsets;
    elem *dX;
    int64_t n_sequences, n_rows, width;
});

/* ---- seq2col ---- */

FRAME(seq2col_frame, {
    const elem *X;
    const int64_t *offsets;
    elem *Y;
    int64_t n_sequences, n_rows, width, window;
});

FRAME(seq2col_backward_frame, {
    const elem *dY;
    const int64_t *offsets;
    elem *dX;
    int64_t n_sequences, n_rows, n_columns, window;
});

/* ---- gather ---- */

FRAME(gather_frame, {
    const elem *table;
    const int64_t *indices;
    elem *Y;
    int64_t n_bags, bag_size, width;
});

FRAME(gather_backward_frame, {
    const elem *dY;
    const int64_t *indices;
    elem *dtable;
    int64_t n_bags, bag_size, n_rows, width;
});

FRAME(scatter_frame, {
    const elem *table, *values;
    const int64_t *indices;
    elem *Y;
    int64_t n_values, n_rows, width;
});

FRAME(hash_embed_frame, {
    const elem *table;
    const int64_t *ids;
    elem *Y;
    int64_t batch, n_rows, width, seed;
});

FRAME(hash_embed_backward_frame, {
    const elem *dY;
    const int64_t *ids;
    elem *dtable;
    int64_t batch, n_rows, width, seed;
});

/* ---- gemm ---- */

FRAME(gemm_frame, {
    const elem *A, *B;
    elem *Y;
    int64_t M, N, K, trans_a, trans_b;
});

FRAME(gemm_backward_frame, {
    const elem *dY, *A, *B;
    elem *dA, *dB;
    int64_t M, N, K, trans_a, trans_b;
});

/* ---- affine ---- */

FRAME(affine_frame, {
    const elem *X, *W, *b;
    elem *Y;
    int64_t n_rows, n_in, n_out;
});

FRAME(affine_backward_frame, {
    const elem *dY, *X, *W;
    elem *dX, *dW, *db;
    int64_t n_rows, n_in, n_out;
});

/* ---- layer_norm ---- */

FRAME(layer_norm_frame, {
    const elem *X, *gain, *shift;
    elem *Y;
    double eps;
    int64_t batch, width;
});

FRAME(layer_norm_backward_frame, {
    const elem *dY, *X, *gain;
    elem *dX, *dgain, *dshift;
    double eps;
    int64_t batch, width;
});

/* ---- encoder ---- */

FRAME(encoder_frame, {
    const elem *X, *W, *b, *gain, *shift, *mask;
    const int64_t *offsets;
    elem *Y, *normalized, *inverse_std;
    int32_t *which;
    double eps;
    int64_t n_rows, n_sequences, width, n_out, n_pieces, window, residual;
});

FRAME(encoder_backward_frame, {
    const elem *dY, *X, *W, *gain, *normalized, *inverse_std, *mask;
    const int32_t *which;
    const int64_t *offsets;
    elem *dX, *dW, *db, *dgain, *dshift;
    int64_t n_rows, n_sequences, width, n_out, n_pieces, window, residual;
});

/* ---- adam ---- */

FRAME(adam_frame, {
    const elem *weights, *gradient, *mom1, *mom2;
    elem *new_weights, *new_mom1, *new_mom2;
    double learn_rate, beta1, beta2, eps, gradient_scale, weight_decay;
    int64_t batch;
});

/* ---- cholesky ---- */

FRAME(cholesky_frame, {
    const elem *A;
    elem *L;
    int64_t batch, n, upper;
});

FRAME(try_cholesky_frame, {
    const elem *A;
    elem *L, *added;
    int32_t *info;
    double jitter;
    int64_t batch, n, upper, tries;
});

FRAME(cholesky_backward_frame, {
    const elem *dL, *L;
    elem *dA;
    int64_t batch, n, upper, symmetric;
});

FRAME(triangular_solve_frame, {
    const elem *T, *B;
    elem *X;
    int64_t batch, n, k, upper, transpose;
});

FRAME(triangular_solve_backward_frame, {
    const elem *dX, *T, *X;
    elem *dT, *dB;
    int64_t batch, n, k, upper, transpose;
});

FRAME(cholesky_solve_frame, {
    const elem *L, *B;
    elem *X;
    int64_t batch, n, k, upper;
});

FRAME(cholesky_solve_backward_frame, {
    const elem *dX, *L, *B, *X;
    elem *dL, *dB;
    int64_t batch, n, k, upper;
});

FRAME(triangular_inverse_frame, {
    const elem *T;
    elem *Y;
    int64_t batch, n, upper, transpose;
});

FRAME(triangular_inverse_backward_frame, {
    const elem *dY, *T;
    elem *dT;
    int64_t batch, n, upper, transpose;
});

/* ---- triangle ---- */

FRAME(triangle_frame, {
    elem *L, *flat; /* one of them is only read */
    int64_t batch, n;
});

FRAME(triangle_backward_frame, {
    elem *dL, *dflat;
    int64_t batch, n;
});

/* ---- distance ---- */

FRAME(distance_frame, {
    const elem *A, *B, *weights;
    elem *Y;
    int64_t n_a, n_b, width;
});

FRAME(distance_backward_frame, {
    const elem *dY, *A, *B, *weights;
    elem *dA, *dB;
    int64_t n_a, n_b, width;
});

FRAME(nearest_frame, {
    const elem *A, *B;
    elem *scores;
    int64_t *indices;
    int64_t n_a, n_b, width, k, metric;
});

/* ---- low_rank ---- */

FRAME(pivoted_cholesky_frame, {
    const elem *Q;
    elem *H;
    int64_t *pivots, *rank;
    double threshold;
    int64_t batch, n, max_rank;
});

FRAME(incomplete_cholesky_frame, {
    const elem *X;
    const int64_t *labels;
    elem *H;
    int64_t *pivots, *rank;
    double gamma, coef0, threshold;
    int64_t n, width, max_rank, kernel, degree;
});

/* ---- woodbury ---- */

FRAME(capacitance_frame, {
    const elem *H, *d;
    elem *C;
    int64_t n, rank;
});

FRAME(woodbury_frame, {
    const elem *H, *diagonal, *B;
    elem *X;
    int64_t n, rank, k;
});

FRAME(woodbury_backward_frame, {
    const elem *dX, *H, *diagonal, *X;
    elem *dH, *ddiagonal, *dB;
    int64_t n, rank, k;
});

#endif
