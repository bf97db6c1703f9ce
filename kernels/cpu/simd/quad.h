/* The functions of `long double` that float64's `extended` needs. On Arm they are quad.c's. */
#ifndef CPU_SIMD_QUAD_H
#define CPU_SIMD_QUAD_H

#include <math.h>

#ifdef __aarch64__
long double long_sqrt(long double x);
long double long_ldexp(long double x, int exponent);
int long_ilogb(long double x);
#else
# define long_sqrt sqrtl
# define long_ldexp ldexpl
# define long_ilogb ilogbl
#endif

#endif
