/* Element types, and DLPack's spelling of them. */
#ifndef RUNTIME_DTYPE_H
#define RUNTIME_DTYPE_H

#include <layerops/layerops.h>

enum { N_FLOAT_DTYPES = 4, N_DTYPES = 9, NO_DTYPE = -1 };

static inline int dtype_bytes(int dtype) {
    static const int8_t bytes[N_DTYPES] = {4, 8, 2, 2, 4, 8, 4, 8, 1};
    return bytes[dtype];
}

/* The type in which a kernel sees an integer tensor of that kind. */
static inline lops_dtype integer_dtype(lops_kind kind) {
    return kind == LOPS_INT32S || kind == LOPS_POSITIONS ? LOPS_INT32 : LOPS_INT64;
}

/* A lops_dtype, or NO_DTYPE. */
int dtype_from_dlpack(DLDataType type);
void append_dlpack_dtype(DLDataType type);

#endif
