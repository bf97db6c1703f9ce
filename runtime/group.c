/* Keeps the processes of a collective call in step. If one returned an error while the others
 * waited in an exchange, they would wait for ever. So before each exchange, and at the end of
 * the call, all processes tell each other whether they have failed, and then all go on or all
 * stop. */
#include "base/sizes.h"
#include "runtime/call.h"

#include <string.h>

enum { MOST_AT_ONCE = 1 << 26 };

static lops_status communicate(call *c, bool has_worked) {
    if (has_worked)
        return LOPS_OK;
    c->group_knows_failure = true; /* there is no way left to tell them */
    return CALL_FAILS(c, LOPS_ERROR_SYSTEM, "the processes cannot communicate");
}

static lops_status take_maxima(call *c, double *values, int32_t count) {
    return communicate(c, c->env.group->all_reduce(c->env.group->user, values, count, LOPS_MAX));
}

static uint64_t mixed_in(uint64_t hash, uint64_t bits) {
    hash = (hash ^ bits) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 29;
}

/* A hash of all that must be equal in every process, which is everything but the number of rows. */
static double fingerprint(const call *c, int64_t next_exchange) {
    const lops_op *op = c->op;
    uint64_t hash = mixed_in(c->dtype, next_exchange);
    int rows = expr_as_symbol(&op->pool, op->parsed[0].axes[0], c->sizes);
    for (const char *letter = op->decl.name; *letter; letter++)
        hash = mixed_in(hash, *letter);
    for (const char *letter = lops_cpu_isa(); letter && *letter;
         letter++) /* whose rounding picks pivots */
        hash = mixed_in(hash, *letter);
    for (int symbol = 0; symbol < op->pool.n_symbols; symbol++)
        hash = mixed_in(hash, symbol == rows ? 0 : c->sizes[symbol]);
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        hash = mixed_in(hash, op->args[arg].kind == LOPS_REAL ? c->fields[arg].integer
                                                              : !c->operands[arg].tensor);
    return (double)(hash >> 11);
}

static lops_status share_failure(call *c, int32_t failed_process, lops_status own) {
    double report[1 + MESSAGE_BYTES] = {0};
    if (failed_process == c->env.group->process) {
        report[0] = own;
        for (int i = 0; i < MESSAGE_BYTES - 1 && lops_last_error()[i]; i++)
            report[1 + i] = (unsigned char)lops_last_error()[i];
    }
    TRY(take_maxima(c, report, LOPS_COUNT(report)));
    char theirs[MESSAGE_BYTES];
    for (int i = 0; i < MESSAGE_BYTES; i++)
        theirs[i] = (char)(unsigned char)report[1 + i];
    return own ? own
               : CALL_FAILS(c, (lops_status)report[0], "process %d failed: %s", failed_process,
                            theirs);
}

enum { FAILED, WORKING, MOST_PRINT, LEAST_PRINT, N_VOTES };

/* Every process gets the largest of each vote. */
static lops_status vote(call *c, lops_status own, double votes[N_VOTES]) {
    const lops_collectives *group = c->env.group;
    if (!own) /* a process that was interrupted since the last vote must stop the others too */
        own = report_progress(&c->env, c->watch.done, c->watch.total);
    if (c->group_knows_failure)
        return own;
    votes[FAILED] = own ? group->n_processes - group->process : 0;
    TRY(take_maxima(c, votes, N_VOTES));
    c->watch.next_ask = c->watch.n_asks = 0;
    c->group_knows_failure = votes[FAILED] > 0;
    return votes[FAILED] > 0 ? share_failure(c, group->n_processes - (int32_t)votes[FAILED], own)
                             : LOPS_OK;
}

static lops_status check_in(call *c) {
    return vote(c, LOPS_OK, (double[N_VOTES]){[WORKING] = 1});
}

/* Waits until every process has come this far. */
static lops_status agree(call *c, lops_status own, int64_t next_exchange) {
    double print = own ? 0 : fingerprint(c, next_exchange), votes[N_VOTES];
    do {
        memcpy(votes, (double[N_VOTES]){[MOST_PRINT] = print, [LEAST_PRINT] = -print},
               sizeof votes);
        TRY(vote(c, own, votes));
    } while (votes[WORKING] > 0);
    c->group_knows_failure = votes[MOST_PRINT] != -votes[LEAST_PRINT];
    if (c->group_knows_failure)
        return CALL_FAILS(
            c, LOPS_ERROR_VALUE,
            "the processes differ in the op, its type, its options, a size other than the number "
            "of rows, or their instruction set (LAYEROPS_ISA sets it)");
    return LOPS_OK;
}

static lops_status all_reduce(lops_env *env, double *values, int64_t count,
                              lops_reduction reduction) {
    if (env->group->n_processes == 1)
        return LOPS_OK;
    TRY(agree((call *)env, LOPS_OK, 1 + count));
    for (; count > 0; count -= MOST_AT_ONCE, values += MOST_AT_ONCE)
        TRY(communicate((call *)env,
                        env->group->all_reduce(env->group->user, values,
                                               (int32_t)smaller(count, MOST_AT_ONCE), reduction)));
    return LOPS_OK;
}

static lops_status all_gather(lops_env *env, const void *mine, void *all, int32_t bytes) {
    if (env->group->n_processes == 1) {
        memcpy(all, mine, bytes);
        return LOPS_OK;
    }
    TRY(agree((call *)env, LOPS_OK, -1 - bytes));
    return communicate((call *)env, env->group->all_gather(env->group->user, mine, all, bytes));
}

lops_status join_group(call *c) {
    static const lops_collectives alone = {sizeof alone, 0, 1};
    const lops_collectives *group = c->context.collectives;
    c->group_knows_failure = false;
    c->env.group = group ? group : &alone;
    c->env.all_reduce = all_reduce;
    c->env.all_gather = all_gather;
    c->watch.check_in = group && group->n_processes > 1 ? check_in : NULL;
    if (group && !(c->op->decl.traits & LOPS_COLLECTIVE))
        return CALL_FAILS(c, LOPS_ERROR_TYPE, "it cannot be spread over processes");
    if (group && (group->size != sizeof *group || group->process < 0 ||
                  group->process >= group->n_processes || !group->all_reduce || !group->all_gather))
        return CALL_FAILS(c, LOPS_ERROR_VALUE, "the context's collectives are malformed");
    return LOPS_OK;
}

lops_status finish_with_group(call *c, lops_status status) {
    return c->group_knows_failure || c->env.group->n_processes == 1 ? status : agree(c, status, 0);
}
