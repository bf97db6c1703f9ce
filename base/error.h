/* The calling thread's error message. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <layerops/layerops.h>
#include <stdarg.h>

#define PRINTF_LIKE(at) __attribute__((cold, format(printf, at, (at) + 1)))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        lops_status status_ = (call);                                                              \
        if (status_ != LOPS_OK)                                                                    \
            return status_;                                                                        \
    } while (0)

/* Starts a message with "subject: " and returns `status`. */
PRINTF_LIKE(3) lops_status fail(lops_status status, const char *subject, const char *format, ...);
lops_status fail_with_list(lops_status status, const char *subject, const char *format,
                           va_list list);

PRINTF_LIKE(1) void append_error(const char *format, ...);
void append_dims(const int64_t *dims, int ndim);

#endif
