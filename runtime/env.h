/* What lies behind a kernel's lops_env: the device, scratch memory, threads, cancelling and the
 * other processes. */
#ifndef RUNTIME_ENV_H
#define RUNTIME_ENV_H

#include "runtime/group.h"
#include "runtime/scratch.h"

typedef struct {
    lops_env env; /* first, so that a kernel's env leads back here */
    device_notes notes;
    const lops_context *context;
    const device_backend *backend; /* NULL until the device is entered */
    process_group group;
    cancel_watch watch;
    scratch_memory scratch; /* started when the device is entered */
} call_services;

/* If it succeeds, close_services must follow. */
lops_status open_services(call_services *services, const lops_op *op, const lops_context *context);
/* Does nothing the second time. */
lops_status enter_device(call_services *services, DLDevice device);
void close_services(call_services *services);

/* For using a backend outside any call. `subject` starts its messages. */
device_visit visit_to(DLDevice device, const char *subject);

#endif
