/* What the transition systems (arc_eager.h and biluo.h) have in common, on any device.
 *
 * A transition system reads a sequence from left to right. In each state it names a few tokens as
 * features, and says which moves are valid. A device scores the moves from those tokens, and the
 * system applies the best. */
#ifndef SHARED_DECODER_H
#define SHARED_DECODER_H

#include "base/sizes.h"

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>

enum { MOST_FEATURES = 13, NO_TOKEN = -1, NO_MOVE = -1 };
enum { MOST_KINDS = 7, ANY_LABEL = -1 };

/* The valid moves: those of certain kinds whose label is within a range. */
typedef struct {
    int32_t kinds; /* a bit for each */
    int32_t least_label, most_label;
} move_set;

/* For plain integers, and for vectors of them. */
#define IS_IN_SET(set, kind_bit, label)                                                            \
    ((((kind_bit) & (set).kinds) != 0) & ((label) >= (set).least_label) &                          \
     ((label) <= (set).most_label))

/* What a kind of move costs in training. Any label but the right one costs 1 more. */
typedef struct {
    int32_t base, label;
} kind_cost;

typedef struct {
    move_set valid;
    kind_cost of_kind[MOST_KINDS];
    bool is_at_negative; /* an entity that is known to be wrong starts or ends here */
} state_costs;

#define SCORES_NOT_FINITE                                                                          \
    "the scores are not finite: a weight or an input is NaN or infinite, or the network overflows"

/* An optional input for each token: its part from `first` on, and its value, which is 0 if absent.
 */

ON_ANY_DEVICE const int32_t *from_token(const int32_t *values, int64_t first) {
    return values ? values + first : NULL;
}

ON_ANY_DEVICE int32_t value_at(const int32_t *values, int32_t token) {
    return values ? values[token] : 0;
}

#endif
