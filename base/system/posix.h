/* What posix.c lends to linux.c and macos.c. */
#ifndef BASE_SYSTEM_POSIX_H
#define BASE_SYSTEM_POSIX_H

#include "base/system.h"

#include <pthread.h>

/* A detached thread with every signal blocked. */
bool start_quiet_thread(pthread_t *thread, void *(*serve)(void *argument), void *argument);

/* open_library, with more flags for dlopen. */
void *open_with_flags(const char *path, open_mode mode, int flags);

#endif
