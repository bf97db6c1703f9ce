/* The sum, mean and maximum of each sequence of a ragged batch, and their gradients.
 *
 * A long sequence is cut into pieces of SUM_BLOCK rows, counted from its own start, so its
 * result depends neither on its neighbours nor on the threads. Each piece leaves a partial
 * result, and a second pass merges those in order. A task's share is measured in rows plus
 * sequences, which balances one huge sequence as well as a million empty ones. */
#include "kernels/cpu/maxout/running_max.h"
#include "kernels/cpu/reduce/row_sum.h"
#include "kernels/shared/ragged.h"

#include "kernels/shared/reduce.h"

typedef enum { POOL_SUM, POOL_MEAN, POOL_MAX } pooling;

typedef struct {
    pooling kind;
    const elem *X;
    const int64_t *offsets;
    elem *Y;
    int32_t *which;
    int64_t n_sequences, width;
    char *partials;
} pool_job;

/* The running result of a piece: sums, or maxima. */
static size_t pool_state_bytes(pool_job job) {
    return vectors_in(job.width) * (job.kind == POOL_MAX ? sizeof(running_max) : sizeof(vec));
}

/* Where the piece that starts `skipped` rows into its sequence keeps its result. In any SUM_BLOCK
 * rows, at most one long sequence begins and at most one later piece begins, so two slots for each
 * SUM_BLOCK rows are enough. */
static void *partial_of(pool_job job, int64_t first, int64_t skipped) {
    assert(job.partials && skipped % SUM_BLOCK == 0);
    return job.partials +
           (2 * ((first + skipped) / SUM_BLOCK) + (skipped > 0)) * pool_state_bytes(job);
}

/* A strip of this many vectors of columns is scanned down the rows with its maxima and their
 * positions in registers. */
enum { MAX_STRIP = VECTOR_REGISTERS / 4 };

INLINE void max_strip(running_max *maxima, row_list list, int64_t left, int64_t begin, int64_t end,
                      const int n_vectors) {
    const int64_t rows_ahead = 2 * PREFETCH_BYTES / (n_vectors * VECTOR_BYTES);
    running_max best[MAX_STRIP];
    UNROLL
    for (int v = 0; v < n_vectors; v++)
        best[v] = (running_max){.value = splat(-INFINITY), .position = splat_int(begin)};
    for (int64_t i = begin; i < end; i++) {
        UNROLL
        for (int v = 0; v < n_vectors; v++) {
            const elem *x = list.base + i * list.stride + left + v * LANES;
            int64_t n = v < n_vectors - 1 ? LANES : list.width - left - v * LANES;
            __builtin_prefetch(
                (const void *)((uintptr_t)x + rows_ahead * list.stride * sizeof(elem)));
            best[v] = update_max(best[v], load(x, n), splat_int(i));
        }
    }
    UNROLL
    for (int v = 0; v < n_vectors; v++)
        maxima[left / LANES + v] = best[v];
}

INLINE void max_block(running_max *maxima, row_list list, int64_t begin, int64_t end) {
    for (int64_t left = 0; left < list.width; left += MAX_STRIP * LANES) {
        UNROLL
        for (int n = 1; n <= MAX_STRIP; n++)
            if (n == smaller(vectors_in(list.width - left), MAX_STRIP))
                max_strip(maxima, list, left, begin, end, n);
    }
}

RARELY void redo_means(elem *means, const real *sums, const elem *rows, int64_t length,
                       int64_t width) {
    for (int64_t column = 0; column < width; column++)
        if (!isfinite(sums[column]))
            redo_mean(means + column, rows + column, length, width);
}

INLINE void store_pooled(pool_job job, int64_t sequence, int64_t length, const void *state) {
    int64_t at = sequence * job.width;
    vec all_sums = splat(0);
    FOR_LANES (column, n, job.width) {
        if (job.kind == POOL_MAX) {
            running_max best = length ? ((const running_max *)state)[column / LANES]
                                      : (running_max){.value = splat(0), .position = splat_int(-1)};
            stream_out(job.Y + at + column, best.value, n);
            store_int32s(job.which + at + column, best.position, n);
        } else {
            vec sum = ((const vec *)state)[column / LANES];
            stream_out(job.Y + at + column,
                       job.kind == POOL_MEAN && length ? sum / (real)length : sum, n);
            all_sums += sum;
        }
    }
    if (job.kind == POOL_MEAN && !is_all_finite(all_sums))
        redo_means(job.Y + at, state, job.X + job.offsets[sequence] * job.width, length, job.width);
}

TASK(pool_pieces, pool_job) {
    for (int64_t s = last_sequence_by(job.offsets, job.n_sequences, begin, 1);
         s < job.n_sequences && job.offsets[s] + s < end; s++) {
        int64_t first = job.offsets[s], length = job.offsets[s + 1] - first, place = first + s;
        row_list rows = {
            .base = job.X + first * job.width, .stride = job.width, .width = job.width};
        int64_t limit = smaller(larger(length, 1), end - place);
        for (int64_t from = round_up(larger(begin - place, 0), SUM_BLOCK); from < limit;
             from += SUM_BLOCK) {
            void *state = length > SUM_BLOCK ? partial_of(job, first, from) : workspace;
            if (job.kind == POOL_MAX)
                max_block(state, rows, from, smaller(from + SUM_BLOCK, length));
            else
                sum_block(state, rows, from, smaller(from + SUM_BLOCK, length));
            if (length <= SUM_BLOCK)
                store_pooled(job, s, length, state);
        }
    }
}

