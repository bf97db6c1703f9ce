/* A call from start to end: read the arguments, match their shapes, check and stage them, and
 * run the kernel. */
#include "runtime/backends.h"
#include "runtime/index_checks.h"

#include <assert.h>
#include <string.h>

/* ---- Running the kernel ---- */

/* They differ from the caller's where batch axes are folded, and in the padding index, which the
 * checks have made -1 in the indices. Only then are they written into `changed`. */
static const int64_t *sizes_for_kernel(const lops_op *op, const call_shapes *shapes,
                                       int64_t *changed) {
    symbol_set paddings = op->paddings & shapes->known;
    bool folds = op->decl.traits & LOPS_FOLDS && shapes->batch.rank > 0;
    if (!paddings && !folds)
        return shapes->sizes;
    memcpy(changed, shapes->sizes, op->pool.n_symbols * sizeof *changed);
    for (; paddings; paddings &= paddings - 1)
        changed[__builtin_ctz(paddings)] = -1;
    if (folds)
        fold_batch(&shapes->batch, changed);
    return changed;
}

static lops_status run_once(const bound_kernel *kernel, const call_arguments *args,
                            void *const *elements, const int64_t *sizes, lops_env *env) {
    union {
        void *pointer;
        int64_t integer;
        double real;
    } frame[MAX_FIELDS];
    for (int i = 0; i < kernel->n_fields; i++) {
        field_source source = kernel->sources[i];
        if (source.kind == FROM_TENSOR)
            frame[i].pointer = elements[source.index];
        else if (source.kind == FROM_SIZE)
            frame[i].integer = sizes[source.index];
        else
            frame[i].real = args->operands[source.index].option.as.real;
    }
    return kernel->run(frame, env);
}

static lops_status run_on_each_item(const bound_kernel *kernel, const call_arguments *args,
                                    const staged_tensors *staged, const int64_t *sizes,
                                    call_services *services) {
    scratch_mark before = services->scratch.used;
    batch_item item = {.n_items = sizes[BATCH_SYMBOL]};
    for (; item.index < item.n_items && !poll_watch(&services->watch); item.index++) {
        TRY(stage_item(args, services, staged, &item));
        TRY(run_once(kernel, args, item.elements, sizes, &services->env));
        TRY(unstage_item(args, services, staged, &item));
        release_scratch(&services->scratch, before);
    }
    return LOPS_OK;
}

static lops_status run_kernel(const call_arguments *args, const call_shapes *shapes,
                              call_services *services, const staged_tensors *staged) {
    const lops_op *op = args->op;
    assert(args->dtype >= 0 && args->dtype < N_FLOAT_DTYPES);
    const bound_kernel *kernel = op->kernels[slot_of(args->device.device_type)][args->dtype];
    if (!kernel)
        return CALL_FAILS(args, LOPS_ERROR_TYPE, "it has no %s kernel on this device",
                          lops_dtype_name((lops_dtype)args->dtype));
    int64_t changed[MAX_SYMBOLS];
    const int64_t *sizes = sizes_for_kernel(op, shapes, changed);
    /* Only now: a result that is being copied back into an input must not be left half written. */
    if (op->decl.traits & LOPS_CANCELLABLE)
        turn_on_watch(&services->watch);
    lops_status status = op->decl.traits & LOPS_PER_ITEM && sizes[BATCH_SYMBOL] != 1
                             ? run_on_each_item(kernel, args, staged, sizes, services)
                             : run_once(kernel, args, staged->elements, sizes, &services->env);
    services->watch.is_on = false;
    return status_if_cancelled(&services->watch, status);
}

/* ---- The steps around it ---- */

static lops_status check_room(const lops_op *op, const void *results, int32_t n_results) {
    if (n_results < 1 || n_results > op->decl.n_results || !results)
        return fail(LOPS_ERROR_TYPE, op->decl.name, "it has %d results, but got room for %d",
                    op->decl.n_results, results ? n_results : 0);
    return LOPS_OK;
}

/* Starts the staging, since it may have to read the lengths. */
static lops_status find_shapes(const call_arguments *args, call_shapes *shapes,
                               call_services *services, staged_tensors *staged) {
    const lops_op *op = args->op;
    TRY(learn_shapes(args, shapes));
    start_staging(staged, op);
    if (op->lengths >= 0 && args->operands[op->lengths].tensor &&
        !is_known(shapes, op->parsed[op->lengths].symbol)) {
        int64_t total;
        TRY(enter_device(services, args->device));
        TRY(add_up_lengths(args, shapes, services, staged, &total));
        set_size(shapes, op->parsed[op->lengths].symbol, total);
    }
    return check_input_shapes(args, shapes);
}

