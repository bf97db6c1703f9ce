/* The maximum and its position along the last axis (Goodfellow et al., "Maxout Networks", 2013),
 * and its gradient.
 *
 * That axis is usually shorter than a vector, so scanning one row at a time would leave most
 * lanes idle. Instead each lane takes a row: the values are shuffled until one vector holds the
 * same piece of LANES rows. How they are shuffled depends on the number of pieces. Only long
 * rows are scanned one at a time. */
#include "kernels/cpu/maxout/running_max.h"

enum { LONG_ROW = 16 * LANES };

INLINE void store_maxima(maxout_frame frame, int64_t row, running_max best, int64_t n) {
    if (frame.Y)
        stream_out(frame.Y + row, best.value, n);
    __builtin_prefetch(ahead_of(frame.which + row), 1);
    store_int32s(frame.which + row, best.position, n);
}

/* With a constant number of pieces, the compiler turns the index arithmetic into fixed shuffles. */
INLINE void maxout_of_few(maxout_frame frame, int64_t begin, int64_t end, const int n_pieces) {
    FOR_LANES (i, n, end - begin) {
        const elem *x = frame.X + (begin + i) * n_pieces;
        vec packed[4] = {0};
        UNROLL
        for (int v = 0; v < n_pieces; v++)
            if (LIKELY(n >= LANES))
                packed[v] = stream_in(x + v * LANES, LANES);
            else if (n * n_pieces > v * LANES)
                packed[v] = load(x + v * LANES, n * n_pieces - v * LANES);
        running_max best = {0};
        UNROLL
        for (int piece = 0; piece < n_pieces; piece++) {
            ivec from = lane_numbers() * n_pieces + piece, lane = from & (lane_int)(2 * LANES - 1);
            vec values = shuffle(packed[0], packed[1], lane);
            if (n_pieces > 2)
                values = shuffle(values, shuffle(packed[2], packed[3], lane),
                                 lane_numbers() + ((from != lane) & (lane_int)LANES));
            best =
                piece ? update_max(best, values, splat_int(piece)) : (running_max){.value = values};
        }
        store_maxima(frame, begin + i, best, n);
    }
}

/* For rows that fit in a vector. */
INLINE void maxout_by_transposing(maxout_frame frame, int64_t begin, int64_t end) {
    FOR_LANES (i, n, end - begin) {
        const elem *x = frame.X + (begin + i) * frame.n_pieces;
        vec block[LANES];
        UNROLL
        for (int row = 0; row < LANES; row++) {
            block[row] = stream_in(x, frame.n_pieces);
            x += row + 1 < n ? frame.n_pieces : 0;
        }
        transpose(block);
        running_max best = {.value = block[0]};
        UNROLL
        for (int piece = 1; piece < LANES; piece++)
            if (piece < frame.n_pieces)
                best = update_max(best, block[piece], splat_int(piece));
        store_maxima(frame, begin + i, best, n);
    }
}

/* For rows of a few vectors. Each row is first reduced to one vector of maxima. LANES such vectors
 * are then merged in pairs, as in a transposition, until each lane holds one row's maximum. */
INLINE void maxout_by_folding(maxout_frame frame, int64_t begin, int64_t end) {
    FOR_LANES (i, n, end - begin) {
        running_max rows[LANES];
        for (int64_t row = 0; row < LANES; row++) {
            const elem *x = frame.X + (begin + i + smaller(row, n - 1)) * frame.n_pieces;
            running_max best = {.value = stream_in(x, LANES)};
            for (int64_t next = LANES; next < frame.n_pieces; next += LANES) {
                int64_t first = smaller(next, frame.n_pieces - LANES);
                best = update_max(best, stream_in(x + first, LANES), splat_int(first));
            }
            rows[row] =
                (running_max){.value = best.value, .position = best.position + lane_numbers()};
        }
        UNROLL
        for (lane_int size = LANES / 2; size > 0; size /= 2) {
            UNROLL
            for (int row = 0; row < size; row++)
                rows[row] = merge_maxima(
                    shuffle_maxima(rows[row], rows[row + size], left_blocks(size)),
                    shuffle_maxima(rows[row], rows[row + size], left_blocks(size) + size));
        }
        store_maxima(frame, begin + i, rows[0], n);
    }
}

