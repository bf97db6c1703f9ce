/* macOS has no affinity, quota or limit on address space, and each library binds to its own
 * symbols. */
#include "base/system/posix.h"

#include <sys/sysctl.h>
#include <time.h>
#include <unistd.h>

bool start_worker(void *(*serve)(void *), void *argument) {
    pthread_t thread;
    return start_quiet_thread(&thread, serve, argument);
}

/* The performance cores, since a loop would wait for a task on a slow one. */
int32_t count_own_cpus(void) {
    int32_t count = 0;
    if (sysctlbyname("hw.perflevel0.logicalcpu", &count, &(size_t){sizeof count}, NULL, 0) == 0)
        return count;
    return (int32_t)sysconf(_SC_NPROCESSORS_ONLN);
}

int32_t count_launchers_cpus(void) {
    return count_own_cpus();
}

int64_t coarse_milliseconds(void) {
    return (int64_t)(clock_gettime_nsec_np(CLOCK_UPTIME_RAW) / 1000000);
}

/* Nothing promises that it does not. */
bool registering_waits_for_forks(void) {
    return true;
}

bool claim_matrix_units(void) {
    return false;
}

bool mappings_may_fail(void) {
    return false;
}

void *open_library(const char *path, open_mode mode) {
    return open_with_flags(path, mode, 0);
}
