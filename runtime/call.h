/* One call on its way from the caller's values to a kernel's frame. */
#ifndef RUNTIME_CALL_H
#define RUNTIME_CALL_H

#include "base/error.h"
#include "base/sizes.h"
#include "runtime/backends.h"
#include "runtime/op.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MAX_SCRATCH_BLOCKS = 96, LOCAL_SCRATCH_BYTES = 4096, MESSAGE_BYTES = 256 };

/* More than any memory holds, and few enough that sums and byte counts stay within 64 bits. */
#define MAX_ITEMS ((int64_t)1 << 56)

typedef union {
    void *pointer;
    int64_t integer;
    double real;
} frame_field;

typedef struct {
    const DLTensor *tensor; /* NULL if absent */
    int dtype;
    int64_t count;
    int batch_rank;    /* how many of its axes are `...` */
    unsigned left_out; /* a bit for each optional axis that it lacks */
    int64_t staged_bytes;
    bool is_staged;
    bool is_on_host;  /* integers on the CPU, wherever the call is */
    bool is_new;      /* a result that the host made for this call */
    bool is_in_place; /* a result that is the input which it may replace */
} operand;

typedef struct call {
    lops_env env; /* first, so that a kernel's env leads back here */
    device_notes notes;
    const lops_op *op;
    lops_context context;
    const device_backend *backend; /* set while the device is entered */
    int placed_by;                 /* the argument that fixed the device, or -1 */
    const int64_t *host_offsets;   /* of lengths that were checked on the CPU for a GPU */
    int dtype;
    bool group_knows_failure;
    struct {
        bool is_on; /* while the kernel of a cancellable op runs for a host that may cancel */
        atomic_bool is_cancelled;
        pthread_t caller;
        int64_t n_looks, next_ask, done, total;
        /* In a group: tells the others that this process is still working, and hears from them. */
        lops_status (*check_in)(struct call *c);
        int n_asks; /* since the latest exchange */
        lops_status of_group;
        char message[MESSAGE_BYTES]; /* of that failure */
    } watch;

    operand operands[LOPS_MAX_ARGS];
    frame_field fields[LOPS_MAX_ARGS]; /* what the kernel sees of each argument */

    int64_t sizes[MAX_SYMBOLS];
    symbol_set known, absent_axes;
    struct {
        int16_t arg, axis; /* the axis is -1 for an option */
    } origins[MAX_SYMBOLS];
    int64_t batch_dims[LOPS_MAX_RANK]; /* of all the inputs, broadcast together */
    int batch_rank;
    uint8_t folded_into[LOPS_MAX_RANK]; /* for each of them, a size's symbol or BATCH_SYMBOL */

    int n_blocks, n_host_blocks;
    size_t local_used;
    void *blocks[MAX_SCRATCH_BLOCKS], *host_blocks[2 * LOPS_MAX_ARGS];
    _Alignas(CACHE_LINE) char local[LOCAL_SCRATCH_BYTES]; /* spares small calls a malloc */
} call;

#define CALL_FAILS(c, status, ...) fail(status, (c)->op->decl.name, __VA_ARGS__)

/* The steps of a call. Each file below uses only those above it, and call.c runs them all. */

/* cancel.c */
void prepare_watch(call *c);
lops_status status_if_cancelled(call *c, lops_status otherwise);
/* These two are the env's. */
bool is_cancelled(lops_env *env);
lops_status report_progress(lops_env *env, int64_t done, int64_t total);

/* group.c: the processes of a collective call */
/* Fills in the env's group and its functions. */
lops_status join_group(call *c);
/* Returns the status, or the failure of another process. */
lops_status finish_with_group(call *c, lops_status status);

/* env.c: the services that a kernel gets */
lops_status begin_call(call *c, const lops_op *op, const lops_context *context);
lops_status enter_device(call *c);
/* Memory on the CPU for a call on a GPU, at most twice for each argument. */
void *host_scratch(call *c, int64_t count, size_t item_size);
void release_scratch(call *c, int n_kept);
void end_call(call *c);
PRINTF_LIKE(3) lops_status kernel_fails(lops_env *env, lops_status status, const char *format, ...);

/* values.c: kinds, element types and devices */
/* False if a size is negative or there would be more than MAX_ITEMS. */
bool count_items(const int64_t *dims, int ndim, int64_t *count);
void set_size(call *c, int symbol, int64_t size, int arg, int axis);
lops_status read_inputs(call *c, const lops_value *inputs, int32_t n_inputs);
lops_status read_tensor(call *c, int arg, const DLTensor *tensor);

/* batches.c: the `...` axes */
lops_status match_batches(call *c);
/* Puts a result's batch axes into `dims`, and returns their number. */
int batch_of_result(const call *c, int arg, int64_t *dims);
bool is_rearranged(const call *c, int arg);
/* The tensor in the order in which the kernel takes it, described in the arrays given. */
DLTensor rearranged(const call *c, int arg, int64_t *dims, int64_t *strides);
/* Makes the sizes those that the kernel sees. */
void fold_batch(call *c);
void fail_on_shape(const call *c, int arg);

/* shapes.c */
lops_status learn_input_sizes(call *c);
lops_status check_input_sizes(call *c);
lops_status result_shape(call *c, int arg, lops_shape *shape);
/* Has the host make the tensor if it is NULL. */
lops_status match_result(call *c, int arg, const DLTensor *tensor);
/* Leaves a bound that the declaration does not give as it is. */
lops_status evaluate_bounds(call *c, int arg, int64_t *least, int64_t *most);
size_origin origin_of(const call *c, int symbol);
void append_origin(size_origin origin);

/* layout.c: strides and alignment */
lops_status view_of(const call *c, int arg, strided_view *view);
bool is_contiguous(const strided_view *view, int alignment);
bool same_view(const strided_view *a, const strided_view *b);
/* Points the argument's field at its elements if they are contiguous and aligned, and otherwise
 * at scratch memory, into which an input is copied. */
lops_status stage(call *c, int arg);
lops_status unstage_result(call *c, int arg);
/* The same for one item of the batch that starts at `whole`. */
lops_status stage_item(call *c, int arg, void *whole, int64_t item);
lops_status unstage_item(call *c, int arg, void *whole, int64_t item);

/* overlap.c */
lops_status check_overlaps(call *c);

/* failures.c: LOPS_OK, or the error with its message */
lops_status report_check(const index_check *check, const check_result *found);
/* That of an earlier call on this GPU, for which nobody waited. */
lops_status report_overdue(call *c);
/* Waits for the GPU, and reports the first of the call's checks that failed. */
lops_status await_checks(call *c, int64_t *total_of_lengths);

/* index_checks.c */
lops_status prepare_indices(call *c, int arg);
/* Learns the number of rows from the sum of the lengths. */
lops_status add_up_lengths(call *c);

#endif
