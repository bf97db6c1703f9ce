#include "tests/c/reference/matrix.h"

SHAPES("cpu n_in=19 n_out=50 n_rows~4,8,96,672", /* TILE_ROWS, BLOCK_ROWS, seven blocks */
       "cpu n_in=330 n_out=50 n_rows~2,5,7", "cpu n_rows=1 n_out=70 n_in~330,512", /* few rows */
       "cpu n_rows=11 n_out=50 n_in~1v,320,640",   /* a vector, and BLOCK_DEPTH */
       "cpu n_rows=11 n_in=19 n_out~1v,2v,3v,256", /* a panel, and a strip of db */
       "cpu n_rows=680 n_in=5 n_out~384",          /* BLOCK_COLUMNS */
       "cpu n_rows=680 n_out=50 n_in=512",         /* rows that are copied, being 2 KB apart */
       "cuda n_rows=65 n_in=19 n_out~1v",
       "cpu n_rows=200 n_in=64 n_out=1024",        /* en_core_web_sm's parser */
       "n_rows=200 n_in=96 n_out=50",              /* and its tagger */
       "cpu N=100 K=170 M~128",                    /* the first cut into tiles */
       "cpu M=1 N=1 K~8v,16384",                   /* a dot product's chains, and its block */
       "cpu N=3 K=3 M~1024",                       /* MOST_SIDE */
       "cpu M=48 N=48 K~1024",                     /* the first cut into slabs */
       "cpu M=3 N=3 K~2048",                       /* MOST_CALL_DEPTH */
       "units n_in=70 n_out=130 n_rows~1v,4v,384", /* a strip, the least gradient, SPLIT_ROWS */
       "units n_rows=70 n_out=70 n_in~2v,3v,256",  /* a step, and SPLIT_DEPTH */
       "units n_rows=70 n_in=33 n_out~2v,384", "units M=70 N=67 K~2v,256",
       "units K=70 N=67 M~4v,384", "units K=70 M=67 N=1030",
       "units M=65 N=65 K=40000",             /* slabs, and several calls in each */
       "K=40 N=9 M~2",                        /* a matrix times a vector */
       "K=40 M=9 N~2", "cpu M=288 N=96 K=200" /* a gradient of en_core_web_sm's weights */
);

#define LEFT(name) matrix_of(ARRAY(name), SIZE(M), SIZE(K), SIZE(trans_a))
#define RIGHT(name) matrix_of(ARRAY(name), SIZE(K), SIZE(N), SIZE(trans_b))
#define PRODUCT(name) matrix_of(ARRAY(name), SIZE(M), SIZE(N), false)
#define ROWS(name, width) matrix_of(ARRAY(name), SIZE(n_rows), SIZE(width), false)

REFERENCE(gemm, .error = {.roundings = 16, .sums = "Y: K"}, .range = PLAIN_SUMS) {
    add_product(PRODUCT(Y), LEFT(A), RIGHT(B));
}

REFERENCE(gemm_backward, .error = {.roundings = 16, .sums = "dA: N; dB: M"}, .range = PLAIN_SUMS) {
    add_product(LEFT(dA), PRODUCT(dY), transposed(RIGHT(B)));
    add_product(RIGHT(dB), transposed(LEFT(A)), PRODUCT(dY));
}

REFERENCE(affine, .error = {.roundings = 16, .sums = "Y: n_in"}, .range = PLAIN_SUMS) {
    add_affine(ROWS(Y, n_out), ROWS(X, n_in), ARRAY(W), ARRAY(b));
}

REFERENCE(affine_backward, .error = {.roundings = 16, .sums = "dX: n_out; dW db: n_rows"},
          .range = PLAIN_SUMS) {
    add_affine_gradients(ROWS(dY, n_out), ROWS(X, n_in), ARRAY(W), ARRAY(dX), ARRAY(dW), ARRAY(db));
}
