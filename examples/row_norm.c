/* A plugin: the Euclidean norm of each row, with its backward. It needs the headers, and no
 * library:
 *
 *     cc -O2 -shared -fPIC -I "$(python -c 'import layerops; print(layerops.get_include())')" \
 *         row_norm.c -o row_norm.so -lm
 */
#include <layerops/plugin.h>
#include <math.h>

static const lops_decl row_norm = {
    LOPS_NAMED("row_norm"),
    .dtypes = LOPS_DTYPE_BIT(LOPS_FLOAT64),
    .backward = "row_norm_backward",
    .doc = "The Euclidean norm along the last axis.",
    LOPS_INPUTS({.name = "X", .kind = LOPS_FLOATS, .shape = "..., width"}),
    LOPS_RESULTS({.name = "Y", .kind = LOPS_FLOATS, .shape = "..."})};

/* The names link it to the forward: dY is the gradient of Y, and X and Y are saved. */
static const lops_decl row_norm_backward = {
    LOPS_NAMED("row_norm_backward"), .dtypes = LOPS_DTYPE_BIT(LOPS_FLOAT64),
    .doc = "The gradient of row_norm, or 0 for a row of zeros.",
    LOPS_INPUTS({.name = "dY", .kind = LOPS_FLOATS, .shape = "..."},
                {.name = "X", .kind = LOPS_FLOATS, .shape = "..., width"},
                {.name = "Y", .kind = LOPS_FLOATS, .shape = "..."}),
    LOPS_RESULTS({.name = "dX", .kind = LOPS_FLOATS, .shape = "..., width"})};

LOPS_FRAME(
    forward_frame, struct {
        const double *X;
        double *Y;
        int64_t batch, width;
    });

LOPS_FRAME(
    backward_frame, struct {
        const double *dY, *X, *Y;
        double *dX;
        int64_t batch, width;
    });

enum { ROWS_PER_TASK = 256 };

static void forward_rows(const void *job, int64_t begin, int64_t end, void *workspace) {
    (void)workspace;
    const forward_frame *frame = job;
    for (int64_t row = begin; row < end; row++) {
        frame->Y[row] = 0;
        for (int64_t k = 0; k < frame->width; k++)
            frame->Y[row] = hypot(frame->Y[row], frame->X[row * frame->width + k]);
    }
}

static void backward_rows(const void *job, int64_t begin, int64_t end, void *workspace) {
    (void)workspace;
    const backward_frame *frame = job;
    for (int64_t row = begin; row < end; row++)
        for (int64_t i = row * frame->width; i < (row + 1) * frame->width; i++)
            frame->dX[i] = frame->Y[row] == 0 ? 0 : frame->dY[row] * frame->X[i] / frame->Y[row];
}

static lops_status forward(const void *frame, lops_env *env) {
    return env->parallel(env, forward_rows, frame, ((const forward_frame *)frame)->batch,
                         ROWS_PER_TASK, 0);
}

static lops_status backward(const void *frame, lops_env *env) {
    return env->parallel(env, backward_rows, frame, ((const backward_frame *)frame)->batch,
                         ROWS_PER_TASK, 0);
}

const lops_module *lops_plugin(void) {
    static const lops_kernel forward_kernel =
        LOPS_KERNEL("row_norm", kDLCPU, LOPS_FLOAT64, forward_frame, forward);
    static const lops_kernel backward_kernel =
        LOPS_KERNEL("row_norm_backward", kDLCPU, LOPS_FLOAT64, backward_frame, backward);
    static const lops_decl *const ops[] = {&row_norm, &row_norm_backward};
    static const lops_kernel *const kernels[] = {&forward_kernel, &backward_kernel};
    static const lops_module module = {
        .size = sizeof module,
        .abi_version = LOPS_ABI_VERSION,
        .ops = ops,
        .n_ops = LOPS_COUNT(ops),
        .kernels = kernels,
        .n_kernels = LOPS_COUNT(kernels),
    };
    return &module;
}
