/* The rows of a table that an id stands for. Trained models fix this function: it is thinc's,
 * MurmurHash3's 128 bits for an 8-byte key, read as four 32-bit keys. */
#ifndef SHARED_GATHER_H
#define SHARED_GATHER_H

#include "base/sizes.h"

enum { ROWS_PER_ID = 4 };

ON_ANY_DEVICE uint64_t avalanche(uint64_t bits) {
    bits = (bits ^ bits >> 33) * 0xFF51AFD7ED558CCDu;
    bits = (bits ^ bits >> 33) * 0xC4CEB9FE1A85EC53u;
    return bits ^ bits >> 33;
}

ON_ANY_DEVICE void rows_of_id(int64_t id, int64_t seed, int64_t n_rows, int64_t rows[ROWS_PER_ID]) {
    uint64_t scaled = (uint64_t)id * 0x87C37B91114253D5u, start = (uint64_t)seed ^ sizeof id;
    uint64_t first = ((scaled << 31 | scaled >> 33) * 0x4CF5AD432745937Fu ^ start) + start;
    uint64_t second = avalanche(first + start), low = avalanche(first) + second,
             high = low + second;
    uint32_t keys[ROWS_PER_ID] = {(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high,
                                  (uint32_t)(high >> 32)};
    for (int k = 0; k < ROWS_PER_ID; k++)
        rows[k] = n_rows > UINT32_MAX ? keys[k] : keys[k] % (uint32_t)n_rows;
}

#endif
