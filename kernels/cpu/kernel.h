/* What every CPU kernel includes. The build compiles each once for every instruction set and
 * element type, defining KERNEL_ISA, KERNEL_LIST, KERNEL_DTYPE and one ELEMENT_ macro. */
#ifndef CPU_KERNEL_H
#define CPU_KERNEL_H

#include "base/error.h"
#include "base/lists.h"
#include "base/sizes.h"
#include "kernels/cpu/simd/extended.h"

#include <assert.h>
#include <layerops/plugin.h>

typedef lops_matrices strided_elem; /* what the field of a LOPS_STRIDED tensor points to */

/* Defines NAME_frame for each op: its arguments and sizes, under their declared names. */
#define FRAME(name, ...) LOPS_FRAME(name, struct __VA_ARGS__)
#define SAME_FRAME(name, other, ...)                                                               \
    typedef other name;                                                                            \
    static const char name##_fields[] = #__VA_ARGS__
#include "generated/frames.h"

/* Begins the kernel of an op, whose body gets the `frame`, and the host's services as `env`. */
#define KERNEL(op)                                                                                 \
    static lops_status op##_body(const op##_frame *frame, lops_env *env);                          \
    static lops_status op##_entry(const void *frame, lops_env *env) {                              \
        return op##_body(frame, env);                                                              \
    }                                                                                              \
    static const lops_kernel op##_kernel =                                                         \
        LOPS_KERNEL(#op, kDLCPU, KERNEL_DTYPE, op##_frame, op##_entry);                            \
    LIST_IN(KERNEL_LIST, lops_kernel, op##_kernel);                                                \
    static lops_status op##_body(const op##_frame *frame, lops_env *env)

/* Begins a task over the items [begin, end). It gets its own copy of the `job`, so that the
 * compiler knows that no store changes the pointers and sizes in it. An empty workspace gets an
 * address, since C forbids adding even 0 to NULL. */
#define TASK(name, type)                                                                           \
    typedef type job_of_##name;                                                                    \
    INLINE void name##_body(type job, int64_t begin, int64_t end, void *workspace);                \
    static void name(const void *job, int64_t begin, int64_t end, void *workspace) {               \
        static vec empty;                                                                          \
        assert(0 <= begin && begin <= end && (uintptr_t)workspace % VECTOR_BYTES == 0);            \
        name##_body(*(const type *)job, begin, end, workspace ? workspace : &empty);               \
    }                                                                                              \
    INLINE void name##_body(type job, int64_t begin, int64_t end, void *workspace)

/* A task gets its job through `void *`. These fail to compile unless the job has the task's type.
 */
#define JOB_FOR(task, job) _Generic(job, job_of_##task *: job, const job_of_##task *: job)
#define PARALLEL(env, task, job, ...) (env)->parallel(env, task, JOB_FOR(task, job), __VA_ARGS__)

/* A file is compiled many times, so a function that other files call needs a different symbol in
 * each build. One of these follows its declaration, and adds the instruction set and the type to
 * its name. IN_REALS is for files that CMake builds for float and double alone. */
#define IN_FLOATS(name) BUILD_OF(name, KERNEL_ISA, float)
#define IN_DOUBLES(name) BUILD_OF(name, KERNEL_ISA, double)
#define IN_REALS BY_PRECISION(IN_FLOATS, IN_DOUBLES)
/* The same for a function that is built for each element type. */
#define IN_ELEMS(name) BUILD_OF(name, KERNEL_ISA, KERNEL_DTYPE)
#define BUILD_OF(name, isa, type) BUILD_OF_(name, isa, type)
#define BUILD_OF_(name, isa, type) __asm__(TEXT_OF(__USER_LABEL_PREFIX__) #name "_" #isa "_" #type)
#define TEXT_OF(macro) TEXT_OF_(macro)
#define TEXT_OF_(words) #words

/* A task of this size takes a few microseconds. A smaller one is not worth handing to another
 * thread. */
enum { ELEMENTS_PER_TASK = 1 << 14 };

static inline int64_t rows_per_task(int64_t width) {
    return ELEMENTS_PER_TASK / larger(width, 4) + 1;
}

INLINE int64_t vectors_in(int64_t width) {
    return divide_up(width, LANES);
}

/* Scratch memory that is being cut into pieces. Without a start it only adds up their bytes, so one
 * function gives both a workspace's size and its layout. */
typedef struct {
    void *start;
    int64_t bytes;
} room_plan;

INLINE void *take_room(room_plan *plan, int64_t count, int64_t item_bytes) {
    uintptr_t piece = (uintptr_t)plan->start + plan->bytes;
    plan->bytes += round_up(count * item_bytes, VECTOR_BYTES);
    return (void *)piece;
}

/* How far ahead to prefetch. The hardware's own prefetcher stops at each page and is slow to follow
 * stores, which leaves one core far below the memory's bandwidth. A prefetch never faults, so it
 * may point past a tensor's end. */
enum { PREFETCH_BYTES = 3072 };

INLINE const void *ahead_of(const void *place) {
    return (const void *)((uintptr_t)place + PREFETCH_BYTES);
}

/* load and store, for a tensor that is being walked from start to end. */

INLINE vec stream_in(const elem *from, int64_t n) {
    __builtin_prefetch(ahead_of(from));
    return load(from, n);
}

INLINE void stream_out(elem *to, vec v, int64_t n) {
    __builtin_prefetch(ahead_of(to), 1);
    store(to, v, n);
}

/* Rows are often a few vectors long, and then a call to memcpy costs as much as the copy. */
INLINE void copy_elems(elem *to, const elem *from, int64_t count) {
    for (int64_t at = 0, bytes = count * (int64_t)sizeof(elem); at < bytes; at += VECTOR_BYTES) {
        __builtin_prefetch(ahead_of((char *)to + at), 1);
        write_whole((char *)to + at, read_whole((const char *)from + at, bytes - at), bytes - at);
    }
}

INLINE void zero_elems(elem *to, int64_t count) {
    if (count > 0)
        memset(to, 0, count * sizeof(elem));
}

INLINE void widen_elems(real *to, const elem *from, int64_t count) {
    FOR_LANES (i, n, count)
        store_reals(to + i, load(from + i, n), n);
}

INLINE void round_reals(elem *to, const real *from, int64_t count) {
    FOR_LANES (i, n, count)
        store(to + i, load_reals(from + i, n), n);
}

#endif
