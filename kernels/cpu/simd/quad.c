/* Arithmetic on a 128-bit `long double`, for float64's `extended` on Arm.
 *
 * Apple's `long double` is a double, and C has no operators for a type of our own. So there the
 * build has Clang make it IEEE's binary128, for whose operators the compiler calls the functions
 * below, which Apple's runtime lacks. Linux on Arm takes them too, so that its tests run them.
 *
 * `extended` needs only the range. So, as on the GPU, a number is a double with an exponent of its
 * own, and the other digits are 0. The names and contracts are those of GCC's soft-float library.
 */
#include "kernels/cpu/simd/quad.h"

#include <stdint.h>

typedef long double quad;
_Static_assert(sizeof(quad) == 16, "long double must be binary128");

enum { QUAD_BIAS = 16383, QUAD_TOP = 0x7FFF, DOUBLE_BIAS = 1023, DOUBLE_TOP = 0x7FF };
#define DOUBLE_DIGITS ((UINT64_C(1) << 52) - 1)

typedef union {
    quad value;
    unsigned __int128 bits;
} quad_bits;

typedef union {
    double value;
    uint64_t bits;
} double_bits;

typedef struct {
    double fraction; /* from 1 to 2 in size, unless it is 0 or not finite */
    int exponent;    /* the least for 0, and the most for what is not finite */
} ranged;

static ranged unpack(quad x) {
    unsigned __int128 bits = (quad_bits){.value = x}.bits;
    int biased = (int)(bits >> 112) & QUAD_TOP;
    uint64_t sign = (uint64_t)(bits >> 127) << 63, digits = (uint64_t)(bits >> 60) & DOUBLE_DIGITS,
             binade = biased == QUAD_TOP ? DOUBLE_TOP : DOUBLE_BIAS;
    double_bits fraction = {.bits = biased ? sign | binade << 52 | digits : sign};
    return (ranged){.fraction = fraction.value, .exponent = biased - QUAD_BIAS};
}

/* x·2^exponent. What would be subnormal is 0. */
static quad pack(double x, int64_t exponent) {
    int own = 0;
    uint64_t bits = (double_bits){.value = frexp(x, &own)}.bits;
    int64_t biased = x == 0 ? 0 : isfinite(x) ? exponent + own - 1 + QUAD_BIAS : QUAD_TOP;
    biased = biased < 0 ? 0 : biased > QUAD_TOP ? QUAD_TOP : biased;
    uint64_t digits = isnan(x) || (biased > 0 && biased < QUAD_TOP) ? bits & DOUBLE_DIGITS : 0;
    unsigned __int128 top = (bits >> 63) << 15 | (uint64_t)biased;
    return (quad_bits){.bits = top << 112 | (unsigned __int128)digits << 60}.value;
}

/* Two numbers over the larger one's power of two. */
typedef struct {
    double a, b;
    int exponent;
} aligned_pair;

static aligned_pair align(quad a, quad b) {
    ranged x = unpack(a), y = unpack(b);
    int top = x.exponent > y.exponent ? x.exponent : y.exponent;
    return (aligned_pair){.a = ldexp(x.fraction, x.exponent - top),
                          .b = ldexp(y.fraction, y.exponent - top),
                          .exponent = top};
}

quad __addtf3(quad a, quad b) {
    aligned_pair p = align(a, b);
    return pack(p.a + p.b, p.exponent);
}

quad __subtf3(quad a, quad b) {
    aligned_pair p = align(a, b);
    return pack(p.a - p.b, p.exponent);
}

quad __multf3(quad a, quad b) {
    ranged x = unpack(a), y = unpack(b);
    return pack(x.fraction * y.fraction, x.exponent + y.exponent);
}

quad __divtf3(quad a, quad b) {
    ranged x = unpack(a), y = unpack(b);
    return pack(x.fraction / y.fraction, x.exponent - y.exponent);
}

/* The compiler compares the answer with 0, by the operator in the name. */
#define COMPARISON(name, if_unordered)                                                             \
    int64_t name(quad a, quad b) {                                                                 \
        aligned_pair p = align(a, b);                                                              \
        return p.a < p.b ? -1 : p.a > p.b ? 1 : p.a == p.b ? 0 : (if_unordered);                   \
    }

COMPARISON(__eqtf2, 1)
COMPARISON(__netf2, 1)
COMPARISON(__lttf2, 1)
COMPARISON(__letf2, 1)
COMPARISON(__gttf2, -1)
COMPARISON(__getf2, -1)

int64_t __unordtf2(quad a, quad b) {
    return isnan(unpack(a).fraction) || isnan(unpack(b).fraction);
}

quad __extenddftf2(double x) {
    return pack(x, 0);
}

quad __extendsftf2(float x) {
    return pack(x, 0);
}

quad __floatsitf(int32_t x) {
    return pack(x, 0);
}

double __trunctfdf2(quad x) {
    return ldexp(unpack(x).fraction, unpack(x).exponent);
}

quad long_sqrt(quad x) {
    ranged r = unpack(x);
    return pack(sqrt(r.exponent & 1 ? 2 * r.fraction : r.fraction), r.exponent >> 1);
}

quad long_ldexp(quad x, int exponent) {
    return pack(unpack(x).fraction, (int64_t)unpack(x).exponent + exponent);
}

int long_ilogb(quad x) {
    return unpack(x).exponent;
}
