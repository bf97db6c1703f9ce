// What every CUDA kernel includes.
#ifndef CUDA_KERNEL_CUH
#define CUDA_KERNEL_CUH

#include "base/lists.h"
#include "kernels/cuda/simt/extended.cuh"
#include "kernels/cuda/simt/launch.cuh"

// Defines NAME_frame for each op: its arguments and sizes, under their declared names.
#define FRAME(name, ...)                                                                           \
    template <class elem, class real = real_of<elem>, class strided_elem = elem>                   \
    struct name __VA_ARGS__;                                                                       \
    constexpr char name##_fields[] = #__VA_ARGS__
#define SAME_FRAME(name, other, ...)                                                               \
    template <class elem> using name = other<elem>;                                                \
    constexpr char name##_fields[] = #__VA_ARGS__
#include "generated/frames.h"

template <class T>
constexpr lops_dtype DTYPE_OF = std::is_same_v<T, float>    ? LOPS_FLOAT32
                                : std::is_same_v<T, double> ? LOPS_FLOAT64
                                : std::is_same_v<T, __half> ? LOPS_FLOAT16
                                                            : LOPS_BFLOAT16;

#define LIST_KERNEL(op, T, dtype)                                                                  \
    static const lops_kernel op##_##dtype = {                                                      \
        sizeof(lops_kernel),   #op,          kDLCUDA, LOPS_##dtype, op##_frame_fields,             \
        sizeof(op##_frame<T>), op##_entry<T>};                                                     \
    LIST_IN(lops_cuda_kernels, lops_kernel, op##_##dtype)

#define LIST_WIDE(op)                                                                              \
    LIST_KERNEL(op, float, FLOAT32);                                                               \
    LIST_KERNEL(op, double, FLOAT64)
#define LIST_ALL(op)                                                                               \
    LIST_WIDE(op);                                                                                 \
    LIST_KERNEL(op, __half, FLOAT16);                                                              \
    LIST_KERNEL(op, __nv_bfloat16, BFLOAT16)

#define DEFINE_KERNEL(op, list, ...)                                                               \
    template <class T, int N, class R = real_of<T>>                                                \
    static lops_status op(op##_frame<T> frame, lops_env *env);                                     \
    template <class T> static lops_status op##_entry(const void *fields, lops_env *env) {          \
        const op##_frame<T> &frame = *static_cast<const op##_frame<T> *>(fields);                  \
        return __VA_ARGS__;                                                                        \
    }                                                                                              \
    list(op);                                                                                      \
    template <class T, int N, class R> static lops_status op(op##_frame<T> frame, lops_env *env)

// These begin the kernel of an op. Its body gets the `frame`, the storage and arithmetic types
// as T and R, and the elements in a pack as N. Every tensor starts on 16 bytes, so a row does too
// if a full pack divides `width`; otherwise packs are single elements.
#define FLAT_KERNEL(op) DEFINE_KERNEL(op, LIST_ALL, op<T, FULL_PACK<T>>(frame, env))
#define WIDE_KERNEL(op) DEFINE_KERNEL(op, LIST_WIDE, op<T, 1>(frame, env)) // no 16-bit types
#define KERNEL(op, width) KERNEL_FOR(LIST_ALL, op, width)
#define KERNEL_FOR(types, op, width)                                                               \
    DEFINE_KERNEL(op, types,                                                                       \
                  (width) % FULL_PACK<T> ? op<T, 1>(frame, env) : op<T, FULL_PACK<T>>(frame, env))

#endif
