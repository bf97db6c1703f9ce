/* The CPU's side of kernels/shared/range.h. */
#ifndef CPU_SIMD_EXTENDED_H
#define CPU_SIMD_EXTENDED_H

#include "kernels/cpu/simd/element.h"
#include "kernels/cpu/simd/quad.h"

typedef BY_PRECISION(double, long double) extended;

#define ON_EXTENDED static inline
#define RARELY static __attribute__((noinline, cold, unused))
#define ON_HOST static inline
#define FRAME_OF(op) op##_frame

INLINE extended root_of(extended x) {
    return BY_PRECISION(sqrt, long_sqrt)(x);
}

INLINE extended shifted(extended x, int exponent) {
    return BY_PRECISION(ldexp, long_ldexp)(x, exponent);
}

INLINE int binade_of(extended x) {
    return BY_PRECISION(ilogb, long_ilogb)(x);
}

INLINE bool is_finite(extended x) {
    return x * 0 == 0;
}

INLINE extended element_at(const elem *from, int64_t i) {
    return ELEM_IS_REAL ? (real)from[i] : load(from + i, 1)[0];
}

INLINE void set_element(elem *to, int64_t i, extended x) {
    store(to + i, splat((real)x), 1);
}

INLINE void set_real(real *to, int64_t i, extended x) {
    to[i] = (real)x;
}

static inline bool all_finite(const elem *from, int64_t count) {
    FOR_LANES (i, n, count)
        if (!is_all_finite(load(from + i, n)))
            return false;
    return true;
}

#endif
