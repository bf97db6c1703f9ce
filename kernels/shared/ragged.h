/* Walking a ragged batch from any point, so that tasks can be cut without regard to sequences. */
#ifndef SHARED_RAGGED_H
#define SHARED_RAGGED_H

#include "base/sizes.h"

#include <assert.h>
#include <stdbool.h>

/* The last sequence s with offsets[s] + s*per_sequence <= place. */
ON_ANY_DEVICE int64_t last_sequence_by(const int64_t *offsets, int64_t n_sequences, int64_t place,
                                       int64_t per_sequence) {
    int64_t low = 0;
    for (int64_t size = n_sequences; size > 1; size -= size / 2) {
        int64_t middle = low + size / 2;
        low = offsets[middle] + middle * per_sequence <= place ? middle : low;
    }
    return low;
}

/* The neighbours to visit on each side. Rows of width 0 need none, however large the window is. */
ON_ANY_DEVICE int64_t reach_of(int64_t window, int64_t width) {
    return width ? window : 0;
}

/* The rows [begin, end) of a sequence whose rows are [first, limit). */
typedef struct {
    int64_t sequence, first, limit, begin, end;
} span;

static inline span span_before(const int64_t *offsets, int64_t n_sequences, int64_t row) {
    return (span){.sequence = last_sequence_by(offsets, n_sequences, row, 0) - 1, .end = row};
}

static inline bool next_span(span *s, const int64_t *offsets, int64_t end) {
    s->begin = s->end;
    if (s->begin == end)
        return false;
    do
        s->sequence++;
    while (offsets[s->sequence + 1] <= s->begin);
    s->first = offsets[s->sequence];
    s->limit = offsets[s->sequence + 1];
    s->end = smaller(s->limit, end);
    assert(s->first <= s->begin && s->begin < s->end);
    return true;
}

/* Steps `s` over the part of each sequence that lies within the rows [begin, end). */
#define FOR_SPANS(s, batch, begin, end)                                                            \
    for (span s = span_before((batch).offsets, (batch).n_sequences, begin);                        \
         next_span(&s, (batch).offsets, end);)

#endif
