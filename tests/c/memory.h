/* Aligned memory, and memory between two pages that fault, on any system. */
#ifndef TESTS_MEMORY_H
#define TESTS_MEMORY_H

#include <stdbool.h>
#include <stdlib.h>

#ifdef _WIN32

# define WIN32_LEAN_AND_MEAN
# define NOGDI
# include <windows.h>

# define allocate_lines(bytes) _aligned_malloc(bytes, 64)
# define free_lines _aligned_free

static inline size_t page_bytes(void) {
    return 4096;
}

static inline void set_writable(char *memory, size_t bytes, bool is_writable) {
    VirtualProtect(memory, bytes, is_writable ? PAGE_READWRITE : PAGE_READONLY, &(DWORD){0});
}

static inline char *map_forbidden(size_t bytes) {
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_NOACCESS);
}

#else

# include <sys/mman.h>
# include <unistd.h>

# define allocate_lines(bytes) aligned_alloc(64, bytes)
# define free_lines free

static inline size_t page_bytes(void) {
    return getpagesize();
}

static inline void set_writable(char *memory, size_t bytes, bool is_writable) {
    mprotect(memory, bytes, PROT_READ | (is_writable ? PROT_WRITE : 0));
}

static inline char *map_forbidden(size_t bytes) {
    return mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

#endif

static inline char *map_between_guards(size_t bytes) {
    char *memory = map_forbidden(bytes + 2 * page_bytes()) + page_bytes();
    set_writable(memory, bytes, true);
    return memory;
}

#endif
