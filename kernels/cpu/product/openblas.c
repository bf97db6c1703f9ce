/* Loads OpenBLAS, on first use where forks allow that, and calls its products on matrix views.
 *
 * It is opened by hand and not linked. Programs that multiply nothing then never start its
 * threads, and our calls cannot resolve to another BLAS in the process, such as MKL. */
#include "kernels/cpu/product/openblas.h"

#include "base/error.h"
#include "base/forks.h"
#include "base/system.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
    ROW_MAJOR = 101,
    AS_IS = 111,
    TRANSPOSED = 112,
    LOWER_PART = 122,
    NON_UNIT = 131,
    ON_LEFT = 141
};

static openblas loaded;
static atomic_bool is_loaded;
static int (*stop_threads)(void);

/* ---- Buffers ----
 *
 * OpenBLAS maps a buffer whenever more threads multiply at once than ever before, and ends the
 * process if it cannot. So the first buffer is mapped at the load, where a shortage can be an
 * error. Further threads go in only as far as there is room for theirs, and otherwise take turns.
 * A library with threads or callers of its own may give them that first buffer, so there it is not
 * counted on. */

/* A buffer has 32 MiB in the wheel's copy and 128 MiB by default. The rest is for what else a
 * thread maps. */
#define BYTES_PER_THREAD ((size_t)(OPENBLAS_IS_PRIVATE ? 64 : 160) << 20)

static atomic_bool has_other_users;
static atomic_int n_inside;
static atomic_int most_inside; /* 0 until an op needs to know, which spares the others the asking */

static int count_threads_with_room(void) {
    int count = MOST_HOLDERS, n_mapped = has_other_users ? 0 : 1;
    if (mappings_may_fail())
        while (count > 1 && !can_map((count - n_mapped) * BYTES_PER_THREAD))
            count /= 2;
    return count;
}

static bool has_room_for(int n_threads) {
    int most = most_inside;
    if (most == 0)
        most_inside = most = count_threads_with_room();
    return n_threads <= most;
}

static void wait_for_a_buffer(void) {
    for (int place; (place = ++n_inside) > 1 && !has_room_for(place);) {
        n_inside--;
        nap();
    }
}

/* Small products bypass the buffer, but no triangular solve does. */
static void map_first_buffer(void) {
    float one = 1, x = 1;
    loaded.strsm(ROW_MAJOR, ON_LEFT, LOWER_PART, AS_IS, NON_UNIT, 1, 1, 1, &one, 1, &x, 1);
}

/* ---- Loading ---- */

/* A bare name is that of our own copy, which lies beside this library. */
static void *open_openblas(open_mode mode) {
    char beside[PATH_BYTES];
    snprintf(beside, sizeof beside, "%.4000s/%.90s", own_folder(), OPENBLAS_PATH);
    return open_library(strchr(OPENBLAS_PATH, '/') ? OPENBLAS_PATH : beside, mode);
}

#define FIND(field, name) (*(void **)&(field) = library_symbol(library, OPENBLAS_PREFIX name))

/* A private copy runs on one thread, tiled by our pool. The system's may be the host's too, and so
 * is a file that is open already, so their threads are left alone if there is room for them. */
static lops_status load(void) {
    size_t least_bytes = 2 * BYTES_PER_THREAD; /* its code and a buffer for itself, and our first */
    if (!can_map(least_bytes))
        return fail(LOPS_ERROR_MEMORY, "OpenBLAS does not load",
                    "it needs %zu MiB of address space", least_bytes >> 20);
    bool may_start_threads =
        !OPENBLAS_IS_PRIVATE && can_map(least_bytes + count_own_cpus() * BYTES_PER_THREAD);
    void *library = open_openblas(may_start_threads ? OPEN_PLAINLY : OPEN_IF_LOADED);
    bool is_private = !may_start_threads && !library;
    /* It starts a thread for each CPU that it sees, and another copy may export its globals. */
    if (is_private)
        library = open_openblas(OPEN_APART);
    void (*set_num_threads)(int);
    if (!library || !FIND(loaded.sgemm, "cblas_sgemm") || !FIND(loaded.dgemm, "cblas_dgemm") ||
        !FIND(loaded.sgemv, "cblas_sgemv") || !FIND(loaded.dgemv, "cblas_dgemv") ||
        !FIND(loaded.strsm, "cblas_strsm") ||
        !FIND(loaded.get_num_threads, "openblas_get_num_threads") ||
        !FIND(loaded.get_config, "openblas_get_config") ||
        !FIND(set_num_threads, "openblas_set_num_threads"))
        return fail(LOPS_ERROR_SYSTEM, "OpenBLAS does not load", "%s", library_error());
    if (is_private)
        set_num_threads(1);
    else
        *(void **)&stop_threads = library_symbol(library, "blas_thread_shutdown_");
    wait_first_at_forks(); /* OpenBLAS's handler stops its threads, even during a product */
    map_first_buffer();
    has_other_users = !is_private;
    is_loaded = true;
    return LOPS_OK;
}

/* After a failure it tries again, since memory may have been freed. */
static lops_status load_once(void) {
    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    if (is_loaded)
        return LOPS_OK;
    hold_off_forks();
    pthread_mutex_lock(&loading);
    lops_status status = is_loaded ? LOPS_OK : load();
    pthread_mutex_unlock(&loading);
    allow_forks();
    return status;
}

lops_status prepare_openblas(const openblas **blas) {
    *blas = &loaded;
    atomic_store_explicit(&most_inside, 0, memory_order_relaxed);
    lops_status status = load_once();
    if (status == LOPS_OK && has_other_users && mappings_may_fail() && !can_map(BYTES_PER_THREAD))
        return fail(LOPS_ERROR_MEMORY, "OpenBLAS cannot multiply",
                    "it needs %zu MiB of address space", BYTES_PER_THREAD >> 20);
    return status;
}

/* A fork that began during the load runs no handler that the load registered, so this one stands in
 * for OpenBLAS's. It runs after the waiting, when no product of ours is under way. */
static void stop_threads_at_fork(void) {
    if (stop_threads)
        stop_threads();
}

/* OpenBLAS registers its handler as it loads. If that waits for any fork that has begun, which in
 * turn would be waiting for the load, the load cannot be left for later. */
__attribute__((constructor)) static void prepare_openblas_for_forks(void) {
    on_fork(stop_threads_at_fork, NULL, NULL);
    wait_first_at_forks();
    if (registering_waits_for_forks())
        load_once();
}

const char *lops_blas_name(void) {
    return load_once() == LOPS_OK ? loaded.get_config() : NULL;
}

/* ---- Products ---- */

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

/* The child of a fork must not inherit the lock on OpenBLAS's buffers. Holding off forks also keeps
 * the concurrent callers below the number for which it has buffers. */
void call_gemm(const openblas *blas, int bytes, matrix C, double alpha, matrix A, matrix B,
               double beta) {
    assert(is_loaded && fits_product(C, A, B));
    hold_off_forks();
    wait_for_a_buffer();
    multiply_in_int_sizes(blas, bytes, C, alpha, A, B, beta);
    n_inside--;
    allow_forks();
}
