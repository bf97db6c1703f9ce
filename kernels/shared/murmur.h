/* The steps of Appleby's MurmurHash3, in its 128-bit form for 64-bit machines. Its state has a low
 * and a high word. */
#ifndef SHARED_MURMUR_H
#define SHARED_MURMUR_H

#include "base/sizes.h"

ON_ANY_DEVICE uint64_t rotated(uint64_t bits, int by) {
    return bits << by | bits >> (64 - by);
}

ON_ANY_DEVICE uint64_t scramble_low(uint64_t input) {
    return rotated(input * 0x87C37B91114253D5u, 31) * 0x4CF5AD432745937Fu;
}

ON_ANY_DEVICE uint64_t scramble_high(uint64_t input) {
    return rotated(input * 0x4CF5AD432745937Fu, 33) * 0x87C37B91114253D5u;
}

ON_ANY_DEVICE uint64_t avalanche(uint64_t bits) {
    bits = (bits ^ bits >> 33) * 0xFF51AFD7ED558CCDu;
    bits = (bits ^ bits >> 33) * 0xC4CEB9FE1A85EC53u;
    return bits ^ bits >> 33;
}

/* The hash of `size` bytes, as four 32-bit keys. */
ON_ANY_DEVICE void finish_murmur(uint64_t low, uint64_t high, uint64_t size, uint32_t keys[4]) {
    low = (low ^ size) + (high ^ size);
    high = avalanche((high ^ size) + low);
    low = avalanche(low) + high;
    high += low;
    keys[0] = (uint32_t)low;
    keys[1] = (uint32_t)(low >> 32);
    keys[2] = (uint32_t)high;
    keys[3] = (uint32_t)(high >> 32);
}

#endif