static lops_status read_results(call_arguments *args, const call_shapes *shapes,
                                const DLTensor *const *results, int32_t n_results,
                                const lops_context *context) {
    for (int i = 0; i < args->op->decl.n_results; i++) {
        int arg = args->op->decl.n_inputs + i;
        int64_t count;
        lops_shape shape;
        TRY(result_shape(args, shapes, arg, &shape, &count));
        TRY(read_result(args, arg, i < n_results ? results[i] : NULL, &shape, count, context));
    }
    return args->overwrites ? check_overlaps(args) : LOPS_OK;
}

static lops_status stage_all(const call_arguments *args, const call_shapes *shapes,
                             call_services *services, staged_tensors *staged) {
    const lops_op *op = args->op;
    if (op->lengths >= 0) /* first: positions are checked against them */
        TRY(stage_indices(args, shapes, services, staged, op->lengths));
    for (int arg = 0; arg < op->n_args; arg++) {
        if (!args->operands[arg].tensor)
            continue;
        bool is_integer_input = arg < op->decl.n_inputs && op->args[arg].kind != LOPS_FLOATS;
        TRY(is_integer_input ? stage_indices(args, shapes, services, staged, arg)
                             : stage(args, shapes, services, staged, arg));
    }
    return LOPS_OK;
}

static lops_status compute(const call_arguments *args, const call_shapes *shapes,
                           call_services *services, staged_tensors *staged) {
    const lops_context *context = services->context;
    bool has_work = context->collectives != NULL; /* the others may have rows */
    for (int arg = args->op->decl.n_inputs; arg < args->op->n_args; arg++)
        has_work |= args->operands[arg].count > 0;
    if (context->collectives && args->device.device_type != kDLCPU)
        return CALL_FAILS(args, LOPS_ERROR_TYPE, "a call over several processes takes CPU tensors");
    TRY(enter_device(services, args->device));
    TRY(report_overdue(services));
    TRY(stage_all(args, shapes, services, staged));
    /* Bad indices must not cost the caller's data. With new results a GPU can start at once, on
     * safe values, and one wait at the end serves the kernel's own checks too. */
    if (services->notes.verdict && args->overwrites)
        TRY(await_checks(services, NULL));
    if (has_work)
        TRY(run_kernel(args, shapes, services, staged));
    if (services->notes.verdict && args->overwrites)
        TRY(await_checks(services, NULL));
    TRY(unstage_results(args, shapes, services, staged));
    bool waits =
        services->notes.verdict || (context->synchronize && services->backend != &cpu_backend);
    return waits ? await_checks(services, NULL) : LOPS_OK;
}

static lops_status make_call(const lops_op *op, const lops_value *inputs, int32_t n_inputs,
                             const DLTensor *const *results, int32_t n_results,
                             call_services *services) {
    call_arguments args;
    call_shapes shapes;
    staged_tensors staged;
    TRY(check_room(op, results, n_results));
    TRY(read_inputs(&args, op, inputs, n_inputs));
    TRY(find_shapes(&args, &shapes, services, &staged));
    TRY(read_results(&args, &shapes, results, n_results, services->context));
    take_fingerprint(&services->group, &args, &shapes);
    return compute(&args, &shapes, services, &staged);
}

lops_status lops_call(const lops_op *op, const lops_value *inputs, int32_t n_inputs,
                      const DLTensor *const *results, int32_t n_results,
                      const lops_context *context) {
    call_services services;
    TRY(open_services(&services, op, context));
    lops_status status = make_call(op, inputs, n_inputs, results, n_results, &services);
    status = finish_with_group(&services.group, status);
    close_services(&services);
    return status;
}

static lops_status tell_shapes(const lops_op *op, const lops_value *inputs, int32_t n_inputs,
                               lops_shape *results, int32_t n_results, call_services *services) {
    call_arguments args;
    call_shapes shapes;
    staged_tensors staged;
    TRY(check_room(op, results, n_results));
    TRY(read_inputs(&args, op, inputs, n_inputs));
    TRY(find_shapes(&args, &shapes, services, &staged));
    int64_t count;
    for (int i = 0; i < n_results; i++)
        TRY(result_shape(&args, &shapes, op->decl.n_inputs + i, &results[i], &count));
    return LOPS_OK;
}

lops_status lops_result_shapes(const lops_op *op, const lops_value *inputs, int32_t n_inputs,
                               lops_shape *shapes, int32_t n_results, const lops_context *context) {
    call_services services;
    TRY(open_services(&services, op, context));
    lops_status status = tell_shapes(op, inputs, n_inputs, shapes, n_results, &services);
    close_services(&services);
    return status;
}
