/* A large matrix product as many small ones, which our threads hand to a single-threaded
 * OpenBLAS.
 *
 * A threaded BLAS cuts the work by its number of threads, which changes the rounding. Here the
 * tiles depend on the shape alone, so the result has the same bits on any number of threads. A
 * product with a small result and a long sum is also cut along the sum ("split-K"), into slabs
 * whose partial results are added in order. */
#include "kernels/cpu/product/tiled_blas.h"

#include "base/error.h"
#include "base/sizes.h"
#include "kernels/cpu/product/openblas.h"

#include <string.h>

enum {
    LEAST_SIDE = 64, /* BLAS repacks the operands for each tile, which a small one cannot repay */
    MOST_SIDE = 1024,
    LEAST_SLAB = 512,
    MOST_TILES = 16, /* for a product that gives no more tiles of MOST_SIDE */
    LEAST_TILE_WORK = 1 << 20,
    MOST_CALL_DEPTH = 2048, /* its kernels for thin matrices do not block a long sum */
};

typedef struct {
    blas_product p;
    const openblas *blas;
    lops_env *env;
    int64_t tile_m, tile_n, slab_k, call_k;
    int64_t n_slabs;
    char *partials; /* a C for each slab of the depth after the first */
} tiling;

static void add_items(void *to, const void *from, int64_t count, int64_t item_bytes) {
    if (item_bytes == sizeof(float))
        for (int64_t i = 0; i < count; i++)
            ((float *)to)[i] += ((const float *)from)[i];
    else
        for (int64_t i = 0; i < count; i++)
            ((double *)to)[i] += ((const double *)from)[i];
}

static void multiply_tiles(const void *job, int64_t begin, int64_t end, void *workspace) {
    const tiling *t = job;
    const blas_product *p = &t->p;
    int64_t across = divide_up(p->n, t->tile_n), per_slab = across * divide_up(p->m, t->tile_m),
            bytes = p->item_bytes,
            operand_bytes = p->units.multiply ? p->units.operand_bytes : bytes;
    matrix A = operand_of(p->A, p->m, p->k, operand_bytes, p->trans_a);
    matrix B = operand_of(p->B, p->k, p->n, operand_bytes, p->trans_b);
    for (int64_t i = begin; i < end; i++) {
        int64_t slab = i / per_slab, first = slab * t->slab_k,
                limit = smaller(first + t->slab_k, p->k);
        int64_t top = i % per_slab / across * t->tile_m, left = i % across * t->tile_n;
        int64_t m = smaller(t->tile_m, p->m - top), n = smaller(t->tile_n, p->n - left);
        void *sums = slab ? t->partials + (slab - 1) * p->m * p->n * bytes : p->C;
        matrix C = block_of(row_major(sums, p->m, p->n, bytes), top, left, m, n),
               more = row_major((void *)((uintptr_t)workspace + p->units.room_bytes), m, n, bytes);
        for (int64_t from = first; from < limit && !t->env->is_cancelled(t->env);
             from += t->call_k) {
            int64_t depth = smaller(t->call_k, limit - from);
            matrix rows = block_of(A, top, from, m, depth),
                   columns = block_of(B, from, left, depth, n), out = from == first ? C : more;
            if (p->units.multiply)
                p->units.multiply(p, out, rows, columns, workspace);
            else
                call_gemm(t->blas, p->item_bytes, out, 1, rows, columns, 0);
            for (int64_t row = 0; from > first && row < m; row++)
                add_items(place_in(C, row, 0), place_in(more, row, 0), n, bytes);
        }
    }
}

static void add_partials(const void *job, int64_t begin, int64_t end, void *workspace) {
    const tiling *t = job;
    int64_t bytes = t->p.item_bytes;
    for (int64_t slab = 1; slab < t->n_slabs; slab++)
        add_items((char *)t->p.C + begin * bytes,
                  t->partials + ((slab - 1) * t->p.m * t->p.n + begin) * bytes, end - begin, bytes);
}

/* Halves the longest side until there are tiles to share. For a weight's gradient that is the
 * depth, whose partial results then take less memory than the operands. */
static void choose_tiles(tiling *t) {
    const blas_product *p = &t->p;
    int64_t down = divide_up(p->m, MOST_SIDE), across = divide_up(p->n, MOST_SIDE), slabs = 1;
    double work = (double)p->m * (double)p->n * (double)p->k;
    for (int64_t n_tiles = down * across; 2 * n_tiles <= MOST_TILES; n_tiles *= 2) {
        int64_t m = p->m / down, n = p->n / across, k = p->k / slabs;
        /* The first cut brings in a second thread, which repays even small tiles. */
        int64_t least = n_tiles == 1 ? LEAST_SIDE : 4 * LEAST_SIDE;
        /* A thin product is bound by reading its larger operand. */
        if (work * (smaller(p->m, p->n) < 8 ? 8 : 1) < 2.0 * LEAST_TILE_WORK * (double)n_tiles)
            break;
        if (k >= 2 * LEAST_SLAB && k >= 4 * larger(m, n) && k >= 2 * smaller(p->m, p->n))
            slabs *= 2;
        else if (larger(m, n) >= 2 * least)
            *(m >= n ? &down : &across) *= 2;
        else
            break;
    }
    t->tile_m = round_up(divide_up(p->m, down), 16);
    t->tile_n = round_up(divide_up(p->n, across), 16);
    t->slab_k = divide_up(p->k, slabs);
    t->n_slabs = divide_up(p->k, t->slab_k);
    t->call_k = even_part(t->slab_k, MOST_CALL_DEPTH, 1);
}

lops_status blas_multiply(const blas_product *product, lops_env *env) {
    int64_t size = product->m * product->n;
    if (size == 0 || product->k == 0) {
        memset(product->C, 0, size * product->item_bytes);
        return LOPS_OK;
    }
    tiling t = {.p = *product, .env = env};
    if (!product->units.multiply)
        TRY(prepare_openblas(&t.blas));
    choose_tiles(&t);
    if (t.n_slabs > 1 &&
        !(t.partials = env->scratch(env, (t.n_slabs - 1) * size, product->item_bytes)))
        return LOPS_ERROR_MEMORY;
    int64_t n_tiles = t.n_slabs * divide_up(product->m, t.tile_m) * divide_up(product->n, t.tile_n);
    size_t room = t.call_k < t.slab_k ? smaller(t.tile_m, product->m) *
                                            smaller(t.tile_n, product->n) * product->item_bytes
                                      : 0;
    bool has_own_threads = t.blas && t.blas->get_num_threads() > 1;
    TRY(env->parallel(env, multiply_tiles, &t, n_tiles, has_own_threads ? n_tiles : 1,
                      product->units.room_bytes + room));
    return t.n_slabs > 1 ? env->parallel(env, add_partials, &t, size, 4096, 0) : LOPS_OK;
}
