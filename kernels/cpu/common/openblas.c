/* Loading by hand rather than linking keeps OpenBLAS's threads out of programs that multiply
 * nothing, and keeps our calls from resolving to another BLAS in the process, such as MKL. */
#include "kernels/cpu/common/openblas.h"

#include "runtime/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

static openblas blas;
static char problem[512];

/* OpenBLAS starts a thread for each CPU that the loading thread may run on. */
static void *open_without_threads(const char *path) {
    cpu_set_t allowed, here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    bool is_pinned = sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
                     sched_setaffinity(0, sizeof here, &here) == 0;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (is_pinned)
        sched_setaffinity(0, sizeof allowed, &allowed);
    return library;
}

#define FIND(field, name) (*(void **)&(field) = dlsym(library, OPENBLAS_PREFIX name))

/* A private copy runs on one thread, tiled by our pool. The system's may be the host's too, so
 * its threads are left alone. */
static void load(void) {
    void *library = OPENBLAS_IS_PRIVATE ? open_without_threads(OPENBLAS_PATH)
                                        : dlopen(OPENBLAS_PATH, RTLD_NOW | RTLD_LOCAL);
    void (*set_num_threads)(int);
    if (!library || !FIND(blas.sgemm, "cblas_sgemm") || !FIND(blas.dgemm, "cblas_dgemm") ||
        !FIND(blas.get_num_threads, "openblas_get_num_threads") ||
        !FIND(blas.get_config, "openblas_get_config") ||
        !FIND(set_num_threads, "openblas_set_num_threads"))
        snprintf(problem, sizeof problem, "%s", dlerror());
    else if (OPENBLAS_IS_PRIVATE)
        set_num_threads(1);
}

const openblas *load_openblas(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!*problem)
        return &blas;
    fail(LOPS_ERROR_SYSTEM, "OpenBLAS does not load", "%s", problem);
    return NULL;
}

const char *lops_blas_name(void) {
    return load_openblas() ? blas.get_config() : NULL;
}
