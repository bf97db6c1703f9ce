#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[1024];

const char *lops_last_error(void) {
    return message;
}

static void append_list(const char *format, va_list list) {
    size_t used = strlen(message);
    vsnprintf(message + used, sizeof message - used, format, list);
}

void append_error(const char *format, ...) {
    va_list list;
    va_start(list, format);
    append_list(format, list);
    va_end(list);
}

void append_dims(const int64_t *dims, int ndim) {
    append_error("[");
    for (int axis = 0; axis < ndim; axis++)
        append_error("%s%" PRId64, axis ? ", " : "", dims[axis]);
    append_error("]");
}

lops_status fail_with_list(lops_status status, const char *subject, const char *format,
                           va_list list) {
    snprintf(message, sizeof message, "%s: ", subject);
    append_list(format, list);
    return status;
}

lops_status fail(lops_status status, const char *subject, const char *format, ...) {
    va_list list;
    va_start(list, format);
    fail_with_list(status, subject, format, list);
    va_end(list);
    return status;
}
