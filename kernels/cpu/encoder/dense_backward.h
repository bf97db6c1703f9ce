/* The products of encoder_block_backward, on the matrix units. */
#ifndef CPU_ENCODER_DENSE_BACKWARD_H
#define CPU_ENCODER_DENSE_BACKWARD_H

#include "kernels/cpu/kernel.h"

/* Whether that is faster than the sparse products, and gives what they would. */
bool suits_dense_backward(const encoder_block_backward_frame *frame) IN_ELEMS(suits_dense_backward);

/* Writes dX, dW and db, from the gradient of each row's maxima. */
lops_status find_dense_gradients(const encoder_block_backward_frame *frame, const real *dmaxima,
                                 lops_env *env) IN_ELEMS(find_dense_gradients);

#endif
