/* Follows the recipes of kernels/cholesky.h: moves matrices onto a workbench and off it, and shares
 * a batch among the threads. */
#include "kernels/cpu/workbench.h"

#include <stdatomic.h>

/* ---- Onto the workbench and off it ---- */

/* Short rows are moved in one run, so they lie end to end. Long ones are an odd number of vectors
 * apart, lest a column fall into few sets of the cache. */
INLINE bool has_short_rows(int64_t n_columns) {
    return n_columns < 2 * LANES;
}

static int64_t room_bytes(bool in_lanes, int64_t n_rows, int64_t n_columns) {
    if (!in_lanes)
        return round_up(n_rows * n_columns * (int64_t)sizeof(real), VECTOR_BYTES);
    return n_rows * (has_short_rows(n_columns) ? n_columns : n_columns | 1) * VECTOR_BYTES;
}

static matrix room_for(workbench *w, const elem *result, int64_t n_rows, int64_t n_columns,
                       matrix_part part) {
    if (ELEM_IS_REAL && !w->in_lanes && result)
        return only(part, row_major(result + w->first * n_rows * n_columns, n_rows, n_columns,
                                    sizeof(real)));
    matrix m =
        only(part, row_major(w->room, n_rows, n_columns, w->in_lanes ? sizeof(vec) : sizeof(real)));
    m.down = w->in_lanes ? room_bytes(true, 1, n_columns) : m.down;
    w->room += room_bytes(w->in_lanes, n_rows, n_columns);
    return m;
}

/* `count` entries of each matrix, the matrices being `size` apart. Spare lanes repeat the last. */
INLINE void interleave(vec *to, const elem *from, int64_t count, int64_t size, int64_t n_matrices) {
    FOR_LANES (i, n, count) {
        vec block[LANES];
        const elem *source = from + i;
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            block[lane] = load(source, n);
            __builtin_prefetch((const void *)((uintptr_t)source + LANES * size * sizeof(elem)), 0,
                               2);
            source += lane + 1 < n_matrices ? size : 0;
        }
        transpose(block);
        UNROLL
        for (int r = 0; r < LANES; r++)
            if (r < n)
                to[i + r] = block[r];
    }
}

/* Only the vectors that reach into [first, limit) are read; the rest of the run is 0. */
INLINE void deinterleave(elem *to, const vec *from, int64_t count, int64_t first, int64_t limit,
                         int64_t size, int64_t n_matrices) {
    FOR_LANES (i, n, count) {
        vec block[LANES] = {0};
        if (i + LANES > first && i < limit) {
            UNROLL
            for (int r = 0; r < LANES; r++)
                block[r] = i + r >= first && i + r < limit ? from[i + r] : splat(0);
            transpose(block);
        }
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            if (lane < n_matrices) {
                __builtin_prefetch(
                    (const void *)((uintptr_t)(to + i) + (lane + LANES) * size * sizeof(elem)), 1,
                    2);
                store(to + lane * size + i, block[lane], n);
            }
    }
}

typedef struct {
    matrix m;
    elem *tensor;
} move_job;

TASK(read_rows, move_job) {
    for (int64_t i = begin; i < end; i++) {
        int64_t first = first_column(f.m, i);
        widen_elems(place_in(f.m, i, first), f.tensor + i * f.m.n_columns + first,
                    column_limit(f.m, i) - first);
    }
}

TASK(write_rows, move_job) {
    for (int64_t i = begin; i < end; i++) {
        int64_t first = first_column(f.m, i), limit = column_limit(f.m, i);
        elem *row = f.tensor + i * f.m.n_columns;
        if (!ELEM_IS_REAL)
            round_reals(row + first, place_in(f.m, i, first), limit - first);
        zero_elems(row, first);
        zero_elems(row + limit, f.m.n_columns - limit);
    }
}

static void read_in(workbench *w, matrix m, const elem *tensor) {
    int64_t size = m.n_rows * m.n_columns;
    tensor += w->first * size;
    if (!w->in_lanes) {
        share_out(w, read_rows, &(move_job){m, (elem *)tensor}, m.n_rows,
                  rows_per_task(m.n_columns));
        return;
    }
    m = has_short_rows(m.n_columns) ? row_major(m.at, 1, size, sizeof(vec)) : m;
    for (int64_t i = 0; i < m.n_rows; i++) {
        int64_t first = first_column(m, i) / LANES * LANES,
                limit = smaller(round_up(column_limit(m, i), LANES), m.n_columns);
        interleave(place_in(m, i, first), tensor + i * m.n_columns + first, limit - first, size,
                   w->n_matrices);
    }
}

static void write_out(workbench *w, elem *result, matrix m) {
    int64_t size = m.n_rows * m.n_columns;
    result += w->first * size;
    if (!w->in_lanes) {
        if (!ELEM_IS_REAL || m.part != WHOLE)
            share_out(w, write_rows, &(move_job){m, result}, m.n_rows, rows_per_task(m.n_columns));
        return;
    }
    if (has_short_rows(m.n_columns) && m.part != WHOLE)
        fill(w, outside_of(m), 0);
    m = has_short_rows(m.n_columns) ? row_major(m.at, 1, size, sizeof(vec)) : m;
    for (int64_t i = 0; i < m.n_rows; i++)
        deinterleave(result + i * m.n_columns, place_in(m, i, 0), m.n_columns, first_column(m, i),
                     column_limit(m, i), size, w->n_matrices);
}

