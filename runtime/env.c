/* The services that a kernel gets: scratch memory, threads and errors. */
#include "base/sizes.h"
#include "runtime/call.h"
#include "runtime/pool.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

_Static_assert(offsetof(call, notes) == sizeof(lops_env), "a backend finds its notes there");

static void *take_local(call *c, size_t bytes) {
    c->local_used += bytes;
    return c->local + c->local_used - bytes;
}

static void *no_scratch(call *c, int64_t count, size_t item_size) {
    CALL_FAILS(c, LOPS_ERROR_MEMORY, "no scratch memory for %" PRId64 " items of %zu bytes", count,
               item_size);
    return NULL;
}

void *host_scratch(call *c, int64_t count, size_t item_size) {
    size_t bytes = round_up(larger(count * (int64_t)item_size, 1), CACHE_LINE);
    if (bytes <= sizeof c->local - c->local_used)
        return take_local(c, bytes);
    void *memory = cpu_backend.allocate(&c->env, bytes);
    return memory ? c->host_blocks[c->n_host_blocks++] = memory : no_scratch(c, count, item_size);
}

static void *scratch(lops_env *env, int64_t count, size_t item_size) {
    call *c = (call *)env;
    int64_t wanted;
    void *memory = NULL;
    if (count >= 0 && !__builtin_mul_overflow(count, item_size, &wanted) &&
        wanted <= INT64_MAX - CACHE_LINE) {
        size_t bytes = round_up(larger(wanted, 1), CACHE_LINE);
        if (c->backend == &cpu_backend && !c->context.allocate &&
            bytes <= sizeof c->local - c->local_used)
            return take_local(c, bytes);
        if (c->n_blocks < MAX_SCRATCH_BLOCKS)
            memory = c->context.allocate ? c->context.allocate(c->context.user, bytes)
                                         : c->backend->allocate(env, larger(wanted, 1));
    }
    return memory ? c->blocks[c->n_blocks++] = memory : no_scratch(c, count, item_size);
}

void release_scratch(call *c, int n_kept) {
    while (c->n_blocks > n_kept) {
        void *memory = c->blocks[--c->n_blocks];
        if (c->context.release)
            c->context.release(c->context.user, memory);
        else
            c->backend->release(&c->env, memory);
    }
}

/* Each worker starts on its own stretch of the parts, which keeps its reads sequential and its
 * cache warm from one op to the next, and then helps with the other stretches. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} stretch;

typedef struct {
    lops_task *task;
    const void *job;
    int64_t n_items, grain;
    int32_t n_workers;
    stretch *stretches;
    char *workspaces;
    size_t workspace_bytes;
    call *watched; /* NULL if nothing can cancel the loop */
    _Atomic int32_t n_busy;
} shared_loop;

static void work_on_loop(void *shared, int32_t worker) {
    shared_loop *loop = shared;
    call *watched = loop->watched;
    void *workspace = loop->workspaces ? loop->workspaces + worker * loop->workspace_bytes : NULL;
    if (watched)
        loop->n_busy++;
    for (int32_t turn = 0; turn < loop->n_workers; turn++) {
        stretch *s = &loop->stretches[(worker + turn) % loop->n_workers];
        for (int64_t part;
             (part = atomic_fetch_add_explicit(&s->next, 1, memory_order_relaxed)) < s->end &&
             !(watched && is_cancelled(&watched->env));) {
            int64_t begin = part * loop->grain;
            loop->task(loop->job, begin, smaller(begin + loop->grain, loop->n_items), workspace);
        }
    }
    if (!watched)
        return;
    loop->n_busy--;
    /* The others' last tasks may be long, and only the caller's thread can learn of a cancel. */
    bool is_caller = pthread_equal(pthread_self(), watched->watch.caller);
    for (int64_t spins = 1; is_caller && loop->n_busy > 0 && !is_cancelled(&watched->env); spins++)
        relax(spins);
}

