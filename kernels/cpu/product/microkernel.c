/* The micro-kernel as a function, so that its callers need not each compile a copy. */
#include "kernels/cpu/product/microkernel.h"

void add_panel_product(const panel_product *given) {
    panel_product p = *given;
    p.row_step = 1;
    multiply_panel(p);
}
