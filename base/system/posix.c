/* What Linux and macOS do alike. */
#include "base/system/posix.h"

#include "base/sizes.h"

#include <dlfcn.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

bool start_quiet_thread(pthread_t *thread, void *(*serve)(void *), void *argument) {
    sigset_t all, previous; /* a thread inherits the mask */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool has_started = pthread_create(thread, NULL, serve, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return has_started && pthread_detach(*thread) == 0;
}

void on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}

void *allocate_aligned(size_t bytes) {
    void *block = aligned_alloc(CACHE_LINE, round_up((int64_t)bytes, CACHE_LINE));
    advise_huge_pages(block, bytes);
    return block;
}

void free_aligned(void *block) {
    free(block);
}

bool can_map(size_t bytes) {
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

void *open_with_flags(const char *path, open_mode mode, int flags) {
    char file[PATH_BYTES]; /* without a slash, dlopen would search the system's folders */
    snprintf(file, sizeof file, "%s%s", strchr(path, '/') ? "" : "./", path);
    return dlopen(file, RTLD_NOW | RTLD_LOCAL | (mode == OPEN_IF_LOADED ? RTLD_NOLOAD : 0) | flags);
}

void *library_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

void close_library(void *library) {
    dlclose(library);
}

const char *library_error(void) {
    return dlerror();
}

__attribute__((constructor)) const char *own_folder(void) {
    static char folder[PATH_BYTES];
    Dl_info self;
    if (!*folder) {
        char *path = dladdr(folder, &self) ? realpath(self.dli_fname, NULL) : NULL;
        snprintf(folder, sizeof folder, "%s", path ? dirname(path) : "/");
        free(path);
    }
    return folder;
}

FILE *open_to_read(const char *path) {
    return fopen(path, "re");
}
