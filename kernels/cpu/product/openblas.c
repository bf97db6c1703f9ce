/* Loads OpenBLAS on first use, and calls its products on matrix views.
 *
 * It is opened with dlopen and not linked. Programs that multiply nothing then never start its
 * threads, and our calls cannot resolve to another BLAS in the process, such as MKL. */
#include "kernels/cpu/product/openblas.h"

#include "base/error.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>

static openblas loaded;
static char problem[512];

/* ---- Permits ----
 *
 * Each product holds one permit of a semaphore. OpenBLAS has buffers for a limited number of
 * concurrent callers, and prints a warning beyond that. A fork first takes every permit. Otherwise
 * the child could inherit the lock on those buffers from a thread that no longer exists. */

enum { N_PERMITS = 96 };
static sem_t permits;
static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;

static void take_permit(void) {
    while (sem_wait(&permits) != 0) { /* a signal came */
    }
}

static void take_all_permits(void) {
    pthread_mutex_lock(&forking);
    for (int i = 0; i < N_PERMITS; i++)
        take_permit();
}

static void reset_permits(void) {
    sem_init(&permits, 0, N_PERMITS);
    pthread_mutex_unlock(&forking);
}

static void return_all_permits(void) {
    for (int i = 0; i < N_PERMITS; i++)
        sem_post(&permits);
    pthread_mutex_unlock(&forking);
}

/* ---- Loading ---- */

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
    if (!library || !FIND(loaded.sgemm, "cblas_sgemm") || !FIND(loaded.dgemm, "cblas_dgemm") ||
        !FIND(loaded.sgemv, "cblas_sgemv") || !FIND(loaded.dgemv, "cblas_dgemv") ||
        !FIND(loaded.get_num_threads, "openblas_get_num_threads") ||
        !FIND(loaded.get_config, "openblas_get_config") ||
        !FIND(set_num_threads, "openblas_set_num_threads"))
        snprintf(problem, sizeof problem, "%s", dlerror());
    else if (OPENBLAS_IS_PRIVATE)
        set_num_threads(1);
    sem_init(&permits, 0, N_PERMITS);
    pthread_atfork(take_all_permits, return_all_permits, reset_permits);
}

const openblas *load_openblas(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!*problem)
        return &loaded;
    fail(LOPS_ERROR_SYSTEM, "OpenBLAS does not load", "%s", problem);
    return NULL;
}

const char *lops_blas_name(void) {
    return load_openblas() ? loaded.get_config() : NULL;
}

/* ---- Products ---- */

enum { ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 };

/* BLAS counts in 32 bits. A step that is never taken need not fit. */
static bool is_beyond_int(int64_t count, int64_t step, int item_bytes) {
    return count > INT_MAX || (count > 1 && step > (int64_t)INT_MAX * item_bytes);
}

static int in_items(int64_t step, int item_bytes) {
    return (int)smaller(step / item_bytes, INT_MAX);
}

static void call_gemv(const openblas *blas, int bytes, matrix y, double alpha, matrix A, matrix x,
                      double beta) {
    storage a = storage_of(A, bytes);
    int m = (int)(a.is_transposed ? A.n_columns : A.n_rows),
        n = (int)(a.is_transposed ? A.n_rows : A.n_columns);
    int trans = a.is_transposed ? TRANSPOSED : AS_IS, lda = (int)smaller(a.stride, INT_MAX);
    if (bytes == sizeof(float))
        blas->sgemv(ROW_MAJOR, trans, m, n, (float)alpha, A.at, lda, x.at, in_items(x.down, bytes),
                    (float)beta, y.at, in_items(y.down, bytes));
    else
        blas->dgemv(ROW_MAJOR, trans, m, n, alpha, A.at, lda, x.at, in_items(x.down, bytes), beta,
                    y.at, in_items(y.down, bytes));
}

static void multiply_in_int_sizes(const openblas *blas, int bytes, matrix C, double alpha, matrix A,
                                  matrix B, double beta) {
    int64_t m = C.n_rows, n = C.n_columns, k = A.n_columns;
    if (is_beyond_int(m, larger(A.down, C.down), bytes)) {
        multiply_in_int_sizes(blas, bytes, rows_of(C, 0, m / 2), alpha, rows_of(A, 0, m / 2), B,
                              beta);
        multiply_in_int_sizes(blas, bytes, rows_of(C, m / 2, m), alpha, rows_of(A, m / 2, m), B,
                              beta);
    } else if (is_beyond_int(n, larger(B.across, C.across), bytes)) {
        multiply_in_int_sizes(blas, bytes, columns_in(C, 0, n / 2), alpha, A,
                              columns_in(B, 0, n / 2), beta);
        multiply_in_int_sizes(blas, bytes, columns_in(C, n / 2, n), alpha, A,
                              columns_in(B, n / 2, n), beta);
    } else if (is_beyond_int(k, larger(A.across, B.down), bytes)) {
        multiply_in_int_sizes(blas, bytes, C, alpha, columns_in(A, 0, k / 2), rows_of(B, 0, k / 2),
                              beta);
        multiply_in_int_sizes(blas, bytes, C, alpha, columns_in(A, k / 2, k), rows_of(B, k / 2, k),
                              1);
    } else if (n == 1 && k > 0) {
        call_gemv(blas, bytes, C, alpha, A, B, beta);
    } else if ((m == 1 && k > 0) || storage_of(C, bytes).is_transposed) {
        multiply_in_int_sizes(blas, bytes, transposed(C), alpha, transposed(B), transposed(A),
                              beta);
    } else {
        storage a = storage_of(A, bytes), b = storage_of(B, bytes);
        int trans_a = a.is_transposed ? TRANSPOSED : AS_IS,
            trans_b = b.is_transposed ? TRANSPOSED : AS_IS;
        int lda = (int)smaller(a.stride, INT_MAX), ldb = (int)smaller(b.stride, INT_MAX),
            ldc = (int)smaller(storage_of(C, bytes).stride, INT_MAX);
        if (bytes == sizeof(float))
            blas->sgemm(ROW_MAJOR, trans_a, trans_b, (int)m, (int)n, (int)k, (float)alpha, A.at,
                        lda, B.at, ldb, (float)beta, C.at, ldc);
        else
            blas->dgemm(ROW_MAJOR, trans_a, trans_b, (int)m, (int)n, (int)k, alpha, A.at, lda, B.at,
                        ldb, beta, C.at, ldc);
    }
}

void call_gemm(const openblas *blas, int bytes, matrix C, double alpha, matrix A, matrix B,
               double beta) {
    take_permit();
    multiply_in_int_sizes(blas, bytes, C, alpha, A, B, beta);
    sem_post(&permits);
}
