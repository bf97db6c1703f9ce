/* A thread that holds off forks has one permit of a semaphore, and a fork first takes them all. */
#include "base/forks.h"

#include <assert.h>
#include <pthread.h>
#include <semaphore.h>

static sem_t permits;
static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int n_holds;
static _Thread_local int n_handlers; /* ours may be registered several times */

static void take_permit(void) {
    while (sem_wait(&permits) != 0) { /* a signal came */
    }
}

void hold_off_forks(void) {
    if (n_holds++ == 0)
        take_permit();
}

void allow_forks(void) {
    assert(n_holds > 0);
    if (--n_holds == 0)
        sem_post(&permits);
}

static int permits_of_others(void) {
    return MOST_HOLDERS - (n_holds > 0);
}

static void before_fork(void) {
    if (n_handlers++ > 0)
        return;
    pthread_mutex_lock(&forking);
    for (int i = 0; i < permits_of_others(); i++)
        take_permit();
}

static void after_fork_in_parent(void) {
    if (--n_handlers > 0)
        return;
    for (int i = 0; i < permits_of_others(); i++)
        sem_post(&permits);
    pthread_mutex_unlock(&forking);
}

static void after_fork_in_child(void) {
    if (--n_handlers > 0)
        return;
    sem_init(&permits, 0, permits_of_others());
    pthread_mutex_unlock(&forking);
}

void wait_first_at_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* Before the ordinary constructors, which may hold off forks. */
__attribute__((constructor(102))) static void make_permits(void) {
    sem_init(&permits, 0, MOST_HOLDERS);
    wait_first_at_forks();
}
