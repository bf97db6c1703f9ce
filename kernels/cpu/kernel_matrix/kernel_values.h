/* A kernel function between a panel of points, one in each vector lane, and a few others. */
#ifndef CPU_KERNEL_MATRIX_KERNEL_VALUES_H
#define CPU_KERNEL_MATRIX_KERNEL_VALUES_H

#include "kernels/cpu/product/microkernel.h"
#include "kernels/shared/kernel_function.h"

#define FOR_PANEL(v)                                                                               \
    UNROLL                                                                                         \
    for (int64_t v = 0; v < PANEL_WIDTH; v += LANES)

typedef struct {
    kernel_function function;
    bool is_careful; /* its values are computed in extended range */
    int shift;       /* they are divided by 4^shift; a product's only if it is careful */
} scaled_kernel;

/* Between rows in memory and the lanes of a panel. Spare lanes repeat the last row. */
void rows_to_lanes(real *panel, const real *rows, int64_t n_rows, int64_t width)
    IN_REALS(rows_to_lanes);
void lanes_to_rows(real *rows, int64_t n_rows, int64_t width, const real *panel, int64_t n_columns)
    IN_REALS(lanes_to_rows);

/* Each point against itself, or NaN if it is not finite. */
void diagonal_values(real *out, const scaled_kernel *k, const real *panel)
    IN_REALS(diagonal_values);
/* out[j][lane], for up to TILE_ROWS others. */
void kernel_values(real *out, const scaled_kernel *k, const real *panel, const real *const *others,
                   int64_t count) IN_REALS(kernel_values);

#endif