INLINE void maxout_of_long_row(maxout_frame frame, int64_t row) {
    enum { CHAINS = 4, STEP = CHAINS * LANES }; /* one chain would wait on its own comparisons */
    const elem *x = frame.X + row * frame.n_pieces;
    running_max chains[CHAINS];
    UNROLL
    for (int c = 0; c < CHAINS; c++)
        chains[c] =
            (running_max){.value = load(x + c * LANES, LANES), .position = splat_int(c * LANES)};
    for (int64_t next = STEP; next < frame.n_pieces; next += STEP) {
        int64_t first =
            smaller(next, frame.n_pieces - STEP); /* the last step overlaps, harmlessly */
        UNROLL
        for (int c = 0; c < CHAINS; c++)
            chains[c] = update_max(chains[c], stream_in(x + first + c * LANES, LANES),
                                   splat_int(first + c * LANES));
    }
    running_max best =
        merge_maxima(merge_maxima(chains[0], chains[1]), merge_maxima(chains[2], chains[3]));
    best.position += lane_numbers();
    store_maxima(frame, row, max_of_lanes(best), 1);
}

TASK(maxout_rows, maxout_frame) {
    if (job.n_pieces == 1)
        maxout_of_few(job, begin, end, 1);
    else if (job.n_pieces == 2)
        maxout_of_few(job, begin, end, 2);
    else if (job.n_pieces == 3)
        maxout_of_few(job, begin, end, 3);
    else if (job.n_pieces == 4)
        maxout_of_few(job, begin, end, 4);
    else if (job.n_pieces <= LANES)
        maxout_by_transposing(job, begin, end);
    else if (job.n_pieces < LONG_ROW)
        maxout_by_folding(job, begin, end);
    else
        for (int64_t row = begin; row < end; row++)
            maxout_of_long_row(job, row);
}

static int64_t maxout_grain(int64_t n_pieces) {
    return round_up(rows_per_task(n_pieces), n_pieces < LONG_ROW ? LANES : 1);
}

KERNEL(maxout) {
    return PARALLEL(env, maxout_rows, frame, frame->batch, maxout_grain(frame->n_pieces), 0);
}

KERNEL(argmax) {
    return maxout_body(&(maxout_frame){.X = frame->X,
                                       .which = frame->which,
                                       .batch = frame->batch,
                                       .n_pieces = frame->n_pieces},
                       env);
}

INLINE void maxout_backward_of_few(maxout_backward_frame frame, int64_t begin, int64_t end,
                                   const int n_pieces) {
    FOR_LANES (i, n, end - begin) {
        __builtin_prefetch(ahead_of(frame.which + begin + i));
        vec dy = stream_in(frame.dY + begin + i, n),
            which = (vec)load_int32s(frame.which + begin + i, n);
        elem *dx = frame.dX + (begin + i) * n_pieces;
        UNROLL
        for (int v = 0; v < n_pieces; v++) {
            ivec place = lane_numbers() + (lane_int)(v * LANES), row = place / n_pieces;
            vec spread =
                zero_unless((ivec)permute(which, row) == place % n_pieces, permute(dy, row));
            if (LIKELY(n >= LANES))
                stream_out(dx + v * LANES, spread, LANES);
            else if (n * n_pieces > v * LANES)
                store(dx + v * LANES, spread, n * n_pieces - v * LANES);
        }
    }
}

TASK(maxout_backward_rows, maxout_backward_frame) {
    if (job.n_pieces == 2) {
        maxout_backward_of_few(job, begin, end, 2);
    } else if (job.n_pieces == 3) {
        maxout_backward_of_few(job, begin, end, 3);
    } else if (job.n_pieces == 4) {
        maxout_backward_of_few(job, begin, end, 4);
    } else {
        zero_elems(job.dX + begin * job.n_pieces, (end - begin) * job.n_pieces);
        for (int64_t row = begin; row < end; row++)
            job.dX[row * job.n_pieces + BOUNDED_INDEX(job.which + row, job.n_pieces - 1)] =
                job.dY[row];
    }
}

KERNEL(maxout_backward) {
    return PARALLEL(env, maxout_backward_rows, frame, frame->batch, maxout_grain(frame->n_pieces),
                    0);
}