static lops_status parallel(lops_env *env, lops_task *task, const void *job, int64_t n_items,
                            int64_t grain, size_t workspace_bytes) {
    call *c = (call *)env;
    if (n_items <= 0)
        return LOPS_OK;
    if (n_items <= grain && !workspace_bytes && !c->watch.is_on) { /* a tiny call's only task */
        task(job, 0, n_items, NULL);
        return LOPS_OK;
    }
    shared_loop loop = {task, job,  n_items, larger(grain, 1),
                        1,    NULL, NULL,    round_up((int64_t)workspace_bytes, CACHE_LINE)};
    loop.watched = c->watch.is_on ? c : NULL;
    int64_t n_parts = n_items <= loop.grain ? 1 : divide_up(n_items, loop.grain);
    loop.n_workers = (int32_t)smaller(n_parts, env->n_threads);
    int n_blocks = c->n_blocks;
    size_t local_used = c->local_used;
    if (workspace_bytes && !(loop.workspaces = scratch(env, loop.n_workers, loop.workspace_bytes)))
        return LOPS_ERROR_MEMORY;

    if (n_parts == 1) {
        task(job, 0, n_items, loop.workspaces);
    } else {
        stretch stretches[loop.n_workers];
        for (int32_t worker = 0; worker < loop.n_workers; worker++) {
            atomic_init(&stretches[worker].next, n_parts * worker / loop.n_workers);
            stretches[worker].end = n_parts * (worker + 1) / loop.n_workers;
        }
        loop.stretches = stretches;
        if (c->context.parallel_for && loop.n_workers > 1)
            c->context.parallel_for(c->context.user, loop.n_workers, work_on_loop, &loop);
        else
            run_on_pool(loop.n_workers, work_on_loop, &loop);
    }
    release_scratch(c, n_blocks);
    c->local_used = local_used;
    return c->watch.is_on && is_cancelled(env) ? status_if_cancelled(c, LOPS_OK) : LOPS_OK;
}

lops_status kernel_fails(lops_env *env, lops_status status, const char *format, ...) {
    va_list list;
    va_start(list, format);
    fail_with_list(status, env->op, format, list);
    va_end(list);
    return status;
}

lops_status begin_call(call *c, const lops_op *op, const lops_context *context) {
    if (!op)
        return fail(LOPS_ERROR_VALUE, "layerops", "the op is NULL");
    /* Field by field: clearing all of a call would cost more than a small op does. */
    c->op = op;
    c->backend = NULL;
    c->notes = (device_notes){0};
    c->placed_by = -1;
    c->host_offsets = NULL;
    c->n_blocks = c->n_host_blocks = 0;
    c->local_used = 0;
    if (context && context->size != sizeof *context)
        return CALL_FAILS(c, LOPS_ERROR_VALUE,
                          "the context's size must be sizeof(lops_context), but is %u",
                          context->size);
    c->context = context ? *context : (lops_context){0};
    if (!c->context.allocate != !c->context.release)
        return CALL_FAILS(c, LOPS_ERROR_VALUE,
                          "the context must have both allocate and release, or neither");
    int32_t n_threads = c->context.n_threads > 0
                            ? (int32_t)smaller(c->context.n_threads, MAX_THREADS)
                            : lops_get_num_threads();
    c->env = (lops_env){
        sizeof c->env, {kDLCPU, 0},   c->context.stream,       n_threads,      scratch, parallel,
        kernel_fails,  op->decl.name, c->context.defer_checks, report_progress};
    c->env.is_cancelled = is_cancelled;
    c->env.allows_tf32 = c->context.allow_tf32;
    prepare_watch(c);
    return join_group(c);
}

lops_status enter_device(call *c) {
    if (c->backend)
        return LOPS_OK;
    const device_backend *backend = find_backend(c->env.device.device_type, c->op->decl.name);
    if (!backend)
        return LOPS_ERROR_SYSTEM;
    TRY(backend->enter(&c->env));
    c->backend = backend;
    if (c->notes.is_captured && c->context.allocator_ignores_graphs) {
        c->context.allocate = NULL;
        c->context.release = NULL;
    }
    return LOPS_OK;
}

void end_call(call *c) {
    release_scratch(c, 0);
    while (c->n_host_blocks)
        cpu_backend.release(&c->env, c->host_blocks[--c->n_host_blocks]);
    if (c->backend)
        c->backend->leave(&c->env);
}
