/* A stable least-significant-digit radix sort (Knuth, The Art of Computer Programming, vol. 3,
 * §5.2.5).
 *
 * A digit has about as many values as there are items. So a small table is sorted in one pass,
 * and a few indices into a huge table need no counter for each of its rows. */
#include "kernels/cpu/gather/radix_sort.h"

#include "base/sizes.h"

#include <string.h>

enum { LEAST_DIGIT_BITS = 6, MOST_DIGIT_BITS = 16 };

static int bits_in(int64_t n) {
    return n > 0 ? 64 - __builtin_clzll(n) : 0;
}

bool repeats_at_most(int64_t most, const int64_t *indices, int64_t count) {
    if (count <= most)
        return true;
    uint16_t seen[8192] = {0}; /* indices that share a counter can only overcount */
    for (int64_t i = 0; i < count; i++)
        if ((seen[indices[i] & (LOPS_COUNT(seen) - 1)] += indices[i] >= 0) > most)
            return false;
    return true;
}

typedef struct {
    int64_t *targets, *sources;
} key_values;

/* Turns the counts of each digit into the places where they start, and returns their sum. */
static int64_t count_digits(int64_t *places, const int64_t *targets, int64_t count, int shift,
                            int64_t mask) {
    memset(places, 0, (mask + 1) * sizeof *places);
    for (int64_t i = 0; i < count; i++)
        places[targets[i] >> shift & mask] += targets[i] >= 0;
    int64_t total = 0;
    for (int64_t digit = 0; digit <= mask; digit++) {
        total += places[digit];
        places[digit] = total - places[digit];
    }
    return total;
}

static void place_item(key_values to, int64_t *place, int64_t target, int64_t source) {
    to.targets[*place] = target;
    to.sources[(*place)++] = source;
}

lops_status sort_indices(lops_env *env, const int64_t *indices, int64_t n_sources,
                         int64_t per_source, int64_t n_targets, sorted_indices *sorted) {
    int64_t count = n_sources * per_source, key_bits = larger(bits_in(n_targets - 1), 1);
    int digit_bits = (int)even_part(
        key_bits, smaller(larger(bits_in(count) + 1, LEAST_DIGIT_BITS), MOST_DIGIT_BITS), 1);
    int64_t mask = ((int64_t)1 << digit_bits) - 1;
    int64_t *places =
        env->scratch(env, mask + 1 + (digit_bits < key_bits ? 4 : 3) * count, sizeof *places);
    if (!places)
        return LOPS_ERROR_MEMORY;
    int64_t *room = places + mask + 1;
    key_values done = {.targets = room, .sources = room + count};

    /* The counts must hold when the items are placed, whatever another thread does meanwhile. */
    for (int64_t i = 0; i < count; i++) {
        int64_t index = BOUNDED_INDEX(indices + i, n_targets);
        room[2 * count + i] = index < n_targets ? index : -1;
    }
    indices = room + 2 * count;
    int64_t n_kept = count_digits(places, indices, count, 0, mask);
    for (int64_t source = 0; count && source < n_sources; source++)
        for (const int64_t *end = indices + per_source; indices < end; indices++)
            if (*indices >= 0)
                place_item(done, &places[*indices & mask], *indices, source);

    for (int shift = digit_bits; shift < key_bits; shift += digit_bits) {
        key_values from = done;
        done = from.targets == room
                   ? (key_values){.targets = room + 2 * count, .sources = room + 3 * count}
                   : (key_values){.targets = room, .sources = room + count};
        count_digits(places, from.targets, n_kept, shift, mask);
        for (int64_t i = 0; i < n_kept; i++)
            place_item(done, &places[from.targets[i] >> shift & mask], from.targets[i],
                       from.sources[i]);
    }
    *sorted = (sorted_indices){.targets = done.targets, .sources = done.sources, .count = n_kept};
    return LOPS_OK;
}
