/* Counting checks, for the test programs. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include <layerops/layerops.h>
#include <stdio.h>
#include <string.h>

enum { SKIPPED = 77 };

static int n_passed, n_failed;

static inline void count_check(bool holds, const char *text, int line) {
    *(holds ? &n_passed : &n_failed) += 1;
    if (!holds)
        printf("line %d: %s fails; the last error was \"%s\"\n", line, text, lops_last_error());
}

#define CHECK(condition) count_check(condition, #condition, __LINE__)
#define CHECK_FAILS(call, status, words)                                                           \
    CHECK((call) == (status) && strstr(lops_last_error(), words))

static inline int report_checks(void) {
    printf("%d passed, %d failed\n", n_passed, n_failed);
    return n_failed > 0;
}

#endif