TASK(merge_pieces, pool_job) {
    for (int64_t s = begin; s < end; s++) {
        int64_t first = job.offsets[s], length = job.offsets[s + 1] - first;
        if (length <= SUM_BLOCK)
            continue;
        void *merged = partial_of(job, first, 0);
        if (job.kind == POOL_MAX) {
            for (int64_t from = SUM_BLOCK; from < length; from += SUM_BLOCK) {
                running_max *best = merged, *piece = partial_of(job, first, from);
                for (int64_t v = 0; v < vectors_in(job.width); v++)
                    best[v] = update_max(best[v], piece[v].value, piece[v].position);
            }
        } else {
            double *totals = cleared_totals(workspace, job.width);
            for (int64_t from = 0; from < length; from += SUM_BLOCK)
                add_to_totals(totals, partial_of(job, first, from), job.width);
            totals_to_sums(merged, totals, job.width);
        }
        store_pooled(job, s, length, merged);
    }
}

static lops_status pool(pool_job job, lops_env *env) {
    int64_t n_rows = job.offsets[job.n_sequences];
    bool any_long = false;
    for (int64_t s = 0; s < job.n_sequences; s++)
        any_long |= job.offsets[s + 1] - job.offsets[s] > SUM_BLOCK;
    if (any_long && !(job.partials = env->scratch(env, 2 * divide_up(n_rows, SUM_BLOCK),
                                                  pool_state_bytes(job))))
        return LOPS_ERROR_MEMORY;
    TRY(PARALLEL(env, pool_pieces, &job, n_rows + job.n_sequences, 2 * rows_per_task(job.width),
                 pool_state_bytes(job)));
    return any_long ? PARALLEL(env, merge_pieces, &job, job.n_sequences, ELEMENTS_PER_TASK,
                               row_sum_bytes(job.width))
                    : LOPS_OK;
}

/* ---- Sum and mean ---- */

KERNEL(reduce_sum) {
    return pool((pool_job){.kind = POOL_SUM,
                           .X = frame->X,
                           .offsets = frame->offsets,
                           .Y = frame->Y,
                           .n_sequences = frame->n_sequences,
                           .width = frame->width},
                env);
}

KERNEL(reduce_mean) {
    return pool((pool_job){.kind = POOL_MEAN,
                           .X = frame->X,
                           .offsets = frame->offsets,
                           .Y = frame->Y,
                           .n_sequences = frame->n_sequences,
                           .width = frame->width},
                env);
}

TASK(spread_sums, reduce_sum_backward_frame) {
    FOR_SPANS (s, job, begin, end)
        for (int64_t row = s.begin; row < s.end; row++)
            copy_elems(job.dX + row * job.width, job.dY + s.sequence * job.width, job.width);
}

KERNEL(reduce_sum_backward) {
    return PARALLEL(env, spread_sums, frame, frame->n_rows, rows_per_task(frame->width), 0);
}

TASK(spread_means, reduce_mean_backward_frame) {
    elem *share = workspace;
    FOR_SPANS (s, job, begin, end) {
        FOR_LANES (column, n, job.width)
            store(share + column,
                  load(job.dY + s.sequence * job.width + column, n) / (real)(s.limit - s.first),
                  LANES);
        for (int64_t row = s.begin; row < s.end; row++)
            copy_elems(job.dX + row * job.width, share, job.width);
    }
}

KERNEL(reduce_mean_backward) {
    return PARALLEL(env, spread_means, frame, frame->n_rows, rows_per_task(frame->width),
                    vectors_in(frame->width) * sizeof(vec));
}

/* ---- Max ---- */

KERNEL(reduce_max) {
    return pool((pool_job){.kind = POOL_MAX,
                           .X = frame->X,
                           .offsets = frame->offsets,
                           .Y = frame->Y,
                           .which = frame->which,
                           .n_sequences = frame->n_sequences,
                           .width = frame->width},
                env);
}

TASK(spread_maxima, reduce_max_backward_frame) {
    FOR_SPANS (s, job, begin, end) {
        const elem *dy = job.dY + s.sequence * job.width;
        const int32_t *which = job.which + s.sequence * job.width;
        for (int64_t row = s.begin; row < s.end; row++)
            FOR_LANES (column, n, job.width) {
                ivec won = load_int32s(which + column, n) == splat_int(row - s.first);
                stream_out(job.dX + row * job.width + column,
                           zero_unless(won, load(dy + column, n)), n);
            }
    }
}

KERNEL(reduce_max_backward) {
    return PARALLEL(env, spread_maxima, frame, frame->n_rows, rows_per_task(frame->width), 0);
}
