/* The forward of the linear layer, on the matrix units. */
#ifndef CPU_PRODUCT_SPLIT_AFFINE_H
#define CPU_PRODUCT_SPLIT_AFFINE_H

#include "kernels/cpu/kernel.h"

lops_status affine_on_units(const affine_frame *frame, lops_env *env) IN_ELEMS(affine_on_units);

#endif
