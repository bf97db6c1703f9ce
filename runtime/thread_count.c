/* How many threads a call may use. */
#include "base/error.h"
#include "base/sizes.h"
#include "runtime/pool.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Atomic int32_t n_threads; /* 0 until first needed */
static _Atomic bool is_chosen, setting_is_bad;

/* Reads up to two numbers from the start of a file, and leaves the rest as they are. */
static void read_numbers(const char *root, const char *group, const char *name, long *first,
                         long *second) {
    char path[2 * PATH_MAX], line[64];
    snprintf(path, sizeof path, "%s%s/%s", root, group, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        char *rest;
        *first = strtol(line, &rest, 10);
        if (second)
            *second = strtol(rest, NULL, 10);
    }
    fclose(file);
}

/* A quota on any group above ours binds us too. In a container the path may name groups that are
 * hidden, and then the root of the mount is ours. */
static int32_t limit_along(const char *root, char *group, bool is_v2) {
    int32_t limit = MAX_THREADS;
    for (char *slash = group + strlen(group); slash; slash = strrchr(group, '/')) {
        *slash = 0;
        long quota = 0, period = 0;
        if (is_v2) {
            read_numbers(root, group, "cpu.max", &quota, &period);
        } else {
            read_numbers(root, group, "cpu.cfs_quota_us", &quota, NULL);
            read_numbers(root, group, "cpu.cfs_period_us", &period, NULL);
        }
        if (quota > 0 && period > 0 && (quota - 1) / period < limit)
            limit = (int32_t)((quota - 1) / period + 1);
    }
    return limit;
}

int32_t cgroup_cpu_limit(const char *membership_file, const char *root) {
    int32_t limit = MAX_THREADS;
    FILE *file = fopen(membership_file, "re");
    if (!file)
        return limit;
    char line[PATH_MAX], controllers[256], v1_root[PATH_MAX];
    snprintf(v1_root, sizeof v1_root, "%s/cpu", root);
    while (fgets(line, sizeof line, file)) { /* number:controllers:path */
        line[strcspn(line, "\n")] = 0;
        char *first = strchr(line, ':'), *second = first ? strchr(first + 1, ':') : NULL;
        if (!second)
            continue;
        snprintf(controllers, sizeof controllers, ",%.*s,", (int)(second - first - 1), first + 1);
        bool is_v2 = second == first + 1;
        if (is_v2 || strstr(controllers, ",cpu,")) {
            int32_t found = limit_along(is_v2 ? root : v1_root, second + 1, is_v2);
            limit = found < limit ? found : limit;
        }
    }
    fclose(file);
    return limit;
}

/* 0 unless the text is a number of threads that ends at one of `enders`. */
static int32_t parse_count(const char *text, const char *enders) {
    char *end = NULL;
    long count = text ? strtol(text, &end, 10) : 0;
    return count >= 1 && count <= MAX_THREADS && strchr(enders, *end) ? (int32_t)count : 0;
}

/* With OMP_PROC_BIND, an OpenMP library pins the first thread to one CPU as it loads. The CPUs that
 * the process had are then known only to that library, as its places. */
static void add_openmp_places(void *library, cpu_list *cpus) {
    int (*count_places)(void) = dlsym(library, "omp_get_num_places");
    int (*count_cpus)(int) = dlsym(library, "omp_get_place_num_procs");
    void (*list_cpus)(int, int *) = dlsym(library, "omp_get_place_proc_ids");
    for (int place = 0; count_places && count_cpus && list_cpus && place < count_places();
         place++) {
        int ids[MAX_THREADS], count = count_cpus(place);
        if (count > MAX_THREADS)
            continue;
        list_cpus(place, ids);
        for (int i = 0; i < count; i++)
            CPU_SET_S(ids[i], sizeof *cpus, cpus->sets);
    }
}

cpu_list usable_cpus(void) {
    cpu_list cpus = {0};
    sched_getaffinity(0, sizeof cpus, cpus.sets);
    if (!getenv("OMP_PROC_BIND") && !getenv("OMP_PLACES") && !getenv("GOMP_CPU_AFFINITY"))
        return cpus;
    add_openmp_places(RTLD_DEFAULT, &cpus);
    /* That misses a library that was loaded privately, as conda's PyTorch loads its own. */
    static const char *const names[] = {"libgomp.so.1", "libomp.so", "libomp.so.5", "libiomp5.so"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        void *library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
        if (library) {
            add_openmp_places(library, &cpus);
            dlclose(library);
        }
    }
    return cpus;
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
    cpu_list own = usable_cpus(), of_launcher = {0};
    sched_getaffinity(getppid(), sizeof of_launcher, of_launcher.sets);
    int64_t count = CPU_COUNT_S(sizeof own, own.sets),
            shared = smaller(larger(count, CPU_COUNT_S(sizeof of_launcher, of_launcher.sets)),
                             cgroup_cpu_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
    return (int32_t)larger(smaller(count, shared / local_ranks()), 1);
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
