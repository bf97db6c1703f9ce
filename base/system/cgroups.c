#include "base/system/cgroups.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    int32_t limit = NO_QUOTA;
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
    int32_t limit = NO_QUOTA;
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
