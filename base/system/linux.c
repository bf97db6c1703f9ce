#include "base/sizes.h"
#include "base/system/cgroups.h"
#include "base/system/posix.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* ---- Threads ---- */

typedef struct {
    cpu_set_t sets[8]; /* room for 8192 CPUs */
} cpu_list;

/* With OMP_PROC_BIND, an OpenMP library pins the first thread to one CPU as it loads. The CPUs that
 * the process had are then known only to that library, as its places. */
static void add_openmp_places(void *library, cpu_list *cpus) {
    int (*count_places)(void) = dlsym(library, "omp_get_num_places");
    int (*count_cpus)(int) = dlsym(library, "omp_get_place_num_procs");
    void (*list_cpus)(int, int *) = dlsym(library, "omp_get_place_proc_ids");
    for (int place = 0; count_places && count_cpus && list_cpus && place < count_places();
         place++) {
        int ids[CPU_SETSIZE], count = count_cpus(place);
        if (count > CPU_SETSIZE)
            continue;
        list_cpus(place, ids);
        for (int i = 0; i < count; i++)
            CPU_SET_S(ids[i], sizeof *cpus, cpus->sets);
    }
}

static cpu_list usable_cpus(void) {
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

bool start_worker(void *(*serve)(void *), void *argument) {
    pthread_t thread;
    if (!start_quiet_thread(&thread, serve, argument))
        return false;
    cpu_list cpus = usable_cpus();
    pthread_setname_np(thread, "layerops");
    pthread_setaffinity_np(thread, sizeof cpus, cpus.sets);
    return true;
}

int32_t count_own_cpus(void) {
    cpu_list cpus = usable_cpus();
    return CPU_COUNT_S(sizeof cpus, cpus.sets);
}

int32_t count_launchers_cpus(void) {
    cpu_list cpus = {0};
    sched_getaffinity(getppid(), sizeof cpus, cpus.sets);
    return (int32_t)smaller(larger(count_own_cpus(), CPU_COUNT_S(sizeof cpus, cpus.sets)),
                            cgroup_cpu_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
}

int64_t coarse_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool registering_waits_for_forks(void) {
    return strverscmp(gnu_get_libc_version(), "2.36") < 0;
}

/* Linux refuses if some thread's alternate signal stack is too small for the units' registers. */
bool claim_matrix_units(void) {
#ifdef __x86_64__
    enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0;
#else
    return false;
#endif
}

/* ---- Memory ---- */

static bool is_overcommit_off;

static void read_overcommit_mode(void) {
    FILE *file = open_to_read("/proc/sys/vm/overcommit_memory");
    if (file) {
        is_overcommit_off = getc(file) == '2';
        fclose(file);
    }
}

static bool has_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

bool mappings_may_fail(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_overcommit_mode);
    return is_overcommit_off || has_limit(RLIMIT_AS) || has_limit(RLIMIT_DATA);
}

/* ---- Shared libraries ---- */

/* Sanitizers end the process if asked for that. */
static int own_symbols_first(void) {
    return dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") ? 0 : RTLD_DEEPBIND;
}

void *open_library(const char *path, open_mode mode) {
    if (mode != OPEN_APART)
        return open_with_flags(path, mode, 0);
    cpu_set_t allowed, here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    bool is_pinned = sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
                     sched_setaffinity(0, sizeof here, &here) == 0;
    void *library = open_with_flags(path, mode, own_symbols_first());
    if (is_pinned)
        sched_setaffinity(0, sizeof allowed, &allowed);
    return library;
}
