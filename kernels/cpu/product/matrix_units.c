#include "kernels/cpu/product/matrix_units.h"

unit_kind matrix_units;

#ifdef __x86_64__

# include <cpuid.h>
# include <sys/syscall.h>
# include <unistd.h>

bool has_matrix_units(void) {
    enum { OSXSAVE = 1 << 27, AMX_BF16_AND_TILE = 1 << 22 | 1 << 24, TILE_STATE = 3 << 17 };
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & OSXSAVE) ||
        !__get_cpuid_count(7, 0, &a, &b, &c, &d) || (d & AMX_BF16_AND_TILE) != AMX_BF16_AND_TILE)
        return false;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & TILE_STATE) == TILE_STATE;
}

/* Linux refuses if some thread's alternate signal stack is too small for the units' registers. */
bool claim_matrix_units(void) {
    enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0;
}

#else

bool claim_matrix_units(void) {
    return false;
}

#endif
