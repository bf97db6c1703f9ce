// What the module exports: its kernels, and the backend with which the runtime feeds them.
#include "base/lists.h"
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/simt/launch.cuh"

#include <mutex>

static lops_status enter(lops_env *env, int *previous) {
    int n_devices = 0, device = env->device.device_id;
    cudaError_t error = cudaGetDeviceCount(&n_devices);
    if (error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary)
        return env->fail(env, LOPS_ERROR_SYSTEM,
                         "the NVIDIA driver is missing, or too old for CUDA %d",
                         CUDART_VERSION / 1000);
    TRY_CUDA(error);
    if (device < 0 || device >= smaller(n_devices, MOST_DEVICES))
        return env->fail(env, LOPS_ERROR_SYSTEM, "there is no cuda:%d among the %d devices", device,
                         n_devices);
    TRY_CUDA(cudaGetDevice(previous));
    return status_of(env, cudaSetDevice(device));
}

static void leave(lops_env *env, int previous) {
    if (previous != env->device.device_id)
        cudaSetDevice(previous);
}

// A pool of our own: the default one hands its memory back whenever anyone waits for a stream.
static cudaMemPool_t pool_of(int device) {
    static std::mutex in_use;
    static cudaMemPool_t pools[MOST_DEVICES];
    std::lock_guard<std::mutex> lock(in_use);
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    uint64_t kept_bytes = uint64_t(256) << 20;
    if (!pools[device] && cudaMemPoolCreate(&pools[device], &properties) == cudaSuccess)
        cudaMemPoolSetAttribute(pools[device], cudaMemPoolAttrReleaseThreshold, &kept_bytes);
    return pools[device];
}

static void *allocate_on_stream(lops_env *env, size_t bytes) {
    void *memory = nullptr;
    cudaError_t error =
        cudaMallocFromPoolAsync(&memory, bytes, pool_of(env->device.device_id), stream_of(env));
    return status_of(env, error) == LOPS_OK ? memory : nullptr;
}

static void release_on_stream(lops_env *env, void *memory) {
    cudaFreeAsync(memory, stream_of(env));
}

// Moves each item as words of type Word.
template <class Word>
static lops_status copy_words(lops_env *env, strided_view view, Word *contiguous, bool to_view) {
    int per_item = view.item_bytes / int(sizeof(Word));
    return each(env, view.count, [=] __device__(int64_t i) {
        char *place = view.data;
        int64_t left = i;
        for (int axis = view.ndim - 1; axis > 0; axis--) {
            int64_t outer = quotient(left, view.dims[axis]);
            place += (left - outer * view.dims[axis]) * view.strides[axis];
            left = outer;
        }
        Word *strided = reinterpret_cast<Word *>(place + left * view.strides[0]),
             *packed = contiguous + i * per_item;
        for (int k = 0; k < per_item; k++)
            (to_view ? strided : packed)[k] = (to_view ? packed : strided)[k];
    });
}

static lops_status copy(lops_env *env, const strided_view *view, void *contiguous, bool to_view) {
    uintptr_t low_bits = uintptr_t(view->data) | view->item_bytes;
    if (low_bits % 4 == 0)
        return copy_words(env, *view, static_cast<uint32_t *>(contiguous), to_view);
    if (low_bits % 2 == 0)
        return copy_words(env, *view, static_cast<uint16_t *>(contiguous), to_view);
    return copy_words(env, *view, static_cast<uint8_t *>(contiguous), to_view);
}

extern "C" {

DECLARE_LIST(lops_cuda_kernels, lops_kernel);

LOPS_API extern const device_backend lops_cuda_backend;
const device_backend lops_cuda_backend = {
    sizeof(device_backend), BACKEND_VERSION,   PACK_BYTES, enter,         leave,
    allocate_on_stream,     release_on_stream, copy,       check_indices, collect_deferred};

const lops_module *lops_plugin(void) {
    static const lops_module module = {
        sizeof module,
        LOPS_ABI_VERSION,
        nullptr,
        0,
        __start_lops_cuda_kernels,
        int32_t(__stop_lops_cuda_kernels - __start_lops_cuda_kernels)};
    return &module;
}
}
