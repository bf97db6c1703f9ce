/* The micro-kernel as a function, so that its callers need not each compile a copy. */
#include "kernels/cpu/product/microkernel.h"

void add_panel_product(const panel_product *given) {
    panel_product p = *given;
    p.row_step = 1;
    p.squares_differences = p.continues = false;
    p.upcoming_step = 0;
    multiply_panel(p);
}

void add_panel_differences(const panel_product *given) {
    panel_product p = *given;
    p.row_step = 1;
    p.squares_differences = true;
    p.continues = false;
    p.upcoming_step = 0;
    multiply_panel(p);
}
