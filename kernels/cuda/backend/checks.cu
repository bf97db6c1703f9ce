// Checks lengths and indices on the device. The kernel gets a copy in which each bad value is
// replaced by a safe one, so it can be queued before the host knows the outcome.
#include "kernels/cuda/backend/checks.cuh"

#include "base/index_rules.h"

struct judge {
    recipient reader;
    index_check check;

    __device__ void operator()(finding seen) const {
        check_result found = {.position = seen.where == finding::NONE ? -1 : seen.detail,
                              .value = 0,
                              .length = 0,
                              .total = seen.sum};
        complete_check_result(&check, &found);
        if (check.total.size < 0)
            reader.to->total = found.total;
        if (is_failure(&check, &found))
            reader.report([&](gpu_failure &failure) {
                failure.check = check;
                failure.found = found;
            });
    }
};

static lops_status check_lengths(lops_env *env, index_check check, judge conclude) {
    auto *offsets = static_cast<int64_t *>(check.converted);
    int64_t count = check.count, n_rows = check.total.size;
    auto sums = running_sums(
        count, [=] __device__(int64_t i) { return larger(comparable_integer(&check, i), 0); },
        [=] __device__(int64_t i, int64_t sum) {
            offsets[i] = n_rows >= 0 && (i == count || sum > n_rows) ? n_rows : sum;
        });
    auto look = [=] __device__(int64_t i) {
        int64_t length = comparable_integer(&check, i);
        int64_t order = length < check.least  ? i
                        : length > check.most ? count + i // after all that are too short
                                              : finding::NONE;
        return finding{.where = order, .detail = i, .sum = larger(length, 0)};
    };
    TRY(find_starts(env, &sums));
    return inspect(env, count, look, conclude, sums);
}

struct range_checker {
    index_check check;

    __device__ finding operator()(int64_t i) const {
        int64_t bits = integer_bits(&check, i), value = comparable(&check, bits), least, most;
        bounds_of_integer(&check, check.kind == LOPS_POSITIONS ? quotient(i, check.dims[1]) : 0,
                          &least, &most);
        bool is_bad = (value < least || value > most) && !is_padding(&check, bits);
        if (check.is_padded)
            static_cast<int64_t *>(check.converted)[i] =
                is_bad || is_padding(&check, bits) ? -1 : bits;
        else if (converts_to_int32(&check))
            static_cast<int32_t *>(check.converted)[i] = int32_t(is_bad ? least : bits);
        else
            static_cast<int64_t *>(check.converted)[i] = is_bad ? least : bits;
        return {.where = is_bad ? i : finding::NONE, .detail = i};
    }
};

lops_status check_indices(lops_env *env, const index_check *check, check_result *) {
    if (takes_any_bits(check))
        return each(env, check->count, range_checker{.check = *check});
    judge conclude = {.reader = {}, .check = *check};
    TRY(find_recipient(env,
                       check->is_urgent    ? URGENT
                       : check->is_trusted ? TRUSTED
                                           : USUAL,
                       &conclude.reader));
    return check->kind == LOPS_LENGTHS
               ? check_lengths(env, *check, conclude)
               : inspect(env, check->count, range_checker{.check = *check}, conclude);
}

lops_status refuse_first_fault(lops_env *env, const int32_t *faults, int64_t count,
                               lops_status status, const char *message) {
    return refuse_first(env, count, status, message,
                        [=] __device__(int64_t i) { return faults[i]; });
}
