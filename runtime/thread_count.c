/* How many threads a call may use. */
#include "base/error.h"
#include "base/sizes.h"
#include "base/system.h"
#include "runtime/pool.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static _Atomic int32_t n_threads; /* 0 until first needed */
static _Atomic bool is_chosen, setting_is_bad;

/* 0 unless the text is a number of threads that ends at one of `enders`. */
static int32_t parse_count(const char *text, const char *enders) {
    char *end = NULL;
    long count = text ? strtol(text, &end, 10) : 0;
    return count >= 1 && count <= MAX_THREADS && strchr(enders, *end) ? (int32_t)count : 0;
}

/* The MPI ranks on this machine, as the launchers of MPICH, Open MPI and MVAPICH tell them. */
static int32_t local_ranks(void) {
    static const char *const names[] = {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                        "MV2_COMM_WORLD_LOCAL_SIZE"};
    int32_t count = 1;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        count = (int32_t)larger(count, parse_count(getenv(names[i]), ""));
    return count;
}

/* Ranks share their launcher's CPUs, which it may have divided among them already. */
static int32_t share_of_cpus(void) {
    int64_t count = smaller(count_own_cpus(), count_launchers_cpus() / local_ranks());
    return (int32_t)larger(smaller(count, MAX_THREADS), 1);
}

static int32_t default_count(void) {
    const char *own = getenv("LAYEROPS_NUM_THREADS");
    int32_t count = parse_count(own, "");
    setting_is_bad = own && *own && !count;
    if (!count)
        count = parse_count(getenv("OMP_NUM_THREADS"), ","); /* one number a level of nesting */
    is_chosen = count > 0;
    return count ? count : share_of_cpus();
}

int32_t lops_get_num_threads(void) {
    int32_t unset = 0;
    if (n_threads == 0)
        atomic_compare_exchange_strong(&n_threads, &unset, default_count());
    return n_threads;
}

lops_status lops_set_num_threads(int32_t n) {
    if (n < 1 || n > MAX_THREADS)
        return fail(LOPS_ERROR_VALUE, "set_num_threads", "n must be from 1 to %d, but is %d",
                    MAX_THREADS, n);
    n_threads = n;
    is_chosen = true;
    setting_is_bad = false;
    return LOPS_OK;
}

int32_t lops_threads_per_process(int32_t n_processes) {
    int32_t count = lops_get_num_threads();
    return is_chosen ? count : (int32_t)larger(count / larger(n_processes, 1), 1);
}

lops_status check_thread_setting(void) {
    lops_get_num_threads();
    if (!setting_is_bad)
        return LOPS_OK;
    const char *text = getenv("LAYEROPS_NUM_THREADS");
    return fail(LOPS_ERROR_VALUE, "LAYEROPS_NUM_THREADS",
                "it must be a number from 1 to %d, but is \"%s\"", MAX_THREADS, text ? text : "");
}
