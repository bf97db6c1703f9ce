/* Turns a fuzzer's bytes into a call: mostly as the declaration asks, and now and then not. */
#ifndef FUZZ_ARGUMENTS_H
#define FUZZ_ARGUMENTS_H

#include "runtime/op.h"

void start_reading(const uint8_t *bytes, size_t count);
/* 0 once the bytes have run out. */
uint8_t next_byte(void);
void call_with_drawn_arguments(const lops_op *op);

#define ONE_OF(list) (list)[next_byte() % LOPS_COUNT(list)]

#endif
