/* Arrays that grow at their end. They use no Python, so they work without the GIL. */
#ifndef SPACY_GROWABLE_H
#define SPACY_GROWABLE_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* All zeros is an empty one. */
#define GROWABLE(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

static inline bool grow(void *address_of_items, size_t *capacity, size_t wanted, size_t item_size) {
    void *items;
    size_t larger = wanted + wanted / 2 + 8, bytes;
    memcpy((void *)&items, address_of_items, sizeof items);
    if (__builtin_mul_overflow(larger, item_size, &bytes) || !(items = realloc(items, bytes)))
        return false;
    memcpy(address_of_items, (void *)&items, sizeof items);
    *capacity = larger;
    return true;
}

/* Each is false, and leaves the array as it was, if there is no memory. */
#define RESERVE(array, wanted)                                                                     \
    ((wanted) <= (array).capacity ||                                                               \
     grow((void *)&(array).items, &(array).capacity, wanted, sizeof *(array).items))
#define APPEND(array, ...)                                                                         \
    (RESERVE(array, (array).count + 1) &&                                                          \
     ((array).items[(array).count] = (__VA_ARGS__), (array).count += 1, true))

#endif
