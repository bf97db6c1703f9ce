/* Where a call's tensors lie in memory, and where its kernel finds them. */
#ifndef RUNTIME_LAYOUT_H
#define RUNTIME_LAYOUT_H

#include "runtime/env.h"

typedef struct {
    void *elements[LOPS_MAX_ARGS]; /* contiguous and aligned; NULL if absent or not yet staged */
    int64_t bytes[LOPS_MAX_ARGS];  /* of each floating tensor that is staged */
    lops_matrices matrices[LOPS_MAX_ARGS]; /* a LOPS_STRIDED tensor's `elements` point to its own */
    uint32_t copies;             /* a bit for each tensor that is staged in scratch memory */
    const int64_t *host_offsets; /* of the lengths, if they were checked on the CPU */
} staged_tensors;

/* layout.c */
lops_status view_of(const call_arguments *args, int arg, strided_view *view);
bool is_contiguous(const strided_view *view, int alignment);
bool same_view(const strided_view *a, const strided_view *b);

void start_staging(staged_tensors *staged, const lops_op *op);
/* Takes the tensor's own elements if they are contiguous and aligned, and otherwise scratch memory,
 * into which an input is copied. On the CPU a LOPS_STRIDED tensor need not be contiguous. */
lops_status stage(const call_arguments *args, const call_shapes *shapes, call_services *services,
                  staged_tensors *staged, int arg);
lops_status unstage_results(const call_arguments *args, const call_shapes *shapes,
                            call_services *services, const staged_tensors *staged);

/* The same for one item of a batch that is staged. A GPU may need a copy of it that is aligned. */
typedef struct {
    int64_t index, n_items;
    void *elements[LOPS_MAX_ARGS];
} batch_item;
lops_status stage_item(const call_arguments *args, call_services *services,
                       const staged_tensors *staged, batch_item *item);
lops_status unstage_item(const call_arguments *args, call_services *services,
                         const staged_tensors *staged, const batch_item *item);

/* overlap.c. It also marks the results that are in place. */
lops_status check_overlaps(call_arguments *args);

#endif
