#ifndef CUDA_CHECKS_CUH
#define CUDA_CHECKS_CUH

#include "runtime/device.h"

lops_status check_integers(lops_env *env, const integer_check *check, verdict *found);
// Fails on the first of the faults that is not 0, now or on collection. The complaint is a format
// for its position and, if it wants that, the fault less 1.
lops_status refuse_first_fault(lops_env *env, const int32_t *faults, int64_t count,
                               lops_status status, const char *complaint);
lops_status collect_deferred(lops_env *env, integer_check *check, verdict *found);

#endif
