#include "runtime/dtype.h"

#include "base/error.h"

enum { DLPACK_BOOL = 6 }; /* kDLBool, which headers before DLPack 0.8 lack */

static const struct {
    const char *name;
    uint8_t code;
} dtypes[N_DTYPES] = {
    [LOPS_FLOAT32] = {.name = "float32", .code = kDLFloat},
    [LOPS_FLOAT64] = {.name = "float64", .code = kDLFloat},
    [LOPS_FLOAT16] = {.name = "float16", .code = kDLFloat},
    [LOPS_BFLOAT16] = {.name = "bfloat16", .code = kDLBfloat},
    [LOPS_INT32] = {.name = "int32", .code = kDLInt},
    [LOPS_INT64] = {.name = "int64", .code = kDLInt},
    [LOPS_UINT32] = {.name = "uint32", .code = kDLUInt},
    [LOPS_UINT64] = {.name = "uint64", .code = kDLUInt},
    [LOPS_BOOL] = {.name = "bool", .code = DLPACK_BOOL},
};

const char *lops_dtype_name(lops_dtype dtype) {
    return (unsigned)dtype < N_DTYPES ? dtypes[dtype].name : NULL;
}

DLDataType lops_dlpack_dtype(lops_dtype dtype) {
    if ((unsigned)dtype >= N_DTYPES)
        return (DLDataType){.code = kDLOpaqueHandle};
    return (DLDataType){
        .code = dtypes[dtype].code, .bits = (uint8_t)(8 * dtype_bytes(dtype)), .lanes = 1};
}

int dtype_from_dlpack(DLDataType type) {
    for (int dtype = 0; dtype < N_DTYPES && type.lanes == 1; dtype++)
        if (type.code == dtypes[dtype].code && type.bits == 8 * dtype_bytes(dtype))
            return dtype;
    return NO_DTYPE;
}

void append_dlpack_dtype(DLDataType type) {
    static const char *const families[] = {"int",    "uint",    "float", "opaque",
                                           "bfloat", "complex", "bool"};
    if (type.code < sizeof families / sizeof *families)
        append_error("%s%d", families[type.code], type.bits);
    else
        append_error("DLPack type %d of %d bits", type.code, type.bits);
    if (type.lanes != 1)
        append_error("x%d", type.lanes);
}
