// Memory for calls whose host lends none, and copies to and on the device.
#include "kernels/cuda/backend/memory.cuh"

#include "kernels/cuda/backend/device.cuh"

#include <mutex>

// A pool of our own: the default one hands its memory back whenever anyone waits for a stream.
static cudaMemPool_t pool_of(int device) {
    static std::mutex in_use;
    static cudaMemPool_t pools[MOST_DEVICES];
    std::lock_guard<std::mutex> lock(in_use);
    if (pools[device])
        return pools[device];
    apart_from_capture allowed;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    uint64_t kept_bytes = uint64_t(256) << 20;
    if (cudaMemPoolCreate(&pools[device], &properties) == cudaSuccess)
        cudaMemPoolSetAttribute(pools[device], cudaMemPoolAttrReleaseThreshold, &kept_bytes);
    return pools[device];
}

void *allocate_on_stream(lops_env *env, size_t bytes) {
    void *memory = nullptr;
    cudaError_t error =
        cudaMallocFromPoolAsync(&memory, bytes, pool_of(env->device.device_id), stream_of(env));
    return status_of(env, error) == LOPS_OK ? memory : nullptr;
}

void release_on_stream(lops_env *env, void *memory) {
    cudaFreeAsync(memory, stream_of(env));
}

void *allocate_lasting(lops_env *env, size_t bytes, const void *values) {
    void *memory = nullptr;
    cudaError_t error = cudaMalloc(&memory, bytes);
    if (error == cudaSuccess && values)
        error = cudaMemcpy(memory, values, bytes, cudaMemcpyHostToDevice);
    if (error == cudaSuccess && values) // the copy may have got no further than the driver
        error = cudaStreamSynchronize(stream_of(env));
    if (status_of(env, error) == LOPS_OK)
        return memory;
    cudaFree(memory);
    return nullptr;
}

void release_lasting(lops_env *env, void *memory) {
    cudaFree(memory);
}

// A graph would read the host's memory again on each replay, when it is long gone. It does keep a
// kernel's arguments.
struct parcel {
    uint32_t *to, words[960];

    __device__ void operator()(int64_t i) const {
        to[i] = words[i];
    }
};

static lops_status upload_as_arguments(lops_env *env, void *to, const void *from, size_t bytes) {
    for (size_t done = 0; done < bytes; done += sizeof(parcel::words)) {
        size_t size = smaller(bytes - done, sizeof(parcel::words));
        parcel sent = {.to = static_cast<uint32_t *>(to) + done / sizeof(uint32_t)};
        memcpy(sent.words, static_cast<const char *>(from) + done, size);
        TRY(each(env, size / sizeof(uint32_t), sent));
    }
    return LOPS_OK;
}

lops_status upload(lops_env *env, void *to, const void *from, size_t bytes) {
    enum { MOST_WITHOUT_WAITING = 64 << 10 }; // as CUDA promises of memory that is not pinned
    if (notes_of(env)->is_captured)
        return upload_as_arguments(env, to, from, bytes);
    for (size_t done = 0; done < bytes; done += MOST_WITHOUT_WAITING)
        TRY_CUDA(cudaMemcpyAsync(
            static_cast<char *>(to) + done, static_cast<const char *>(from) + done,
            smaller(bytes - done, MOST_WITHOUT_WAITING), cudaMemcpyHostToDevice, stream_of(env)));
    return LOPS_OK;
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

lops_status copy_view(lops_env *env, const strided_view *view, void *contiguous, bool to_view) {
    uintptr_t low_bits = uintptr_t(view->data) | view->item_bytes;
    if (low_bits % 4 == 0)
        return copy_words(env, *view, static_cast<uint32_t *>(contiguous), to_view);
    if (low_bits % 2 == 0)
        return copy_words(env, *view, static_cast<uint16_t *>(contiguous), to_view);
    return copy_words(env, *view, static_cast<uint8_t *>(contiguous), to_view);
}
