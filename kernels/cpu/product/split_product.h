/* The micro-kernel for the matrix units, which multiply bfloat16 numbers into float32 sums.
 *
 * A float32 is the sum of three bfloat16 parts. Six of the nine products of parts then have
 * float32's accuracy, and three products of two parts have about 16 bits (Henry, Tang and Heinecke,
 * "Leveraging the bfloat16 Artificial Intelligence Datatype For Higher-Precision Computations",
 * 2019). The operands are the rows and the panels of microkernel.h, which are split here.
 *
 * An element of the result depends only on its own row and column, so it has the same bits in any
 * batch and on any thread. */
#ifndef CPU_PRODUCT_SPLIT_PRODUCT_H
#define CPU_PRODUCT_SPLIT_PRODUCT_H

#include "kernels/cpu/product/matrix_units.h"
#include "kernels/cpu/product/microkernel.h"

/* Numbers of parts. With none, a product runs on the vector units. */
enum { COARSE_PARTS = 2, REAL_PARTS = 3, ELEM_PARTS = ELEM_IS_BFLOAT16 ? 1 : REAL_PARTS };

enum { STEP_DEPTH = 2 * LANES }; /* the terms that one instruction adds to a sum */

/* Whether the units take rows of this depth, times so many columns. */
INLINE bool suits_units(int64_t n_columns, int64_t depth) {
    return sizeof(real) == sizeof(float) && matrix_units && n_columns >= 2 * LANES &&
           depth >= STEP_DEPTH;
}

/* The same for an op whose bits may depend on its shape, so that it can leave thin operands alone.
 */
INLINE bool repays_splitting(int64_t n_rows, int64_t n_columns, int64_t depth) {
    return suits_units(smaller(n_rows, n_columns) / 2, depth);
}

/* A strip is LANES rows, or one vector of a panel's columns. Once split, it is a vector that marks
 * those that are out of range, and then a tile for each step of the depth and each part. */
INLINE int64_t strip_vectors(int64_t depth, int n_parts) {
    return 1 + divide_up(depth, STEP_DEPTH) * n_parts * LANES;
}

/* The room of a `splitting`, for operands of up to that many parts. */
INLINE int64_t splitting_bytes(int64_t n_rows, int64_t depth, int n_parts) {
    int64_t n_strips = n_parts ? vectors_in(n_rows) + TILE_VECTORS : 0;
    return n_strips * strip_vectors(depth, n_parts) * (int64_t)sizeof(vec);
}

/* The shapes of the tiles, as the hardware reads them. All zeros means that they are not in use. */
typedef struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t n_rows[16];
} tile_config;

/* Some rows on their way through some panels. The caller fills in the first four fields. */
typedef struct {
    int row_parts, panel_parts;
    bool is_mirrored; /* then the bits are those of the transposed product */
    vec *room;
    tile_config found; /* the thread's, which may be another library's */
} splitting;

/* Splits the rows of the product, and takes the thread's tiles until end_splitting. Meanwhile no
 * code of the host may run, so a kernel must not ask whether it is cancelled. */
void begin_splitting(splitting *s, const panel_product *p) IN_FLOATS(begin_splitting);
void end_splitting(const splitting *s) IN_FLOATS(end_splitting);

/* Fills a strip for each vector of the product's panel. */
void split_panel(vec *strips, const panel_product *p, int n_parts) IN_FLOATS(split_panel);

/* add_panel_product, for the rows that began the splitting. `strips` is the panel if it has been
 * split already, or NULL. */
void add_split_product(const splitting *s, const panel_product *p, const vec *strips)
    IN_FLOATS(add_split_product);

#endif
