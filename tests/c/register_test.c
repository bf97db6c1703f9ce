/* Adding to the table: register_test PLUGIN */
#include "tests/c/check.h"

#include <layerops/plugin.h>

static void test_plugin(const char *path) {
    CHECK_FAILS(lops_load_plugin("no-such-file.so"), LOPS_ERROR_SYSTEM, "no-such-file.so");
    CHECK(lops_load_plugin(path) == LOPS_OK);
    int32_t count = lops_op_count();
    CHECK(lops_load_plugin(path) == LOPS_OK && lops_op_count() == count);

    const lops_op *op = lops_op_find("norm");
    double x[] = {3, -4, 5, 12}, y[2];
    DLTensor matrix = LOPS_CPU_TENSOR(x, LOPS_FLOAT64, 2, 2),
             vector = LOPS_CPU_TENSOR(x, LOPS_FLOAT64, 2);
    DLTensor norms = LOPS_CPU_TENSOR(y, LOPS_FLOAT64, 2),
             scalar = lops_cpu_tensor(y, LOPS_FLOAT64, 0, NULL);
    const DLTensor *several[] = {&norms}, *one[] = {&scalar};
    lops_value inputs[] = {lops_tensor(&matrix), lops_word("taxicab")};
    CHECK(lops_call(op, inputs, 1, several, 1, NULL) == LOPS_OK && y[0] == 5 && y[1] == 13);
    CHECK_FAILS(lops_call(op, inputs, 1, one, 1, NULL), LOPS_ERROR_VALUE, "shape [2], but has []");
    inputs[0] = lops_tensor(&vector);
    CHECK(lops_call(op, inputs, 2, one, 1, NULL) == LOPS_OK && y[0] == 7);
    x[0] = 1e300;
    CHECK_FAILS(lops_call(op, inputs, 1, one, 1, NULL), LOPS_ERROR_VALUE, "norm: row 0 overflows");
    inputs[1] = lops_word("taxi");
    CHECK_FAILS(lops_call(op, inputs, 2, one, 1, NULL), LOPS_ERROR_VALUE,
                "one of \"taxicab euclidean\"");
    vector.dtype.bits = 32;
    CHECK_FAILS(lops_call(op, inputs, 1, one, 1, NULL), LOPS_ERROR_TYPE,
                "X must be float64, but is float32");
}

static lops_status do_nothing(const void *frame, lops_env *env) {
    return LOPS_OK;
}

static lops_status add(const lops_decl *decl, const lops_kernel *kernel) {
    return lops_register(&(lops_module){.size = sizeof(lops_module),
                                        .abi_version = LOPS_ABI_VERSION,
                                        .ops = &decl,
                                        .n_ops = decl != NULL,
                                        .kernels = &kernel,
                                        .n_kernels = kernel != NULL});
}

static lops_status add_shaped(const char *input, const char *result, const lops_kernel *kernel) {
    return add(&(lops_decl){LOPS_NAMED("trial"), .doc = "", .dtypes = LOPS_ALL_FLOATS,
                            LOPS_INPUTS({"X", LOPS_FLOATS, input}),
                            LOPS_RESULTS({"Y", LOPS_FLOATS, result})},
               kernel);
}

LOPS_FRAME(good_frame, struct { float *X, *Y; });
LOPS_FRAME(misspelt_frame, struct { float *Z; });
LOPS_FRAME(mistyped_frame, struct { int32_t n; });

#define TRIAL_KERNEL(op, frame)                                                                    \
    &(lops_kernel)LOPS_KERNEL(op, kDLCPU, LOPS_FLOAT32, frame, do_nothing)

