/* The checks of lengths, indices and positions, and of all else that a GPU reports later. */
#ifndef RUNTIME_INDEX_CHECKS_H
#define RUNTIME_INDEX_CHECKS_H

#include "runtime/layout.h"

/* failures.c: LOPS_OK, or the error with its message */
lops_status report_check(const index_check *check, const check_result *found);
/* That of an earlier call on this GPU, for which nobody waited. */
lops_status report_overdue(call_services *services);
/* Waits for the GPU, and reports the first of the call's checks that failed. */
lops_status await_checks(call_services *services, int64_t *total_of_lengths);

/* index_checks.c */
/* Stages an integer input in the form that kernels take, unless that has been done. */
lops_status stage_indices(const call_arguments *args, const call_shapes *shapes,
                          call_services *services, staged_tensors *staged, int arg);
/* Stages the lengths, and waits for their sum. */
lops_status add_up_lengths(const call_arguments *args, const call_shapes *shapes,
                           call_services *services, staged_tensors *staged, int64_t *total);

#endif
