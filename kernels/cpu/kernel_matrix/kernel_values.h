/* A kernel function between a panel of points, one in each vector lane, and a few others. */
#ifndef CPU_KERNEL_MATRIX_KERNEL_VALUES_H
#define CPU_KERNEL_MATRIX_KERNEL_VALUES_H

#include "kernels/cpu/product/microkernel.h"
#include "kernels/shared/kernel_function.h"

#define FOR_PANEL(v)                                                                               \
    UNROLL                                                                                         \
    for (int64_t v = 0; v < PANEL_WIDTH; v += LANES)

/* A sum over the points' columns restarts after this many, and the blocks are added in double. */
enum { POINT_BLOCK = 256 };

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

/* The two steps to out[j][lane], for up to TILE_ROWS others. The first sums over the points'
 * columns. */
void compare_all(real *out, const real *points, const real *const *others, int64_t count,
                 kernel_function k) IN_REALS(compare_all);
void values_from_sums(real *out, const scaled_kernel *k, const real *panel,
                      const real *const *others, int64_t count) IN_REALS(values_from_sums);

INLINE void kernel_values(real *out, const scaled_kernel *k, const real *panel,
                          const real *const *others, int64_t count) {
    compare_all(out, panel, others, count, k->function);
    values_from_sums(out, k, panel, others, count);
}

#endif
