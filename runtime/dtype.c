#include "runtime/dtype.h"

#include "base/error.h"

enum { DLPACK_BOOL = 6 }; /* kDLBool, which headers before DLPack 0.8 lack */

static const struct {
    const char *name;
    uint8_t code;
} dtypes[N_DTYPES] = {
    [LOPS_FLOAT32] = {"float32", kDLFloat}, [LOPS_FLOAT64] = {"float64", kDLFloat},
    [LOPS_FLOAT16] = {"float16", kDLFloat}, [LOPS_BFLOAT16] = {"bfloat16", kDLBfloat},
    [LOPS_INT32] = {"int32", kDLInt},       [LOPS_INT64] = {"int64", kDLInt},
    [LOPS_UINT32] = {"uint32", kDLUInt},    [LOPS_UINT64] = {"uint64", kDLUInt},
    [LOPS_BOOL] = {"bool", DLPACK_BOOL},
};

const char *lops_dtype_name(lops_dtype dtype) {
    return (unsigned)dtype < N_DTYPES ? dtypes[dtype].name : NULL;
}

DLDataType lops_dlpack_dtype(lops_dtype dtype) {
    if ((unsigned)dtype >= N_DTYPES)
        return (DLDataType){kDLOpaqueHandle, 0, 0};
    return (DLDataType){dtypes[dtype].code, (uint8_t)(8 * dtype_bytes(dtype)), 1};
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
