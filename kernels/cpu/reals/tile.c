#include "kernels/cpu/tile.h"

void add_panel_product(const panel_product *given) {
    panel_product p = *given;
    p.row_step = 1;
    multiply_panel(p);
}
