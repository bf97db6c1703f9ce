/* The C API's own behaviour: the table, shapes, errors, overlap and the context. */
#include "tests/c/check.h"
#include "tests/c/memory.h"

#include <layerops/ops.h>
#include <stdlib.h>

#define FLOATS(data, ...) LOPS_CPU_TENSOR(data, LOPS_FLOAT32, __VA_ARGS__)

static void test_table(void) {
    const lops_op *op = lops_op_find("maxout");
    CHECK(op && strcmp(lops_op_decl(op)->backward, "maxout_backward") == 0);
    CHECK(strcmp(lops_op_arg(op, 2)->name, "which") == 0 && !lops_op_arg(op, 3));
    CHECK(!lops_op_find("minout") && strstr(lops_last_error(), "no op named minout"));
    CHECK(lops_op_at(lops_op_count() - 1) && !lops_op_at(lops_op_count()) && !lops_op_at(-1));
    CHECK(lops_op_runs_on(op, kDLCPU) && !lops_op_runs_on(op, kDLMetal));
    CHECK_FAILS(lops_call(NULL, NULL, 0, NULL, 0, NULL), LOPS_ERROR_VALUE, "NULL");
}

static void test_result_shapes(void) {
    lops_shape shapes[2];
    DLTensor X = LOPS_CPU_TENSOR(NULL, LOPS_BFLOAT16, 7, 5, 3);
    CHECK(lops_result_shapes(lops_op_find("maxout"), (lops_value[]){lops_tensor(&X)}, 1, shapes, 2,
                             NULL) == LOPS_OK);
    CHECK(shapes[0].dtype == LOPS_BFLOAT16 && shapes[1].dtype == LOPS_INT32);
    CHECK(shapes[1].ndim == 2 && shapes[1].dims[0] == 7 && shapes[1].dims[1] == 5);

    DLTensor dY = FLOATS(NULL, 2, 4),
             lengths = LOPS_CPU_TENSOR(((uint64_t[]){5, 6}), LOPS_UINT64, 2);
    lops_value inputs[] = {lops_tensor(&dY), lops_tensor(&lengths)};
    CHECK(lops_result_shapes(lops_op_find("reduce_sum_backward"), inputs, 2, shapes, 1, NULL) ==
          LOPS_OK);
    CHECK(shapes[0].dims[0] == 11 && shapes[0].dims[1] == 4);

    inputs[1] = lops_integer(INT64_MAX / 2);
    CHECK_FAILS(lops_result_shapes(lops_op_find("seq2col"), inputs, 2, shapes, 1, NULL),
                LOPS_ERROR_VALUE, "overflows");
    inputs[1] = lops_integer((int64_t)1 << 55);
    CHECK_FAILS(lops_result_shapes(lops_op_find("seq2col"), inputs, 2, shapes, 1, NULL),
                LOPS_ERROR_VALUE, "impossible shape");
}

static void test_malformed_tensors(void) {
    float data[6] = {0};
    DLTensor X = FLOATS(data, 3), Y = FLOATS(data + 3, 3), bad = X;
    CHECK_FAILS(lops_relu(NULL, &Y, NULL), LOPS_ERROR_TYPE,
                "relu: X must be a tensor, but is missing");
    CHECK_FAILS(lops_relu(&X, NULL, NULL), LOPS_ERROR_TYPE, "result Y");
    bad.data = NULL;
    CHECK_FAILS(lops_relu(&bad, &Y, NULL), LOPS_ERROR_VALUE, "X has elements but no memory");
    bad = FLOATS(data, -3);
    CHECK_FAILS(lops_relu(&bad, &Y, NULL), LOPS_ERROR_VALUE, "impossible shape [-3]");
    bad = X;
    bad.strides = (int64_t[]){INT64_MAX};
    CHECK_FAILS(lops_relu(&bad, &Y, NULL), LOPS_ERROR_VALUE, "impossible stride");
    bad = X;
    bad.device.device_type = kDLCUDA;
    CHECK_FAILS(lops_relu(&bad, &Y, NULL), LOPS_ERROR_TYPE, "Y is on the CPU, but X is on cuda:0");
    bad.device.device_type = kDLMetal;
    CHECK_FAILS(lops_relu(&bad, &Y, NULL), LOPS_ERROR_TYPE, "device type 8");
    bad = X;
    bad.dtype.lanes = 4;
    CHECK_FAILS(lops_relu(&bad, &Y, NULL), LOPS_ERROR_TYPE, "float32x4");
}

