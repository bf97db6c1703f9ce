#include "tests/c/conformance/trial.h"

SHAPES("batch=3 n~1v,2v", /* rows of one and of two vectors */
       "batch=1 n~128"    /* a task */
);

static void move_triangles(const trial *t, double *square, double *flat, bool packs) {
    int64_t n = SIZE(n);
    EACH (row, SIZE(batch) * n)
        EACH (column, row % n + 1) {
            double *in_square = &square[row * n + column];
            *(packs ? flat : in_square) = *(packs ? in_square : flat);
            flat++;
        }
}

REFERENCE(pack_triangle, .error = {.roundings = 0}) {
    move_triangles(t, ARRAY(L), ARRAY(flat), true);
}

REFERENCE(pack_triangle_backward, .error = {.roundings = 0}) {
    move_triangles(t, ARRAY(dL), ARRAY(dflat), false);
}

REFERENCE(unpack_triangle, .error = {.roundings = 0}) {
    move_triangles(t, ARRAY(L), ARRAY(flat), false);
}

REFERENCE(unpack_triangle_backward, .error = {.roundings = 0}) {
    move_triangles(t, ARRAY(dL), ARRAY(dflat), true);
}
