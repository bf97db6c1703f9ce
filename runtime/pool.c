/* Our own thread pool, since OpenMP's hangs in the child of a fork. Workers start when first
 * needed. Ops tend to come in bursts, so after a job a worker spins for a moment before it
 * sleeps. */
#include "runtime/pool.h"

#include "base/sizes.h"
#include "base/system.h"

#include <assert.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

/* The spin outlasts the Python between two components of a spaCy pipeline. */
enum { SPIN_NANOSECONDS = 1000000, SPINS_BETWEEN_YIELDS = 64 };

static struct pool {
    atomic_bool busy;
    int32_t n_workers;

    void (*work)(void *job, int32_t i);
    void *job;
    fenv_t float_mode; /* the caller's, so that rounding is the same on every thread */
    _Alignas(64) _Atomic int32_t unclaimed; /* the shares 1 to this are still to be taken */
    _Alignas(64) _Atomic int32_t unfinished;

    _Atomic int32_t n_asleep;
    pthread_mutex_t lock;
    pthread_cond_t wakeup;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wakeup = PTHREAD_COND_INITIALIZER};

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

void relax(int64_t spins) {
    if (spins % SPINS_BETWEEN_YIELDS == 0)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* A share's number, or 0. The job's fields are stable while a share is held. */
static int32_t claim_share(void) {
    int32_t share = pool.unclaimed;
    while (share > 0 && !atomic_compare_exchange_weak(&pool.unclaimed, &share, share - 1)) {
    }
    return share;
}

static void wait_for_shares(void) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    for (int64_t spins = 1; pool.unclaimed == 0; spins++) {
        relax(spins);
        if (spins % SPINS_BETWEEN_YIELDS != 0 || nanoseconds() < deadline)
            continue;
        pthread_mutex_lock(&pool.lock);
        pool.n_asleep++;
        if (pool.unclaimed == 0)
            pthread_cond_wait(&pool.wakeup, &pool.lock);
        pool.n_asleep--;
        pthread_mutex_unlock(&pool.lock);
        return;
    }
}

_Thread_local void *worker_room;

static void *serve(void *room) {
    worker_room = room;
    for (;;) {
        wait_for_shares();
        for (int32_t share; (share = claim_share()) > 0; pool.unfinished--) {
            fesetenv(&pool.float_mode);
            pool.work(pool.job, share);
        }
    }
    return NULL;
}

static void start_workers(int32_t wanted) {
    for (; pool.n_workers < wanted; pool.n_workers++) {
        void *room = allocate_aligned(WORKER_ROOM_BYTES); /* it can do without */
        if (!start_worker(serve, room)) {
            free_aligned(room);
            return;
        }
    }
}

void run_on_pool(int32_t n, void (*work)(void *job, int32_t i), void *job) {
    if (n == 1 || atomic_exchange(&pool.busy, true)) {
        for (int32_t i = 0; i < n; i++)
            work(job, i);
        return;
    }
    assert(pool.unclaimed == 0 && pool.unfinished == 0);
    if (pool.n_workers < n - 1)
        start_workers(n - 1);
    pool.work = work;
    pool.job = job;
    fegetenv(&pool.float_mode);
    pool.unfinished = n - 1;
    pool.unclaimed = n - 1;
    if (pool.n_asleep > 0) {
        pthread_mutex_lock(&pool.lock);
        for (int32_t awake = pool.n_workers - pool.n_asleep; awake < n - 1; awake++)
            pthread_cond_signal(&pool.wakeup);
        pthread_mutex_unlock(&pool.lock);
    }
    work(job, 0);
    /* Never wait for a worker to wake: take what is left. */
    for (int32_t share; (share = claim_share()) > 0; pool.unfinished--)
        work(job, share);
    for (int64_t spins = 1; pool.unfinished > 0; spins++)
        relax(spins);
    pool.busy = false;
}

typedef struct {
    void (*work)(void *job, int32_t i);
    void *job;
    int32_t n;
    _Atomic int64_t next;
} host_loop;

static void work_on_host_loop(void *shared, int32_t worker) {
    host_loop *loop = shared;
    for (int64_t i; (i = loop->next++) < loop->n;)
        loop->work(loop->job, (int32_t)i);
}

void lops_parallel_for(int32_t n_threads, int32_t n, void (*work)(void *job, int32_t i),
                       void *job) {
    int64_t most = n_threads > 0 ? smaller(n_threads, MAX_THREADS) : lops_get_num_threads();
    if (n > 0)
        run_on_pool((int32_t)smaller(n, most), work_on_host_loop,
                    &(host_loop){.work = work, .job = job, .n = n});
}

/* A child has none of the workers, and none of the threads that held the locks. */
static void forget_workers(void) {
    pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER, .wakeup = PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void reset_pool_after_fork(void) {
    on_fork(NULL, NULL, forget_workers);
}
