// Keeps the verdicts that verdicts.cuh describes.
#include "kernels/cuda/backend/verdicts.cuh"

#include <atomic>
#include <mutex>
#include <utility>

static std::mutex in_use;
static verdict *spares;
static std::atomic<verdict *> kept[MOST_DEVICES]; // never freed, since graphs may write to them

// With the lock held.
static lops_status take_spare(lops_env *env, verdict **taken) {
    void *memory = spares;
    if (spares) {
        spares = spares->next_spare;
    } else {
        apart_from_capture allowed;
        TRY_CUDA(
            cudaHostAlloc(&memory, sizeof(verdict), cudaHostAllocPortable | cudaHostAllocMapped));
    }
    *taken = static_cast<verdict *>(memset(memory, 0, sizeof(verdict)));
    return LOPS_OK;
}

lops_status find_recipient(lops_env *env, urgency how, recipient *found) {
    device_notes *notes = notes_of(env);
    bool waits = how == URGENT || !(how == TRUSTED || env->defers_checks || notes->is_captured);
    std::lock_guard<std::mutex> lock(in_use);
    found->is_due = !waits && (notes->is_captured || !env->defers_checks);
    found->to = waits ? static_cast<verdict *>(notes->verdict) : kept[env->device.device_id].load();
    if (!found->to)
        TRY(take_spare(env, &found->to));
    if (waits)
        notes->verdict = found->to;
    else
        kept[env->device.device_id] = found->to;
    return LOPS_OK;
}

lops_status wait_for_verdict(lops_env *env, gpu_failure *first, int64_t *total) {
    auto *own = static_cast<verdict *>(std::exchange(notes_of(env)->verdict, nullptr));
    first->has_happened = false;
    cudaError_t error = cudaStreamSynchronize(stream_of(env));
    if (own && error == cudaSuccess) { // otherwise a kernel might still write to it
        *first = own->first;
        if (total)
            *total = own->total;
        std::lock_guard<std::mutex> lock(in_use);
        own->next_spare = std::exchange(spares, own);
    }
    return status_of(env, error);
}

lops_status await_refusal(lops_env *env) {
    gpu_failure first = {};
    if (notes_of(env)->verdict)
        TRY(wait_for_verdict(env, &first, nullptr));
    return first.has_happened ? env->fail(env, first.refusal.status, first.refusal.message,
                                          first.refusal.where, first.refusal.detail)
                              : LOPS_OK;
}

void abandon_verdict(lops_env *env) {
    gpu_failure ignored;
    if (notes_of(env)->verdict)
        wait_for_verdict(env, &ignored, nullptr);
}

// A kernel claims it again only once it is free, so that comes last.
static void take(verdict *from, gpu_failure *first) {
    std::lock_guard<std::mutex> lock(in_use);
    if (!from->is_written)
        return;
    std::atomic_thread_fence(std::memory_order_acquire);
    *first = std::exchange(from->first, {});
    from->is_written = 0;
    from->is_due = 0;
    __atomic_store_n(&from->is_claimed, 0, __ATOMIC_RELEASE);
}

void take_overdue(lops_env *env, gpu_failure *first) {
    verdict *of_device = kept[env->device.device_id];
    first->has_happened = false;
    if (of_device && of_device->is_due)
        take(of_device, first);
}

lops_status collect_deferred(lops_env *env, gpu_failure *first) {
    first->has_happened = false;
    for (int device = MOST_DEVICES - 1; device >= 0; device--) {
        if (!kept[device])
            continue;
        device_visit visit = {.env = *env};
        visit.env.device = {.device_type = kDLCUDA, .device_id = device};
        TRY(enter(&visit.env));
        cudaError_t error = cudaDeviceSynchronize();
        leave(&visit.env);
        TRY_CUDA(error);
        take(kept[device], first);
    }
    return LOPS_OK;
}
