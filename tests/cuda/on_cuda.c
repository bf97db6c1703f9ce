/* Runs a trial on the last CUDA device, real or emulated, on a stream of its own.
 *
 * Some trials are captured in a graph and replayed. Of the other runs, half defer their checks and
 * then collect them. Any integer input may stay on the CPU. The emulator also counts the waits. */
#include "tests/c/conformance/run.h"

#include <cuda_runtime_api.h>
#ifdef EMULATED
# include <counts.h>
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const DLDeviceType device_under_test = kDLCUDA;

static bool defers_checks, is_captured; /* in the latest run */

bool errors_spare_results(void) {
    return !defers_checks && !is_captured;
}

static void insist(bool holds, const char *what) {
    if (!holds) {
        printf("%s; the last error was \"%s\"\n", what, lops_last_error());
        exit(1);
    }
}

#define MUST(call) insist((call) == cudaSuccess, #call " fails")

static void move_to_device(tensor *x, int device, void **copy) {
    MUST(cudaMalloc(copy, x->bytes));
    MUST(cudaMemcpy(*copy, x->memory, x->bytes, cudaMemcpyHostToDevice));
    x->dl.data = x->dl.data ? *copy : NULL;
    x->dl.device = (DLDevice){.device_type = kDLCUDA, .device_id = device};
}

static void move_back(tensor *x, void *copy, bool may_change) {
    char *landing = may_change ? x->memory : malloc(x->bytes);
    MUST(cudaMemcpy(landing, copy, x->bytes, cudaMemcpyDeviceToHost));
    insist(memcmp(landing, x->memory, x->bytes) == 0, "an input was written");
    if (!may_change)
        free(landing);
    MUST(cudaFree(copy));
    x->dl.data = x->dl.data ? x->memory : NULL;
    x->dl.device = (DLDevice){.device_type = kDLCPU, .device_id = 0};
}

static int64_t count_waits(void) {
#ifdef EMULATED
    return emulator_seen.waits;
#else
    return 0;
#endif
}

/* docs/gpu.md names the calls that may wait more often. */
static int64_t most_waits(const trial *t) {
    const char *name = t->op->decl.name;
    if (strcmp(name, "try_cholesky") == 0 && SIZE(tries) > 0)
        return 1 + SIZE(tries);
    bool checks_twice =
        strstr(name, "_decode") || strstr(name, "_explore") || strstr(name, "_learn");
    return defers_checks ? 0 : checks_twice ? 2 : 1;
}

static lops_status call_directly(run *r, cudaStream_t stream) {
    int64_t before = count_waits();
    lops_status status = call_with(r, &(lops_context){.size = sizeof(lops_context),
                                                      .stream = stream,
                                                      .defer_checks = defers_checks});
    insist(count_waits() - before <= most_waits(r->trial), "the call waits too often");
    return status;
}

static lops_status call_through_graph(run *r, int device, cudaStream_t stream) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    lops_status status =
        call_with(r, &(lops_context){.size = sizeof(lops_context), .stream = stream});
    MUST(cudaSetDevice(device));
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiate(&executable, graph, 0));
    if (status == LOPS_OK)
        MUST(cudaGraphLaunch(executable, stream));
    MUST(cudaStreamSynchronize(stream));
    MUST(cudaGraphExecDestroy(executable));
    MUST(cudaGraphDestroy(graph));
    MUST(cudaSetDevice(0));
    return status;
}

/* A graph may round differently, so all the runs of one trial are alike in this. */
static bool suits_graph(const trial *t) {
    int64_t sum = 0;
    EACH (symbol, t->op->pool.n_symbols)
        sum += t->sizes[symbol] % 3;
    return sum % 3 == 0;
}

static bool stays_on_host(const run *r, int arg) {
    const lops_op *op = r->trial->op;
    return arg < op->decl.n_inputs && op->args[arg].kind != LOPS_FLOATS && random_below(3) == 0;
}

lops_status execute_run(run *r, int32_t n_threads) {
    defers_checks = random_below(2);
    is_captured = suits_graph(r->trial);
    int n_devices, current;
    void *copies[LOPS_MAX_ARGS] = {0};
    cudaStream_t stream;
    MUST(cudaGetDeviceCount(&n_devices));
    MUST(cudaSetDevice(n_devices - 1));
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    EACH (arg, LOPS_MAX_ARGS)
        if (r->tensors[arg].memory && !stays_on_host(r, arg))
            move_to_device(&r->tensors[arg], n_devices - 1, &copies[arg]);
    MUST(cudaDeviceSynchronize());
    MUST(cudaSetDevice(0));

    lops_status status =
        is_captured ? call_through_graph(r, n_devices - 1, stream) : call_directly(r, stream);
    if (status == LOPS_OK)
        status = lops_collect_deferred();
    char *message = strdup(lops_last_error());
    insist(cudaGetDevice(&current) == cudaSuccess && current == 0,
           "the current device was changed");

    MUST(cudaStreamSynchronize(stream));
    MUST(cudaStreamDestroy(stream));
    for (int arg = 0; arg < LOPS_MAX_ARGS; arg++)
        if (copies[arg])
            move_back(&r->tensors[arg], copies[arg], is_written(r, arg));
    if (status != LOPS_OK)
        insist(call_with(r, NULL) == status && strcmp(message, lops_last_error()) == 0, message);
    free(message);
    return status;
}
