#include "tests/fuzz/arguments.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SPAN = 1 << 12, MOST_SCRATCH = 1 << 20 };

static const uint8_t *unread, *end_of_bytes;

void start_reading(const uint8_t *bytes, size_t count) {
    unread = bytes;
    end_of_bytes = bytes + count;
}

uint8_t next_byte(void) {
    return unread < end_of_bytes ? *unread++ : 0;
}

static bool now_and_then(void) {
    return next_byte() >= 248;
}

static int64_t draw_integer(void) {
    static const int64_t extremes[] = {
        -1,        -2,        63,        65,        300,           INT32_MAX, 1LL << 31, 1LL << 32,
        1LL << 40, 1LL << 55, 1LL << 62, INT64_MAX, INT64_MIN + 1, 0,         0};
    uint8_t byte = next_byte();
    return byte < 128 ? (byte + 2) % 4 : byte < 208 ? byte % 20 : ONE_OF(extremes);
}

typedef struct {
    DLTensor dl;
    int64_t dims[LOPS_MAX_RANK + 8], strides[LOPS_MAX_RANK + 8];
} drawn_tensor;

static void draw_shape(drawn_tensor *t, const lops_op *op, int arg, const int64_t *sizes,
                       int batch_rank) {
    const parsed_arg *parsed = &op->parsed[arg];
    for (int axis = 0; parsed->batched && axis < batch_rank; axis++)
        t->dims[t->dl.ndim++] = axis ? 1 : sizes[BATCH_SYMBOL];
    for (int axis = 0; axis < parsed->n_axes; axis++)
        if (!(parsed->optional_axes >> axis & 1 && now_and_then()))
            expr_evaluate(&op->pool, parsed->axes[axis], sizes, &t->dims[t->dl.ndim++]);
    if (now_and_then())
        t->dims[next_byte() % 4] = draw_integer();
    if (now_and_then())
        t->dl.ndim = next_byte() % 6 - 1;
}

/* Exactly the bytes that the view reaches, which are few: an axis that is too long is expanded. */
static int64_t give_memory(drawn_tensor *t) {
    int64_t span = 1, first = 0, item = t->dl.dtype.bits / 8;
    bool is_empty = false;
    for (int axis = t->dl.ndim - 1; axis >= 0; axis--) {
        static const int64_t factors[] = {-1, 0, 2, -2};
        int64_t dim = t->dims[axis], factor = now_and_then() ? ONE_OF(factors) : 1;
        is_empty |= dim <= 0;
        t->strides[axis] = dim > 0 && dim <= MOST_SPAN / span ? factor * span : 0;
        first -= t->strides[axis] < 0 ? t->strides[axis] * (dim - 1) : 0;
        span += t->strides[axis] ? llabs(t->strides[axis]) * (dim - 1) : 0;
    }
    int64_t misalignment = now_and_then();
    t->dl.data = is_empty ? NULL : calloc(span * item + misalignment, 1);
    t->dl.byte_offset = first * item + misalignment;
    return is_empty ? 0 : span;
}

static void fill_tensor(drawn_tensor *t, int64_t count, int64_t total) {
    int64_t item = t->dl.dtype.bits / 8;
    char *items = (char *)t->dl.data + t->dl.byte_offset % item;
    uint64_t noise = next_byte();
    for (int64_t i = 0; i < count; i++) {
        noise = noise * 0x9E3779B97F4A7C15u + 1;
        int64_t value = t->dl.dtype.code > kDLUInt     ? (int64_t)(noise ^ noise >> 32)
                        : i == count - 1 && total >= 0 ? total
                        : i < 8                        ? draw_integer()
                                                       : 0;
        total = total >= value && value >= 0 ? total - value : -1;
        memcpy(items + i * item, &value, item);
    }
}

