/* The backend of each kind of device. */
#ifndef RUNTIME_BACKENDS_H
#define RUNTIME_BACKENDS_H

#include "base/backend.h"

/* cpu_backend.c */
extern const device_backend cpu_backend;

/* modules.c */
/* Loads the CUDA module if need be. NULL, with a message that starts with `subject`, if there is
 * no backend for that kind of device. */
const device_backend *find_backend(DLDeviceType type, const char *subject);
/* NULL until something has loaded the module. */
const device_backend *loaded_cuda_backend(void);

#endif
