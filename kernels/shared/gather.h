/* The rows of a table that an id stands for. Trained models fix this function: it is thinc's,
 * MurmurHash3's 128 bits for an 8-byte key, read as four 32-bit keys. */
#ifndef SHARED_GATHER_H
#define SHARED_GATHER_H

#include "kernels/shared/murmur.h"

enum { ROWS_PER_ID = 4 };

ON_ANY_DEVICE void rows_of_id(int64_t id, int64_t seed, int64_t n_rows, int64_t rows[ROWS_PER_ID]) {
    uint32_t keys[ROWS_PER_ID];
    finish_murmur((uint64_t)seed ^ scramble_low((uint64_t)id), (uint64_t)seed, sizeof id, keys);
    for (int k = 0; k < ROWS_PER_ID; k++)
        rows[k] = n_rows > UINT32_MAX ? keys[k] : keys[k] % (uint32_t)n_rows;
}

#endif
