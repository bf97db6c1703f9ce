/* What an x86 CPU has, and its system saves the registers of. Not every toolchain's runtime answers
 * __builtin_cpu_supports, so this asks the CPU itself. */
#ifndef CPU_X86_FEATURES_H
#define CPU_X86_FEATURES_H

#include <cpuid.h>
#include <stdbool.h>

typedef struct {
    unsigned basic;              /* leaf 1's ECX */
    unsigned extended, of_tiles; /* leaf 7's EBX and EDX */
    unsigned saved;              /* XCR0 */
} x86_features;

static inline bool has_features(x86_features wanted) {
    x86_features has = {0};
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &has.basic, &d) || !(has.basic & bit_OSXSAVE) ||
        !__get_cpuid_count(7, 0, &a, &has.extended, &c, &has.of_tiles))
        return false;
    __asm__("xgetbv" : "=a"(has.saved), "=d"(d) : "c"(0));
    return !((wanted.basic & ~has.basic) | (wanted.extended & ~has.extended) |
             (wanted.of_tiles & ~has.of_tiles) | (wanted.saved & ~has.saved));
}

static inline bool has_avx2(void) {
    enum { XMM_AND_YMM = 3 << 1 };
    return has_features((x86_features){.basic = bit_AVX | bit_FMA | bit_F16C,
                                       .extended = bit_AVX2 | bit_BMI2,
                                       .saved = XMM_AND_YMM});
}

static inline bool has_avx512(void) {
    enum { MASKS_AND_ZMM = 7 << 5 };
    return has_avx2() && has_features((x86_features){.extended = bit_AVX512F | bit_AVX512BW |
                                                                 bit_AVX512DQ | bit_AVX512VL,
                                                     .saved = MASKS_AND_ZMM});
}

static inline bool has_amx(void) {
    enum { AMX_BF16 = 1 << 22, AMX_TILE = 1 << 24, CONFIG_AND_TILES = 3 << 17 };
    return has_avx512() &&
           has_features((x86_features){.of_tiles = AMX_BF16 | AMX_TILE, .saved = CONFIG_AND_TILES});
}

#endif
