#include "runtime/group.h"

#include "base/sizes.h"

#include <assert.h>
#include <string.h>

enum { MOST_AT_ONCE = 1 << 26 };

static lops_status communicate(process_group *group, bool has_worked) {
    if (has_worked)
        return LOPS_OK;
    group->knows_failure = true; /* there is no way left to tell them */
    return fail(LOPS_ERROR_SYSTEM, group->watch->op, "the processes cannot communicate");
}

static lops_status combine(process_group *group, double *values, int32_t count,
                           lops_reduction reduction) {
    return communicate(group,
                       group->members->all_reduce(group->members->user, values, count, reduction));
}

static uint64_t mixed_in(uint64_t hash, uint64_t bits) {
    hash = (hash ^ bits) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 29;
}

/* A hash of everything but the number of rows. */
void take_fingerprint(process_group *group, const call_arguments *args, const call_shapes *shapes) {
    if (group->members->n_processes == 1)
        return;
    const lops_op *op = args->op;
    uint64_t hash = args->dtype;
    int rows = expr_as_symbol(&op->pool, op->parsed[0].axes[0], shapes->sizes);
    for (const char *letter = op->decl.name; *letter; letter++)
        hash = mixed_in(hash, *letter);
    /* The instruction set's rounding picks the pivots. */
    for (const char *letter = lops_cpu_isa(); letter && *letter; letter++)
        hash = mixed_in(hash, *letter);
    for (int symbol = 0; symbol < op->pool.n_symbols; symbol++)
        hash = mixed_in(hash, symbol == rows ? 0 : shapes->sizes[symbol]);
    for (const operand *input = args->operands; input < args->operands + op->decl.n_inputs; input++)
        hash = mixed_in(hash, input->option.tag == LOPS_TAG_REAL ? input->option.as.integer
                                                                 : !input->tensor);
    group->fingerprint = hash;
}

static lops_status share_failure(process_group *group, int32_t failed_process, lops_status own) {
    double report[1 + MESSAGE_BYTES] = {0};
    if (failed_process == group->members->process) {
        report[0] = own;
        for (int i = 0; i < MESSAGE_BYTES - 1 && lops_last_error()[i]; i++)
            report[1 + i] = (unsigned char)lops_last_error()[i];
    }
    TRY(combine(group, report, LOPS_COUNT(report), LOPS_MAX));
    char theirs[MESSAGE_BYTES];
    for (int i = 0; i < MESSAGE_BYTES; i++)
        theirs[i] = (char)(unsigned char)report[1 + i];
    return own ? own
               : fail((lops_status)report[0], group->watch->op, "process %d failed: %s",
                      failed_process, theirs);
}

enum { FAILED, WORKING, MOST_PRINT, LEAST_PRINT, N_VOTES };

/* Every process gets the largest of each vote. */
static lops_status vote(process_group *group, lops_status own, double votes[N_VOTES]) {
    int32_t n_processes = group->members->n_processes;
    if (!own) /* a process that was interrupted since the last vote must stop the others too */
        own = report_progress(group->watch, group->watch->done, group->watch->total);
    if (group->knows_failure)
        return own;
    votes[FAILED] = own ? n_processes - group->members->process : 0;
    TRY(combine(group, votes, N_VOTES, LOPS_MAX));
    restart_clock(group->watch);
    group->knows_failure = votes[FAILED] > 0;
    return group->knows_failure ? share_failure(group, n_processes - (int32_t)votes[FAILED], own)
                                : LOPS_OK;
}

static lops_status check_in(void *group) {
    return vote(group, LOPS_OK, (double[N_VOTES]){[WORKING] = 1});
}

/* Waits until every process has come this far. */
static lops_status agree(process_group *group, lops_status own, int64_t next_exchange) {
    assert(group->members->n_processes > 1);
    double print = (double)(mixed_in(group->fingerprint, next_exchange) >> 11), votes[N_VOTES];
    do {
        memcpy(votes, (double[N_VOTES]){[MOST_PRINT] = print, [LEAST_PRINT] = -print},
               sizeof votes);
        TRY(vote(group, own, votes));
    } while (votes[WORKING] > 0);
    group->knows_failure = votes[MOST_PRINT] != -votes[LEAST_PRINT];
    if (group->knows_failure)
        return fail(LOPS_ERROR_VALUE, group->watch->op,
                    "the processes differ in the op, its type, its options, a size other than the "
                    "number of rows, or their instruction set (LAYEROPS_ISA sets it)");
    return LOPS_OK;
}

lops_status reduce_in_group(process_group *group, double *values, int64_t count,
                            lops_reduction reduction) {
    TRY(agree(group, LOPS_OK, 1 + count));
    for (; count > 0; count -= MOST_AT_ONCE, values += MOST_AT_ONCE)
        TRY(combine(group, values, (int32_t)smaller(count, MOST_AT_ONCE), reduction));
    return LOPS_OK;
}

lops_status gather_in_group(process_group *group, const void *mine, void *all, int32_t bytes) {
    const lops_collectives *members = group->members;
    TRY(agree(group, LOPS_OK, -1 - bytes));
    return communicate(group, members->all_gather(members->user, mine, all, bytes));
}

lops_status join_group(process_group *group, const lops_op *op, const lops_collectives *members,
                       cancel_watch *watch) {
    static const lops_collectives alone = {.size = sizeof alone, .n_processes = 1};
    *group = (process_group){.members = members ? members : &alone, .watch = watch};
    if (!members)
        return LOPS_OK;
    if (!(op->decl.traits & LOPS_COLLECTIVE))
        return fail(LOPS_ERROR_TYPE, op->decl.name, "it cannot be spread over processes");
    if (members->size != sizeof *members || members->process < 0 ||
        members->process >= members->n_processes || !members->all_reduce || !members->all_gather)
        return fail(LOPS_ERROR_VALUE, op->decl.name, "the context's collectives are malformed");
    watch->check_in = members->n_processes > 1 ? check_in : NULL;
    watch->group = group;
    return LOPS_OK;
}

lops_status finish_with_group(process_group *group, lops_status status) {
    bool is_settled = group->members->n_processes == 1 || group->knows_failure;
    return is_settled ? status : agree(group, status, 0);
}
