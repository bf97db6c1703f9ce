/* What the real matrix units share with the rest of a process: each thread's tiles, signal stacks,
 * and forks. It is skipped on a CPU without them. */
#include "tests/c/check.h"

#include <layerops/ops.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 96 };

/* Every sum is exact, so any wrong bit shows. */
static bool multiplies(void) {
    static float X[SIDE][SIDE], Y[SIDE][SIDE];
    for (int i = 0; i < SIDE; i++)
        for (int k = 0; k < SIDE; k++)
            X[i][k] = (float)(i + 300);
    DLTensor x = {.data = X,
                  .device = {.device_type = kDLCPU},
                  .ndim = 2,
                  .dtype = {.code = kDLFloat, .bits = 32, .lanes = 1},
                  .shape = (int64_t[]){SIDE, SIDE}},
             y = x;
    y.data = Y;
    bool is_right = lops_affine(&x, &x, NULL, &y, NULL) == LOPS_OK;
    for (int i = 0; i < SIDE * SIDE; i++)
        is_right &= Y[i / SIDE][i % SIDE] == SIDE * X[i / SIDE][0] * X[i % SIDE][0];
    return is_right;
}

static bool passes_in_a_child(bool (*test)(void)) {
    int status = 1;
    pid_t child = fork();
    if (child == 0)
        _exit(!test());
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool has_units(void) {
    return lops_cpu_isa() && strcmp(lops_cpu_isa(), "amx") == 0;
}

/* A signal stack without room for the tiles makes Linux refuse them. */
static bool does_without_permission(void) {
    static char stack[4096];
    return sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0 &&
           multiplies() && strcmp(lops_cpu_isa(), "avx512") == 0;
}

/* With the palette 0, the thread uses no tiles. */
static bool keeps_configuration(uint8_t palette) {
    enum { FIRST_ROW_BYTES = 16, FIRST_N_ROWS = 48 };
    uint8_t before[64] =
        {[0] = palette, [FIRST_ROW_BYTES] = 8 * palette, [FIRST_N_ROWS] = 3 * palette},
            after[64];
    __asm__ volatile("ldtilecfg %0" ::"m"(before));
    bool is_right = multiplies();
    __asm__ volatile("sttilecfg %0" : "=m"(after));
    return is_right && memcmp(before, after, sizeof after) == 0;
}

static volatile sig_atomic_t n_signals;

static void count_signal(int number) {
    n_signals++;
}

static bool survives_signals(void) {
    struct timeval period = {.tv_usec = 200};
    signal(SIGALRM, count_signal);
    bool is_right = setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL) == 0;
    while (is_right && n_signals < 500)
        is_right = multiplies();
    return is_right;
}

int main(void) {
    setenv("LAYEROPS_ISA", "amx", 1);
    if (!passes_in_a_child(has_units))
        return SKIPPED;
    CHECK(passes_in_a_child(does_without_permission));
    CHECK(multiplies() && has_units());
    CHECK(keeps_configuration(1));
    CHECK(keeps_configuration(0));
    CHECK(passes_in_a_child(survives_signals));
    return report_checks();
}
