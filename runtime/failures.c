/* Writes the error message of a failed check, whichever device found it, and whenever. */
#include "base/index_rules.h"
#include "runtime/backends.h"
#include "runtime/index_checks.h"

#include <inttypes.h>

#define CHECK_FAILS(check, status, format, ...)                                                    \
    fail(status, (check)->op->decl.name, "%s " format, (check)->op->args[(check)->arg].name,       \
         __VA_ARGS__)

static void append_element(const index_check *check, const check_result *found) {
    int64_t index[LOPS_MAX_RANK], left = found->position;
    for (int axis = check->ndim - 1; axis >= 0; axis--) {
        index[axis] = left % check->dims[axis];
        left /= check->dims[axis];
    }
    append_error(", but %s", check->op->args[check->arg].name);
    append_dims(index, check->ndim);
    if (check->dtype == LOPS_UINT64)
        append_error(" is %" PRIu64, (uint64_t)found->value);
    else
        append_error(" is %" PRId64, found->value);
}

/* A length that is too short is reported before a wrong total, and one too long after it. */
static lops_status report_lengths(const index_check *check, const check_result *found) {
    bool is_huge = check->dtype == LOPS_UINT64 && found->value < 0;
    if (found->position >= 0 && found->value < check->least && !is_huge) {
        CHECK_FAILS(check, LOPS_ERROR_VALUE, "must be at least %" PRId64, check->least);
        if (expr_symbols(&check->op->pool, check->op->parsed[check->arg].least))
            append_error(" (%s)", check->op->args[check->arg].least);
    } else if (check->total.size >= 0 && found->total != check->total.size) {
        lops_status status = found->total > check->total.size ? LOPS_ERROR_INDEX : LOPS_ERROR_VALUE;
        CHECK_FAILS(check, status, "add up to %s%" PRId64 ", but ",
                    found->total == INT64_MAX ? "at least " : "", found->total);
        append_origin(check->total);
        return status;
    } else {
        CHECK_FAILS(check, LOPS_ERROR_VALUE, "must be at most %" PRId64, check->most);
    }
    append_element(check, found);
    return LOPS_ERROR_VALUE;
}

lops_status report_check(const index_check *check, const check_result *found) {
    if (!is_failure(check, found))
        return LOPS_OK;
    if (check->kind == LOPS_LENGTHS)
        return report_lengths(check, found);
    if (check->kind != LOPS_POSITIONS)
        CHECK_FAILS(check, LOPS_ERROR_INDEX, "must be from %" PRId64 " to %" PRId64, check->least,
                    check->most);
    else if (found->length > 0)
        CHECK_FAILS(check, LOPS_ERROR_INDEX,
                    "must be from 0 to %" PRId64 " in a sequence of %" PRId64, found->length - 1,
                    found->length);
    else
        CHECK_FAILS(check, LOPS_ERROR_INDEX, "must be %d in an empty sequence", -1);
    append_element(check, found);
    return LOPS_ERROR_INDEX;
}

static lops_status report_failure(const gpu_failure *failure) {
    if (!failure->has_happened)
        return LOPS_OK;
    return failure->refusal.message
               ? fail(failure->refusal.status, failure->refusal.op, failure->refusal.message,
                      failure->refusal.where, failure->refusal.detail)
               : report_check(&failure->check, &failure->found);
}

lops_status report_overdue(call_services *services) {
    if (services->backend == &cpu_backend || services->notes.is_captured ||
        services->context->defer_checks)
        return LOPS_OK;
    gpu_failure first;
    services->backend->take_overdue(&services->env, &first);
    lops_status status = report_failure(&first);
    if (status != LOPS_OK)
        append_error(" (in earlier work on this GPU, such as the replay of a graph)");
    return status;
}

lops_status await_checks(call_services *services, int64_t *total_of_lengths) {
    gpu_failure first;
    TRY(services->backend->wait(&services->env, &first, total_of_lengths));
    TRY(report_overdue(services)); /* it came first, and may be the cause of this call's */
    return report_failure(&first);
}

lops_status lops_collect_deferred(void) {
    const device_backend *backend = loaded_cuda_backend();
    if (!backend)
        return LOPS_OK;
    gpu_failure first;
    device_visit visit = visit_to((DLDevice){.device_type = kDLCUDA}, __func__);
    TRY(backend->collect(&visit.env, &first));
    return report_failure(&first);
}
