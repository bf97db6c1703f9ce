/* The storage type. Loading widens it to the arithmetic type, and storing rounds once. */
#ifndef CPU_SIMD_ELEMENT_H
#define CPU_SIMD_ELEMENT_H

#include "kernels/cpu/simd/vector.h"

#ifdef ELEMENT_FLOAT16
# define ELEM_IS_FLOAT16 true
#else
# define ELEM_IS_FLOAT16 false
#endif
#ifdef ELEMENT_BFLOAT16
# define ELEM_IS_BFLOAT16 true
#else
# define ELEM_IS_BFLOAT16 false
#endif

#if defined(ELEMENT_FLOAT32) || defined(ELEMENT_FLOAT64)

typedef real elem;
# define ELEM_IS_REAL true

INLINE vec load(const elem *from, int64_t n) {
    return load_reals(from, n);
}

INLINE void store(elem *to, vec v, int64_t n) {
    store_reals(to, v, n);
}

#else

typedef uint16_t elem; /* not every compiler has the 16-bit floating types */
# define ELEM_IS_REAL false

typedef uint32_t word_vec __attribute__((vector_size(VECTOR_BYTES)));

/* GCC 12 splits these two conversions into halves. */
INLINE word_vec to_words(half_bits bits) {
# if VECTOR_BYTES == 64
    return (word_vec)_mm512_cvtepu16_epi32((__m256i)bits);
# elif VECTOR_BYTES == 32
    return (word_vec)_mm256_cvtepu16_epi32((__m128i)bits);
# else
    return __builtin_convertvector(bits, word_vec);
# endif
}

INLINE half_bits from_words(word_vec words) {
# if VECTOR_BYTES == 64
    return (half_bits)_mm512_cvtepi32_epi16((__m512i)words);
# else
    return __builtin_convertvector(words, half_bits);
# endif
}

/* Drops the low bits, rounding to nearest and ties to even. */
INLINE word_vec round_off(word_vec words, int n_bits) {
    return (words + ((1u << (n_bits - 1)) - 1) + (words >> n_bits & 1)) >> n_bits;
}

# if defined(ELEMENT_BFLOAT16)

INLINE vec widen(half_bits bits) {
    return (vec)(to_words(bits) << 16);
}

INLINE half_bits narrow(vec v) {
    word_vec quiet_nan = (word_vec)v >> 16 | 0x40;
    return from_words(
        (word_vec)pick_int(v == v, (ivec)round_off((word_vec)v, 16), (ivec)quiet_nan));
}

# elif VECTOR_BYTES == 64

INLINE vec widen(half_bits bits) {
    return _mm512_cvtph_ps((__m256i)bits);
}

INLINE half_bits narrow(vec v) {
    return (half_bits)_mm512_maskz_cvtps_ph(0xFFFF, v, _MM_FROUND_TO_NEAREST_INT);
}

# elif VECTOR_BYTES == 32

INLINE vec widen(half_bits bits) {
    return _mm256_cvtph_ps((__m128i)bits);
}

INLINE half_bits narrow(vec v) {
    return (half_bits)_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
}

# elif defined(__aarch64__)

INLINE vec widen(half_bits bits) {
    return vcvt_f32_f16((float16x4_t)bits);
}

INLINE half_bits narrow(vec v) {
    return (half_bits)vcvt_f16_f32(v);
}

# else

enum {
    REBIAS = (127 - 15) << 23,
    LEAST_NORMAL = REBIAS + (1 << 23),
    TOO_LARGE = REBIAS + (31 << 23)
};

INLINE vec widen(half_bits bits) {
    word_vec words = to_words(bits);
    ivec size = (ivec)((words & 0x7FFF) << 13) + REBIAS;
    vec subnormal = (vec)(size + (1 << 23)) - 0x1p-14f;
    size += (size >= TOO_LARGE) & REBIAS; /* infinity and NaN */
    return (vec)(pick_int(size < LEAST_NORMAL, (ivec)subnormal, size) | (ivec)(words >> 15 << 31));
}

INLINE half_bits narrow(vec v) {
    ivec size = (ivec)v & INT32_MAX;
    /* The last place of 0.5 is the step between subnormals, so the addition rounds for us. */
    ivec subnormal = (ivec)((vec)size + 0.5f) - (ivec)splat(0.5f);
    ivec finite =
        pick_int(size < LEAST_NORMAL, subnormal, (ivec)round_off((word_vec)(size - REBIAS), 13));
    ivec result = pick_int(size < TOO_LARGE, finite, 0x7C00 | ((v != v) & 0x200));
    return from_words((word_vec)result | (word_vec)v >> 31 << 15);
}

# endif

INLINE vec load(const elem *from, int64_t n) {
    return widen(read_half(from, n * (int64_t)sizeof(elem)));
}

INLINE void store(elem *to, vec v, int64_t n) {
    write_half(to, narrow(v), n * (int64_t)sizeof(elem));
}

#endif

/* For code that takes both a tensor's elems and scratch reals. */
INLINE vec load_items(const void *from, int64_t n, bool holds_elems) {
    return holds_elems ? load(from, n) : load_reals(from, n);
}

/* Loads n items from each of some runs that are `stride` bytes apart, so that a run becomes a lane.
 * The last run also fills the spare lanes. */
INLINE void load_transposed(vec square[LANES], const void *first, int64_t stride, int64_t n_runs,
                            int64_t n, bool holds_elems) {
    UNROLL
    for (int r = 0; r < LANES; r++)
        square[r] =
            load_items((const char *)first + smaller(r, n_runs - 1) * stride, n, holds_elems);
    transpose(square);
}

#endif
