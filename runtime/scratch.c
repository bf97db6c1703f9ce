#include "runtime/scratch.h"

#include "base/error.h"
#include "runtime/backends.h"

#include <assert.h>
#include <inttypes.h>

void start_scratch(scratch_memory *scratch, lops_env *env, const device_backend *backend,
                   const lops_context *lender) {
    scratch->env = env;
    scratch->backend = backend;
    scratch->lender = lender;
    scratch->used = (scratch_mark){0};
}

static bool fits_locally(const scratch_memory *scratch, size_t bytes) {
    return bytes <= sizeof scratch->local - scratch->used.local_bytes;
}

static void *take_local(scratch_memory *scratch, size_t bytes) {
    void *memory = scratch->local + scratch->used.local_bytes;
    scratch->used.local_bytes += bytes;
    return memory;
}

static void *no_scratch(const scratch_memory *scratch, int64_t count, size_t item_size) {
    fail(LOPS_ERROR_MEMORY, scratch->env->op,
         "no scratch memory for %" PRId64 " items of %zu bytes", count, item_size);
    return NULL;
}

void *take_scratch(scratch_memory *scratch, int64_t count, size_t item_size) {
    int64_t wanted;
    if (count < 0 || __builtin_mul_overflow(count, item_size, &wanted) ||
        wanted > INT64_MAX - CACHE_LINE)
        return no_scratch(scratch, count, item_size);
    const lops_context *lender = scratch->lender;
    size_t bytes = round_up(larger(wanted, 1), CACHE_LINE);
    if (scratch->backend == &cpu_backend && !lender && fits_locally(scratch, bytes))
        return take_local(scratch, bytes);
    if (scratch->used.n_blocks == MAX_SCRATCH_BLOCKS)
        return no_scratch(scratch, count, item_size);
    void *memory = lender ? lender->allocate(lender->user, bytes)
                          : scratch->backend->allocate(scratch->env, larger(wanted, 1));
    if (!memory)
        return no_scratch(scratch, count, item_size);
    return scratch->blocks[scratch->used.n_blocks++] = memory;
}

void *take_host_scratch(scratch_memory *scratch, int64_t count, size_t item_size) {
    size_t bytes = round_up(larger(count * (int64_t)item_size, 1), CACHE_LINE);
    if (fits_locally(scratch, bytes))
        return take_local(scratch, bytes);
    assert(scratch->used.n_host_blocks < LOPS_COUNT(scratch->host_blocks));
    void *memory = cpu_backend.allocate(scratch->env, bytes);
    if (!memory)
        return no_scratch(scratch, count, item_size);
    return scratch->host_blocks[scratch->used.n_host_blocks++] = memory;
}

void release_scratch(scratch_memory *scratch, scratch_mark mark) {
    scratch_mark *used = &scratch->used;
    assert(mark.n_blocks <= used->n_blocks && mark.local_bytes <= used->local_bytes);
    while (used->n_blocks > mark.n_blocks) {
        void *memory = scratch->blocks[--used->n_blocks];
        if (scratch->lender)
            scratch->lender->release(scratch->lender->user, memory);
        else
            scratch->backend->release(scratch->env, memory);
    }
    while (used->n_host_blocks > mark.n_host_blocks)
        cpu_backend.release(scratch->env, scratch->host_blocks[--used->n_host_blocks]);
    used->local_bytes = mark.local_bytes;
}
