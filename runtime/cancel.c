#include "runtime/cancel.h"

#include "base/error.h"
#include "base/system.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Python must take its interpreter's lock to answer, which can mean a wait of 5 ms. */
enum { MILLISECONDS_BETWEEN_ASKS = 100 };

/* A pass over a process's rows may be long, and has no exchange in which to learn that another has
 * failed. */
enum { ASKS_BETWEEN_CHECK_INS = 3 };

/* Field by field, since a tiny op would notice the clearing of the message. */
void prepare_watch(cancel_watch *watch, const char *op, const lops_context *context) {
    watch->op = op;
    watch->context = context;
    watch->check_in = NULL;
    watch->is_on = false;
    atomic_init(&watch->is_cancelled, false);
    watch->n_looks = watch->done = 0;
    watch->total = 1;
    watch->of_group = LOPS_OK;
    restart_clock(watch);
}

void turn_on_watch(cancel_watch *watch) {
    watch->is_on = watch->context->progress || watch->check_in;
    if (watch->is_on)
        watch->caller = pthread_self();
}

void restart_clock(cancel_watch *watch) {
    watch->next_ask = watch->n_asks = 0;
}

static void ask_host(cancel_watch *watch) {
    assert(!watch->is_on || pthread_equal(pthread_self(), watch->caller));
    const lops_context *context = watch->context;
    if (context->progress && !watch->is_cancelled &&
        !context->progress(context->user, watch->done, watch->total))
        watch->is_cancelled = true;
}

static void ask_host_and_group(cancel_watch *watch) {
    ask_host(watch);
    if (watch->is_cancelled || !watch->check_in || ++watch->n_asks < ASKS_BETWEEN_CHECK_INS)
        return;
    watch->of_group = watch->check_in(watch->group);
    if (watch->of_group != LOPS_OK) {
        snprintf(watch->message, sizeof watch->message, "%s",
                 lops_last_error() + strlen(watch->op) + strlen(": "));
        watch->is_cancelled = true;
    }
}

bool poll_watch(cancel_watch *watch) {
    if (!watch->is_on)
        return false;
    /* A small call comes here just once, and is spared the clock. */
    if (pthread_equal(pthread_self(), watch->caller) && watch->n_looks++ > 0) {
        int64_t now = coarse_milliseconds(), due = watch->next_ask;
        if (now >= due) {
            watch->next_ask = now + MILLISECONDS_BETWEEN_ASKS;
            if (due)
                ask_host_and_group(watch);
        }
    }
    return watch->is_cancelled;
}

lops_status status_if_cancelled(const cancel_watch *watch, lops_status otherwise) {
    if (!watch->is_cancelled)
        return otherwise;
    if (watch->of_group != LOPS_OK)
        return fail(watch->of_group, watch->op, "%s", watch->message);
    return fail(LOPS_ERROR_CANCELLED, watch->op, "cancelled at step %" PRId64 " of %" PRId64,
                watch->done, watch->total);
}

lops_status report_progress(cancel_watch *watch, int64_t done, int64_t total) {
    watch->done = done;
    watch->total = total;
    ask_host(watch);
    return status_if_cancelled(watch, LOPS_OK);
}
