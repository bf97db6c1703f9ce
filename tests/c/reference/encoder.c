/* The block as the separate layers that it fuses. */
#include "kernels/shared/gather.h"
#include "tests/c/conformance/tensor.h"
#include "tests/c/reference/matrix.h"
#include "tests/c/reference/norm.h"
#include "tests/c/reference/window.h"
#include "tests/c/reference/winner.h"

#include <stdio.h>
#include <string.h>

SHAPES(
    "width=9 n_out=20 n_sequences=1 padding=1 n_rows~4,16,32,96,192", /* Winograd's tiles and blocks
                                                                       */
    "n_rows=30 padding=0 n_out=9 width~1v,320", "n_rows=30 padding=2 width=9 n_out~1v,3v",
    "cpu n_rows=120 padding=3 n_out=9 width~32,320", /* a slice, and BLOCK_DEPTH with kept terms */
    "n_rows=150 n_sequences=7 width=96 n_out=96 n_pieces=3 padding=4 residual=1", /* en_core_web_sm
                                                                                   */

    "width=9 n_out=20 window=1 n_rows~8,96,128,256", /* a tile, blocks of either pass, the GPU's
                                                        chunk */
    "cpu width=9 n_out=9 window=2 n_rows~192,288",   /* the backward's blocks */
    "cpu n_rows=20 n_out=9 window=1 width~4v",
    "cpu n_rows=20 n_out=9 width=9 window~6", /* a window in the registers */
    "n_rows=11 width=9 n_out~1v,3v",          /* a vector and a panel */
    "cpu n_rows=11 n_out=9 window=0 width~1v,3v,5v,7v,8v,9v,11v,12v,320", /* each strip, and
                                                                             BLOCK_DEPTH */
    "cpu n_rows=11 width=8v n_pieces=3 window=0 n_out~16,21", /* the outputs whose strips fit in
                                                                 cache */
    "cpu n_rows=150 n_sequences=7 width=96 n_out=96 n_pieces=3 window=1 residual=1", /* en_core_web_sm
                                                                                      */
    "n_rows=16 n_sequences=1 width=96 n_out=96 n_pieces=3 window=1 residual=1",      /* on one
                                                                                        sentence */
    "cpu n_rows=100 width=576 n_out=96 n_pieces=3 window=0", /* its mixing layer */

    "units width=33 n_out=35 n_pieces=2 window=1 n_rows~4v,1000", /* the dense backward's chunks */
    "units n_rows=70 width=15 n_out=66 n_pieces=1 window=2 n_sequences=20",
    "units n_rows=120 padding=2 width=111 n_out=35", /* BLOCK_DEPTH with kept parts */

    "width=9 n_pieces=2 n_sequences=3 n_rows~20,88,200", /* a stack's blocks, on either path */
    "width=96 n_pieces=3 n_sequences=2 n_rows=25",
    "n_tables=3 width=9 n_out=20 n_words~6,96,300", /* few ids, and blocks of them */
    "n_tables=8 n_words=30 width~1v", "with_vectors=1 n_vectors=200 n_words=150 vector_width~320",
    "n_words=40 n_tables=6 width=96 n_out=96 n_pieces=3 with_vectors=1 vector_width=300");

static matrix new_rows(const trial *t, int64_t width) {
    return matrix_of(calloc(SIZE(n_rows) * width + 1, sizeof(double)), SIZE(n_rows), width, false);
}

static matrix windows_of_x(const trial *t, int64_t window) {
    matrix windows = new_rows(t, (2 * window + 1) * SIZE(width));
    add_windows(t, window, ARRAY(X), windows.values, SIZE(width), false);
    return windows;
}

/* Rounding may let a piece win that is slightly behind. Of equal pieces, the first must win,
 * but for Winograd's method, whose factors round even small integers. */