static matrix borrow(workbench *w, const elem *tensor, int64_t n_rows, int64_t n_columns,
                     matrix_part part) {
    matrix m = room_for(w, tensor, n_rows, n_columns, part);
    if (!ELEM_IS_REAL || w->in_lanes)
        read_in(w, m, tensor);
    return m;
}

/* ---- A batch ---- */

typedef struct {
    void (*recipe)(workbench *w, const void *frame);
    const void *frame;
    recipe_needs needs;
    workbench w;
    _Atomic int64_t *first_fault; /* as a row of all the matrices together */
} batch_job;

TASK(follow_on_groups, batch_job) {
    for (int64_t group = begin; group < end; group++) {
        workbench w = f.w;
        w.first = group * lanes_of(&w);
        w.n_matrices = smaller(lanes_of(&w), f.needs.batch - w.first);
        w.room = workspace;
        f.recipe(&w, f.frame);
        if (f.needs.info)
            memcpy(f.needs.info + w.first, w.failures, w.n_matrices * sizeof(int32_t));
        for (int64_t lane = has_failed(&w) ? 0 : LANES; lane < w.n_matrices; lane++) {
            int64_t fault = (w.first + lane) * f.needs.n + w.failures[lane] - 1,
                    seen = *f.first_fault;
            while (w.failures[lane] && fault < seen &&
                   !atomic_compare_exchange_weak(f.first_fault, &seen, fault)) {
            }
        }
    }
}

static int64_t workbench_bytes(recipe_needs needs, bool in_lanes) {
    int64_t sides = room_bytes(in_lanes, needs.n, needs.k);
    int64_t operands =
        needs.n_squares * room_bytes(in_lanes, needs.n, needs.n) + needs.n_sides * sides;
    return (ELEM_IS_REAL && !in_lanes ? 0 : operands) + needs.n_spare_sides * sides + VECTOR_BYTES;
}

/* Lanes cost the same however few of them are in use, and need a cache that holds them all. One
 * matrix at a time has a cost for each of its blocks. By the shape alone, so that bits repeat. */
static bool suits_lanes(recipe_needs needs) {
    enum { CACHE_BYTES = 1 << 20 };
    int64_t n_idle = round_up(needs.batch, LANES) - needs.batch,
            most = 16 + (MOST_IN_LANES - 16) * needs.batch / (needs.batch + 2 * n_idle);
    return needs.n <= most && needs.k <= 16 + most / 4 &&
           workbench_bytes(needs, true) <= CACHE_BYTES;
}

static lops_status follow(void (*recipe)(workbench *, const void *), const void *frame,
                          recipe_needs needs, lops_env *env) {
    _Atomic int64_t first_fault = INT64_MAX;
    batch_job job = {recipe, frame, needs, {suits_lanes(needs)}, &first_fault};
    if (!job.w.in_lanes && !(job.w.blas = load_openblas()))
        return LOPS_ERROR_SYSTEM;
    int64_t n_groups = divide_up(needs.batch, lanes_of(&job.w)),
            bytes = workbench_bytes(needs, job.w.in_lanes);
    bool is_large = !job.w.in_lanes && needs.n * (needs.n + needs.k) >= 128 * 128;
    bool has_own_threads = is_large && job.w.blas->get_num_threads() > 1;
    /* A matrix for each thread needs no waiting. Large ones that are left over are each shared. */
    int64_t n_shared = has_own_threads                             ? n_groups
                       : is_large && n_groups < 8 * env->n_threads ? n_groups % env->n_threads
                                                                   : 0;
    TRY(env->parallel(env, follow_on_groups, &job, n_groups - n_shared,
                      rows_per_task((needs.n + 2) * (needs.n + needs.k) * lanes_of(&job.w)),
                      bytes));
    if (n_shared) {
        void *room = env->scratch(env, bytes, 1);
        if (!room)
            return LOPS_ERROR_MEMORY;
        job.w.env = has_own_threads ? NULL : env;
        follow_on_groups(&job, n_groups - n_shared, n_groups, room);
    }
    if (!needs.complaint || first_fault == INT64_MAX)
        return LOPS_OK;
    return env->fail(env, LOPS_ERROR_LINALG, needs.complaint, first_fault / needs.n,
                     first_fault % needs.n);
}

#define STEPS(name, frame, ...) static void name(workbench *w, frame f, ##__VA_ARGS__)
#define RECIPE(op, frame, ...)                                                                     \
    STEPS(op##_steps, frame);                                                                      \
    static void op##_recipe(workbench *w, const void *f) {                                         \
        op##_steps(w, *(const frame *)f);                                                          \
    }                                                                                              \
    static recipe_needs op##_needs(frame f) {                                                      \
        return (recipe_needs){f.batch, f.n, __VA_ARGS__};                                          \
    }                                                                                              \
    KERNEL(op, frame) {                                                                            \
        return follow(op##_recipe, f, op##_needs(*f), env);                                        \
    }                                                                                              \
    STEPS(op##_steps, frame)

#include "kernels/cholesky.h"
