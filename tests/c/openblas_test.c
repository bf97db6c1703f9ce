/* Our calls into OpenBLAS, where no op of a bearable size can take them.
 *
 *     openblas_test [shared] LIBRARY
 *
 * With "shared", the host has loaded it first, and on an old glibc. If the library is "/absent", it
 * must fail to load. */
#include "base/system.h"
#include "tests/c/check.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *library_path;
static bool has_old_glibc;
#define registering_waits_for_forks() has_old_glibc
#define OPENBLAS_PATH library_path
#include "kernels/cpu/product/openblas.c" // NOLINT(bugprone-suspicious-include)

/* [[1, 2], [3, 4]], with `stride` floats between its rows. Only two pages get memory. */
static matrix two_by_two(int64_t stride) {
    float *at = mmap(NULL, (stride + 2) * sizeof(float), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    memcpy(at, (float[]){1, 2}, 2 * sizeof(float));
    memcpy(at + stride, (float[]){3, 4}, 2 * sizeof(float));
    return columns_in(row_major(at, 2, stride, sizeof(float)), 0, 2);
}

static bool multiplies(matrix A, matrix B, float c00, float c01, float c10, float c11) {
    float C[4] = {0};
    const openblas *blas;
    CHECK(prepare_openblas(&blas) == LOPS_OK);
    call_gemm(blas, sizeof(float), row_major(C, 2, 2, sizeof(float)), 1, A, B, 0);
    return C[0] == c00 && C[1] == c01 && C[2] == c10 && C[3] == c11;
}

/* Leaves about that much address space, or with RLIM_INFINITY lifts the limit. */
static void leave_room(rlim_t bytes) {
    char pages[32] = "";
    int file = open("/proc/self/statm", O_RDONLY);
    CHECK(read(file, pages, sizeof pages - 1) > 0 && close(file) == 0);
    struct rlimit limit = {.rlim_cur = bytes, .rlim_max = RLIM_INFINITY};
    if (bytes != RLIM_INFINITY)
        limit.rlim_cur += strtol(pages, NULL, 10) * sysconf(_SC_PAGESIZE);
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

static atomic_bool has_left;

static void *leave_soon(void *unused) {
    usleep(20000);
    has_left = true;
    n_inside--;
    return NULL;
}

static void test_threads_take_turns_with_one_buffer(matrix A) {
    pthread_t other;
    leave_room(BYTES_PER_THREAD / 2);
    n_inside++;
    CHECK(pthread_create(&other, NULL, leave_soon, NULL) == 0);
    CHECK(multiplies(A, A, 7, 10, 15, 22) && has_left);
    pthread_join(other, NULL);
    leave_room(RLIM_INFINITY);
}

static void test_a_buffer_that_others_may_take_is_not_counted_on(void) {
    const openblas *blas;
    leave_room(BYTES_PER_THREAD / 2);
    CHECK_FAILS(prepare_openblas(&blas), LOPS_ERROR_MEMORY, "address space");
    leave_room(RLIM_INFINITY);
}

static int n_stops;

static int count_stop(void) {
    return ++n_stops;
}

int main(int argc, char **argv) {
    library_path = argv[argc - 1];
    if (strcmp(library_path, "/absent") == 0) {
        CHECK(!lops_blas_name() && strstr(lops_last_error(), "OpenBLAS does not load: /absent"));
        return report_checks();
    }
    if (argc > 2) {
        void *host = dlopen(library_path, RTLD_NOW);
        ((void (*)(int))dlsym(host, OPENBLAS_PREFIX "openblas_set_num_threads"))(3);
        has_old_glibc = true;
        prepare_openblas_for_forks();
        CHECK(loaded.get_num_threads && loaded.get_num_threads() == 3);
    }
    if (!is_loaded) {
        const openblas *blas;
        leave_room(BYTES_PER_THREAD);
        CHECK_FAILS(prepare_openblas(&blas), LOPS_ERROR_MEMORY, "address space");
        leave_room(RLIM_INFINITY);
    }
    CHECK(strstr(lops_blas_name(), "OpenBLAS"));
    matrix near = two_by_two(2), far = two_by_two((int64_t)INT_MAX + 9);
    CHECK(multiplies(far, near, 7, 10, 15, 22));
    CHECK(multiplies(near, far, 7, 10, 15, 22));
    CHECK(multiplies(transposed(far), near, 10, 14, 14, 20));
    CHECK(multiplies(near, transposed(far), 5, 11, 11, 25));
    if (has_other_users)
        test_a_buffer_that_others_may_take_is_not_counted_on();
    else
        test_threads_take_turns_with_one_buffer(near);

    if (!stop_threads) /* not every build of OpenBLAS exports it */
        stop_threads = count_stop;
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        alarm(60); /* if it still counted the fork, it would wait for ever */
        exit(!multiplies(near, near, 7, 10, 15, 22));
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK((n_stops > 0) == (stop_threads == count_stop));
    return report_checks();
}