/* Every pair of small views of one buffer, against marking the elements one by one. */
static void test_overlap(void) {
    float buffer[64] = {0};
    int n_wrong = 0, n_refused = 0, n_allowed = 0;
    for (int code = 0; code < 9 * 9 * 9 * 9 * 7; code++) {
        int64_t in[] = {code % 9 - 4, code / 9 % 9 - 4},
                out[] = {code / 81 % 9 - 4, 3 * (code / 729 % 9 - 4)};
        int shift = code / 6561, marks[64] = {0};
        bool shares = false;
        for (int i = 0; i < 6; i++)
            shares |= marks[28 + shift + i / 3 * out[0] + i % 3 * out[1]]++ > 0;
        bool is_nested = llabs(out[0]) < llabs(out[1]) || llabs(out[0]) > 2 * llabs(out[1]);
        for (int i = 0; i < 6; i++)
            shares |= marks[28 + i / 3 * in[0] + i % 3 * in[1]] > 0;
        DLTensor X = FLOATS(buffer + 28, 2, 3), Y = FLOATS(buffer + 28 + shift, 2, 3);
        X.strides = in;
        Y.strides = out;
        bool is_refused = lops_seq2col(&X, 0, NULL, &Y, NULL) == LOPS_ERROR_VALUE;
        n_wrong += is_nested && is_refused != shares;
        *(is_refused ? &n_refused : &n_allowed) += 1;
    }
    CHECK(n_wrong == 0 && n_refused > 1000 && n_allowed > 1000);
}

typedef struct {
    int n_live, n_allowed, n_loops;
} host;

static void *host_allocate(void *user, size_t bytes) {
    host *h = user;
    if (h->n_allowed-- <= 0)
        return NULL;
    h->n_live++;
    return allocate_lines(bytes);
}

static void host_release(void *user, void *memory) {
    ((host *)user)->n_live--;
    free_lines(memory);
}

static void host_loop(void *user, int32_t n, void (*work)(void *job, int32_t i), void *job) {
    ((host *)user)->n_loops++;
    while (n-- > 0)
        work(job, n);
}

static void test_context(void) {
    enum { N_ROWS = 1 << 16 };
    float one = 1, sum = 0;
    DLTensor X = FLOATS(&one, N_ROWS, 1), Y = FLOATS(&sum, 1, 1);
    DLTensor lengths = LOPS_CPU_TENSOR((int32_t[]){N_ROWS}, LOPS_INT32, 1);
    X.strides = (int64_t[]){0, 0};
    host h;
    lops_context context = {.size = sizeof context,
                            .n_threads = 4,
                            .user = &h,
                            .allocate = host_allocate,
                            .release = host_release,
                            .parallel_for = host_loop};
    lops_status status = LOPS_ERROR_MEMORY;
    int n_allowed = 0;
    for (; status == LOPS_ERROR_MEMORY; n_allowed++) {
        h = (host){.n_allowed = n_allowed};
        status = lops_reduce_sum(&X, &lengths, &Y, &context);
        CHECK(h.n_live == 0 && sum == (status == LOPS_OK ? N_ROWS : 0));
    }
    CHECK(status == LOPS_OK && n_allowed > 3 && h.n_loops > 0);
    context.release = NULL;
    CHECK_FAILS(lops_reduce_sum(&X, &lengths, &Y, &context), LOPS_ERROR_VALUE,
                "both allocate and release");
    const uint32_t wrong_sizes[] = {0, offsetof(lops_context, allocate), sizeof context + 8};
    for (size_t i = 0; i < sizeof wrong_sizes / sizeof *wrong_sizes; i++)
        CHECK_FAILS(lops_reduce_sum(&X, &lengths, &Y, &(lops_context){.size = wrong_sizes[i]}),
                    LOPS_ERROR_VALUE, "sizeof(lops_context)");
}

static void test_new_tensors(void) {
    const float values[] = {-1, 2};
    lops_shape shape = {
        .device.device_type = kDLCPU, .dtype = LOPS_FLOAT32, .ndim = 1, .dims = {2}};
    DLManagedTensor *made = NULL;
    CHECK(lops_new_tensor(&shape, values, &made) == LOPS_OK);
    CHECK(lops_relu(&made->dl_tensor, &made->dl_tensor, NULL) == LOPS_OK);
    CHECK(((float *)made->dl_tensor.data)[0] == 0 && ((float *)made->dl_tensor.data)[1] == 2);
    made->deleter(made);
    shape.dims[0] = -1;
    CHECK_FAILS(lops_new_tensor(&shape, NULL, &made), LOPS_ERROR_VALUE, "the shape is impossible");
    shape.dtype = (lops_dtype)99; // NOLINT(clang-analyzer-optin.core.EnumCastOutOfRange)
    CHECK_FAILS(lops_new_tensor(&shape, NULL, &made), LOPS_ERROR_TYPE, "the element type");
    CHECK_FAILS(lops_new_tensor(NULL, NULL, &made), LOPS_ERROR_VALUE, "is NULL");
}

int main(void) {
    test_new_tensors();
    test_table();
    test_result_shapes();
    test_malformed_tensors();
    test_overlap();
    test_context();
    return report_checks();
}
