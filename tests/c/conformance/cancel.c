/* Cancels a call at a random one of the places where it can stop. */
#include "tests/c/conformance/checks.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static _Thread_local int64_t hurried_seconds;

#ifdef __linux__
# include <dlfcn.h>

/* The library asks its host only as time passes. This takes the place of the system's clock, and
 * can make a second pass each time that the library looks. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's are reserved
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now) {
    static _Thread_local int (*of_system)(clockid_t, struct timespec *);
    if (clock == CLOCK_MONOTONIC_COARSE && hurried_seconds) {
        *now = (struct timespec){.tv_sec = hurried_seconds++};
        return 0;
    }
    if (!of_system)
        of_system = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
    return of_system(clock, now);
}
#endif

static bool count_down(void *n_left, int64_t done, int64_t total) {
    return (*(int64_t *)n_left)-- > 0;
}

/* `n_asks` goes in as those that are answered with yes, and comes out as those that were made. */
static bool stops_after(const trial *t, int64_t *n_asks, int32_t n_threads) {
    run r;
    int replaced = t->op->parsed[t->op->decl.n_inputs].in_place;
    prepare_run(&r, t, random_below(2) ? SCRAMBLED : BEFORE_GUARD, replaced >= 0);
    const tensor *input = &r.tensors[replaced < 0 ? 0 : replaced];
    char *before = memcpy(malloc(input->bytes), input->memory, input->bytes);
    int64_t n_left = *n_asks;
    hurried_seconds = 1;
    lops_status status = call_with(&r, &(lops_context){.size = sizeof(lops_context),
                                                       .n_threads = n_threads,
                                                       .user = &n_left,
                                                       .progress = count_down});
    hurried_seconds = 0;
    *n_asks -= n_left;
    bool is_clean = n_left >= 0 ? status == LOPS_OK
                                : status == LOPS_ERROR_CANCELLED && n_left == -1 &&
                                      memcmp(before, input->memory, input->bytes) == 0;
    free(before);
    free_run(&r);
    return is_clean || complain(t, "after %d asks the status is %d, or an input has changed",
                                (int)*n_asks, status);
}

bool survives_cancel(const trial *t) {
    int64_t n_asks = INT32_MAX;
    if (!stops_after(t, &n_asks, 1))
        return false;
    if (n_asks == 0)
        return true;
    return stops_after(t, &(int64_t){random_below(n_asks)}, 1) &&
           stops_after(t, &(int64_t){random_below(n_asks) / 2}, 2);
}
