/* The table of ops. Readers take no lock: entries and kernels are only ever added. */
#include "base/error.h"
#include "base/forks.h"
#include "kernels/cpu/dispatch.h"
#include "ops/builtin.h"
#include "runtime/op.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPS = 1024 };

static lops_op *entries[MAX_OPS];
static _Atomic int32_t n_entries;
static pthread_mutex_t writer = PTHREAD_MUTEX_INITIALIZER;

static lops_op *find_among(int32_t count, const char *name) {
    for (int32_t i = 0; name && i < count; i++)
        if (entries[i]->decl.name[0] == name[0] && strcmp(entries[i]->decl.name, name) == 0)
            return entries[i];
    return NULL;
}

/* ---- Registering: everything is prepared out of readers' sight, then published ---- */

typedef struct {
    bound_kernel bound;
    const bound_kernel *_Atomic *place;
} pending_kernel;

static lops_status no_memory(void) {
    return fail(LOPS_ERROR_MEMORY, "lops_register", "out of memory");
}

static lops_status prepare_ops(const lops_module *module, int32_t first) {
    int32_t end = first + module->n_ops;
    for (int32_t i = first; i < end; i++) {
        entries[i] = calloc(1, sizeof(lops_op));
        if (!entries[i])
            return no_memory();
        TRY(parse_decl(module->ops[i - first], entries[i]));
        if (find_among(i, entries[i]->decl.name))
            return fail(LOPS_ERROR_VALUE, entries[i]->decl.name,
                        "the table already has an op of this name");
    }
    for (int32_t i = first; i < end; i++) {
        const lops_decl *decl = &entries[i]->decl;
        const lops_op *backward = find_among(end, decl->backward);
        if (backward)
            TRY(check_backward(entries[i], backward));
        else if (decl->backward)
            return fail(LOPS_ERROR_VALUE, decl->name, "its backward, %s, is not declared",
                        decl->backward);
    }
    return LOPS_OK;
}

static lops_status prepare_kernels(const lops_module *module, int32_t n_ops,
                                   pending_kernel *pending) {
    for (int32_t i = 0; i < module->n_kernels; i++) {
        const lops_kernel *kernel = module->kernels[i];
        if (!kernel || kernel->size != sizeof *kernel || !kernel->op || !kernel->frame_fields ||
            !kernel->run)
            return fail(LOPS_ERROR_VALUE, "lops_register", "kernel %d was not made by LOPS_KERNEL",
                        i);
        lops_op *op = find_among(n_ops, kernel->op);
        if (!op)
            return fail(LOPS_ERROR_VALUE, kernel->op, "there is a kernel but no such op");
        device_slot slot = slot_of(kernel->device);
        if (slot == NO_SLOT || (unsigned)kernel->dtype >= N_FLOAT_DTYPES ||
            !(op->decl.dtypes & LOPS_DTYPE_BIT(kernel->dtype)))
            return fail(LOPS_ERROR_VALUE, kernel->op,
                        "a kernel must be for the CPU or CUDA and for one of the op's types");
        pending[i].place = &op->kernels[slot][kernel->dtype];
        bool taken = *pending[i].place != NULL;
        for (int32_t earlier = 0; earlier < i; earlier++)
            taken |= pending[earlier].place == pending[i].place;
        if (taken)
            return fail(LOPS_ERROR_VALUE, kernel->op, "it already has a %s kernel on that device",
                        lops_dtype_name(kernel->dtype));
        TRY(bind_kernel(op, kernel, &pending[i].bound));
    }
    return LOPS_OK;
}

static lops_status add_module(const lops_module *module) {
    int32_t first = n_entries;
    if (module->n_ops > MAX_OPS - first)
        return fail(LOPS_ERROR_VALUE, "lops_register", "the table holds at most %d ops", MAX_OPS);
    int32_t end = first + module->n_ops;
    pending_kernel *pending = NULL;
    lops_status status = prepare_ops(module, first);
    if (status == LOPS_OK && module->n_kernels > 0) {
        pending = calloc(module->n_kernels, sizeof *pending);
        status = pending ? prepare_kernels(module, end, pending) : no_memory();
    }
    if (status != LOPS_OK) {
        for (int32_t i = first; i < end; i++) {
            free(entries[i]);
            entries[i] = NULL;
        }
        free(pending);
        return status;
    }
    for (int32_t i = 0; pending && i < module->n_kernels; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): on success each has its place
        *pending[i].place = &pending[i].bound;
    n_entries = end;
    return LOPS_OK;
}

static void lock_table(void) {
    hold_off_forks();
    pthread_mutex_lock(&writer);
}

static void unlock_table(void) {
    pthread_mutex_unlock(&writer);
    allow_forks();
}

static lops_status add_builtins_once(void) {
    if (n_entries > 0)
        return LOPS_OK;
    lops_module module = {0};
    lock_table();
    list_builtin_ops(&module);
    list_cpu_kernels(&module);
    lops_status status = n_entries > 0 ? LOPS_OK : add_module(&module);
    unlock_table();
    return status;
}

lops_status lops_register(const lops_module *module) {
    if (module && module->abi_version != LOPS_ABI_VERSION)
        return fail(LOPS_ERROR_VALUE, __func__,
                    "the module is for ABI version %u, but this library has version %d: rebuild it",
                    module->abi_version, LOPS_ABI_VERSION);
    if (!module || module->size != sizeof *module || module->n_ops < 0 || module->n_kernels < 0 ||
        (module->n_ops && !module->ops) || (module->n_kernels && !module->kernels))
        return fail(LOPS_ERROR_VALUE, __func__, "the module is NULL or malformed");
    TRY(add_builtins_once());
    lock_table();
    lops_status status = add_module(module);
    unlock_table();
    return status;
}

/* ---- Reading ---- */

int32_t lops_op_count(void) {
    add_builtins_once();
    return n_entries;
}

const lops_op *lops_op_at(int32_t index) {
    int32_t count = lops_op_count();
    if (index >= 0 && index < count)
        return entries[index];
    fail(LOPS_ERROR_INDEX, __func__, "the index is %d, but the table has %d ops", index, count);
    return NULL;
}

const lops_op *lops_op_find(const char *name) {
    if (add_builtins_once() != LOPS_OK)
        return NULL;
    const lops_op *op = find_among(n_entries, name);
    if (!op)
        fail(LOPS_ERROR_VALUE, __func__, "there is no op named %s", name ? name : "NULL");
    return op;
}

const lops_decl *lops_op_decl(const lops_op *op) {
    return op ? &op->decl : NULL;
}

const lops_arg *lops_op_arg(const lops_op *op, int32_t index) {
    return op && index >= 0 && index < op->n_args ? &op->args[index] : NULL;
}

const char *lops_version(void) {
    return LOPS_VERSION;
}
