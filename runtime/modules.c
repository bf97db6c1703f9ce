/* Loads shared libraries that add to the table. */
#include "base/error.h"
#include "base/forks.h"
#include "runtime/backends.h"
#include "runtime/op.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static lops_status open_library(const char *path, const char *subject, void **library) {
    /* Without a slash, dlopen would search the system's folders instead. */
    char file[PATH_MAX + 2];
    snprintf(file, sizeof file, "%s%s", strchr(path, '/') ? "" : "./", path);
    *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    return *library ? LOPS_OK : fail(LOPS_ERROR_SYSTEM, subject, "%s", dlerror());
}

/* Registers the library's module, and keeps it open only if that succeeds. */
static lops_status register_library(void *library, const char *path, const char *subject) {
    const lops_module *(*describe)(void) =
        (const lops_module *(*)(void))dlsym(library, "lops_plugin");
    lops_status status =
        describe ? lops_register(describe())
                 : fail(LOPS_ERROR_VALUE, subject, "%s does not export lops_plugin", path);
    if (status != LOPS_OK)
        dlclose(library);
    return status;
}

lops_status lops_load_plugin(const char *path) {
    if (!path)
        return fail(LOPS_ERROR_VALUE, __func__, "the path is NULL");
    void *library;
    hold_off_forks();
    lops_status status = open_library(path, __func__, &library);
    if (status == LOPS_OK)
        status = register_library(library, path, __func__);
    allow_forks();
    return status;
}

/* ---- The CUDA module: a plugin that lies beside this library and also brings a backend ---- */

static const device_backend *_Atomic cuda_backend;
static char cuda_path[PATH_MAX], cuda_problem[PATH_MAX];

/* At load, since the program may change its folder later. */
__attribute__((constructor)) static void locate_cuda_module(void) {
    Dl_info self;
    char *own_path = dladdr(cuda_path, &self) ? realpath(self.dli_fname, NULL) : NULL;
    snprintf(cuda_path, sizeof cuda_path, "%s/liblayerops_cuda.so",
             own_path ? dirname(own_path) : "");
    free(own_path);
}

static lops_status open_cuda_module(void) {
    const char *path = getenv("LAYEROPS_CUDA_MODULE"), *subject = "the CUDA module does not load";
    if (!(path && *path) && access(path = cuda_path, F_OK) != 0)
        return fail(LOPS_ERROR_SYSTEM, "the CUDA module is missing",
                    "layerops was built without nvcc");
    void *library;
    TRY(open_library(path, subject, &library));
    const device_backend *backend = dlsym(library, "lops_cuda_backend");
    if (!backend || backend->size != sizeof *backend || backend->version != BACKEND_VERSION) {
        dlclose(library);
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
