/* The library's own threads. */
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include <layerops/layerops.h>

enum { MAX_THREADS = 1024 };

/* Runs work(job, i) for each i in [0, n) and waits. The caller works too, and works alone when
 * the pool is busy or cannot start a thread. */
void run_on_pool(int32_t n, void (*work)(void *job, int32_t i), void *job);

/* A worker's own workspace, which stays in its cache from one call to the next. Memory from the
 * caller's heap would first have to leave the caller's cache. It is NULL on any other thread. */
enum { WORKER_ROOM_BYTES = 1 << 18 };
extern _Thread_local void *worker_room;

/* One turn of a spinning wait. It yields now and then, in case the thread that is being waited for
 * needs this CPU. */
void relax(int64_t spins);

/* Fails, naming the cause, if LAYEROPS_NUM_THREADS is no number of threads. */
lops_status check_thread_setting(void);

#endif
