/* Which elements dropout keeps (Srivastava et al., "Dropout: A Simple Way to Prevent Neural
 * Networks from Overfitting", 2014).
 *
 * Each element's random bits are a hash of its place, so threads need no shared state and the
 * backward needs no stored mask (a counter-based generator: Salmon et al., "Parallel Random
 * Numbers: As Easy as 1, 2, 3", 2011). Each run of elements has a 64-bit key. Within it, the hash
 * is MurmurHash3's 32-bit finalizer applied twice, which vectorizes well. */
#ifndef SHARED_DROPOUT_H
#define SHARED_DROPOUT_H

#include "kernels/shared/murmur.h"

#include <stdbool.h>

enum { ELEMENTS_PER_KEY = 1024 };

ON_ANY_DEVICE uint64_t key_of_run(int64_t seed, int64_t run) {
    return avalanche(avalanche((uint64_t)seed + 1) + (uint64_t)run);
}

ON_ANY_DEVICE uint32_t avalanche_32(uint32_t bits) {
    bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
    return bits ^ bits >> 16;
}

/* Out of 2³¹, so that the rate 1 fits. */
ON_ANY_DEVICE uint32_t dropped_share(double rate) {
    return (uint32_t)(rate * 0x1p31);
}

ON_ANY_DEVICE bool is_kept(uint64_t key, uint32_t place_in_run, uint32_t dropped) {
    return avalanche_32(avalanche_32(place_in_run + (uint32_t)key) ^ (uint32_t)(key >> 32)) >> 1 >=
           dropped;
}

#endif
