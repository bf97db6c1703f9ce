/* Whether products run on the CPU's matrix units, which Intel calls AMX. */
#ifndef CPU_PRODUCT_MATRIX_UNITS_H
#define CPU_PRODUCT_MATRIX_UNITS_H

/* A compiler from before 2021 may come with an assembler that lacks their instructions. */
#if defined(__x86_64__) && __has_include(<amxtileintrin.h>)
# define ASSEMBLES_TILES
#endif

typedef enum { NO_UNITS, REAL_UNITS, EMULATED_UNITS } unit_kind;

/* It is set once, with the instruction set, before any kernel runs. */
extern unit_kind matrix_units;

#endif