static void test_refusals_change_nothing(void) {
    int32_t count = lops_op_count();
    const char *malformed[] = {"n,",
                               "n m",
                               "(n",
                               "n +",
                               "2n",
                               "n, ...",
                               "..., n?, m?",
                               "n if m",
                               "n == n == n",
                               "99999999999999999999",
                               "a,b,c,d,e,frame,g,h,i",
                               "(((((((((((((((((((n)))))))))))))))))))",
                               NULL};
    for (int i = 0; i < LOPS_COUNT(malformed); i++)
        CHECK_FAILS(add_shaped(malformed[i], "", NULL), LOPS_ERROR_VALUE, "trial: the shape of X");
    CHECK_FAILS(add_shaped("n", "m", NULL), LOPS_ERROR_VALUE, "no input gives the size m");
    CHECK_FAILS(
        add_shaped("n", "n", TRIAL_KERNEL("trial", misspelt_frame)), LOPS_ERROR_VALUE,
        "field float *Z, but the op has nothing of that name: it should be one of X Y batch n");
    CHECK_FAILS(add_shaped("n", "n", TRIAL_KERNEL("trial", mistyped_frame)), LOPS_ERROR_VALUE,
                "field int32_t n, but it should be int64_t n");
    CHECK_FAILS(add(NULL, TRIAL_KERNEL("trial", good_frame)), LOPS_ERROR_VALUE, "no such op");
    CHECK_FAILS(add(NULL, TRIAL_KERNEL("relu", good_frame)), LOPS_ERROR_VALUE,
                "already has a float32 kernel");
    lops_decl odd = {LOPS_NAMED("trial"),
                     .doc = "",
                     .dtypes = LOPS_ALL_FLOATS,
                     .backward = "relu",
                     LOPS_INPUTS({"A", LOPS_FLOATS, "n"}),
                     LOPS_RESULTS({"B", LOPS_FLOATS, "n"})};
    CHECK_FAILS(add(&odd, NULL), LOPS_ERROR_VALUE, "does not tell what X is to trial");
    odd.name = "table";
    CHECK_FAILS(add(&odd, NULL), LOPS_ERROR_VALUE, "has a use for this name");
    odd.name = "lambda";
    CHECK_FAILS(add(&odd, NULL), LOPS_ERROR_VALUE, "an identifier");
    CHECK(lops_op_count() == count && !lops_op_find("trial"));
}

/* An op with the option `scale`, and its backward with this one. */
static lops_status add_with_backward(lops_arg option) {
    lops_decl forward = {
        LOPS_NAMED("scaled"),
        .doc = "",
        .dtypes = LOPS_ALL_FLOATS,
        .backward = "scaled_backward",
        LOPS_INPUTS({"X", LOPS_FLOATS, "n"}, {"scale", LOPS_REAL, LOPS_DEFAULT(1)}),
        LOPS_RESULTS({"Y", LOPS_FLOATS, "n"})};
    lops_decl backward = {LOPS_NAMED("scaled_backward"), .doc = "", .dtypes = LOPS_ALL_FLOATS,
                          LOPS_INPUTS({"dY", LOPS_FLOATS, "n"}, option),
                          LOPS_RESULTS({"dX", LOPS_FLOATS, "n"})};
    const lops_decl *both[] = {&forward, &backward};
    return lops_register(&(lops_module){
        .size = sizeof(lops_module), .abi_version = LOPS_ABI_VERSION, .ops = both, .n_ops = 2});
}

static void test_a_backward_has_its_forwards_options(void) {
    CHECK_FAILS(add_with_backward((lops_arg){"scal", LOPS_REAL, LOPS_DEFAULT(1)}), LOPS_ERROR_VALUE,
                "does not tell what scal is to scaled");
    CHECK_FAILS(add_with_backward((lops_arg){"scale", LOPS_REAL, LOPS_DEFAULT(2)}),
                LOPS_ERROR_VALUE, "scale must have the kind, choices and default");
    CHECK_FAILS(add_with_backward((lops_arg){"scale", LOPS_FLAG, LOPS_DEFAULT(1)}),
                LOPS_ERROR_VALUE, "scale must have the kind, choices and default");
    CHECK(add_with_backward((lops_arg){"clip", LOPS_REAL, LOPS_DEFAULT(1), .is_own = true}) ==
          LOPS_OK);
}

/* A module of one op with every kind of argument, and a kernel whose frame has one field. */
static lops_status add_with_field(lops_dtype dtype, const char *fields) {
    static char names[64][32];
    static int n_added;
    char *name = names[n_added++];
    snprintf(name, sizeof *names, "typed%d", n_added);
    return add(&(lops_decl){LOPS_NAMED(name), .doc = "", .dtypes = LOPS_ALL_FLOATS,
                            LOPS_INPUTS({"X", LOPS_FLOATS, "n"}, {"narrow", LOPS_INT32S, "n"},
                                        {"wide", LOPS_INT64S, "n"},
                                        {"lengths", LOPS_LENGTHS, "m", .total = "n"},
                                        {"eps", LOPS_REAL}, {"flag", LOPS_FLAG}),
                            LOPS_RESULTS({"Y", LOPS_FLOATS, "n"})},
               &(lops_kernel){.size = sizeof(lops_kernel),
                              .op = name,
                              .device = kDLCPU,
                              .dtype = dtype,
                              .frame_fields = fields,
                              .frame_size = sizeof(void *),
                              .run = do_nothing});
}

