#include "kernels/cpu/product/split_product.h"

#include "kernels/cpu/product/tiles.h"

/* ---- Splitting ---- */

/* The units flush subnormal numbers, and an infinity has no parts. Between 2⁻⁵⁰ and 2⁵⁰ no part or
 * sum overflows, and what a product of parts can lose is far below the rounding of the whole
 * product. This is negative in the lanes that are outside that range, and not 0. */
INLINE ivec out_of_range(vec x) {
    enum { LEAST = (127 - 50) << 23, MOST = (127 + 50) << 23 };
    ivec size = (ivec)magnitude(x);
    return (MOST - size) | ((size - LEAST) & -size);
}

/* Takes the nearest bfloat16 out of x, which is exact. */
INLINE pair_vec take_part(vec *x) {
    pair_vec part = ((pair_vec)*x + 0x8000) & 0xFFFF0000;
    *x -= (vec)part;
    return part;
}

/* Writes one row of each part's tile. It does not matter which two terms share a word, if both
 * operands agree. So they are LANES apart, and no lane has to move. */
INLINE ivec split_pairs(vec *row, vec low, vec high, const int n_parts) {
    ivec outside = out_of_range(low) | out_of_range(high);
    UNROLL
    for (int part = 0; part < n_parts; part++)
        row[part * LANES] = (vec)(take_part(&low) >> 16 | take_part(&high));
    return outside;
}

/* The spare rows of the last strip keep what they held. Their results are never read. */
INLINE void split_rows_in(vec *strips, const panel_product *p, const int n_parts) {
    int64_t size = strip_vectors(p->depth, n_parts);
    for (int64_t top = 0; top < p->n_rows; top += LANES, strips += size) {
        ivec marks = splat_int(0);
        for (int64_t r = 0; r < smaller(p->n_rows - top, LANES); r++) {
            const real *x = p->rows[top + r] + p->offset;
            vec *row = strips + 1 + r;
            ivec outside = splat_int(0);
            for (int64_t n = p->depth; n > 0; n -= STEP_DEPTH, row += n_parts * LANES) {
                vec low = load_reals(x + p->depth - n, n),
                    high = n > LANES ? load_reals(x + p->depth - n + LANES, n - LANES) : splat(0);
                outside |= split_pairs(row, low, high, n_parts);
            }
            if (lanes_set(outside < 0))
                marks[r] = -1;
        }
        strips[0] = (vec)marks;
    }
}

INLINE vec panel_row(const panel_product *p, int64_t k, int64_t column) {
    return k < p->depth ? load_reals(p->panel + k * PANEL_WIDTH + column, LANES) : splat(0);
}

INLINE void split_panel_in(vec *strips, const panel_product *p, const int n_parts) {
    for (int64_t column = 0; column < p->n_columns; column += LANES) {
        vec *marks = strips++;
        ivec outside = splat_int(0);
        for (int64_t k = 0; k < p->depth; k += STEP_DEPTH, strips += n_parts * LANES)
            for (int64_t r = 0; r < LANES; r++)
                outside |= split_pairs(strips + r, panel_row(p, k + r, column),
                                       panel_row(p, k + LANES + r, column), n_parts);
        *marks = (vec)(outside < 0);
    }
}

void split_panel(vec *strips, const panel_product *given, int n_parts) {
    const panel_product p = *given;
    UNROLL
    for (int n = 1; n <= REAL_PARTS; n++)
        if (n == n_parts)
            split_panel_in(strips, &p, n);
}

void begin_splitting(splitting *s, const panel_product *given) {
    const panel_product p = *given;
    assert(p.row_step == 1 && s->row_parts > 0 && s->panel_parts > 0);
    UNROLL
    for (int n = 1; n <= REAL_PARTS; n++)
        if (n == s->row_parts)
            split_rows_in(s->room, &p, n);
    tile_config ours = {.palette = 1};
    for (int tile = 0; tile < N_TILES; tile++) {
        ours.row_bytes[tile] = sizeof(vec);
        ours.n_rows[tile] = LANES;
    }
    READ_CONFIG(&s->found);
    WRITE_CONFIG(&ours);
}

/* If the thread had no tiles, this releases them, and a switch of threads need not save them. */
void end_splitting(const splitting *s) {
    WRITE_CONFIG(&s->found);
}

/* ---- Multiplying ---- */

typedef struct {
    int row, panel;
} part_pair;

/* The products of one step. A part changes seldom, so that few tiles are loaded, and the order
 * keeps a product with 1 exact. */
static int list_part_pairs(part_pair *pairs, const splitting *s) {
    static const int order[][2] = {{2, 0}, {1, 0}, {0, 0}, {0, 1}, {1, 1}, {0, 2}};
    int count = 0;
    for (int i = 0; i < LOPS_COUNT(order); i++) {
        part_pair pair = {.row = order[i][s->is_mirrored], .panel = order[i][!s->is_mirrored]};
        if (pair.row < s->row_parts && pair.panel < s->panel_parts &&
            pair.row + pair.panel < larger(s->row_parts, s->panel_parts))
            pairs[count++] = pair;
    }
    return count;
}

typedef struct {
    const vec *rows, *panel; /* the first tile of each */
    int64_t row_step, panel_step, next_vector;
    int64_t n_steps, n_vectors;
    part_pair pairs[6];
    int n_pairs;
} strip_product;

typedef vec strip_sums[LANES][TILE_VECTORS];

/* The tiles 0 to 2 hold the sums, and 3 to 5 the panel. The rows take 6 and 7 in turn, since a load
 * must wait for the products that read its tile. */
