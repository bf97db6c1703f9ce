/* What the emulator has seen since the process began. Tests take differences. */
#ifndef EMULATOR_COUNTS_H
#define EMULATOR_COUNTS_H

#include <stdint.h>

typedef struct {
    int64_t launches; /* of kernels, memsets, copies on the device, and the libraries' routines */
    int64_t uploads;  /* from the host, without a wait */
    int64_t waits;    /* for a stream or a device, with whatever copies came just before */
    int64_t pool_allocations;
    int64_t products, tensor_core_products;
    int64_t upper_factorizations, batched_factorizations;
    int64_t devices_with_context; /* a bit for each */
    int64_t most_blocks;          /* in one of our kernels; a test may reset it */
} emulator_counts;

#ifdef __cplusplus
extern "C" {
#endif
__attribute__((visibility("default"))) extern emulator_counts emulator_seen;
#ifdef __cplusplus
}
#endif

#endif
