/* The native vector of the arithmetic type, which is double for float64 and float otherwise. */
#ifndef CPU_SIMD_VECTOR_H
#define CPU_SIMD_VECTOR_H

#include "kernels/cpu/simd/isa.h"
#include "kernels/shared/activation.h"

#include <float.h>
#include <math.h>

#ifdef ELEMENT_FLOAT64
typedef double real;
typedef int64_t lane_int;
# define BY_PRECISION(single, wide) wide
#else
typedef float real;
typedef int32_t lane_int;
# define BY_PRECISION(single, wide) single
#endif

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
/* As many integers. A comparison gives one: all ones in the lanes where it holds. */
typedef lane_int ivec __attribute__((vector_size(VECTOR_BYTES)));

#define LEAST_NORMAL_REAL BY_PRECISION(FLT_MIN, DBL_MIN)
#define LANES ((int64_t)(VECTOR_BYTES / sizeof(real)))

/* Steps `i` over [0, count) a vector at a time. `n` is what is left, for counted moves. */
#define FOR_LANES(i, n, count) for (int64_t i = 0, n = (count); n > 0; i += LANES, n -= LANES)

INLINE vec splat(real x) {
    return x - (vec){0};
}

INLINE ivec splat_int(int64_t x) {
    return (lane_int)x + (ivec){0};
}

INLINE ivec lane_numbers(void) {
    ivec numbers;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        numbers[lane] = lane;
    return numbers;
}

INLINE ivec pick_int(ivec where, ivec yes, ivec no) {
    return (where & yes) | (~where & no);
}

INLINE vec pick(ivec where, vec yes, vec no) {
    return (vec)pick_int(where, (ivec)yes, (ivec)no);
}

INLINE vec zero_unless(ivec where, vec v) {
    return (vec)(where & (ivec)v);
}

INLINE vec magnitude(vec v) {
    return (vec)((ivec)v & BY_PRECISION(INT32_MAX, INT64_MAX));
}

/* A bit for each lane in which a comparison holds. */
INLINE unsigned lanes_set(ivec where) {
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_movepi32_mask, _mm512_movepi64_mask)((__m512i)where);
#elif VECTOR_BYTES == 32
    return BY_PRECISION(_mm256_movemask_ps, _mm256_movemask_pd)((vec)where);
#else
    unsigned bits = 0;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        bits |= where[lane] & 1u << lane;
    return bits;
#endif
}

/* The lanes in which a < b. On AVX-512, GCC would turn that mask into a vector and back. */
INLINE unsigned lanes_below(vec a, vec b) {
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, _CMP_LT_OQ);
#else
    return lanes_set(a < b);
#endif
}

INLINE bool is_all_below(vec v, real limit) {
    return LIKELY(lanes_below(v, splat(limit)) == (1u << LANES) - 1);
}

INLINE bool is_all_finite(vec v) {
    return is_all_below(magnitude(v), INFINITY);
}

#define FOR_SET_LANES(lane, where)                                                                 \
    for (unsigned lane##s_left = lanes_set(where), lane;                                           \
         lane##s_left && (lane = __builtin_ctz(lane##s_left), true);                               \
         lane##s_left &= lane##s_left - 1)

/* a*b + c. Kernels are built with contraction off and fuse only here: were it left to the
 * compiler, a loop and its tail could round differently, and a row would depend on its batch. */
INLINE vec mul_add(vec a, vec b, vec c) {
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_fmadd_ps, _mm512_fmadd_pd)(a, b, c);
#elif VECTOR_BYTES == 32
    return BY_PRECISION(_mm256_fmadd_ps, _mm256_fmadd_pd)(a, b, c);
#elif defined(__aarch64__)
    return BY_PRECISION(vfmaq_f32, vfmaq_f64)(c, a, b);
#else
    return a * b + c;
#endif
}

/* Where either is NaN, it may be either. */
INLINE vec greater_of(vec a, vec b) {
#if VECTOR_BYTES == 64
    return BY_PRECISION(_mm512_max_ps, _mm512_max_pd)(a, b);
#elif VECTOR_BYTES == 32
    return BY_PRECISION(_mm256_max_ps, _mm256_max_pd)(a, b);
#elif defined(__aarch64__)
    return BY_PRECISION(vmaxq_f32, vmaxq_f64)(a, b);
#else
    return pick(a > b, a, b);
#endif
}

INLINE vec square_root(vec v) {
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        v[lane] = BY_PRECISION(__builtin_sqrtf, __builtin_sqrt)(v[lane]);
    return v;
}

/* Lane i of the result is lane from[i] of a and b laid end to end. */
INLINE vec shuffle(vec a, vec b, ivec from) {
#if defined(__clang__) && defined(__AVX512F__) /* where the loop below would fill the stack */
    __m512i x = (__m512i)a, y = (__m512i)b, lanes = (__m512i)from;
    return (vec)(sizeof(real) == sizeof(float) ? _mm512_permutex2var_epi32(x, lanes, y)
                                               : _mm512_permutex2var_epi64(x, lanes, y));
#elif defined(__clang__)
    vec result;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        result[lane] =
            from[lane] & LANES ? b[from[lane] & (LANES - 1)] : a[from[lane] & (LANES - 1)];
    return result;
#else
    return __builtin_shuffle(a, b, from);
#endif
}

