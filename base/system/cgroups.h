/* A container's quota of CPU time, on Linux. */
#ifndef BASE_SYSTEM_CGROUPS_H
#define BASE_SYSTEM_CGROUPS_H

#include <stdint.h>

enum { NO_QUOTA = INT32_MAX };

/* The CPUs' worth of time that the process's control groups allow. The paths of /proc/self/cgroup
 * and /sys/fs/cgroup are arguments for the tests' sake. */
int32_t cgroup_cpu_limit(const char *membership_file, const char *root);

#endif