static void test_the_types_of_fields(void) {
    static const struct {
        lops_dtype dtype;
        const char *fields, *refusal;
    } cases[] = {
        {LOPS_FLOAT32, "struct { const int32_t *offsets; }", "int32_t *offsets, but"},
        {LOPS_FLOAT32, "struct { int const *restrict offsets; }", "will point to int64"},
        {LOPS_FLOAT32, "struct { std::int64_t *narrow; }", "will point to int32"},
        {LOPS_FLOAT32, "struct { unsigned int *wide; }", "will point to int64"},
        {LOPS_FLOAT64, "struct { double *wide; }", "will point to int64"},
        {LOPS_FLOAT32, "struct { double *Y; }", "will point to float32"},
        {LOPS_FLOAT32, "struct { int32_t *X; }", "will point to float32"},
        {LOPS_FLOAT64, "struct { long double *X; }", "will point to float64"},
        {LOPS_FLOAT16, "struct { float *X; }", "will point to float16"},
        {LOPS_BFLOAT16, "struct { _Float16 *X; }", "will point to bfloat16"},
        {LOPS_FLOAT32, "struct { float **X; }", "field float **X, but"},
        {LOPS_FLOAT32, "struct { double *X; }", "it should be float *X"},
        {LOPS_FLOAT64, "struct { double X; }", "it should be double *X"},
        {LOPS_FLOAT32, "struct { int64_t offsets; }", "it should be int64_t *offsets"},
        {LOPS_FLOAT32, "struct { const int64_t *lengths; }", "it should be int64_t *offsets"},
        {LOPS_FLOAT32, "struct { int32_t *lengths; }", "it should be int64_t *offsets"},
        {LOPS_FLOAT32, "struct { float eps; }", "field float eps, but it should be double eps"},
        {LOPS_FLOAT32, "struct { double *eps; }", "it should be double eps"},
        {LOPS_FLOAT32, "struct { int64_t eps; }", "it should be double eps"},
        {LOPS_FLOAT32, "struct { bool flag; }", "it should be int64_t flag"},
        {LOPS_FLOAT32, "struct { size_t n; }", "it should be int64_t n"},
        {LOPS_FLOAT32, "struct { int64_t *m; }", "it should be int64_t m"},
        {LOPS_FLOAT32, "struct { double epsilon; }", "one of X narrow wide offsets eps Y batch"},
        {LOPS_FLOAT32, "struct { const double eps; }"},
        {LOPS_FLOAT32, "struct { int64_t flag; }"},
        {LOPS_FLOAT32, "struct { const long long *offsets; }"},
        {LOPS_FLOAT32, "struct { uint64_t *wide; }"},
        {LOPS_FLOAT32, "struct { uint32_t *X; }"},
        {LOPS_FLOAT64, "struct { const char *X; }"},
        {LOPS_BFLOAT16, "struct { uint16_t *X; }"},
        {LOPS_FLOAT16, "struct { my_half *X; }"},
        {LOPS_FLOAT16, "struct { void *Y; }"},
    };
    for (int i = 0; i < LOPS_COUNT(cases); i++) {
        lops_status status = add_with_field(cases[i].dtype, cases[i].fields);
        if (cases[i].refusal)
            CHECK_FAILS(status, LOPS_ERROR_VALUE, cases[i].refusal);
        else
            CHECK(status == LOPS_OK);
    }
}

static void test_kernel_after_op(void) {
    CHECK(add_shaped("n", "-(1 - n)*2 + 2", NULL) == LOPS_OK);
    const lops_op *op = lops_op_find("trial");
    float data[9];
    DLTensor X = LOPS_CPU_TENSOR(data, LOPS_FLOAT32, 3),
             Y = LOPS_CPU_TENSOR(data + 3, LOPS_FLOAT32, 6);
    lops_value input = lops_tensor(&X);
    const DLTensor *result = &Y;
    CHECK_FAILS(lops_call(op, &input, 1, &result, 1, NULL), LOPS_ERROR_TYPE, "no float32 kernel");
    CHECK(!lops_op_runs_on(op, kDLCPU) && add(NULL, TRIAL_KERNEL("trial", good_frame)) == LOPS_OK);
    CHECK(lops_op_runs_on(op, kDLCPU) && lops_call(op, &input, 1, &result, 1, NULL) == LOPS_OK);
}

LOPS_FRAME(
    item_frame, struct {
        const float *X;
        float *Y;
        int64_t n;
    });

static lops_status sum_one_item(const void *given, lops_env *env) {
    const item_frame *frame = given;
    *frame->Y = 0;
    for (int64_t i = 0; i < frame->n; i++)
        *frame->Y += frame->X[i];
    return LOPS_OK;
}

LOPS_FRAME(batch_frame, struct { int64_t batch; });

