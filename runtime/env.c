#include "runtime/env.h"

#include "runtime/backends.h"
#include "runtime/pool.h"

#include <assert.h>
#include <string.h>

_Static_assert(offsetof(call_services, notes) == offsetof(device_visit, notes),
               "a backend finds its notes there");

static call_services *services_of(lops_env *env) {
    return (call_services *)env;
}

/* ---- Parallel loops ---- */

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
    cancel_watch *watch; /* NULL if nothing can cancel the loop */
    _Atomic int32_t n_busy;
} shared_loop;

static void work_on_loop(void *shared, int32_t worker) {
    shared_loop *loop = shared;
    assert(worker >= 0 && worker < loop->n_workers);
    cancel_watch *watch = loop->watch;
    void *workspace = loop->workspaces ? loop->workspaces + worker * loop->workspace_bytes : NULL;
    void *own = worker_room;
    if (workspace && own && loop->workspace_bytes <= WORKER_ROOM_BYTES) {
        workspace = own;
        worker_room = NULL; /* for a loop within a task */
    }
    if (watch)
        loop->n_busy++;
    for (int32_t turn = 0; turn < loop->n_workers; turn++) {
        stretch *s = &loop->stretches[(worker + turn) % loop->n_workers];
        for (int64_t part;
             (part = atomic_fetch_add_explicit(&s->next, 1, memory_order_relaxed)) < s->end &&
             !(watch && poll_watch(watch));) {
            int64_t begin = part * loop->grain;
            loop->task(loop->job, begin, smaller(begin + loop->grain, loop->n_items), workspace);
        }
    }
    worker_room = own;
    if (!watch)
        return;
    loop->n_busy--;
    /* The others' last tasks may be long, and only the caller's thread can learn of a cancel. */
    bool is_caller = pthread_equal(pthread_self(), watch->caller);
    for (int64_t spins = 1; is_caller && loop->n_busy > 0 && !poll_watch(watch); spins++)
        relax(spins);
}

static void share_out(shared_loop *loop, int64_t n_parts, const lops_context *context) {
    stretch stretches[loop->n_workers];
    for (int32_t worker = 0; worker < loop->n_workers; worker++) {
        atomic_init(&stretches[worker].next, n_parts * worker / loop->n_workers);
        stretches[worker].end = n_parts * (worker + 1) / loop->n_workers;
    }
    loop->stretches = stretches;
    if (context->parallel_for && loop->n_workers > 1)
        context->parallel_for(context->user, loop->n_workers, work_on_loop, loop);
    else
        run_on_pool(loop->n_workers, work_on_loop, loop);
    loop->stretches = NULL;
}

static lops_status env_parallel(lops_env *env, lops_task *task, const void *job, int64_t n_items,
                                int64_t grain, size_t workspace_bytes) {
    scratch_memory *scratch = &services_of(env)->scratch;
    cancel_watch *watch = &services_of(env)->watch;
    if (n_items <= 0)
        return LOPS_OK;
    if (n_items <= grain && !workspace_bytes && !watch->is_on) { /* a tiny call's only task */
        task(job, 0, n_items, NULL);
        return LOPS_OK;
    }
    grain = larger(grain, 1);
    int64_t n_parts = n_items <= grain ? 1 : divide_up(n_items, grain);
    shared_loop loop = {
        .task = task,
        .job = job,
        .n_items = n_items,
        .grain = grain,
        .n_workers = (int32_t)smaller(n_parts, env->n_threads),
        .workspace_bytes = round_up((int64_t)workspace_bytes, CACHE_LINE),
        .watch = watch->is_on ? watch : NULL,
    };
    scratch_mark before = scratch->used;
    if (workspace_bytes &&
        !(loop.workspaces = take_scratch(scratch, loop.n_workers, loop.workspace_bytes)))
        return LOPS_ERROR_MEMORY;
    if (n_parts == 1)
        task(job, 0, n_items, loop.workspaces);
    else
        share_out(&loop, n_parts, services_of(env)->context);
    release_scratch(scratch, before);
    return poll_watch(watch) ? status_if_cancelled(watch, LOPS_OK) : LOPS_OK;
}

