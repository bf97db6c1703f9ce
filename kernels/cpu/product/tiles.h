/* The few instructions of the matrix units that we use, and a stand-in for each in plain C.
 *
 * The units have eight registers, the tiles. Here each has LANES rows of one vector, which with
 * AVX-512 is all that it can hold. A word of an operand holds two bfloat16 terms of a sum.
 *
 * The instructions are written in assembly, since GCC 12's intrinsics do not tell the compiler
 * which memory they read. A tile's number is a part of the instruction, so it must be a literal. */
#ifndef CPU_PRODUCT_TILES_H
#define CPU_PRODUCT_TILES_H

#include "kernels/cpu/product/split_product.h"

enum { N_TILES = 8 };

typedef uint32_t pair_vec __attribute__((vector_size(VECTOR_BYTES)));

/* ---- The stand-in, after the pseudocode in Intel's manual ---- */

typedef vec emulated_tile[LANES];

static _Thread_local tile_config emulated_config;

/* The units count a subnormal number as 0, whatever MXCSR says. */
INLINE vec flushed(vec v) {
    return zero_unless(~(magnitude(v) < FLT_MIN), v);
}

INLINE vec low_terms(vec pairs) {
    return flushed((vec)((pair_vec)pairs << 16));
}

INLINE vec high_terms(vec pairs) {
    return flushed((vec)((pair_vec)pairs & 0xFFFF0000));
}

static void copy_emulated_tile(vec *to, int64_t to_step, const vec *from) {
    assert(emulated_config.palette == 1);
    for (int r = 0; r < LANES; r++)
        to[r * to_step] = from[r];
}

/* The low and the high terms have a chain each. Both are then added to the sums. */
static void multiply_emulated_tiles(vec *sums, const vec *left, const vec *right) {
    union {
        emulated_tile vectors;
        float terms[LANES][LANES];
    } low, high;
    emulated_tile low_chains = {0}, high_chains = {0};
    for (int r = 0; r < LANES; r++) {
        low.vectors[r] = low_terms(left[r]);
        high.vectors[r] = high_terms(left[r]);
    }
    for (int k = 0; k < LANES; k++) {
        vec low_row = low_terms(right[k]), high_row = high_terms(right[k]);
        for (int r = 0; r < LANES; r++) {
            low_chains[r] = flushed(mul_add(splat(low.terms[r][k]), low_row, low_chains[r]));
            high_chains[r] = flushed(mul_add(splat(high.terms[r][k]), high_row, high_chains[r]));
        }
    }
    for (int r = 0; r < LANES; r++)
        sums[r] = flushed(sums[r] + flushed(low_chains[r] + high_chains[r]));
}

/* ---- The instructions. `file` is the stand-in's N_TILES tiles. ---- */

#if defined(__AVX512F__) && defined(ASSEMBLES_TILES)
# define TILE_INSTRUCTION(stand_in, ...)                                                           \
     do {                                                                                          \
         if (LIKELY(matrix_units == REAL_UNITS))                                                   \
             __asm__ volatile(__VA_ARGS__ : "memory");                                             \
         else                                                                                      \
             stand_in;                                                                             \
     } while (0)
#else
# define TILE_INSTRUCTION(stand_in, ...) stand_in
#endif

/* clang-format off */
#define READ_CONFIG(config)                                                                        \
    TILE_INSTRUCTION(*(config) = emulated_config, "sttilecfg (%0)" :: "r"(config))
#define WRITE_CONFIG(config)                                                                       \
    TILE_INSTRUCTION(emulated_config = *(config), "ldtilecfg (%0)" :: "r"(config))
#define CLEAR_TILE(file, tile)                                                                     \
    TILE_INSTRUCTION(memset((file)[tile], 0, sizeof(emulated_tile)), "tilezero %%tmm" #tile ::)
#define LOAD_TILE(file, tile, from)                                                                \
    TILE_INSTRUCTION(copy_emulated_tile((file)[tile], 1, from),                                    \
                     "tileloadd (%0,%1,1), %%tmm" #tile :: "r"(from), "r"(sizeof(vec)))
/* `step` is the vectors from one row to the next. */
#define STORE_TILE(file, tile, to, step)                                                           \
    TILE_INSTRUCTION(copy_emulated_tile(to, step, (file)[tile]),                                   \
                     "tilestored %%tmm" #tile ", (%0,%1,1)" :: "r"(to), "r"((step) * sizeof(vec)))
#define MULTIPLY_TILES(file, sums, left, right)                                                    \
    TILE_INSTRUCTION(multiply_emulated_tiles((file)[sums], (file)[left], (file)[right]),           \
                     "tdpbf16ps %%tmm" #right ", %%tmm" #left ", %%tmm" #sums ::)
/* clang-format on */

#endif
