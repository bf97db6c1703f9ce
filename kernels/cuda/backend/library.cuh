// NVIDIA's libraries take up to a second and 180 MB to load, so each is opened by its first call.
#ifndef CUDA_BACKEND_LIBRARY_CUH
#define CUDA_BACKEND_LIBRARY_CUH

#include "kernels/cuda/backend/device.cuh"

#include <dlfcn.h>

#include <mutex>

#define TEXT(x) TEXT_(x)
#define TEXT_(x) #x

template <class Handle> struct library {
    const char *file;
    int out_of_memory; // the status that says so
    // A handle holds its stream and workspace, so it serves one call at a time.
    std::mutex in_use;
    void *opened;
    Handle handles[MOST_DEVICES];

    template <class Function, class... Args>
    lops_status call(lops_env *env, Function *found, const char *name, Args... args) {
        if (!opened && !(opened = dlopen(file, RTLD_NOW | RTLD_LOCAL)))
            return env->fail(env, LOPS_ERROR_SYSTEM, "a CUDA library is missing: %s", dlerror());
        if (!*found && !(*found = reinterpret_cast<Function>(dlsym(opened, name))))
            return env->fail(env, LOPS_ERROR_SYSTEM, "%s has no %s", file, name);
        int status = (*found)(args...);
        if (status == 0)
            return LOPS_OK;
        return env->fail(env, status == out_of_memory ? LOPS_ERROR_MEMORY : LOPS_ERROR_SYSTEM,
                         "%s failed with status %d", name, status);
    }
};

// With the library's lock held.
#define TRY_IN(library, name, ...)                                                                 \
    do {                                                                                           \
        static decltype(&name) function;                                                           \
        TRY(library.call(env, &function, TEXT(name), __VA_ARGS__));                                \
    } while (0)

#endif
