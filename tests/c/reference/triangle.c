#include "tests/c/conformance/trial.h"

static void move_triangles(const trial *t, double *square, double *flat, bool packs) {
    int64_t n = SIZE(n);
    EACH (row, SIZE(batch) * n)
        EACH (column, row % n + 1) {
            double *in_square = &square[row * n + column];
            *(packs ? flat : in_square) = *(packs ? in_square : flat);
            flat++;
        }
}

REFERENCE(pack_triangle) {
    move_triangles(t, ARRAY(L), ARRAY(flat), true);
}

REFERENCE(pack_triangle_backward) {
    move_triangles(t, ARRAY(dL), ARRAY(dflat), false);
}

REFERENCE(unpack_triangle) {
    move_triangles(t, ARRAY(L), ARRAY(flat), false);
}

REFERENCE(unpack_triangle_backward) {
    move_triangles(t, ARRAY(dL), ARRAY(dflat), true);
}
