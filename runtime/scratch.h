/* The memory that a call borrows, and gives back in the reverse order. */
#ifndef RUNTIME_SCRATCH_H
#define RUNTIME_SCRATCH_H

#include "base/backend.h"
#include "base/sizes.h"

enum { MAX_SCRATCH_BLOCKS = 96, LOCAL_SCRATCH_BYTES = 4096 };

/* How much is in use. */
typedef struct {
    int n_blocks, n_host_blocks;
    size_t local_bytes;
} scratch_mark;

typedef struct {
    lops_env *env;
    const device_backend *backend;
    const lops_context *lender; /* NULL if the backend allocates */
    scratch_mark used;
    void *blocks[MAX_SCRATCH_BLOCKS], *host_blocks[2 * LOPS_MAX_ARGS];
    _Alignas(CACHE_LINE) char local[LOCAL_SCRATCH_BYTES]; /* spares small calls a malloc */
} scratch_memory;

void start_scratch(scratch_memory *scratch, lops_env *env, const device_backend *backend,
                   const lops_context *lender);
/* Both return NULL, with a message, if there is none. The first is on the backend's device. The
 * second is on the CPU, and serves at most twice for each argument. */
void *take_scratch(scratch_memory *scratch, int64_t count, size_t item_size);
void *take_host_scratch(scratch_memory *scratch, int64_t count, size_t item_size);
/* Releases all that was taken since `used` was `mark`. */
void release_scratch(scratch_memory *scratch, scratch_mark mark);

#endif
