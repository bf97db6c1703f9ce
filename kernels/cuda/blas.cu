// cuBLAS takes up to a second and 180 MB to load, so it is opened by the first product.
#include "kernels/cuda/blas.cuh"

#include <cublas_v2.h>
#include <dlfcn.h>

#include <mutex>

#define TEXT(x) TEXT_(x)
#define TEXT_(x) #x
#ifndef CUBLAS_LIBRARY
# define CUBLAS_LIBRARY "libcublas.so." TEXT(CUBLAS_VER_MAJOR)
#endif

enum { WORKSPACE_BYTES = 4 << 20, WORKSPACE_ALIGNMENT = 256 };

// A handle holds its stream and workspace, so it serves one product at a time.
static std::mutex in_use;
static void *library;
static cublasHandle_t handles[MOST_DEVICES];

template <class Function, class... Args>
static lops_status call_cublas(lops_env *env, Function function, const char *name, Args... args) {
    if (!function)
        return env->fail(env, LOPS_ERROR_SYSTEM, "%s has no %s", CUBLAS_LIBRARY, name);
    cublasStatus_t status = function(args...);
    if (status == CUBLAS_STATUS_SUCCESS)
        return LOPS_OK;
    return env->fail(env,
                     status == CUBLAS_STATUS_ALLOC_FAILED ? LOPS_ERROR_MEMORY : LOPS_ERROR_SYSTEM,
                     "%s failed with status %d", name, int(status));
}

#define TRY_CUBLAS(name, ...)                                                                      \
    do {                                                                                           \
        static auto function = reinterpret_cast<decltype(&name)>(dlsym(library, TEXT(name)));      \
        TRY(call_cublas(env, function, #name, __VA_ARGS__));                                       \
    } while (0)

static lops_status open_handle(lops_env *env, cublasHandle_t *handle) {
    if (!library && !(library = dlopen(CUBLAS_LIBRARY, RTLD_NOW | RTLD_LOCAL)))
        return env->fail(env, LOPS_ERROR_SYSTEM, "cuBLAS is missing: %s", dlerror());
    cublasHandle_t opened;
    TRY_CUBLAS(cublasCreate, &opened);
    TRY_CUBLAS(cublasSetMathMode, opened, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    *handle = opened;
    return LOPS_OK;
}

lops_status multiplier::run(product_shape s, cudaDataType in, const void *A, const void *B,
                            cudaDataType out, void *C) {
    // Its own workspace would be shared between streams, and results would then not repeat.
    if (!workspace)
        TRY(allocate(env, &workspace, WORKSPACE_BYTES + WORKSPACE_ALIGNMENT));
    std::lock_guard<std::mutex> lock(in_use);
    cublasHandle_t &handle = handles[env->device.device_id];
    if (!handle)
        TRY(open_handle(env, &handle));
    TRY_CUBLAS(cublasSetStream, handle, stream_of(env)); // first: it resets the workspace
    TRY_CUBLAS(cublasSetWorkspace, handle, workspace + -uintptr_t(workspace) % WORKSPACE_ALIGNMENT,
               size_t(WORKSPACE_BYTES));

    const float singles[] = {0, 1};
    const double doubles[] = {0, 1};
    bool is_double = in == CUDA_R_64F;
    auto scalar = [&](int value) {
        return is_double ? static_cast<const void *>(doubles + value) : singles + value;
    };
    auto operation = [](bool transposes) { return transposes ? CUBLAS_OP_T : CUBLAS_OP_N; };
    // Read as column-major, each matrix is its own transpose: so ask for Cᵀ = Bᵀ·Aᵀ.
    TRY_CUBLAS(cublasGemmEx_64, handle, operation(s.trans_b), operation(s.trans_a), s.n, s.m, s.k,
               scalar(1), B, in, s.trans_b ? s.k : s.n, A, in, s.trans_a ? s.m : s.k,
               scalar(s.adds), C, out, s.n, is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
               CUBLAS_GEMM_DEFAULT);
    return LOPS_OK;
}
