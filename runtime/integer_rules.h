/* What makes an integer of a check good or bad, for every backend. */
#ifndef RUNTIME_INTEGER_RULES_H
#define RUNTIME_INTEGER_RULES_H

#include "runtime/device.h"
#include "runtime/sizes.h"

ON_ANY_DEVICE int64_t integer_bits(const integer_check *check, int64_t i) {
    if (check->dtype == LOPS_INT32)
        return ((const int32_t *)check->data)[i];
    if (check->dtype == LOPS_UINT32)
        return ((const uint32_t *)check->data)[i];
    return ((const int64_t *)check->data)[i];
}

/* A huge uint64 must not pass for a small negative number, such as the index -1. */
ON_ANY_DEVICE int64_t comparable_integer(const integer_check *check, int64_t i) {
    int64_t bits = integer_bits(check, i);
    return check->dtype == LOPS_UINT64 && bits < 0 ? INT64_MAX : bits;
}

ON_ANY_DEVICE bool converts_to_int32(const integer_check *check) {
    return check->kind == LOPS_INT32S || check->kind == LOPS_POSITIONS;
}

ON_ANY_DEVICE bool takes_any_bits(const integer_check *check) {
    return check->least == INT64_MIN && check->most == INT64_MAX;
}

/* `sequence` matters to positions alone. */
ON_ANY_DEVICE void bounds_of_integer(const integer_check *check, int64_t sequence, int64_t *least,
                                     int64_t *most) {
    *least = check->least;
    *most = check->most;
    if (check->kind == LOPS_POSITIONS) {
        int64_t last = check->offsets[sequence + 1] - check->offsets[sequence] - 1;
        *least = last < 0 ? -1 : 0;
        *most = last < *most ? last : *most;
    }
}

/* Fills in what the message needs to know about the integer at the verdict's position. */
ON_ANY_DEVICE void complete_verdict(const integer_check *check, verdict *found) {
    if (found->position < 0)
        return;
    found->value = integer_bits(check, found->position);
    if (check->kind == LOPS_POSITIONS) {
        int64_t sequence = found->position / check->dims[1];
        found->length = check->offsets[sequence + 1] - check->offsets[sequence];
    }
}

ON_ANY_DEVICE bool is_failure(const integer_check *check, const verdict *found) {
    return found->position >= 0 || (check->kind == LOPS_LENGTHS && check->total.size >= 0 &&
                                    found->total != check->total.size);
}

#endif
