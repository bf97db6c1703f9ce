/* Maxima along a short last axis. Each lane takes one row, so its pieces must first be dealt out
 * to separate vectors; only long rows are better scanned one at a time. */
#include "kernels/cpu/leader.h"

enum { LONG_ROW = 16 * LANES };

INLINE void store_leaders(maxout_frame f, int64_t row, leader best, int64_t n) {
    if (f.Y)
        stream_out(f.Y + row, best.value, n);
    __builtin_prefetch(ahead_of(f.which + row), 1);
    store_int32s(f.which + row, best.position, n);
}

/* With a constant number of pieces, the dealing is a few constant shuffles. */
INLINE void maxout_of_few(maxout_frame f, int64_t begin, int64_t end, const int n_pieces) {
    FOR_LANES (i, n, end - begin) {
        const elem *x = f.X + (begin + i) * n_pieces;
        vec packed[4] = {0};
        UNROLL
        for (int v = 0; v < n_pieces; v++)
            if (LIKELY(n >= LANES))
                packed[v] = stream_in(x + v * LANES, LANES);
            else if (n * n_pieces > v * LANES)
                packed[v] = load(x + v * LANES, n * n_pieces - v * LANES);
        leader best = {0};
        UNROLL
        for (int piece = 0; piece < n_pieces; piece++) {
            ivec from = lane_numbers() * n_pieces + piece, lane = from & (lane_int)(2 * LANES - 1);
            vec values = shuffle(packed[0], packed[1], lane);
            if (n_pieces > 2)
                values = shuffle(values, shuffle(packed[2], packed[3], lane),
                                 lane_numbers() + ((from != lane) & (lane_int)LANES));
            best = piece ? challenge(best, values, splat_int(piece)) : (leader){values};
        }
        store_leaders(f, begin + i, best, n);
    }
}

INLINE void maxout_by_transposing(maxout_frame f, int64_t begin, int64_t end) {
    FOR_LANES (i, n, end - begin) {
        leader best = {splat(-INFINITY)};
        FOR_LANES (first, n_left, f.n_pieces) {
            const elem *x = f.X + (begin + i) * f.n_pieces + first;
            vec block[LANES];
            UNROLL
            for (int row = 0; row < LANES; row++) {
                block[row] = load(x, n_left);
                __builtin_prefetch(x + LANES * f.n_pieces);
                x += row + 1 < n ? f.n_pieces : 0;
            }
            transpose(block);
            UNROLL
            for (int piece = 0; piece < LANES; piece++)
                if (piece < n_left)
                    best = challenge(best, block[piece], splat_int(first + piece));
        }
        store_leaders(f, begin + i, best, n);
    }
}

INLINE void maxout_of_long_row(maxout_frame f, int64_t row) {
    enum { CHAINS = 4, STEP = CHAINS * LANES }; /* one chain would wait on its own comparisons */
    const elem *x = f.X + row * f.n_pieces;
    leader chains[CHAINS];
    UNROLL
    for (int c = 0; c < CHAINS; c++)
        chains[c] = (leader){load(x + c * LANES, LANES), splat_int(c * LANES)};
    for (int64_t next = STEP; next < f.n_pieces; next += STEP) {
        int64_t first = smaller(next, f.n_pieces - STEP); /* seeing a value twice does no harm */
        UNROLL
        for (int c = 0; c < CHAINS; c++)
            chains[c] = challenge(chains[c], stream_in(x + first + c * LANES, LANES),
                                  splat_int(first + c * LANES));
    }
    /* The chains and lanes are in no order, so a tie goes by position. */
    leader best = {chains[0].value, chains[0].position + lane_numbers()};
    UNROLL
    for (int round = 1; round < CHAINS + __builtin_ctz(LANES); round++) {
        ivec partner = lane_numbers() ^ 1 << larger(round - CHAINS, 0);
        leader other = round < CHAINS
                           ? (leader){chains[round].value, chains[round].position + lane_numbers()}
                           : (leader){permute(best.value, partner),
                                      (ivec)permute((vec)best.position, partner)};
        ivec wins = beats(other.value, best.value) |
                    (~beats(best.value, other.value) & (other.position < best.position));
        best = (leader){pick(wins, other.value, best.value),
                        pick_int(wins, other.position, best.position)};
    }
    store_leaders(f, row, best, 1);
}

TASK(maxout_rows, maxout_frame) {
    if (f.n_pieces == 1)
        maxout_of_few(f, begin, end, 1);
    else if (f.n_pieces == 2)
        maxout_of_few(f, begin, end, 2);
    else if (f.n_pieces == 3)
        maxout_of_few(f, begin, end, 3);
    else if (f.n_pieces == 4)
        maxout_of_few(f, begin, end, 4);
    else if (f.n_pieces < LONG_ROW)
        maxout_by_transposing(f, begin, end);
    else
        for (int64_t row = begin; row < end; row++)
            maxout_of_long_row(f, row);
}

static int64_t maxout_grain(int64_t n_pieces) {
    return round_up(rows_per_task(n_pieces), n_pieces < LONG_ROW ? LANES : 1);
}

KERNEL(maxout, maxout_frame) {
    return env->parallel(env, maxout_rows, f, f->batch, maxout_grain(f->n_pieces), 0);
}

KERNEL(argmax, argmax_frame) {
    return maxout_body(&(maxout_frame){f->X, NULL, f->which, f->batch, f->n_pieces}, env);
}

INLINE void maxout_backward_of_few(maxout_backward_frame f, int64_t begin, int64_t end,
                                   const int n_pieces) {
    FOR_LANES (i, n, end - begin) {
        __builtin_prefetch(ahead_of(f.which + begin + i));
        vec dy = stream_in(f.dY + begin + i, n), which = (vec)load_int32s(f.which + begin + i, n);
        elem *dx = f.dX + (begin + i) * n_pieces;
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
    if (f.n_pieces == 2) {
        maxout_backward_of_few(f, begin, end, 2);
    } else if (f.n_pieces == 3) {
        maxout_backward_of_few(f, begin, end, 3);
    } else if (f.n_pieces == 4) {
        maxout_backward_of_few(f, begin, end, 4);
    } else {
        zero_elems(f.dX + begin * f.n_pieces, (end - begin) * f.n_pieces);
        for (int64_t row = begin; row < end; row++)
            f.dX[row * f.n_pieces + f.which[row]] = f.dY[row];
    }
}

KERNEL(maxout_backward, maxout_backward_frame) {
    return env->parallel(env, maxout_backward_rows, f, f->batch, maxout_grain(f->n_pieces), 0);
}
