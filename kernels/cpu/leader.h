/* A running maximum and its position, lane by lane. */
#ifndef CPU_LEADER_H
#define CPU_LEADER_H

#include "kernels/cpu/kernel.h"

typedef struct {
    vec value;
    ivec position;
} leader;

/* Challengers must come in the order of their positions. */
INLINE leader challenge(leader best, vec value, ivec position) {
    ivec wins = beats(value, best.value);
    return (leader){pick(wins, value, best.value), pick_int(wins, position, best.position)};
}

/* For leaders in no order: a tie goes by position. */
INLINE leader better_of(leader a, leader b) {
    ivec wins = beats(b.value, a.value) | (~beats(a.value, b.value) & (b.position < a.position));
    return (leader){pick(wins, b.value, a.value), pick_int(wins, b.position, a.position)};
}

INLINE leader shuffle_leaders(leader a, leader b, ivec from) {
    return (leader){shuffle(a.value, b.value, from),
                    (ivec)shuffle((vec)a.position, (vec)b.position, from)};
}

#endif
