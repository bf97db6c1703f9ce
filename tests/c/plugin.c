/* A plugin for register_test, with the parts of a declaration that no built-in op uses. */
#include <layerops/plugin.h>
#include <math.h>

static const lops_decl norm = {
    LOPS_NAMED("norm"), .doc = "The norm of a vector, or of each row.",
    .dtypes = LOPS_DTYPE_BIT(LOPS_FLOAT64),
    LOPS_INPUTS({"X", LOPS_FLOATS, "n_rows?, width"},
                {"order", LOPS_CHOICE, LOPS_DEFAULT(1), .choices = "taxicab euclidean"}),
    LOPS_RESULTS({"Y", LOPS_FLOATS, "n_rows?"})};

LOPS_FRAME(
    norm_frame, struct {
        const double *X;
        double *Y;
        int64_t n_rows, width, order;
    });

static lops_status run_norm(const void *given, lops_env *env) {
    const norm_frame *frame = given;
    for (int64_t row = 0; row < frame->n_rows; row++) {
        double sum = 0;
        for (const double *x = frame->X + row * frame->width;
             x < frame->X + (row + 1) * frame->width; x++)
            sum += frame->order ? *x * *x : fabs(*x);
        if (isinf(sum))
            return env->fail(env, LOPS_ERROR_VALUE, "row %d overflows", (int)row);
        frame->Y[row] = frame->order ? sqrt(sum) : sum;
    }
    return LOPS_OK;
}

static const lops_kernel kernel = LOPS_KERNEL("norm", kDLCPU, LOPS_FLOAT64, norm_frame, run_norm);

const lops_module *lops_plugin(void) {
    static const lops_decl *const ops[] = {&norm};
    static const lops_kernel *const kernels[] = {&kernel};
    static const lops_module module = {.size = sizeof module,
                                       .abi_version = LOPS_ABI_VERSION,
                                       .ops = ops,
                                       .n_ops = 1,
                                       .kernels = kernels,
                                       .n_kernels = 1};
    return &module;
}