static bool is_near_tie(const trial *t, const double *pieces, int64_t winner, double claim,
                        int64_t depth) {
    if (claim == (double)winner || !(claim >= 0 && claim < (double)SIZE(n_pieces)))
        return false;
    double behind = pieces[winner] - pieces[(int64_t)claim];
    return (behind > 0 || strstr(t->op->decl.name, "winograd")) &&
           behind <=
               16 * arithmetic_epsilon_of(t->dtype) * (fabs(pieces[winner]) + sqrt((double)depth));
}

static void encode_block(const trial *t, int64_t window) {
    double *X = ARRAY(X), *gain = ARRAY(gain), *shift = ARRAY(shift), *mask = ARRAY(mask),
           *Y = ARRAY(Y);
    double *which = ARRAY(which), *normalized = ARRAY(normalized), *claimed = CLAIMED(which);
    int64_t n_out = SIZE(n_out), n_pieces = SIZE(n_pieces), residual = SIZE(residual);
    matrix windows = windows_of_x(t, window), pieces = new_rows(t, n_out * n_pieces);
    add_affine(pieces, windows, ARRAY(W), ARRAY(b));
    EACH (i, SIZE(n_rows) * n_out) {
        int64_t winner = winner_of(pieces.values + i * n_pieces, n_pieces, 1);
        Y[i] = pieces.values[i * n_pieces + winner];
        if (which)
            which[i] =
                is_near_tie(t, pieces.values + i * n_pieces, winner, claimed[i], windows.n_columns)
                    ? claimed[i]
                    : (double)winner;
    }
    EACH (row, SIZE(n_rows)) {
        double inverse_std = standardize(Y + row * n_out, n_out, NUMBER(eps));
        if (which)
            ARRAY(inverse_std)[row] = inverse_std;
    }
    EACH (i, SIZE(n_rows) * n_out) {
        if (which)
            normalized[i] = Y[i];
        Y[i] = (Y[i] * gain[i % n_out] + shift[i % n_out]) * (mask ? mask[i] : 1) +
               (residual ? X[i] : 0);
    }
    free(windows.values);
    free(pieces.values);
}

REFERENCE(encoder_block,
          .error = {.roundings = 16, .sums = "Y normalized inverse_std: (2*window + 1)*width"},
          .has_near_ties = true, .avoids_defaults = true) {
    encode_block(t, SIZE(window));
}

REFERENCE(winograd_training_block,
          .error = {.roundings = 16, .sums = "Y normalized inverse_std: 3*width"},
          .finite = "W b gain shift", .has_near_ties = true, .avoids_defaults = true) {
    encode_block(t, 1);
}

typedef struct {
    double *W, *b, *gain, *shift;
    int64_t width, n_out;
    bool residual;
} block;

#define ONLY_BLOCK(has_residual)                                                                   \
    ((block){.W = ARRAY(W),                                                                        \
             .b = ARRAY(b),                                                                        \
             .gain = ARRAY(gain),                                                                  \
             .shift = ARRAY(shift),                                                                \
             .width = SIZE(width),                                                                 \
             .n_out = SIZE(n_out),                                                                 \
             .residual = (has_residual)})

static void encode_row(const trial *t, block k, double *y, matrix window) {
    int64_t n_out = k.n_out, n_pieces = SIZE(n_pieces);
    matrix pieces = matrix_of(calloc(n_out * n_pieces, sizeof(double)), 1, n_out * n_pieces, false);
    add_affine(pieces, window, k.W, k.b);
    EACH (i, n_out)
        y[i] = pieces.values[i * n_pieces + winner_of(pieces.values + i * n_pieces, n_pieces, 1)];
    standardize(y, n_out, NUMBER(eps));
    EACH (i, n_out)
        y[i] = y[i] * k.gain[i] + k.shift[i] + (k.residual ? window.values[n_out + i] : 0);
    free(pieces.values);
}

/* Gives all but the outermost two rows. */
static void encode_rows(const trial *t, block k, double *Y, double *X, int64_t n_rows) {
    EACH (row, n_rows - 2)
        encode_row(t, k, Y + row * k.n_out, matrix_of(X + row * k.width, 1, 3 * k.width, false));
}

