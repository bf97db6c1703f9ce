/* A running maximum and its position (an argmax), in each vector lane. */
#ifndef CPU_MAXOUT_RUNNING_MAX_H
#define CPU_MAXOUT_RUNNING_MAX_H

#include "kernels/cpu/kernel.h"

typedef struct {
    vec value;
    ivec position;
} running_max;

/* Values must come in the order of their positions, so that the first of equal maxima wins. */
INLINE running_max update_max(running_max best, vec value, ivec position) {
    ivec wins = beats(value, best.value);
    return (running_max){.value = pick(wins, value, best.value),
                         .position = pick_int(wins, position, best.position)};
}

/* For two maxima in any order. On a tie the lower position wins. */
INLINE running_max merge_maxima(running_max a, running_max b) {
    ivec wins = beats(b.value, a.value) | (~beats(a.value, b.value) & (b.position < a.position));
    return (running_max){.value = pick(wins, b.value, a.value),
                         .position = pick_int(wins, b.position, a.position)};
}

INLINE running_max shuffle_maxima(running_max a, running_max b, ivec from) {
    return (running_max){.value = shuffle(a.value, b.value, from),
                         .position = (ivec)shuffle((vec)a.position, (vec)b.position, from)};
}

/* The maximum over all the lanes, in every lane. */
INLINE running_max max_of_lanes(running_max best) {
    UNROLL
    for (lane_int distance = LANES / 2; distance > 0; distance /= 2)
        best = merge_maxima(best, shuffle_maxima(best, best, lane_numbers() ^ distance));
    return best;
}

#endif
