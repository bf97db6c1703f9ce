/* A whole encoder as a recipe of blocks, for any device.
 *
 * The first block pads each sequence with a row at either end for every block. Each block then
 * drops the outermost rows, which no later window reaches. */
#ifndef SHARED_ENCODER_STACK_H
#define SHARED_ENCODER_STACK_H

#include "base/sizes.h"

#include <layerops/plugin.h>

enum { MOST_BLOCKS = 4 };

/* Where a sequence starts in the input of a block, when `n_left` blocks have yet to run. */
ON_ANY_DEVICE int64_t padded_offset(const int64_t *offsets, int64_t sequence, int64_t n_left) {
    return offsets[sequence] + 2 * n_left * sequence;
}

ON_ANY_DEVICE int64_t padding_of_block(int64_t i, int64_t n_blocks) {
    return i ? 0 : n_blocks;
}

/* Fills in the blocks. The device must then fill their `offsets`, from the second block on, with
 * padded_offset: they follow one another in `*inner_offsets`. */
ON_HOST lops_status plan_stack(FRAME_OF(maxout_window_encoder) frame,
                               FRAME_OF(encoder_block) * blocks, int64_t *n_blocks,
                               int64_t **inner_offsets, lops_env *env) {
    const elem *given[MOST_BLOCKS][4] = {{frame.W1, frame.b1, frame.gain1, frame.shift1},
                                         {frame.W2, frame.b2, frame.gain2, frame.shift2},
                                         {frame.W3, frame.b3, frame.gain3, frame.shift3},
                                         {frame.W4, frame.b4, frame.gain4, frame.shift4}};
    int64_t count = 1;
    while (count < MOST_BLOCKS && given[count][0])
        count++;
    for (int64_t i = 0; i < MOST_BLOCKS * 4; i++)
        if ((given[i / 4][i % 4] != NULL) != (i / 4 < count))
            return env->fail(env, LOPS_ERROR_VALUE,
                             "each block needs its W, b, gain and shift, and the blocks before it");

    /* The results between the blocks take turns in two buffers. */
    int64_t size = (frame.n_rows + 2 * (count - 1) * frame.n_sequences) * frame.width;
    elem *between = (elem *)env->scratch(env, smaller(count - 1, 2) * size, sizeof(elem));
    *inner_offsets =
        (int64_t *)env->scratch(env, (count - 1) * (frame.n_sequences + 1), sizeof(int64_t));
    if (!between || !*inner_offsets)
        return LOPS_ERROR_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        FRAME_OF(encoder_block)
        block = {.X = i ? blocks[i - 1].Y : frame.X,
                 .W = given[i][0],
                 .b = given[i][1],
                 .gain = given[i][2],
                 .shift = given[i][3],
                 .offsets = i ? *inner_offsets + (i - 1) * (frame.n_sequences + 1) : frame.offsets,
                 .eps = frame.eps,
                 .Y = i + 1 < count ? between + i % 2 * size : frame.Y};
        block.n_rows = frame.n_rows + (i ? 2 * (count - i) * frame.n_sequences : 0);
        block.n_sequences = frame.n_sequences;
        block.width = block.n_out = frame.width;
        block.n_pieces = frame.n_pieces;
        block.window = 1;
        block.residual = true;
        blocks[i] = block;
    }
    *n_blocks = count;
    return LOPS_OK;
}

#endif
