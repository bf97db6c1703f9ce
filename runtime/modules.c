/* Loads shared libraries that add to the table. */
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/op.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

lops_status lops_load_plugin(const char *path) {
    if (!path)
        return fail(LOPS_ERROR_VALUE, __func__, "the path is NULL");
    /* Without a slash, dlopen would search the system's folders instead. */
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s%s", strchr(path, '/') ? "" : "./", path);
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(LOPS_ERROR_SYSTEM, __func__, "%s", dlerror());
    const lops_module *(*describe)(void) =
        (const lops_module *(*)(void))dlsym(library, "lops_plugin");
    lops_status status =
        describe ? lops_register(describe())
                 : fail(LOPS_ERROR_VALUE, __func__, "%s does not export lops_plugin", path);
    if (status != LOPS_OK)
        dlclose(library);
    return status;
}

const device_backend *find_backend(DLDeviceType type, const char *subject) {
    if (slot_of(type) == CPU_SLOT)
        return &cpu_backend;
    fail(LOPS_ERROR_SYSTEM, subject, "this build of layerops has no CUDA module");
    return NULL;
}
