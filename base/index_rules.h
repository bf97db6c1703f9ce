/* Which indices, lengths and positions are valid. Every backend checks them by these rules. */
#ifndef BASE_INDEX_RULES_H
#define BASE_INDEX_RULES_H

#include "base/backend.h"
#include "base/sizes.h"

/* Read just once, since another thread may be changing it. */
ON_ANY_DEVICE int64_t integer_bits(const index_check *check, int64_t i) {
    if (check->dtype == LOPS_INT32)
        return ((const volatile int32_t *)check->data)[i];
    if (check->dtype == LOPS_UINT32)
        return ((const volatile uint32_t *)check->data)[i];
    if (check->dtype == LOPS_BOOL)
        return ((const volatile uint8_t *)check->data)[i] != 0;
    return ((const volatile int64_t *)check->data)[i];
}

/* A huge uint64 must not pass for a small negative number, such as the index -1. */
ON_ANY_DEVICE int64_t comparable(const index_check *check, int64_t bits) {
    return check->dtype == LOPS_UINT64 && bits < 0 ? INT64_MAX : bits;
}

ON_ANY_DEVICE int64_t comparable_integer(const index_check *check, int64_t i) {
    return comparable(check, integer_bits(check, i));
}

ON_ANY_DEVICE bool is_padding(const index_check *check, int64_t bits) {
    return check->is_padded && bits == check->padding && bits == comparable(check, bits);
}

ON_ANY_DEVICE bool converts_to_int32(const index_check *check) {
    return check->kind == LOPS_INT32S || check->kind == LOPS_POSITIONS;
}

ON_ANY_DEVICE bool takes_any_bits(const index_check *check) {
    return check->least == INT64_MIN && check->most == INT64_MAX && !check->is_padded;
}

/* `sequence` matters to positions alone. */
ON_ANY_DEVICE void bounds_of_integer(const index_check *check, int64_t sequence, int64_t *least,
                                     int64_t *most) {
    *least = check->least;
    *most = check->most;
    if (check->kind == LOPS_POSITIONS) {
        int64_t last = check->offsets[sequence + 1] - check->offsets[sequence] - 1;
        *least = last < 0 ? -1 : 0;
        *most = last < *most ? last : *most;
    }
}

/* Fills in what the message needs to know about the integer at the failing position. */
ON_ANY_DEVICE void complete_check_result(const index_check *check, check_result *found) {
    if (found->position < 0)
        return;
    found->value = integer_bits(check, found->position);
    if (check->kind == LOPS_POSITIONS) {
        int64_t sequence = found->position / check->dims[1];
        found->length = check->offsets[sequence + 1] - check->offsets[sequence];
    }
}

ON_ANY_DEVICE bool is_failure(const index_check *check, const check_result *found) {
    return found->position >= 0 || (check->kind == LOPS_LENGTHS && check->total.size >= 0 &&
                                    found->total != check->total.size);
}

#endif
