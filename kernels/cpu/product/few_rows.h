/* A product with a few rows, which packs nothing. */
#ifndef CPU_PRODUCT_FEW_ROWS_H
#define CPU_PRODUCT_FEW_ROWS_H

#include "kernels/cpu/product/weights.h"

/* Their sums fit in the registers beside a square of the weights. */
enum { FEW_ROWS = 6 };

/* The rows must be whole in memory. */
void multiply_few_rows(const weights *w, const product_block *block) IN_ELEMS(multiply_few_rows);

#endif
