#ifndef CUDA_CHECKS_CUH
#define CUDA_CHECKS_CUH

#include "runtime/device.h"

lops_status check_integers(lops_env *env, const integer_check *check, verdict *found);
lops_status collect_deferred(lops_env *env, integer_check *check, verdict *found);

#endif
