/* Keeps the processes of a collective call in step. If one returned an error while the others
 * waited in an exchange, they would wait for ever. So before each exchange, and at the end of
 * the call, all processes tell each other whether they have failed, and then all go on or all
 * stop. */
#ifndef RUNTIME_GROUP_H
#define RUNTIME_GROUP_H

#include "runtime/cancel.h"
#include "runtime/shapes.h"

typedef struct {
    const lops_collectives *members; /* one process is a group too */
    cancel_watch *watch;
    uint64_t fingerprint; /* of the call, which must be the same in every process */
    bool knows_failure;
} process_group;

/* `members` is NULL for a single process. */
lops_status join_group(process_group *group, const lops_op *op, const lops_collectives *members,
                       cancel_watch *watch);
/* Must come before the first exchange. */
void take_fingerprint(process_group *group, const call_arguments *args, const call_shapes *shapes);
/* These two are for several processes. */
lops_status reduce_in_group(process_group *group, double *values, int64_t count,
                            lops_reduction reduction);
lops_status gather_in_group(process_group *group, const void *mine, void *all, int32_t bytes);
/* Returns the status, or the failure of another process. */
lops_status finish_with_group(process_group *group, lops_status status);

#endif