#define FOR_EACH_VECTOR(first, second, third)                                                      \
    do {                                                                                           \
        first;                                                                                     \
        if (p->n_vectors > 1)                                                                      \
            second;                                                                                \
        if (p->n_vectors > 2)                                                                      \
            third;                                                                                 \
    } while (0)
#define MULTIPLY_ROWS_IN(tile, is_new, from)                                                       \
    do {                                                                                           \
        if (is_new)                                                                                \
            LOAD_TILE(file, tile, from);                                                           \
        FOR_EACH_VECTOR(MULTIPLY_TILES(file, 0, tile, 3), MULTIPLY_TILES(file, 1, tile, 4),        \
                        MULTIPLY_TILES(file, 2, tile, 5));                                         \
    } while (0)

static void multiply_strip(strip_sums sums, const strip_product *p, emulated_tile *file) {
    static_assert(TILE_VECTORS == 3, "each vector of a panel has two tiles");
    FOR_EACH_VECTOR(CLEAR_TILE(file, 0), CLEAR_TILE(file, 1), CLEAR_TILE(file, 2));
    const vec *held_rows = NULL, *held_panel = NULL;
    bool is_in_seven = false;
    for (int64_t step = 0; step < p->n_steps; step++)
        for (const part_pair *pair = p->pairs; pair < p->pairs + p->n_pairs; pair++) {
            const vec *rows = p->rows + step * p->row_step + pair->row * LANES,
                      *panel = p->panel + step * p->panel_step + pair->panel * LANES;
            if (panel != held_panel)
                FOR_EACH_VECTOR(LOAD_TILE(file, 3, panel),
                                LOAD_TILE(file, 4, panel + p->next_vector),
                                LOAD_TILE(file, 5, panel + 2 * p->next_vector));
            is_in_seven ^= rows != held_rows;
            if (is_in_seven)
                MULTIPLY_ROWS_IN(7, rows != held_rows, rows);
            else
                MULTIPLY_ROWS_IN(6, rows != held_rows, rows);
            held_rows = rows;
            held_panel = panel;
        }
    FOR_EACH_VECTOR(STORE_TILE(file, 0, &sums[0][0], TILE_VECTORS),
                    STORE_TILE(file, 1, &sums[0][1], TILE_VECTORS),
                    STORE_TILE(file, 2, &sums[0][2], TILE_VECTORS));
}

/* Replaces the sums of the marked rows and columns by those of the vector units. */
static void mend_strip(strip_sums sums, panel_product p, ivec marked_rows,
                       const ivec *marked_columns, bool has_marked_columns) {
    static const real zeros[PANEL_WIDTH];
    const real *rows[LANES];
    int numbers[LANES], count = 0;
    for (int r = 0; r < p.n_rows; r++)
        if (has_marked_columns || marked_rows[r]) {
            rows[count] = p.rows[r];
            numbers[count++] = r;
        }
    strip_sums plain;
    p.rows = rows;
    p.n_rows = count;
    p.n_columns = round_up(p.n_columns, LANES);
    p.addend = zeros;
    p.addend_stride = 0;
    p.out = (real *)plain;
    p.out_stride = PANEL_WIDTH;
    add_panel_product(&p);
    for (int i = 0; i < count; i++)
        for (int64_t v = 0, r = numbers[i]; v < p.n_columns / LANES; v++)
            sums[r][v] =
                marked_rows[r] ? plain[i][v] : pick(marked_columns[v], plain[i][v], sums[r][v]);
}

void add_split_product(const splitting *s, const panel_product *given, const vec *strips) {
    const panel_product p = *given;
    assert(p.n_columns <= PANEL_WIDTH && !p.squares_differences && !p.continues);
    int64_t row_size = strip_vectors(p.depth, s->row_parts);
    if (!strips) {
        vec *spare = s->room + vectors_in(p.n_rows) * row_size;
        split_panel(spare, &p, s->panel_parts);
        strips = spare;
    }
    strip_product product = {.panel = strips + 1,
                             .row_step = s->row_parts * LANES,
                             .panel_step = s->panel_parts * LANES,
                             .next_vector = strip_vectors(p.depth, s->panel_parts),
                             .n_steps = divide_up(p.depth, STEP_DEPTH),
                             .n_vectors = vectors_in(p.n_columns)};
    product.n_pairs = list_part_pairs(product.pairs, s);
    ivec marked_columns[TILE_VECTORS];
    bool has_marked_columns = false;
    for (int64_t v = 0; v < product.n_vectors; v++) {
        marked_columns[v] = (ivec)strips[v * product.next_vector];
        has_marked_columns |= lanes_set(marked_columns[v]) != 0;
    }

    emulated_tile file[N_TILES];
    const vec *strip = s->room;
    for (int64_t top = 0; top < p.n_rows; top += LANES, strip += row_size) {
        panel_product part = p;
        part.rows += top;
        part.n_rows = smaller(p.n_rows - top, LANES);
        strip_sums sums;
        int n_marked = __builtin_popcount(lanes_set((ivec)strip[0]));
        product.rows = strip + 1;
        if (n_marked < part.n_rows)
            multiply_strip(sums, &product, file);
        if (n_marked || has_marked_columns)
            mend_strip(sums, part, (ivec)strip[0], marked_columns, has_marked_columns);
        for (int64_t r = top; r < top + part.n_rows; r++)
            FOR_LANES (column, n, p.n_columns)
                store_reals(p.out + r * p.out_stride + column,
                            sums[r - top][column / LANES] +
                                load_reals(p.addend + r * p.addend_stride + column, n),
                            n);
    }
}
