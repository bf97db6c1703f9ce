/* A block of A's rows is split once and stays in the second-level cache. Each panel of B is packed
 * and split just before it meets that block. */
#include "kernels/cpu/product/split_matmul.h"

enum { SPLIT_ROWS = 384, SPLIT_DEPTH = 256 };

typedef struct {
    const real **rows;
    real *copied_rows, *panel;
    vec *parts;
    int64_t row_stride, bytes;
} matmul_room;

INLINE matmul_room matmul_room_at(int64_t n_rows, int64_t depth, void *memory) {
    room_plan plan = {.start = memory};
    n_rows = round_up(smaller(n_rows, SPLIT_ROWS), LANES);
    depth = round_up(smaller(depth, SPLIT_DEPTH), STEP_DEPTH);
    matmul_room room = {.row_stride = depth + LANES}; /* an odd number of vectors */
    room.rows = take_room(&plan, n_rows, sizeof *room.rows);
    room.copied_rows = take_room(&plan, n_rows * room.row_stride, sizeof(real));
    room.panel = take_room(&plan, depth * PANEL_WIDTH, sizeof(real));
    room.parts = take_room(&plan, 1, splitting_bytes(n_rows, depth, REAL_PARTS));
    room.bytes = plan.bytes;
    return room;
}

int64_t split_matmul_bytes(int64_t side, int64_t depth) {
    return matmul_room_at(side, depth, NULL).bytes;
}

INLINE int64_t item_bytes_of(const split_matmul *p) {
    return p->holds_elems ? sizeof(elem) : sizeof(real);
}

/* Copies factor·m to rows that are `stride` apart. It writes whole squares of LANES. */
static void copy_as_reals(const split_matmul *given, real *to, int64_t stride, matrix m,
                          real factor) {
    const split_matmul p = *given;
    if (m.across == item_bytes_of(&p)) {
        for (int64_t i = 0; i < m.n_rows; i++)
            FOR_LANES (j, n, m.n_columns)
                store_reals(to + i * stride + j,
                            factor * load_items(place_in(m, i, j), n, p.holds_elems), LANES);
        return;
    }
    assert(m.down == item_bytes_of(&p));
    for (int64_t j = 0; j < m.n_columns; j += LANES)
        FOR_LANES (i, n, m.n_rows) {
            vec square[LANES];
            load_transposed(square, place_in(m, i, j), m.across, m.n_columns - j, n, p.holds_elems);
            UNROLL
            for (int r = 0; r < LANES; r++)
                store_reals(to + (i + r) * stride + j, factor * square[r], LANES);
        }
}

/* One block of the rows and of the depth. */
static void multiply_split_block(const split_matmul *p, bool is_mirrored, matmul_room room) {
    static const real zeros[PANEL_WIDTH];
    bool is_in_place = item_bytes_of(p) == sizeof(real) && p->A.across == sizeof(real);
    if (!is_in_place)
        copy_as_reals(p, room.copied_rows, room.row_stride, p->A, 1);
    for (int64_t r = 0; r < p->A.n_rows; r++)
        room.rows[r] = is_in_place ? place_in(p->A, r, 0) : room.copied_rows + r * room.row_stride;
    panel_product product = {.rows = room.rows,
                             .n_rows = p->A.n_rows,
                             .row_step = 1,
                             .panel = room.panel,
                             .depth = p->A.n_columns,
                             .out_stride = p->C.down / (int64_t)sizeof(real)};
    product.addend_stride = p->adds ? product.out_stride : 0;
    splitting s = {.row_parts = p->a_parts,
                   .panel_parts = p->b_parts,
                   .is_mirrored = is_mirrored,
                   .room = room.parts};
    begin_splitting(&s, &product);
    for (int64_t left = 0; left < p->C.n_columns; left += PANEL_WIDTH) {
        product.n_columns = smaller(p->C.n_columns - left, PANEL_WIDTH);
        product.out = place_in(p->C, 0, left);
        product.addend = p->adds ? product.out : zeros;
        copy_as_reals(p, room.panel, PANEL_WIDTH, columns_in(p->B, left, left + product.n_columns),
                      p->alpha);
        add_split_product(&s, &product, NULL);
    }
    end_splitting(&s);
}

void multiply_in_parts(const split_matmul *product, void *memory) {
    split_matmul p = *product;
    assert(fits_product(p.C, p.A, p.B) && p.A.n_columns > 0);
    bool is_mirrored = p.C.across != sizeof(real);
    if (is_mirrored) {
        p.C = transposed(p.C);
        p.A = transposed(product->B);
        p.B = transposed(product->A);
        p.a_parts = product->b_parts;
        p.b_parts = product->a_parts;
    }
    int64_t m = p.C.n_rows, k = p.A.n_columns, most_rows = even_part(m, SPLIT_ROWS, LANES),
            most_depth = even_part(k, SPLIT_DEPTH, STEP_DEPTH);
    matmul_room room = matmul_room_at(m, k, memory);
    for (int64_t top = 0; top < m; top += most_rows)
        for (int64_t from = 0; from < k; from += most_depth) {
            int64_t n_rows = smaller(most_rows, m - top), depth = smaller(most_depth, k - from);
            split_matmul block = p;
            block.C = rows_of(p.C, top, top + n_rows);
            block.A = block_of(p.A, top, from, n_rows, depth);
            block.B = rows_of(p.B, from, from + depth);
            block.adds = p.adds || from > 0;
            multiply_split_block(&block, is_mirrored, room);
        }
}

static void multiply_tile_in_parts(const blas_product *p, matrix C, matrix A, matrix B,
                                   void *room) {
    multiply_in_parts(&(split_matmul){.C = C,
                                      .A = A,
                                      .B = B,
                                      .holds_elems = p->units.operand_bytes != sizeof(real),
                                      .a_parts = p->units.a_parts,
                                      .b_parts = p->units.b_parts,
                                      .alpha = 1},
                      room);
}

lops_status multiply_tiles_in_parts(blas_product product, lops_env *env) {
    product.units.multiply = multiply_tile_in_parts;
    product.units.room_bytes = split_matmul_bytes(larger(product.m, product.n), product.k);
    return blas_multiply(&product, env);
}
