/* Staying right when an intermediate overflows or underflows though the result fits.
 *
 * A kernel computes in `real` and then checks, cheaply, that it stayed in range. If not, it
 * computes that row again from the definition, in `extended`, a type whose range holds any product
 * of a few reals. That is slow but rare, so it is written once for all devices, one element at a
 * time. Each device defines, before it includes this:
 *
 *   extended                         with C's operators, and a cast to double
 *   root_of(x), shifted(x, n)        √x and x·2ⁿ
 *   binade_of(x), is_finite(x)       the first is ilogb
 *   element_at(tensor, i), set_element(tensor, i, x), set_real(reals, i, x)
 *   all_finite(tensor, count)
 *   RARELY                           begins a function that takes tensors
 *   ON_EXTENDED                      begins one that does not
 *   ON_HOST                          begins one that takes tensors and runs on the host
 *   FRAME_OF(op)                     the type of the op's frame */
#ifndef SHARED_RANGE_H
#define SHARED_RANGE_H

#include "base/sizes.h"

#include <float.h>
#include <stdbool.h>

#define LEAST_NORMAL_OF(real) (sizeof(real) == 4 ? FLT_MIN : DBL_MIN)

/* A sum within these has lost nothing to underflow, and is far from overflow. */
#define LEAST_SUM(real) (sizeof(real) == 4 ? 0x1p-100 : 0x1p-900)
#define MOST_SUM(real) (sizeof(real) == 4 ? 0x1p120 : 0x1p1000)
#define IS_SAFE_SUM(real, sum) ((sum) >= LEAST_SUM(real) && (sum) <= MOST_SUM(real))

ON_EXTENDED extended size_of(extended x) {
    return x < 0 ? -x : x;
}

#endif