static double *padded_copy(const double *X, int64_t length, int64_t width, int64_t padding) {
    double *padded = calloc((length + 2 * padding) * width + 1, sizeof(double));
    EACH (i, length * width)
        padded[padding * width + i] = X[i];
    return padded;
}

/* Whether padding meets a NaN in the weights is left to the device. */
REFERENCE(winograd_encoder_block, .error = {.roundings = 16, .sums = "Y: 3*width"},
          .finite = "W gain shift", .avoids_defaults = true) {
    block k = ONLY_BLOCK(SIZE(residual));
    double *X = ARRAY(X), *Y = ARRAY(Y);
    EACH (s, SIZE(n_sequences)) {
        int64_t length = (int64_t)ARRAY(lengths)[s], n_rows = length + 2 * SIZE(padding);
        double *padded = padded_copy(X, length, k.width, SIZE(padding));
        encode_rows(t, k, Y, padded, n_rows);
        X += length * k.width;
        Y += (n_rows - 2) * k.n_out;
        free(padded);
    }
}

typedef struct {
    char text[32];
} name;

static name numbered(const char *stem, int64_t i) {
    name n;
    snprintf(n.text, sizeof n.text, "%s%d", stem, (int)i + 1);
    return n;
}

#define NUMBERED(stem, i) array_named(t, numbered(#stem, i).text)

static void choose_blocks(trial *t) {
    static const char *const stems[] = {"W", "b", "gain", "shift"};
    int64_t n_blocks = 1 + random_below(4);
    EACH (i, 4)
        EACH (k, LOPS_COUNT(stems))
            set_presence(t, numbered(stems[k], i).text, i < n_blocks);
}

/* Each of the blocks has the roundings of one. */
REFERENCE(maxout_window_encoder, .error = {.roundings = 4 * 16, .sums = "Y: 3*width"},
          .finite = "W1 gain1 shift1 W2 gain2 shift2 W3 gain3 shift3 W4 gain4 shift4",
          .avoids_defaults = true, .prepare = choose_blocks, .cubed = "width") {
    int64_t width = SIZE(width), n_blocks = 0, first = 0;
    block blocks[4];
    for (; n_blocks < 4 && NUMBERED(W, n_blocks)->values; n_blocks++)
        blocks[n_blocks] = (block){.W = NUMBERED(W, n_blocks)->values,
                                   .b = NUMBERED(b, n_blocks)->values,
                                   .gain = NUMBERED(gain, n_blocks)->values,
                                   .shift = NUMBERED(shift, n_blocks)->values,
                                   .width = width,
                                   .n_out = width,
                                   .residual = true};
    EACH (s, SIZE(n_sequences)) {
        int64_t length = (int64_t)ARRAY(lengths)[s];
        double *rows = padded_copy(ARRAY(X) + first * width, length, width, n_blocks);
        EACH (i, length ? n_blocks : 0) {
            int64_t n_rows = length + 2 * (n_blocks - i);
            double *before = padded_copy(rows, n_rows, width, 0);
            encode_rows(t, blocks[i], rows, before, n_rows);
            free(before);
        }
        memcpy(ARRAY(Y) + first * width, rows, length * width * sizeof(double));
        first += length;
        free(rows);
    }
}

/* Some words repeat, and so do some ids of other words. */
static void choose_tables(trial *t) {
    int64_t n_tables = SIZE(n_tables);
    EACH (i, 8) {
        array *table = NUMBERED(table, i);
        if (table->dims[0] == 0) { /* which the kernel refuses */
            set_presence(t, numbered("table", i).text, false);
            table->dims[0] = *size_in(t, numbered("n_rows", i).text) = 1;
            table->count = SIZE(width);
        }
        set_presence(t, numbered("table", i).text, i < n_tables);
    }
    set_presence(t, "vectors", SIZE(with_vectors));
    set_presence(t, "vector_rows", SIZE(with_vectors));
    set_presence(t, "vector_W", SIZE(with_vectors));
    double *ids = ARRAY(ids), *rows = ARRAY(vector_rows);
    EACH (word, SIZE(n_words)) {
        int64_t other = random_below(word + 1), odds = random_below(3);
        EACH (i, odds ? n_tables : 0)
            if (random_below(odds) == 0)
                ids[word * n_tables + i] = ids[other * n_tables + i];
        if (rows && random_below(2))
            rows[word] = rows[other];
    }
}

