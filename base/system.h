/* What differs between Linux, macOS and Windows. base/system/ has a file for each, and one for what
 * the first two share. Locks are POSIX's on all three, and paths are UTF-8 on Windows. */
#ifndef BASE_SYSTEM_H
#define BASE_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#ifdef __linux__
# include <sys/mman.h>
#endif

/* ---- Threads ---- */

/* Starts a thread that is never joined. It takes none of the host's signals, and may run on all the
 * CPUs that count_own_cpus counts. */
bool start_worker(void *(*serve)(void *argument), void *argument);

int32_t count_own_cpus(void);
/* Those that this process shares with the others that its launcher started, within any quota. */
int32_t count_launchers_cpus(void);

/* From a clock that is cheap to read, and may be some milliseconds behind. */
int64_t coarse_milliseconds(void);

/* pthread_atfork, where there are forks. */
void on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* Whether on_fork may wait for a fork that has begun. */
bool registering_waits_for_forks(void);

/* Asks to let this process use the CPU's matrix units. */
bool claim_matrix_units(void);

/* ---- Memory ---- */

/* At the start of a cache line; or NULL. */
void *allocate_aligned(size_t bytes);
void free_aligned(void *block);

/* Whether a mapping can fail though the machine has memory, and whether this one would not. */
bool mappings_may_fail(void);
bool can_map(size_t bytes);

/* Fresh memory costs a fault for each page, which can take longer than the work on it. This asks
 * for huge pages under a large block, as NumPy does. The Python extension calls it too. */
static inline void advise_huge_pages(void *block, uint64_t bytes) {
#ifdef __linux__
    const uintptr_t page = 1 << 21, begin = ((uintptr_t)block + page - 1) & -page;
    if (block && bytes >= 2 * page)
        madvise((void *)begin, ((uintptr_t)block + bytes - begin) & -page, MADV_HUGEPAGE);
#endif
}

/* ---- Shared libraries ---- */

enum { PATH_BYTES = 4096 };

typedef enum {
    OPEN_PLAINLY,
    OPEN_IF_LOADED,
    /* It binds to its own symbols first. Where the system allows, it sees one CPU as it loads. */
    OPEN_APART,
} open_mode;

/* A path without a folder is in the current one. After a NULL, library_error says why. */
void *open_library(const char *path, open_mode mode);
void *library_symbol(void *library, const char *name);
void close_library(void *library);
const char *library_error(void);

/* The folder of this library. It is found as that loads, since the program may move later. */
const char *own_folder(void);

/* In binary, and not for child processes. */
FILE *open_to_read(const char *path);

#endif
