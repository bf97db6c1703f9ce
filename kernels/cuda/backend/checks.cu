// Checks lengths and indices on the device, so that no kernel sees a bad one. Normally the call
// waits for the check and stops if it failed. With deferred checks it goes on at once, with a
// copy in which each bad value is replaced by a safe one, and the first failure is kept on the
// device until it is collected.
#include "kernels/cuda/backend/checks.cuh"

#include "base/index_rules.h"
#include "kernels/cuda/simt/scan.cuh"

#include <atomic>

using position = unsigned long long; // as atomicMin spells it; all ones for none, which is -1

struct findings {
    position too_small, too_large;
    check_result found;
};

// What a kernel found wrong with floating values.
struct refusal {
    const char *op, *message;
    lops_status status;
    position where;
    int64_t detail;
};

struct failure {
    unsigned is_set;
    refusal refused; // if it has a message; otherwise the rest
    index_check check;
    check_result found;
};

// One for each device. It needs no allocation, so a captured graph can keep writing to it.
static __device__ failure first_deferred;
static std::atomic<uint64_t> devices_that_deferred;

static lops_status check_lengths(lops_env *env, index_check check, findings *notes) {
    auto *offsets = static_cast<int64_t *>(check.converted);
    TRY(scan(env, offsets, check.count, [=] __device__(int64_t i) {
        int64_t length = comparable_integer(&check, i);
        if (length < check.least || length > check.most)
            atomicMin(length < check.least ? &notes->too_small : &notes->too_large, position(i));
        return larger(length, 0);
    }));
    return each(env, check.is_deferred ? check.count + 1 : 1, [=] __device__(int64_t back) {
        int64_t i = check.count - back;
        if (back == 0)
            notes->found.total = offsets[i];
        if (check.is_deferred && (back == 0 || offsets[i] > check.total.size))
            offsets[i] = check.total.size;
    });
}

static lops_status check_range(lops_env *env, index_check check, findings *notes) {
    return each(env, check.count, [=] __device__(int64_t i) {
        int64_t bits = integer_bits(&check, i), value = comparable(&check, bits), least, most;
        bounds_of_integer(&check, check.kind == LOPS_POSITIONS ? quotient(i, check.dims[1]) : 0,
                          &least, &most);
        bool is_bad = value < least || value > most;
        if (is_bad)
            atomicMin(&notes->too_small, position(i));
        value = is_bad ? least : bits;
        if (check.converted && converts_to_int32(&check))
            static_cast<int32_t *>(check.converted)[i] = int32_t(value);
        else if (check.converted)
            static_cast<int64_t *>(check.converted)[i] = value;
    });
}

static lops_status conclude(lops_env *env, index_check check, findings *notes) {
    return each(env, 1, [=] __device__(int64_t) {
        check_result *found = &notes->found;
        found->position = int64_t(~notes->too_small ? notes->too_small : notes->too_large);
        complete_check_result(&check, found);
        if (check.is_deferred && is_failure(&check, found) &&
            atomicCAS(&first_deferred.is_set, 0u, 1u) == 0) {
            first_deferred.check = check;
            first_deferred.found = *found;
        }
    });
}

static lops_status offsets_of_one_sequence(lops_env *env, int64_t *offsets, int64_t n_rows) {
    return each(env, 2, [=] __device__(int64_t i) { offsets[i] = i * n_rows; });
}

lops_status check_indices(lops_env *env, const index_check *check, check_result *found) {
    if (!check->data)
        return offsets_of_one_sequence(env, static_cast<int64_t *>(check->converted),
                                       check->total.size);
    if (takes_any_bits(check))
        return check->converted ? check_range(env, *check, nullptr) : LOPS_OK;
    findings *notes;
    TRY(allocate(env, &notes, 1));
    TRY_CUDA(cudaMemsetAsync(notes, 0xFF, sizeof *notes, stream_of(env)));
    TRY(check->kind == LOPS_LENGTHS ? check_lengths(env, *check, notes)
                                    : check_range(env, *check, notes));
    TRY(conclude(env, *check, notes));
    if (check->is_deferred) {
        devices_that_deferred |= uint64_t(1) << env->device.device_id;
        return LOPS_OK;
    }
    return fetch(env, found, &notes->found);
}

static lops_status raise_refusal(lops_env *env, refusal r) {
    env->op = r.op;
    return env->fail(env, r.status, r.message, int64_t(r.where), r.detail);
}

lops_status refuse_first_fault(lops_env *env, const int32_t *faults, int64_t count,
                               lops_status status, const char *message) {
    refusal *note, worded = {env->op, message, status};
    bool defers = env->defers_checks;
    TRY(allocate(env, &note, 1));
    TRY_CUDA(cudaMemsetAsync(note, 0xFF, sizeof *note, stream_of(env)));
    TRY(each(env, count, [=] __device__(int64_t i) {
        if (faults[i])
            atomicMin(&note->where, position(i));
    }));
    TRY(each(env, 1, [=] __device__(int64_t) {
        if (!~note->where)
            return;
        *note = {worded.op, worded.message, worded.status, note->where, faults[note->where] - 1};
        if (defers && atomicCAS(&first_deferred.is_set, 0u, 1u) == 0)
            first_deferred.refused = *note;
    }));
    if (defers) {
        devices_that_deferred |= uint64_t(1) << env->device.device_id;
        return LOPS_OK;
    }
    TRY(fetch(env, &worded, note));
    return ~worded.where ? raise_refusal(env, worded) : LOPS_OK;
}

static lops_status take_failure(lops_env *env, int device, failure *taken) {
    const failure none = {};
    TRY_CUDA(cudaSetDevice(device));
    TRY_CUDA(cudaDeviceSynchronize());
    TRY_CUDA(cudaMemcpyFromSymbol(taken, first_deferred, sizeof *taken));
    if (taken->is_set) {
        TRY_CUDA(cudaMemcpyToSymbol(first_deferred, &none, sizeof none));
        TRY_CUDA(cudaDeviceSynchronize());
    }
    return LOPS_OK;
}

lops_status collect_deferred(lops_env *env, index_check *check, check_result *found) {
    if (!devices_that_deferred)
        return LOPS_OK;
    int original;
    TRY_CUDA(cudaGetDevice(&original));
    lops_status status = LOPS_OK;
    failure first = {};
    for (int device = MOST_DEVICES - 1; device >= 0 && status == LOPS_OK; device--) {
        failure taken = {};
        if (devices_that_deferred >> device & 1)
            status = take_failure(env, device, &taken);
        first = taken.is_set ? taken : first;
    }
    cudaSetDevice(original);
    TRY(status);
    if (first.refused.message)
        return raise_refusal(env, first.refused);
    if (first.is_set) {
        *check = first.check;
        *found = first.found;
    }
    return LOPS_OK;
}
