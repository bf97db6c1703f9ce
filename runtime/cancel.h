/* Lets the host stop a long call. Only the caller's thread may ask the host, so it asks now and
 * then as it works, and the other threads read the answer. */
#ifndef RUNTIME_CANCEL_H
#define RUNTIME_CANCEL_H

#include <layerops/layerops.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MESSAGE_BYTES = 256 };

typedef struct {
    const char *op;
    const lops_context *context;
    /* Tells the other processes that this one is still working, and hears from them. Or NULL. */
    lops_status (*check_in)(void *group);
    void *group;

    bool is_on; /* while a cancellable kernel runs, if anyone could cancel it */
    atomic_bool is_cancelled;
    pthread_t caller;
    int64_t n_looks, next_ask, done, total;
    int n_asks;                  /* since the latest exchange */
    lops_status of_group;        /* what a check-in has failed with */
    char message[MESSAGE_BYTES]; /* of that failure */
} cancel_watch;

void prepare_watch(cancel_watch *watch, const char *op, const lops_context *context);
/* On the caller's thread, just before a cancellable kernel runs. */
void turn_on_watch(cancel_watch *watch);
/* After an exchange, so that all processes check in at about the same time. */
void restart_clock(cancel_watch *watch);

/* On any thread. The caller's asks the host if that is due. */
bool poll_watch(cancel_watch *watch);
/* Asks the host now. */
lops_status report_progress(cancel_watch *watch, int64_t done, int64_t total);
lops_status status_if_cancelled(const cancel_watch *watch, lops_status otherwise);

#endif
