/* The `...` axes of a call. */
#ifndef RUNTIME_BATCHES_H
#define RUNTIME_BATCHES_H

#include "runtime/arguments.h"

typedef struct {
    int giver; /* the input that has the batch, or -1 if none has batch axes */
    int rank;
    int64_t dims[LOPS_MAX_RANK];        /* of all the inputs, broadcast together */
    uint8_t folded_into[LOPS_MAX_RANK]; /* with LOPS_FOLDS: a size's symbol, or BATCH_SYMBOL */
    uint8_t rank_of[LOPS_MAX_ARGS];     /* how many of each tensor's axes are `...` */
} batch_axes;

/* Fills in `batch` from the inputs' `rank_of`. */
lops_status match_batches(const call_arguments *args, batch_axes *batch);
/* The sizes of a result's batch axes. */
const int64_t *batch_of_result(const call_arguments *args, const batch_axes *batch, int arg);
/* Multiplies each size by the batch axes that are folded into it, and leaves `batch` the rest. */
void fold_batch(const batch_axes *batch, int64_t *sizes);
/* A tensor of an op with LOPS_FOLDS, with its axes in the order in which the kernel takes them. It
 * is described in `dims` and `strides`. `left_out` has a bit for each optional axis that it lacks.
 */
DLTensor rearranged(const call_arguments *args, const batch_axes *batch, int arg, unsigned left_out,
                    int64_t *dims, int64_t *strides);

#endif