static void test_a_kernel_for_each_item(void) {
    lops_decl sum = {LOPS_NAMED("sum"),
                     .doc = "",
                     .dtypes = LOPS_ALL_FLOATS,
                     .traits = LOPS_PER_ITEM,
                     LOPS_INPUTS({"X", LOPS_FLOATS, "..., n"}),
                     LOPS_RESULTS({"Y", LOPS_FLOATS, "..."})};
    static const lops_kernel kernel =
        LOPS_KERNEL("sum", kDLCPU, LOPS_FLOAT32, item_frame, sum_one_item);
    CHECK_FAILS(add(&sum, &kernel), LOPS_ERROR_VALUE, "needs LOPS_FOLDS");
    sum.traits |= LOPS_FOLDS;
    CHECK_FAILS(add(&sum, TRIAL_KERNEL("sum", batch_frame)), LOPS_ERROR_VALUE,
                "field int64_t batch, but with LOPS_PER_ITEM");
    CHECK(add(&sum, &kernel) == LOPS_OK);
    float x[] = {1, 2, 3, 4}, y[2];
    DLTensor X = LOPS_CPU_TENSOR(x, LOPS_FLOAT32, 2, 2), Y = LOPS_CPU_TENSOR(y, LOPS_FLOAT32, 2);
    const DLTensor *result = &Y;
    lops_value input = lops_tensor(&X);
    CHECK(lops_call(lops_op_find("sum"), &input, 1, &result, 1, NULL) == LOPS_OK && y[0] == 3 &&
          y[1] == 7);
}

static lops_status add_with_input(lops_arg input) {
    return add(&(lops_decl){LOPS_NAMED("marked"), .doc = "", .dtypes = LOPS_ALL_FLOATS,
                            LOPS_INPUTS({"X", LOPS_FLOATS, "n"}, input),
                            LOPS_RESULTS({"Y", LOPS_FLOATS, "n"})},
               NULL);
}

static void test_marks_on_the_wrong_kind(void) {
    CHECK_FAILS(add_with_input((lops_arg){"a", LOPS_FLOATS, "n", .choices = "float32"}),
                LOPS_ERROR_VALUE, "a has choices");
    CHECK_FAILS(add_with_input((lops_arg){"a", LOPS_INT32S, "n", LOPS_STATE}), LOPS_ERROR_VALUE,
                "a is a state");
    CHECK_FAILS(add_with_input((lops_arg){"a", LOPS_INT64S, "n", LOPS_MASK}), LOPS_ERROR_VALUE,
                "a is a mask");
    CHECK_FAILS(add_with_input((lops_arg){"a", LOPS_FLOATS, "n", LOPS_STRIDED}), LOPS_ERROR_VALUE,
                "a is strided");
    CHECK_FAILS(add_with_input((lops_arg){"a", LOPS_INT32S, "n", LOPS_PADDED_BY("b")}),
                LOPS_ERROR_VALUE, "a is padded");
    CHECK_FAILS(add_with_input((lops_arg){"a", LOPS_INT64S, "n", LOPS_PADDED_BY("X")}),
                LOPS_ERROR_VALUE, "padded by an optional integer");
}

static void test_modules_of_other_versions(void) {
    lops_module module = {.size = sizeof module, .abi_version = 1};
    CHECK_FAILS(lops_register(&module), LOPS_ERROR_VALUE, "for ABI version 1, but");
    for (int change = -8; change <= 8; change += 16) {
        module = (lops_module){.size = sizeof module + change, .abi_version = LOPS_ABI_VERSION};
        CHECK_FAILS(lops_register(&module), LOPS_ERROR_VALUE, "malformed");
        lops_decl decl = *lops_op_decl(lops_op_find("relu"));
        decl.size += change;
        CHECK_FAILS(add(&decl, NULL), LOPS_ERROR_VALUE, "this version's LOPS_NAMED");
        decl.size -= change;
        decl.arg_size += change;
        CHECK_FAILS(add(&decl, NULL), LOPS_ERROR_VALUE, "this version's LOPS_NAMED");
        lops_kernel kernel = LOPS_KERNEL("relu", kDLCPU, LOPS_FLOAT32, good_frame, do_nothing);
        kernel.size += change;
        CHECK_FAILS(add(NULL, &kernel), LOPS_ERROR_VALUE, "not made by LOPS_KERNEL");
    }
}

int main(int argc, char **argv) {
    test_plugin(argv[argc - 1]);
    test_refusals_change_nothing();
    test_a_backward_has_its_forwards_options();
    test_the_types_of_fields();
    test_kernel_after_op();
    test_a_kernel_for_each_item();
    test_marks_on_the_wrong_kind();
    test_modules_of_other_versions();
    return report_checks();
}
