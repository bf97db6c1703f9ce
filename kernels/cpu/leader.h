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

#endif
