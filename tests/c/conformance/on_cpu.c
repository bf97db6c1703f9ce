/* Runs a trial where it lies. Writing to an input faults. */
#include "tests/c/conformance/run.h"

#include <pthread.h>
#include <stdlib.h>

const DLDeviceType device_under_test = kDLCPU;

bool errors_spare_results(void) {
    return true;
}

typedef struct {
    run *r;
    int32_t n_threads;
    lops_status status;
} pending_call;

static void *make_call(void *pending) {
    pending_call *c = pending;
    c->status =
        call_with(c->r, &(lops_context){.size = sizeof(lops_context), .n_threads = c->n_threads});
    return NULL;
}

/* The stack that docs/calling.md promises is enough. The guard is too large for a frame to skip. */
static void call_on_small_stack(pending_call *c) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
#ifndef IS_SANITIZED /* which makes frames larger */
    /* The manual's limit. A system OpenBLAS may start threads, from a deep frame of its own. */
    pthread_attr_setstacksize(&attributes, (OPENBLAS_IS_PRIVATE ? 64 : 80) << 10);
#endif
    pthread_attr_setguardsize(&attributes, 1 << 20);
    if (pthread_create(&thread, &attributes, make_call, c) != 0 || pthread_join(thread, NULL) != 0)
        abort();
    pthread_attr_destroy(&attributes);
}

lops_status execute_run(run *r, int32_t n_threads) {
    for (int arg = 0; arg < LOPS_MAX_ARGS; arg++)
        if (r->tensors[arg].memory && !is_written(r, arg))
            freeze_tensor(&r->tensors[arg]);
    pending_call c = {.r = r, .n_threads = n_threads};
    if (n_threads > 2) /* every trial has one such run */
        call_on_small_stack(&c);
    else
        make_call(&c);
    return c.status;
}
