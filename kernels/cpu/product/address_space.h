/* Whether the process can still map memory. OpenBLAS ends it, or hangs, if a mapping fails. */
#ifndef CPU_PRODUCT_ADDRESS_SPACE_H
#define CPU_PRODUCT_ADDRESS_SPACE_H

#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static inline bool can_map(size_t bytes) {
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

static inline bool has_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

/* Then a mapping can fail though the process has no limit of its own. */
static inline bool is_overcommit_off(void) {
    char mode = '0';
    int file = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool is_off = read(file, &mode, 1) == 1 && mode == '2';
    close(file);
    return is_off;
}

#endif
