/* Loads shared libraries that add to the table. */
#include "base/error.h"
#include "base/forks.h"
#include "base/system.h"
#include "runtime/backends.h"
#include "runtime/op.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static lops_status open_module(const char *path, const char *subject, void **library) {
    *library = open_library(path, OPEN_PLAINLY);
    return *library ? LOPS_OK : fail(LOPS_ERROR_SYSTEM, subject, "%s", library_error());
}

/* Registers the library's module, and keeps it open only if that succeeds. */
static lops_status register_library(void *library, const char *path, const char *subject) {
    const lops_module *(*describe)(void) =
        (const lops_module *(*)(void))library_symbol(library, "lops_plugin");
    lops_status status =
        describe ? lops_register(describe())
                 : fail(LOPS_ERROR_VALUE, subject, "%s does not export lops_plugin", path);
    if (status != LOPS_OK)
        close_library(library);
    return status;
}

/* ---- Plugins ---- */

/* A loader answers a path that it has seen with the library that it loaded then, even if the file
 * has been rebuilt since. Only the contents tell that from the same plugin loaded twice. */
typedef struct loaded_plugin {
    void *library;
    uint64_t contents;
    struct loaded_plugin *next;
} loaded_plugin;

static loaded_plugin *plugins;

/* Fowler, Noll and Vo's FNV-1a. */
static uint64_t hash_of_file(const char *path) {
    uint64_t hash = 0xcbf29ce484222325;
    FILE *file = open_to_read(path);
    if (!file)
        return hash;
    for (int byte; (byte = getc(file)) != EOF;)
        hash = (hash ^ (uint64_t)byte) * 0x100000001b3;
    fclose(file);
    return hash;
}

static lops_status load_plugin_once(const char *path, uint64_t contents, const char *subject) {
    loaded_plugin opened = {.contents = contents};
    TRY(open_module(path, subject, &opened.library));
    for (const loaded_plugin *known = plugins; known; known = known->next) {
        if (known->library != opened.library)
            continue;
        close_library(opened.library);
        if (known->contents == opened.contents)
            return LOPS_OK;
        return fail(LOPS_ERROR_VALUE, subject,
                    "%s has changed since it was loaded: start a new process to use it", path);
    }
    loaded_plugin *kept = malloc(sizeof *kept);
    if (!kept) {
        close_library(opened.library);
        return fail(LOPS_ERROR_MEMORY, subject, "out of memory");
    }
    lops_status status = register_library(opened.library, path, subject);
    if (status != LOPS_OK) {
        free(kept);
        return status;
    }
    *kept = opened;
    kept->next = plugins;
    plugins = kept;
    return LOPS_OK;
}

lops_status lops_load_plugin(const char *path) {
    if (!path)
        return fail(LOPS_ERROR_VALUE, __func__, "the path is NULL");
    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    static _Thread_local int depth; /* a plugin may load another as it starts */
    uint64_t contents = hash_of_file(path);
    hold_off_forks();
    if (depth++ == 0)
        pthread_mutex_lock(&loading);
    lops_status status = load_plugin_once(path, contents, __func__);
    if (--depth == 0)
        pthread_mutex_unlock(&loading);
    allow_forks();
    return status;
}

/* ---- The CUDA module: a plugin that lies beside this library and also brings a backend ---- */

static const device_backend *_Atomic cuda_backend;
static char cuda_problem[1024];

static lops_status open_cuda_module(void) {
    const char *path = getenv("LAYEROPS_CUDA_MODULE"), *subject = "the CUDA module does not load";
    char beside[PATH_BYTES];
    if (!(path && *path)) {
        snprintf(beside, sizeof beside, "%.4000s/liblayerops_cuda.so", own_folder());
        FILE *file = open_to_read(path = beside);
        if (!file)
            return fail(LOPS_ERROR_SYSTEM, "the CUDA module is missing",
                        "it is built only on Linux, with nvcc");
        fclose(file);
    }
    void *library;
    TRY(open_module(path, subject, &library));
    const device_backend *backend = library_symbol(library, "lops_cuda_backend");
    if (!backend || backend->size != sizeof *backend || backend->version != BACKEND_VERSION) {
        close_library(library);
        return fail(LOPS_ERROR_SYSTEM, subject, "%s was not built with this version of layerops",
                    path);
    }
    TRY(register_library(library, path, subject));
    cuda_backend = backend;
    return LOPS_OK;
}

static void load_cuda_module(void) {
    if (open_cuda_module() != LOPS_OK)
        snprintf(cuda_problem, sizeof cuda_problem, "%s", lops_last_error());
}

const device_backend *loaded_cuda_backend(void) {
    return cuda_backend;
}

const device_backend *find_backend(DLDeviceType type, const char *subject) {
    if (slot_of(type) == CPU_SLOT)
        return &cpu_backend;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!cuda_backend) {
        hold_off_forks();
        pthread_once(&once, load_cuda_module);
        allow_forks();
    }
    if (!cuda_backend)
        fail(LOPS_ERROR_SYSTEM, subject, "%s", cuda_problem);
    return cuda_backend;
}

bool lops_op_runs_on(const lops_op *op, DLDeviceType device) {
    device_slot slot = slot_of(device);
    if (!op || slot == NO_SLOT || !find_backend(device, op->decl.name))
        return false;
    for (int dtype = 0; dtype < N_FLOAT_DTYPES; dtype++)
        if (op->kernels[slot][dtype])
            return true;
    return false;
}
