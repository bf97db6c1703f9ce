/* winograd_encoder_block, for a caller that runs several blocks of one shape. */
#ifndef CPU_ENCODER_WINOGRAD_H
#define CPU_ENCODER_WINOGRAD_H

#include "kernels/cpu/kernel.h"

/* Memory that the blocks of an encoder share. Each is NULL until one of them needs it. */
typedef struct {
    int64_t *offsets; /* at which each sequence's tiles start */
    vec *bias;        /* in the order of a row of the product */
    real *terms;      /* of the weights: [panels, N_TERMS, stride, PANEL_WIDTH]; or W packed for the
                         units */
    void *tiles;      /* the room of a lone block of tiles */
} winograd_memory;

/* The window is 1. A block that saves for the backward has a padding of 1. */
lops_status encode_by_tiles(const encoder_block_frame *frame, int64_t padding,
                            winograd_memory *memory, lops_env *env) IN_REALS(encode_by_tiles);

#endif
