// Checks of values that are on the device.
#ifndef CUDA_BACKEND_CHECKS_CUH
#define CUDA_BACKEND_CHECKS_CUH

#include "base/backend.h"

lops_status check_indices(lops_env *env, const index_check *check, check_result *found);
// Fails on the first of the faults that is not 0, now or on collection. The message is a format
// for its position and, if it wants that, the fault less 1.
lops_status refuse_first_fault(lops_env *env, const int32_t *faults, int64_t count,
                               lops_status status, const char *message);
lops_status collect_deferred(lops_env *env, index_check *check, check_result *found);

#endif
