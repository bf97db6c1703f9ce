#include "tests/c/conformance/trial.h"

SHAPES("n_rows=1 width~1v,1024,16384", /* a vector, a key and a task */
       "cpu n_rows=200 width=96"       /* a batch of en_core_web_sm */
);

static uint64_t mixed(uint64_t x, int bits) {
    static const struct {
        int shifts[3];
        uint64_t factors[3];
    } of[] = {{.shifts = {16, 13, 16}, .factors = {0x85EBCA6B, 0xC2B2AE35, 1}},
              {.shifts = {33, 33, 33}, .factors = {0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53, 1}}};
    uint64_t all = UINT64_MAX >> (64 - bits);
    x &= all;
    EACH (i, 3)
        x = (x ^ x >> of[bits / 64].shifts[i]) * of[bits / 64].factors[i] & all;
    return x;
}

static void drop(const trial *t, const double *X, double *Y) {
    EACH (i, SIZE(n_rows) * SIZE(width)) {
        uint64_t key = mixed(mixed(SIZE(seed) + 1, 64) + i / 1024, 64),
                 bits = mixed(mixed(i % 1024 + key, 32) ^ key >> 32, 32);
        Y[i] = (double)bits / 0x1p32 < NUMBER(rate) ? 0 : X[i] / (1 - NUMBER(rate));
    }
}

REFERENCE(dropout, .error = {.roundings = 2, .is_relative = true}) {
    drop(t, ARRAY(X), ARRAY(Y));
}

REFERENCE(dropout_backward, .error = {.roundings = 2, .is_relative = true}) {
    drop(t, ARRAY(dY), ARRAY(dX));
}