INLINE vec permute(vec v, ivec from) {
    return shuffle(v, v, from & (lane_int)(LANES - 1));
}

/* The sum of the lanes, in every lane. */
INLINE vec sum_lanes(vec v) {
    UNROLL
    for (lane_int distance = LANES / 2; distance > 0; distance /= 2)
        v += permute(v, lane_numbers() ^ distance);
    return v;
}

/* The shuffle that takes the first of each two blocks of lanes, from a and b in turn. */
INLINE ivec left_blocks(lane_int size) {
    return lane_numbers() + (((lane_numbers() & size) != 0) & (lane_int)(LANES - size));
}

/* Swaps the off-diagonal blocks of each size in turn. Floats end with squares of four by
 * interleaving, for which x86 has single instructions. */
INLINE void transpose(vec rows[LANES]) {
    const lane_int least = sizeof(real) == sizeof(float) ? 4 : 1;
    UNROLL
    for (lane_int size = LANES / 2; size >= least; size /= 2) {
        UNROLL
        for (int row = 0; row < LANES; row++)
            if (!(row & size)) {
                vec a = rows[row], b = rows[row ^ size];
                rows[row] = shuffle(a, b, left_blocks(size));
                rows[row ^ size] = shuffle(a, b, left_blocks(size) + size);
            }
    }
    ivec i = lane_numbers(), low = (i & ~3) + (i >> 1 & 1) + (i & 1) * (lane_int)LANES;
    UNROLL
    for (vec *r = rows; least == 4 && r < rows + LANES; r += 4) {
        vec first = shuffle(r[0], r[1], low), second = shuffle(r[2], r[3], low),
            third = shuffle(r[0], r[1], low + 2), fourth = shuffle(r[2], r[3], low + 2);
        r[0] = shuffle(first, second, left_blocks(2));
        r[1] = shuffle(first, second, left_blocks(2) + 2);
        r[2] = shuffle(third, fourth, left_blocks(2));
        r[3] = shuffle(third, fourth, left_blocks(2) + 2);
    }
}

/* The lanes in which x replaces the maximum so far. An equal value does not. A NaN does, and is
 * never replaced. */
INLINE ivec beats(vec x, vec best) {
    return ~(x <= best) & (best == best);
}

#define EXP_LOWEST BY_PRECISION(EXP_LOWEST_FLOAT, EXP_LOWEST_DOUBLE)

/* eˣ·2^lift, where that is a normal number: 2^(n + lift) times Taylor's series at x - n·ln 2. */
INLINE vec lifted_exponential(vec x, int lift) {
    enum { MANTISSA_BITS = BY_PRECISION(23, 52), DEGREE = BY_PRECISION(7, 13) };
    /* Adding this rounds to a whole number, and leaves the biased exponent in the low bits. */
    const real rounder = BY_PRECISION(0x1.8p23f + 127, 0x1.8p52 + 1023) + (real)lift;
    const real ln2_high = BY_PRECISION(0x1.62e4p-1f, 0x1.62e42feep-1); /* n times it is exact */
    const real ln2_low = BY_PRECISION(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33);
    vec rounded = mul_add(x, splat((real)M_LOG2E), splat(rounder)), n = rounded - rounder;
    vec r = mul_add(n, splat(-ln2_low), mul_add(n, splat(-ln2_high), x));

    /* Two terms a step halve the chain of dependent operations, which is what bounds the speed. */
    double factorial = BY_PRECISION(5040.0, 6227020800.0);
    vec series = splat(0), square = r * r;
    UNROLL
    for (int power = DEGREE; power > 0; power -= 2) {
        vec terms = mul_add(r, splat((real)(1 / factorial)), splat((real)(power / factorial)));
        series = power == DEGREE ? terms : mul_add(series, square, terms);
        factorial /= power * (power - 1);
    }
    typedef BY_PRECISION(uint32_t, uint64_t) unsigned_vec
        __attribute__((vector_size(VECTOR_BYTES)));
    return series * (vec)((unsigned_vec)rounded << MANTISSA_BITS);
}

/* For x in [EXP_LOWEST, -EXP_LOWEST]. */
INLINE vec exponential(vec x) {
    return lifted_exponential(x, 0);
}

/* Loads and stores move min(n, LANES) items, for n >= 1. A load clears the other lanes. */

INLINE vec load_reals(const real *from, int64_t n) {
    return (vec)read_whole(from, n * (int64_t)sizeof(real));
}

INLINE void store_reals(real *to, vec v, int64_t n) {
    write_whole(to, (whole_bits)v, n * (int64_t)sizeof(real));
}

typedef int32_t int32_vec __attribute__((vector_size(LANES * sizeof(int32_t))));

INLINE ivec load_int32s(const int32_t *from, int64_t n) {
    return __builtin_convertvector((int32_vec)BY_PRECISION(read_whole, read_half)(from, n * 4),
                                   ivec);
}

INLINE void store_int32s(int32_t *to, ivec v, int64_t n) {
    BY_PRECISION(write_whole, write_half)(
        to, (BY_PRECISION(whole_bits, half_bits)) __builtin_convertvector(v, int32_vec), n * 4);
}

#endif
