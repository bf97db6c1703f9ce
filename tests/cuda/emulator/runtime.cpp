// The part of CUDA's runtime and driver that the module and its tests use, on two pretend devices.
//
// Their sizes are tiny, so that small tests reach the loops over blocks and chunks. EMULATOR_CARD
// changes that: "turing" has compute capability 7, and "h100" that card's sizes.
#include "stream.h"
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <mutex>
#include <string>
#include <vector>

emulator_counts emulator_seen;

using queue = std::vector<std::function<void()>>;

struct CUctx_st {
    int device;
};

struct CUstream_st {
    int device;
    bool is_late; // its work runs only when the host waits, which shows up a host that reads too
                  // soon
    queue pending;
};

struct CUgraph_st {
    queue work;
    std::vector<void *> memory;
    bool is_spoilt;
};

struct CUmemPoolHandle_st {
    int device;
};

namespace {

constexpr int N_DEVICES = 2;
CUctx_st contexts[N_DEVICES] = {{0}, {1}};
thread_local CUcontext current_context;
thread_local cudaStreamCaptureMode capture_mode;
thread_local int n_ranges;
std::recursive_mutex one_at_a_time;
cudaStream_t callers_stream; // while there is one, work on any other is a fault
cudaGraph_t captured;

bool is_card(const char *name) {
    static const char *const card = getenv("EMULATOR_CARD");
    return card && strcmp(card, name) == 0;
}

// As in the real runtime, a thread without a context gets one on device 0 as soon as it needs any.
int device_in_use() {
    if (!current_context)
        cudaSetDevice(0);
    return current_context->device;
}

// Exactly the size asked for, so that ASan sees an overrun. All but cuBLAS's large workspace is
// full of NaN.
cudaError_t allocate(void **memory, size_t bytes) {
    if (posix_memalign(memory, 256, bytes) != 0)
        return cudaErrorMemoryAllocation;
    memset(*memory, 0xFF, bytes >> 20 == 32 ? 0 : bytes);
    return cudaSuccess;
}

cudaError_t spoil_capture() {
    captured->is_spoilt = true;
    return cudaErrorStreamCaptureUnsupported;
}

void catch_up() {
    std::lock_guard<std::recursive_mutex> lock(one_at_a_time);
    for (const auto &work : callers_stream ? std::exchange(callers_stream->pending, {}) : queue{})
        work();
}

cudaError_t wait() {
    device_in_use();
    if (captured)
        return spoil_capture();
    emulator_seen.waits++;
    catch_up();
    return cudaSuccess;
}

cudaError_t submit(cudaStream_t stream, std::function<void()> work) {
    std::lock_guard<std::recursive_mutex> lock(one_at_a_time);
    if (stream != callers_stream)
        emulator::fault("work is not on the caller's stream");
    if (int device = device_in_use(); stream && stream->device != device)
        emulator::fault("work is not on the device of its stream");
    if (captured)
        captured->work.push_back(std::move(work));
    else if (stream && stream->is_late)
        stream->pending.push_back(std::move(work));
    else
        work();
    return cudaSuccess;
}

} // namespace

cudaError_t emulator::enqueue(cudaStream_t stream, std::function<void()> work) {
    if (n_ranges != 1)
        fault("a launch is not in the range of one op");
    emulator_seen.launches++;
    return submit(stream, std::move(work));
}

bool emulator::is_capturing() {
    return captured;
}

cudaError_t emulator::act_at_once() {
    device_in_use();
    return captured && capture_mode != cudaStreamCaptureModeRelaxed ? spoil_capture() : cudaSuccess;
}

int nvtxRangePushA(const char *name) {
    if (!name || !*name)
        emulator::fault("a range has no name");
    return n_ranges++;
}

int nvtxRangePop() {
    return --n_ranges;
}

// ---- Devices ----

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    *pctx = current_context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    current_context = ctx;
    return CUDA_SUCCESS;
}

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
    *device = current_context ? current_context->device : 0;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    current_context = &contexts[device];
    emulator_seen.devices_with_context |= 1 << device;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attr, int device) {
    switch (attr) {
    case cudaDevAttrMultiProcessorCount:
        *value = is_card("h100") ? 132 : 1;
        return cudaSuccess;
    case cudaDevAttrL2CacheSize:
        *value = is_card("h100") ? 50 << 20 : 128;
        return cudaSuccess;
    case cudaDevAttrComputeCapabilityMajor:
        *value = is_card("turing") ? 7 : 9;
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
    cudaError_t error = emulator::act_at_once();
    return error == cudaSuccess ? allocate(devPtr, size) : error;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags) {
    return cudaMalloc(pHost, size);
}

cudaError_t cudaFree(void *devPtr) {
    cudaError_t error = wait();
    free(devPtr);
    return error;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *memPool, const cudaMemPoolProps *poolProps) {
    static CUmemPoolHandle_st pools[N_DEVICES] = {{0}, {1}};
    *memPool = &pools[poolProps->location.id];
    return emulator::act_at_once();
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr attr, void *value) {
    return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void **ptr, size_t size, cudaMemPool_t memPool,
                                    cudaStream_t stream) {
    if (memPool->device != device_in_use())
        emulator::fault("memory is from another device's pool");
    emulator_seen.pool_allocations++;
    submit(stream, [] {});
    return allocate(ptr, size);
}

cudaError_t cudaFreeAsync(void *devPtr, cudaStream_t hStream) {
    if (!captured)
        return submit(hStream, [=] { free(devPtr); });
    captured->memory.push_back(devPtr);
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, cudaMemcpyKind kind) {
    cudaError_t error = wait();
    memcpy(dst, src, count);
    return error;
}

// The host's memory is never pinned here. CUDA takes up to 64 KB of it at once, and waits for more.
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    if (kind == cudaMemcpyDeviceToDevice)
        return emulator::enqueue(stream, [=] { memcpy(dst, src, count); });
    if (captured)
        emulator::fault("a graph keeps a pointer to the host's memory");
    if (kind == cudaMemcpyDeviceToHost)
        return submit(stream, [=] { memcpy(dst, src, count); });
    (count > 64 << 10 ? emulator_seen.waits : emulator_seen.uploads)++;
    std::string taken(static_cast<const char *>(src), count);
    return submit(stream, [=] { memcpy(dst, taken.data(), count); });
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    return emulator::enqueue(stream, [=] { memset(devPtr, value, count); });
}

// ---- Streams and graphs ----

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    static int n_streams;
    *pStream = callers_stream = new CUstream_st{device_in_use(), n_streams++ % 2 == 1};
    return cudaSuccess;
}

// Conformance runs each trial on three streams or more, and wants the same bits from all. With a
// new order of threads for each stream, that finds races.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    catch_up();
    emulator::change_order();
    delete std::exchange(callers_stream, nullptr);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return wait();
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *pCaptureStatus) {
    *pCaptureStatus = captured ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
    std::swap(*mode, capture_mode);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    captured = new CUgraph_st{};
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    *pGraph = std::exchange(captured, nullptr);
    return (*pGraph)->is_spoilt ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
    *pGraphExec = reinterpret_cast<cudaGraphExec_t>(graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    for (const auto &work : reinterpret_cast<cudaGraph_t>(graphExec)->work)
        submit(stream, work);
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    for (void *memory : graph->memory)
        free(memory);
    delete graph;
    return cudaSuccess;
}