/* Whether a word without a vector meets a NaN in vector_W is left to the device. */
REFERENCE(
    multi_hash_embed, .error = {.roundings = 16, .sums = "Y: (4*n_tables + vector_width)*width"},
    .range = PLAIN_PRODUCTS, .finite = "vector_W", .avoids_defaults = true,
    .prepare = choose_tables,
    .lookups =
        "n_tables n_vectors n_rows1 n_rows2 n_rows3 n_rows4 n_rows5 n_rows6 n_rows7 n_rows8") {
    int64_t width = SIZE(width), n_tables = SIZE(n_tables), vector_width = SIZE(vector_width),
            depth = (n_tables + SIZE(with_vectors)) * width, rows[ROWS_PER_ID];
    EACH (word, SIZE(n_words)) {
        double *parts = calloc(depth + 1, sizeof(double));
        EACH (i, n_tables) {
            const array *table = NUMBERED(table, i);
            rows_of_id((int64_t)ARRAY(ids)[word * n_tables + i], (int64_t)ARRAY(seeds)[i],
                       table->dims[0], rows);
            EACH (k, ROWS_PER_ID * width)
                parts[i * width + k % width] += table->values[rows[k / width] * width + k % width];
        }
        int64_t row = SIZE(with_vectors) ? (int64_t)ARRAY(vector_rows)[word] : -1;
        if (row >= 0)
            add_affine(matrix_of(parts + n_tables * width, 1, width, false),
                       matrix_of(ARRAY(vectors) + row * vector_width, 1, vector_width, false),
                       ARRAY(vector_W), NULL);
        encode_row(t, ONLY_BLOCK(false), ARRAY(Y) + word * SIZE(n_out),
                   matrix_of(parts, 1, depth, false));
        free(parts);
    }
}

/* Whether a losing piece's gradient of 0, or a zero beyond a sequence's end, meets a NaN in W or X
 * is left to the device. */
static void keep_x_finite(trial *t) {
    double *X = ARRAY(X);
    EACH (i, SIZE(n_rows) * SIZE(width))
        X[i] = isnan(X[i]) ? 0 : X[i];
}

REFERENCE(encoder_block_backward,
          .error = {.roundings = 16, .sums = "dX: n_out; dW db dgain dshift: n_rows"},
          .range = PLAIN_PRODUCTS, .finite = "W", .prepare = keep_x_finite) {
    double *dY = ARRAY(dY), *which = ARRAY(which), *mask = ARRAY(mask), *dX = ARRAY(dX);
    int64_t n_rows = SIZE(n_rows), n_out = SIZE(n_out), n_pieces = SIZE(n_pieces);
    matrix windows = windows_of_x(t, SIZE(window)), dwindows = new_rows(t, windows.n_columns);
    matrix dmaxima = new_rows(t, n_out), dpieces = new_rows(t, n_out * n_pieces);
    EACH (i, n_rows * n_out)
        dmaxima.values[i] = dY[i] * (mask ? mask[i] : 1);
    standardize_backward(t, dmaxima.values, ARRAY(normalized), ARRAY(inverse_std), n_rows, n_out);
    EACH (i, n_rows * n_out)
        dpieces.values[i * n_pieces + (int64_t)which[i]] = dmaxima.values[i];
    add_affine_gradients(dpieces, windows, ARRAY(W), dwindows.values, ARRAY(dW), ARRAY(db));
    add_windows(t, SIZE(window), dX, dwindows.values, SIZE(width), true);
    EACH (i, SIZE(residual) ? n_rows * n_out : 0)
        dX[i] += dY[i];
    free(windows.values);
    free(dwindows.values);
    free(dmaxima.values);
    free(dpieces.values);
}
