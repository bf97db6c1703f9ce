/* Cuts a product into tiles by its shape alone, so that its bits do not depend on our threads. */
#include "kernels/cpu/common/blas.h"

#include "kernels/cpu/common/openblas.h"
#include "runtime/error.h"
#include "runtime/sizes.h"

#include <limits.h>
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
    int64_t tile_m, tile_n, slab_k, call_k;
    int64_t n_slabs;
    char *partials; /* a C for each slab of the depth after the first */
} tiling;

/* One call: m by n results over a stretch of the depth, from (top, left) on. */
typedef struct {
    int64_t top, left, from;
    int m, n, depth;
} blas_call;

static void call_blas(const tiling *t, blas_call at, void *out, int64_t out_stride) {
    const blas_product *p = &t->p;
    int64_t lda = p->trans_a ? p->m : p->k, ldb = p->trans_b ? p->k : p->n;
    const void *A = (const char *)p->A +
                    (p->trans_a ? at.from * lda + at.top : at.top * lda + at.from) * p->item_bytes;
    const void *B =
        (const char *)p->B +
        (p->trans_b ? at.left * ldb + at.from : at.from * ldb + at.left) * p->item_bytes;
    int trans_a = p->trans_a ? CBLAS_TRANSPOSED : CBLAS_AS_IS,
        trans_b = p->trans_b ? CBLAS_TRANSPOSED : CBLAS_AS_IS;
    /* A stride beyond 32 bits is never used: such a matrix is passed a row at a time. */
    int a = (int)smaller(lda, INT_MAX), b = (int)smaller(ldb, INT_MAX),
        c = (int)smaller(out_stride, INT_MAX);
    if (p->item_bytes == sizeof(float))
        t->blas->sgemm(CBLAS_ROW_MAJOR, trans_a, trans_b, at.m, at.n, at.depth, 1, A, a, B, b, 0,
                       out, c);
    else
        t->blas->dgemm(CBLAS_ROW_MAJOR, trans_a, trans_b, at.m, at.n, at.depth, 1, A, a, B, b, 0,
                       out, c);
}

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
            bytes = p->item_bytes;
    for (int64_t i = begin; i < end; i++) {
        int64_t slab = i / per_slab, first = slab * t->slab_k,
                limit = smaller(first + t->slab_k, p->k);
        blas_call at = {i % per_slab / across * t->tile_m, i % across * t->tile_n, first};
        at.m = (int)smaller(t->tile_m, p->m - at.top);
        at.n = (int)smaller(t->tile_n, p->n - at.left);
        char *C = (slab ? t->partials + (slab - 1) * p->m * p->n * bytes : (char *)p->C) +
                  (at.top * p->n + at.left) * bytes;
        for (; at.from < limit; at.from += t->call_k) {
            at.depth = (int)smaller(t->call_k, limit - at.from);
            call_blas(t, at, at.from == first ? C : workspace, at.from == first ? p->n : at.n);
            for (int64_t row = 0; at.from > first && row < at.m; row++)
                add_items(C + row * p->n * bytes, (char *)workspace + row * at.n * bytes, at.n,
                          bytes);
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
        /* Two tiles are worth some repacking; more must be larger. */
        int64_t least = n_tiles == 1 ? LEAST_SIDE : 4 * LEAST_SIDE;
        if (work < 2.0 * LEAST_TILE_WORK * (double)n_tiles)
            break;
        if (k >= 2 * LEAST_SLAB && k >= 4 * larger(m, n) && k >= 2 * smaller(p->m, p->n))
            slabs *= 2;
        else if (larger(m, n) >= 2 * least)
            *(m >= n ? &down : &across) *= 2;
        else
            break;
    }
    bool long_rows_of_a = !p->trans_a && p->k > INT_MAX,
         long_rows_of_b = p->trans_b && p->k > INT_MAX;
    t->tile_m = long_rows_of_a || p->n > INT_MAX ? 1 : round_up(divide_up(p->m, down), 16);
    t->tile_n = long_rows_of_b ? 1 : round_up(divide_up(p->n, across), 16);
    t->slab_k = divide_up(p->k, slabs);
    t->n_slabs = divide_up(p->k, t->slab_k);
    bool steps_too_far = (p->trans_a && p->m > INT_MAX) || (!p->trans_b && p->n > INT_MAX);
    t->call_k = steps_too_far ? 1 : even_part(t->slab_k, MOST_CALL_DEPTH, 1);
}

lops_status blas_multiply(const blas_product *product, lops_env *env) {
    int64_t size = product->m * product->n;
    if (size == 0 || product->k == 0) {
        memset(product->C, 0, size * product->item_bytes);
        return LOPS_OK;
    }
    tiling t = {*product, load_openblas()};
    if (!t.blas)
        return LOPS_ERROR_SYSTEM;
    choose_tiles(&t);
    if (t.n_slabs > 1 &&
        !(t.partials = env->scratch(env, (t.n_slabs - 1) * size, product->item_bytes)))
        return LOPS_ERROR_MEMORY;
    int64_t n_tiles = t.n_slabs * divide_up(product->m, t.tile_m) * divide_up(product->n, t.tile_n);
    size_t room = t.call_k < t.slab_k ? smaller(t.tile_m, product->m) *
                                            smaller(t.tile_n, product->n) * product->item_bytes
                                      : 0;
    bool has_own_threads = t.blas->get_num_threads() > 1;
    TRY(env->parallel(env, multiply_tiles, &t, n_tiles, has_own_threads ? n_tiles : 1, room));
    return t.n_slabs > 1 ? env->parallel(env, add_partials, &t, size, 4096, 0) : LOPS_OK;
}
