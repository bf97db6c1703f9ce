/* Threads count themselves in as they hold off forks. A fork adds so much to the count that no more
 * get in, and waits for the others to leave. */
#include "base/forks.h"

#include "base/system.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

static atomic_int n_holders;
static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int n_holds;
static _Thread_local int n_handlers; /* ours may be registered several times */

void nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

void hold_off_forks(void) {
    if (n_holds++ > 0)
        return;
    for (int seen = n_holders;
         seen >= MOST_HOLDERS || !atomic_compare_exchange_weak(&n_holders, &seen, seen + 1);)
        if (seen >= MOST_HOLDERS) {
            nap();
            seen = n_holders;
        }
}

void allow_forks(void) {
    assert(n_holds > 0);
    if (--n_holds == 0)
        n_holders--;
}

static void before_fork(void) {
    if (n_handlers++ > 0)
        return;
    pthread_mutex_lock(&forking);
    for (n_holders += MOST_HOLDERS; n_holders > MOST_HOLDERS + (n_holds > 0);)
        nap();
}

static void after_fork(void) {
    if (--n_handlers > 0)
        return;
    n_holders -= MOST_HOLDERS;
    pthread_mutex_unlock(&forking);
}

void wait_first_at_forks(void) {
    on_fork(before_fork, after_fork, after_fork);
}

__attribute__((constructor)) static void wait_at_forks(void) {
    wait_first_at_forks();
}
