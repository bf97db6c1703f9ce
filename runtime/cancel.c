/* Lets the host stop a long call. Only the caller's thread may ask the host, so it asks now and
 * then as it works, and the other threads read the answer. */
#include "runtime/call.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* Python must take its interpreter's lock to answer, which can mean a wait of 5 ms. */
enum { MILLISECONDS_BETWEEN_ASKS = 100 };

/* A pass over a process's rows may be long, and has no exchange in which to learn that another has
 * failed. The processes' clocks restart at each exchange, so they check in at about the same time.
 */
enum { ASKS_BETWEEN_CHECK_INS = 3 };

void prepare_watch(call *c) {
    c->watch.is_on = false;
    atomic_init(&c->watch.is_cancelled, false);
    c->watch.n_looks = c->watch.next_ask = c->watch.done = 0;
    c->watch.total = 1;
    c->watch.n_asks = 0;
    c->watch.of_group = LOPS_OK;
}

static void ask_host(call *c) {
    if (c->context.progress && !c->watch.is_cancelled &&
        !c->context.progress(c->context.user, c->watch.done, c->watch.total))
        c->watch.is_cancelled = true;
}

static void ask_host_and_group(call *c) {
    ask_host(c);
    if (c->watch.is_cancelled || !c->watch.check_in || ++c->watch.n_asks < ASKS_BETWEEN_CHECK_INS)
        return;
    c->watch.of_group = c->watch.check_in(c);
    if (c->watch.of_group != LOPS_OK) {
        snprintf(c->watch.message, sizeof c->watch.message, "%s",
                 lops_last_error() + strlen(c->op->decl.name) + strlen(": "));
        c->watch.is_cancelled = true;
    }
}

bool is_cancelled(lops_env *env) {
    call *c = (call *)env;
    /* A small call comes here just once, and is spared the clock. */
    if (c->watch.is_on && pthread_equal(pthread_self(), c->watch.caller) &&
        c->watch.n_looks++ > 0) {
        struct timespec clock;
        clock_gettime(CLOCK_MONOTONIC_COARSE, &clock);
        int64_t now = clock.tv_sec * 1000 + clock.tv_nsec / 1000000, due = c->watch.next_ask;
        if (now >= due) {
            c->watch.next_ask = now + MILLISECONDS_BETWEEN_ASKS;
            if (due)
                ask_host_and_group(c);
        }
    }
    return c->watch.is_on && c->watch.is_cancelled;
}

lops_status status_if_cancelled(call *c, lops_status otherwise) {
    if (!c->watch.is_cancelled)
        return otherwise;
    if (c->watch.of_group != LOPS_OK)
        return CALL_FAILS(c, c->watch.of_group, "%s", c->watch.message);
    return CALL_FAILS(c, LOPS_ERROR_CANCELLED, "cancelled at step %" PRId64 " of %" PRId64,
                      c->watch.done, c->watch.total);
}

lops_status report_progress(lops_env *env, int64_t done, int64_t total) {
    call *c = (call *)env;
    c->watch.done = done;
    c->watch.total = total;
    ask_host(c);
    return status_if_cancelled(c, LOPS_OK);
}
