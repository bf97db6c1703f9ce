/* Top-k selection with a binary heap that has the worst of the k on top. Ties go by index, so
 * the result depends neither on the order in which candidates come nor on how threads share
 * them. */
#ifndef SHARED_TOP_K_H
#define SHARED_TOP_K_H

#include "base/sizes.h"

#include <assert.h>
#include <math.h>
#include <stdbool.h>

typedef struct {
    double key; /* the smaller the better, and NaN worst */
    int64_t index;
} candidate;

ON_ANY_DEVICE candidate vacancy(void) {
    candidate none = {.key = NAN, .index = INT64_MAX};
    return none;
}

ON_ANY_DEVICE bool ranks_before(candidate a, candidate b) {
    if (a.key < b.key || a.key > b.key)
        return a.key < b.key;
    bool a_is_number = a.key <= INFINITY, b_is_number = b.key <= INFINITY;
    return a_is_number == b_is_number ? a.index < b.index : a_is_number;
}

ON_ANY_DEVICE void clear_ranking(candidate *heap, int64_t k) {
    for (int64_t i = 0; i < k; i++)
        heap[i] = vacancy();
}

ON_ANY_DEVICE void replace_worst(candidate *heap, int64_t k, candidate entrant) {
    int64_t place = 0;
    for (int64_t child = 1; child < k; place = child, child = 2 * child + 1) {
        child += child + 1 < k && ranks_before(heap[child], heap[child + 1]);
        if (!ranks_before(entrant, heap[child]))
            break;
        heap[place] = heap[child];
    }
    heap[place] = entrant;
}

ON_ANY_DEVICE void offer(candidate *heap, int64_t k, candidate entrant) {
    if (ranks_before(entrant, heap[0]))
        replace_worst(heap, k, entrant);
}

/* Merges heaps that lie end to end into the first, and sorts that, best first. */
ON_ANY_DEVICE void finish_ranking(candidate *heaps, int64_t n_heaps, int64_t k) {
    assert(k >= 1);
    for (int64_t i = k; i < n_heaps * k; i++)
        offer(heaps, k, heaps[i]);
    while (--k > 0) {
        candidate worst = heaps[0];
        replace_worst(heaps, k, heaps[k]);
        heaps[k] = worst;
    }
}

#endif
