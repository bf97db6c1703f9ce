/* Any entry, with random types, ranks, sizes, strides, lengths and indices. */
#include "tests/fuzz/arguments.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    start_reading(bytes, count);
    call_with_drawn_arguments(lops_op_at(next_byte() % lops_op_count()));
    return 0;
}