/* ---- The env's other functions ---- */

static void *env_scratch(lops_env *env, int64_t count, size_t item_size) {
    assert(services_of(env)->backend);
    return take_scratch(&services_of(env)->scratch, count, item_size);
}

PRINTF_LIKE(3)
static lops_status env_fail(lops_env *env, lops_status status, const char *format, ...) {
    va_list list;
    va_start(list, format);
    fail_with_list(status, env->op, format, list);
    va_end(list);
    return status;
}

static lops_status env_progress(lops_env *env, int64_t done, int64_t total) {
    return report_progress(&services_of(env)->watch, done, total);
}

static bool env_is_cancelled(lops_env *env) {
    return poll_watch(&services_of(env)->watch);
}

/* In a group of one, these two read nothing behind the env, so a task may use a copy of it. */
static lops_status env_all_reduce(lops_env *env, double *values, int64_t count,
                                  lops_reduction reduction) {
    if (env->group->n_processes == 1)
        return LOPS_OK;
    return reduce_in_group(&services_of(env)->group, values, count, reduction);
}

static lops_status env_all_gather(lops_env *env, const void *mine, void *all, int32_t bytes) {
    if (env->group->n_processes > 1)
        return gather_in_group(&services_of(env)->group, mine, all, bytes);
    memcpy(all, mine, bytes);
    return LOPS_OK;
}

/* ---- Opening and closing ---- */

lops_status open_services(call_services *services, const lops_op *op, const lops_context *context) {
    static const lops_context plain = {.size = sizeof plain};
    if (!op)
        return fail(LOPS_ERROR_VALUE, "layerops", "the op is NULL");
    context = context ? context : &plain;
    if (context->size != sizeof *context)
        return fail(LOPS_ERROR_VALUE, op->decl.name,
                    "the context's size must be sizeof(lops_context), but is %u", context->size);
    if (!context->allocate != !context->release)
        return fail(LOPS_ERROR_VALUE, op->decl.name,
                    "the context must have both allocate and release, or neither");
    prepare_watch(&services->watch, op->decl.name, context);
    TRY(join_group(&services->group, op, context->collectives, &services->watch));
    int32_t n_threads = context->n_threads > 0 ? (int32_t)smaller(context->n_threads, MAX_THREADS)
                                               : lops_get_num_threads();
    /* With any field left out, GCC would clear them all first, which a tiny op notices. */
    services->env = (lops_env){
        .size = sizeof(lops_env),
        .device = {.device_type = kDLCPU, .device_id = 0},
        .stream = context->stream,
        .n_threads = n_threads,
        .scratch = env_scratch,
        .parallel = env_parallel,
        .fail = env_fail,
        .op = op->decl.name,
        .defers_checks = context->defer_checks,
        .progress = env_progress,
        .group = services->group.members,
        .all_reduce = env_all_reduce,
        .all_gather = env_all_gather,
        .is_cancelled = env_is_cancelled,
        .allows_tf32 = context->allow_tf32,
        .allows_coarse_products = context->allow_coarse_products,
    };
    services->notes = (device_notes){0};
    services->context = context;
    services->backend = NULL;
    return LOPS_OK;
}

lops_status enter_device(call_services *services, DLDevice device) {
    if (services->backend)
        return LOPS_OK;
    const device_backend *backend = find_backend(device.device_type, services->env.op);
    if (!backend)
        return LOPS_ERROR_SYSTEM;
    services->env.device = device;
    TRY(backend->enter(&services->env));
    services->backend = backend;
    const lops_context *context = services->context;
    bool lends =
        context->allocate && !(services->notes.is_captured && context->allocator_ignores_graphs);
    start_scratch(&services->scratch, &services->env, backend, lends ? context : NULL);
    return LOPS_OK;
}

void close_services(call_services *services) {
    if (!services->backend)
        return;
    release_scratch(&services->scratch, (scratch_mark){0});
    services->backend->leave(&services->env);
}

device_visit visit_to(DLDevice device, const char *subject) {
    return (device_visit){
        .env = {.size = sizeof(lops_env), .device = device, .fail = env_fail, .op = subject}};
}
