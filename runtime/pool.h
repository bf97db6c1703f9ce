/* The library's own threads. */
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include <layerops/layerops.h>
#include <sched.h>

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

typedef struct {
    cpu_set_t sets[8]; /* room for 8192 CPUs */
} cpu_list;

/* The CPUs that the library's threads may run on. */
cpu_list usable_cpus(void);

/* Fails, naming the cause, if LAYEROPS_NUM_THREADS is no number of threads. */
lops_status check_thread_setting(void);

/* The CPUs' worth of time that the process's control groups allow, or MAX_THREADS. The paths of
 * /proc/self/cgroup and /sys/fs/cgroup are arguments for the tests' sake. */
int32_t cgroup_cpu_limit(const char *membership_file, const char *root);

#endif
