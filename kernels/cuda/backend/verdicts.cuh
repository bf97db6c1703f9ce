// How the outcome of a check gets from the device to the host.
//
// A kernel that finds a bad value writes a failure straight into the host's memory, so a good one
// costs no copy. A call that waits has a verdict of its own, which all its checks share. The others
// report to one that their device keeps: under deferred checks until it is collected, and
// otherwise, as in the replay of a graph, until the next call sees it.
#ifndef CUDA_BACKEND_VERDICTS_CUH
#define CUDA_BACKEND_VERDICTS_CUH

#include "kernels/cuda/backend/device.cuh"

struct verdict {
    unsigned is_claimed; // by the first check to fail
    volatile unsigned is_written, is_due;
    gpu_failure first;
    int64_t total;                 // of the lengths
    unsigned long long n_finished; // lets a kernel tell the host that no more launches are needed
    verdict *next_spare;
};

struct recipient {
    verdict *to;
    bool is_due; // at the next call

    // describe(failure) fills it in.
    template <class Describe> __device__ void report(Describe describe) const {
        if (atomicCAS(&to->is_claimed, 0u, 1u) == 0) {
            describe(to->first);
            to->first.has_happened = true;
            __threadfence_system();
            to->is_written = 1;
        }
        if (is_due)
            to->is_due = 1;
    }
};

enum urgency { USUAL, TRUSTED, URGENT };
lops_status find_recipient(lops_env *env, urgency how, recipient *found);

// The backend's.
lops_status wait_for_verdict(lops_env *env, gpu_failure *first, int64_t *total);
void take_overdue(lops_env *env, gpu_failure *first);
lops_status collect_deferred(lops_env *env, gpu_failure *first);

// For a kernel that must not go on after a refusal. It does nothing if the call does not wait.
lops_status await_refusal(lops_env *env);
// For a call that ends before it has waited.
void abandon_verdict(lops_env *env);

#endif
