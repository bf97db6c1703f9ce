/* A whole encoder in one call, whose blocks share their scratch memory. */
#include "kernels/cpu/encoder/winograd.h"
#include "kernels/shared/encoder_stack.h"

KERNEL(maxout_window_encoder) {
    encoder_block_frame blocks[MOST_BLOCKS];
    int64_t n_blocks = 0, *offsets = NULL;
    TRY(plan_stack(*frame, blocks, &n_blocks, &offsets, env));
    for (int64_t n_left = n_blocks - 1; n_left > 0; n_left--)
        for (int64_t s = 0; s <= frame->n_sequences; s++)
            *offsets++ = padded_offset(frame->offsets, s, n_left);
    winograd_memory memory = {0};
    for (int64_t i = 0; i < n_blocks; i++)
        TRY(encode_by_tiles(&blocks[i], padding_of_block(i, n_blocks), &memory, env));
    return LOPS_OK;
}
