/* Fails each of the library's own allocations and thread creations in turn, by taking the place of
 * the C library's functions. The conformance runner does the same for every op's scratch memory. */
#include "tests/c/check.h"

#include <dlfcn.h>
#include <errno.h>
#include <layerops/ops.h>
#include <malloc.h>
#include <pthread.h>

static int callocs_until_failure = -1, threads_left = -1;

void *__libc_calloc(size_t count, size_t size);

LOPS_API void *calloc(size_t count, size_t size) {
    return callocs_until_failure-- == 0 ? NULL : __libc_calloc(count, size);
}

LOPS_API int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*run)(void *), void *argument) {
    if (threads_left == 0)
        return EAGAIN;
    threads_left--;
    return ((__typeof__(&pthread_create))dlsym(RTLD_NEXT, "pthread_create"))(thread, attributes,
                                                                             run, argument);
}

static void test_building_the_table(void) {
    int failing = 0;
    for (size_t in_use = mallinfo2().uordblks;; failing++) {
        callocs_until_failure = failing;
        if (lops_op_find("relu"))
            break;
        CHECK(strstr(lops_last_error(), "out of memory") &&
              (failing == 0 || mallinfo2().uordblks == in_use));
        in_use = mallinfo2().uordblks; /* the first message may allocate the thread's room for it */
    }
    callocs_until_failure = -1;
    CHECK(failing > lops_op_count());
}

static void test_starting_threads(void) {
    enum { COUNT = 1 << 17 };
    static float x[COUNT], y[COUNT];
    DLTensor X = LOPS_CPU_TENSOR(x, LOPS_FLOAT32, COUNT),
             Y = LOPS_CPU_TENSOR(y, LOPS_FLOAT32, COUNT);
    for (int attempt = 0; attempt < 4; attempt++) {
        for (int i = 0; i < COUNT; i++)
            x[i] = (float)(i + attempt);
        threads_left = attempt > 0;
        bool is_right =
            lops_relu(&X, &Y, &(lops_context){.size = sizeof(lops_context), .n_threads = 6}) ==
            LOPS_OK;
        for (int i = 0; i < COUNT; i++)
            is_right &= y[i] == x[i];
        CHECK(is_right && threads_left == 0);
    }
}

int main(void) {
    test_building_the_table();
    test_starting_threads();
    return report_checks();
}
