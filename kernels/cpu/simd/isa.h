/* What differs between instruction sets: the width of a register, and moving part of one. */
#ifndef CPU_SIMD_ISA_H
#define CPU_SIMD_ISA_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
# include <immintrin.h>
# define VECTOR_BYTES 64
# define VECTOR_REGISTERS 32
#elif defined(__AVX2__)
# include <immintrin.h>
# define VECTOR_BYTES 32
# define VECTOR_REGISTERS 16
#elif defined(__aarch64__)
# include <arm_neon.h>
# define VECTOR_BYTES 16
# define VECTOR_REGISTERS 32
#else
# define VECTOR_BYTES 16
# define VECTOR_REGISTERS 16
#endif

/* Whether a loop may need every register. With only 16, Clang then spills a sum. */
#if defined(__clang__) && VECTOR_REGISTERS == 16
# define MAY_FILL_REGISTERS false
#else
# define MAY_FILL_REGISTERS true
#endif

#define INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(condition, 1)
/* For loops over registers, whose indices must become constants. */
#define UNROLL _Pragma("GCC unroll 16")

/* Untyped bits: a register's worth, and half of that for elements that widen on loading. */
typedef uint16_t whole_bits __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t half_bits __attribute__((vector_size(VECTOR_BYTES / 2)));

/* Tensors are borrowed, so no byte past their end may be touched. These move the first `bytes`,
 * an even number below the register's size; reading clears the rest. */
#if VECTOR_BYTES == 64

INLINE whole_bits read_part(const void *from, int64_t bytes) {
    return (whole_bits)_mm512_maskz_loadu_epi16(_bzhi_u32(-1u, (unsigned)bytes / 2), from);
}

INLINE void write_part(void *to, whole_bits bits, int64_t bytes) {
    _mm512_mask_storeu_epi16(to, _bzhi_u32(-1u, (unsigned)bytes / 2), (__m512i)bits);
}

#else

# if VECTOR_BYTES == 32
INLINE __m256i first_words(int64_t bytes) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)bytes),
                              _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
}
# endif

/* By halves, so that each copy has a fixed size and none is a call. */
INLINE void copy_part(char *to, const char *from, int64_t bytes) {
    UNROLL
    for (int size = VECTOR_BYTES / 2; size >= 2; size /= 2)
        if (bytes & size) {
            memcpy(to, from, size);
            to += size;
            from += size;
        }
}

INLINE whole_bits read_part(const void *from, int64_t bytes) {
# if VECTOR_BYTES == 32
    if (bytes % 4 == 0)
        return (whole_bits)_mm256_maskload_epi32(from, first_words(bytes));
# endif
    whole_bits bits = {0};
    copy_part((char *)&bits, from, bytes);
    return bits;
}

INLINE void write_part(void *to, whole_bits bits, int64_t bytes) {
# if VECTOR_BYTES == 32
    if (bytes % 4 == 0) {
        _mm256_maskstore_epi32(to, first_words(bytes), (__m256i)bits);
        return;
    }
# endif
    copy_part(to, (const char *)&bits, bytes);
}

#endif

/* Counted moves: all of the register if `bytes` reach that far. */

INLINE whole_bits read_whole(const void *from, int64_t bytes) {
    if (!LIKELY(bytes >= VECTOR_BYTES))
        return read_part(from, bytes);
    whole_bits bits;
    memcpy(&bits, from, sizeof bits);
    return bits;
}

INLINE void write_whole(void *to, whole_bits bits, int64_t bytes) {
    if (LIKELY(bytes >= VECTOR_BYTES))
        memcpy(to, &bits, sizeof bits);
    else
        write_part(to, bits, bytes);
}

typedef union {
    whole_bits whole;
    half_bits halves[2];
} split_bits;

INLINE half_bits read_half(const void *from, int64_t bytes) {
    if (!LIKELY(bytes >= VECTOR_BYTES / 2))
        return (split_bits){.whole = read_part(from, bytes)}.halves[0];
    half_bits bits;
    memcpy(&bits, from, sizeof bits);
    return bits;
}

INLINE void write_half(void *to, half_bits bits, int64_t bytes) {
    if (LIKELY(bytes >= VECTOR_BYTES / 2))
        memcpy(to, &bits, sizeof bits);
    else
        write_part(to, (split_bits){.halves = {bits}}.whole, bytes);
}

#endif
