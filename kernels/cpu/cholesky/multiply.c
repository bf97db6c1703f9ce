/* The product step, C = alpha·A·B + beta·C, where C may be a triangle. Interleaved matrices are
 * multiplied in micro-tiles, and a plain one in stripes of rows on OpenBLAS or the matrix units. */
#include "kernels/cpu/cholesky/microtile.h"
#include "kernels/cpu/product/split_matmul.h"

enum { DIAGONAL_BLOCK = 32, LEAST_STRIPE = 32, MOST_STRIPES = 16, WORK_PER_STRIPE = 1 << 17 };

typedef struct {
    linalg_context ctx;
    matrix C, A, B;
    double alpha, beta;
} product_job;

/* ---- In lanes ---- */

INLINE void add_microtile(const product_job *p, int64_t top, int64_t left, const int n_rows,
                          const int n_columns) {
    microtile sums;
    matrix C = block_of(p->C, top, left, n_rows, n_columns);
    multiply_microtile(sums, rows_of(p->A, top, top + n_rows), true,
                       columns_in(p->B, left, left + n_columns), 0, p->A.n_columns, n_rows,
                       n_columns);
    vec alpha = splat((real)p->alpha);
    ivec keeps = splat_int(p->beta != 0 ? -1 : 0);
    FOR_MICROTILE (r, c)
        VECTOR_AT(C, r, c) = mul_add(sums[r][c], alpha, zero_unless(keeps, VECTOR_AT(C, r, c)));
}

INLINE void add_microtile_row(const product_job *p, int64_t top, const int n_rows) {
    int64_t left = 0, limit = column_limit(p->C, top + n_rows - 1);
    for (; left + MICROTILE_COLUMNS <= limit; left += MICROTILE_COLUMNS)
        add_microtile(p, top, left, n_rows, MICROTILE_COLUMNS);
    for (; left < limit; left++)
        add_microtile(p, top, left, n_rows, 1);
}

static void add_product_in_lanes(product_job p) {
    int64_t top = 0;
    for (; top + MICROTILE_ROWS <= p.C.n_rows; top += MICROTILE_ROWS)
        add_microtile_row(&p, top, MICROTILE_ROWS);
    for (; top < p.C.n_rows; top++)
        add_microtile_row(&p, top, 1);
}

/* ---- Plain ---- */

static void add_piece(const product_job *p, matrix C, matrix A, matrix B, double beta) {
    if (p->ctx.splitting_bytes && repays_splitting(C.n_rows, C.n_columns, A.n_columns))
        multiply_in_parts(&(split_matmul){.C = C,
                                          .A = A,
                                          .B = B,
                                          .a_parts = REAL_PARTS,
                                          .b_parts = REAL_PARTS,
                                          .alpha = (real)p->alpha,
                                          .adds = beta != 0},
                          p->ctx.splitting_room);
    else
        call_gemm(p->ctx.blas, sizeof(real), C, p->alpha, A, B, beta);
}

/* A call to OpenBLAS cannot be cancelled, and on thin matrices it does not block a long sum. */
static void add_in_pieces(const product_job *p, matrix C, matrix A, matrix B) {
    enum { LEAST_DEPTH = 384, LONGEST_DEPTH = 2048, MOST_COLUMNS = 8192 };
    const int64_t most_work = (int64_t)1 << 32;
    int64_t k = A.n_columns, area = C.n_rows * C.n_columns;
    if (k <= LONGEST_DEPTH && area * k <= most_work >> 8) {
        add_piece(p, C, A, B, p->beta);
        return;
    }
    int64_t width = even_part(C.n_columns, MOST_COLUMNS, 1),
            depth = smaller(larger(most_work / (C.n_rows * width) / LEAST_DEPTH, 1) * LEAST_DEPTH,
                            LONGEST_DEPTH);
    for (int64_t left = 0; left < C.n_columns; left += width)
        for (int64_t from = 0; from < k && !is_stopped(&p->ctx); from += depth) {
            int64_t right = smaller(left + width, C.n_columns), to = smaller(from + depth, k);
            add_piece(p, columns_in(C, left, right), columns_in(A, from, to),
                      block_of(B, from, left, to - from, right - left), from ? 1 : p->beta);
        }
}

/* The rows [begin, end) of C, from the column `left` on. Small blocks on a triangle's diagonal are
 * computed whole. */
static void add_stripe(const product_job *p, int64_t begin, int64_t end, int64_t left) {
    bool is_halved = p->C.part == LOWER && end - begin > DIAGONAL_BLOCK;
    int64_t right = is_halved ? begin : column_limit(p->C, end - 1);
    if (right > left)
        add_in_pieces(p, block_of(p->C, begin, left, end - begin, right - left),
                      rows_of(p->A, begin, end), columns_in(p->B, left, right));
    if (is_halved) {
        int64_t middle = begin + middle_of(end - begin, DIAGONAL_BLOCK / 2);
        add_stripe(p, begin, middle, begin);
        add_stripe(p, middle, end, begin);
    }
}

/* From the bottom, where a triangle's stripes are longest. */
TASK(add_stripes, product_job) {
    job.ctx.splitting_room = workspace;
    add_stripe(&job, job.C.n_rows - end, job.C.n_rows - begin, 0);
}

void add_product(linalg_context *ctx, matrix C, double alpha, matrix A, matrix B, double beta) {
    assert(fits_product(C, A, B) && (beta == 0 || beta == 1));
    if (C.n_rows == 0 || C.n_columns == 0 || (A.n_columns == 0 && beta != 0))
        return;
    bool flips = C.part == UPPER || (!ctx->in_lanes && C.n_columns > C.n_rows);
    product_job job = {.ctx = single_threaded(ctx),
                       .C = transposed_if(flips, C),
                       .A = flips ? transposed(B) : A,
                       .B = flips ? transposed(A) : B,
                       .alpha = alpha,
                       .beta = beta};
    if (ctx->in_lanes) {
        add_product_in_lanes(job);
        return;
    }
    /* OpenBLAS packs B again for each stripe, so a product gets more than two stripes only if they
     * stay tall. A triangle's stripes differ in length, and it takes four to balance two threads.
     */
    int64_t n = job.C.n_rows, work_per_row = larger(job.C.n_columns, 8) * larger(A.n_columns, 1);
    int64_t n_stripes = larger(smaller(n / 512 * 2, MOST_STRIPES), C.part == WHOLE ? 2 : 4);
    int64_t height =
        larger(divide_up(n, n_stripes), larger(LEAST_STRIPE, WORK_PER_STRIPE / work_per_row));
    run_parts(ctx, add_stripes, &job, n, round_up(height, 16));
}