static void draw_tensor(drawn_tensor *t, const lops_op *op, int arg, const int64_t *sizes,
                        int batch_rank, lops_dtype floats) {
    lops_kind kind = op->args[arg].kind;
    lops_dtype integers = arg < op->decl.n_inputs ? LOPS_INT32 + next_byte() % 4
                          : kind == LOPS_INT32S   ? LOPS_INT32
                                                  : LOPS_INT64;
    lops_dtype dtype = now_and_then()        ? next_byte() % N_DTYPES
                       : kind == LOPS_FLOATS ? floats
                                             : integers;
    t->dl = (DLTensor){.device.device_type = kDLCPU,
                       .dtype = lops_dlpack_dtype(dtype),
                       .shape = t->dims,
                       .strides = t->strides};
    draw_shape(t, op, arg, sizes, batch_rank);
    int64_t count = give_memory(t);
    if (count)
        fill_tensor(t, count, kind == LOPS_LENGTHS ? sizes[op->parsed[arg].symbol] : -1);
}

static lops_value draw_option(const lops_op *op, int arg, int64_t *sizes) {
    static const double reals[] = {0.5, 0, 1, -1, 1e-300, 1e300, INFINITY, NAN};
    static const char *const words[] = {"cosine", "euclidean", "linear", "polynomial",
                                        "rbf",    "laplacian", "a",      ""};
    lops_kind kind = op->args[arg].kind;
    if (kind == LOPS_REAL || kind == LOPS_CHOICE)
        return kind == LOPS_REAL ? lops_real(ONE_OF(reals)) : lops_word(ONE_OF(words));
    if (kind == LOPS_FLAG)
        sizes[op->parsed[arg].symbol] &= 1;
    return lops_integer(sizes[op->parsed[arg].symbol]);
}

static void *allocate_little(void *user, size_t bytes) {
    return bytes <= MOST_SCRATCH ? aligned_alloc(64, bytes) : NULL;
}

static void release(void *user, void *memory) {
    free(memory);
}

void call_with_drawn_arguments(const lops_op *op) {
    static drawn_tensor tensors[LOPS_MAX_ARGS];
    lops_value inputs[LOPS_MAX_ARGS];
    const DLTensor *results[LOPS_MAX_ARGS] = {0};
    int64_t sizes[MAX_SYMBOLS];
    int n_inputs = op->decl.n_inputs,
        batch_rank = now_and_then() ? next_byte() % (LOPS_MAX_RANK + 1) : 1;
    lops_dtype floats = next_byte() % N_FLOAT_DTYPES;
    memset(tensors, 0, op->n_args * sizeof *tensors);
    for (int symbol = 0; symbol < op->pool.n_symbols; symbol++)
        sizes[symbol] = draw_integer();
    for (int arg = 0; arg < n_inputs; arg++)
        inputs[arg] = lops_is_tensor(op->args[arg].kind) ? lops_tensor(&tensors[arg].dl)
                                                         : draw_option(op, arg, sizes);
    for (int arg = 0; arg < op->n_args; arg++) {
        if (lops_is_tensor(op->args[arg].kind))
            draw_tensor(&tensors[arg], op, arg, sizes, batch_rank, floats);
        if (arg < n_inputs && now_and_then())
            inputs[arg] = next_byte() % 2 ? lops_tensor(NULL) : inputs[next_byte() % n_inputs];
        if (arg >= n_inputs && (op->parsed[arg].only_if < 0 || sizes[op->parsed[arg].only_if]))
            results[arg - n_inputs] =
                now_and_then() ? &tensors[next_byte() % (arg + 1)].dl : &tensors[arg].dl;
    }
    lops_context context = {
        .size = sizeof context, .n_threads = 1, .allocate = allocate_little, .release = release};
    lops_shape shapes[LOPS_MAX_ARGS];
    lops_status of_shapes =
        lops_result_shapes(op, inputs, n_inputs, shapes, op->decl.n_results, &context);
    lops_status of_call = lops_call(op, inputs, n_inputs, results, op->decl.n_results, &context);
    if ((of_shapes != LOPS_OK && of_call == LOPS_OK) ||
        (of_call != LOPS_OK && !strstr(lops_last_error(), op->decl.name)))
        abort();
    for (int arg = 0; arg < op->n_args; arg++)
        free(tensors[arg].dl.data);
}
