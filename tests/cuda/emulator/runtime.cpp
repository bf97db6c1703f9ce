// The part of CUDA's runtime that the module and its tests use, on two pretend devices.
// Their sizes are tiny, so that small tests reach the loops over blocks and chunks.
#include "stream.h"

#include <cstdlib>
#include <mutex>
#include <vector>

struct CUstream_st {
    int device;
};

struct CUgraph_st {
    std::vector<std::function<void()>> work;
    std::vector<void *> memory;
};

struct CUmemPoolHandle_st {
    int device;
};

namespace {

constexpr int N_DEVICES = 2;
thread_local int current_device;
std::recursive_mutex one_at_a_time;
cudaStream_t callers_stream; // while there is one, work on any other is a fault
cudaGraph_t captured;

// Exactly the size asked for, so that ASan sees an overrun, and full of NaN.
cudaError_t allocate(void **memory, size_t bytes) {
    if (posix_memalign(memory, 256, bytes) != 0)
        return cudaErrorMemoryAllocation;
    memset(*memory, 0xFF, bytes);
    return cudaSuccess;
}

cudaError_t wait() {
    return captured ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

} // namespace

cudaError_t emulator::enqueue(cudaStream_t stream, std::function<void()> work) {
    std::lock_guard<std::recursive_mutex> lock(one_at_a_time);
    if (stream != callers_stream)
        fault("work is not on the caller's stream");
    if (stream && stream->device != current_device)
        fault("work is not on the device of its stream");
    if (captured)
        captured->work.push_back(std::move(work));
    else
        work();
    return cudaSuccess;
}

// ---- Devices ----

cudaError_t cudaGetLastError() {
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorStreamCaptureUnsupported ? "not permitted during a capture"
                                                      : "an emulated error";
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = N_DEVICES;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    *device = current_device;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attr, int device) {
    switch (attr) {
    case cudaDevAttrMultiProcessorCount:
        *value = 1;
        return cudaSuccess;
    case cudaDevAttrL2CacheSize:
        *value = 1024;
        return cudaSuccess;
    case cudaDevAttrComputeCapabilityMajor:
        *value = getenv("EMULATOR_TURING") ? 7 : 9;
        return cudaSuccess;
    default:
        return cudaErrorInvalidValue;
    }
}

cudaError_t cudaDeviceSynchronize() {
    return wait();
}

// ---- Memory ----

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    return allocate(devPtr, size);
}

cudaError_t cudaFree(void *devPtr) {
    free(devPtr);
    return wait();
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *memPool, const cudaMemPoolProps *poolProps) {
    static CUmemPoolHandle_st pools[N_DEVICES] = {{0}, {1}};
    *memPool = &pools[poolProps->location.id];
    return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr attr, void *value) {
    return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void **ptr, size_t size, cudaMemPool_t memPool,
                                    cudaStream_t stream) {
    if (memPool->device != current_device)
        emulator::fault("memory is from another device's pool");
    emulator::enqueue(stream, [] {});
    return allocate(ptr, size);
}

cudaError_t cudaFreeAsync(void *devPtr, cudaStream_t hStream) {
    if (!captured)
        return emulator::enqueue(hStream, [=] { free(devPtr); });
    captured->memory.push_back(devPtr);
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, cudaMemcpyKind kind) {
    memcpy(dst, src, count);
    return wait();
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    if (captured && kind != cudaMemcpyDeviceToDevice)
        return wait();
    return emulator::enqueue(stream, [=] { memcpy(dst, src, count); });
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    return emulator::enqueue(stream, [=] { memset(devPtr, value, count); });
}

// ---- Streams and graphs ----

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    *pStream = callers_stream = new CUstream_st{current_device};
    return cudaSuccess;
}

// Conformance runs each trial on three streams or more, and wants the same bits from all. With a
// new order of threads for each stream, that finds races.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    emulator::change_order();
    delete std::exchange(callers_stream, nullptr);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return wait();
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    captured = new CUgraph_st;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    *pGraph = std::exchange(captured, nullptr);
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
    *pGraphExec = reinterpret_cast<cudaGraphExec_t>(graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    for (const auto &work : reinterpret_cast<cudaGraph_t>(graphExec)->work)
        emulator::enqueue(stream, work);
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    for (void *memory : graph->memory)
        free(memory);
    delete graph;
    return cudaSuccess;
}
