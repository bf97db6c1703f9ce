/* A call from start to end: read the arguments, match their shapes, check and stage them, and
 * run the kernel. */
#include "runtime/call.h"

#include <string.h>

static lops_status resolve(call *c, const lops_value *inputs, int32_t n_inputs, const void *results,
                           int32_t n_results) {
    if (n_results < 1 || n_results > c->op->decl.n_results || !results)
        return CALL_FAILS(c, LOPS_ERROR_TYPE, "it has %d results, but got room for %d",
                          c->op->decl.n_results, results ? n_results : 0);
    TRY(read_inputs(c, inputs, n_inputs));
    TRY(learn_input_sizes(c));
    int lengths = c->op->lengths;
    if (lengths >= 0 && c->operands[lengths].tensor &&
        !(c->known & symbol_bit(c->op->parsed[lengths].symbol)))
        TRY(add_up_lengths(c));
    return check_input_sizes(c);
}

static lops_status prepare_operands(call *c) {
    const lops_op *op = c->op;
    if (op->lengths >= 0) /* first: positions are checked against them */
        TRY(prepare_indices(c, op->lengths));
    for (int arg = 0; arg < op->n_args; arg++) {
        bool is_integer_input = arg < op->decl.n_inputs && op->args[arg].kind != LOPS_FLOATS;
        if (c->operands[arg].tensor)
            TRY(is_integer_input ? prepare_indices(c, arg) : stage(c, arg));
    }
    for (int arg = 0; arg < op->decl.n_inputs; arg++)
        if (op->parsed[arg].padding >= 0 && c->known & symbol_bit(op->parsed[arg].padding))
            c->sizes[op->parsed[arg].padding] = -1; /* as the checks have made it in the indices */
    return LOPS_OK;
}

static lops_status run_once(call *c, const bound_kernel *kernel) {
    frame_field frame[MAX_FIELDS];
    for (int field = 0; field < kernel->n_fields; field++) {
        int source = kernel->sources[field];
        frame[field] = source < LOPS_MAX_ARGS
                           ? c->fields[source]
                           : (frame_field){.integer = c->sizes[source - LOPS_MAX_ARGS]};
    }
    return kernel->run(frame, &c->env);
}

/* For a kernel that knows no batch. */
static lops_status run_on_item(call *c, const bound_kernel *kernel, const frame_field *wholes,
                               int64_t item) {
    for (int arg = 0; arg < c->op->n_args; arg++)
        TRY(stage_item(c, arg, wholes[arg].pointer, item));
    TRY(run_once(c, kernel));
    for (int arg = c->op->decl.n_inputs; arg < c->op->n_args; arg++)
        TRY(unstage_item(c, arg, wholes[arg].pointer, item));
    return LOPS_OK;
}

static lops_status run_on_each_item(call *c, const bound_kernel *kernel) {
    frame_field wholes[LOPS_MAX_ARGS];
    memcpy(wholes, c->fields, sizeof wholes);
    int n_blocks = c->n_blocks;
    size_t local_used = c->local_used;
    for (int64_t item = 0; item < c->sizes[BATCH_SYMBOL] && !is_cancelled(&c->env); item++) {
        TRY(run_on_item(c, kernel, wholes, item));
        release_scratch(c, n_blocks);
        c->local_used = local_used;
    }
    memcpy(c->fields, wholes, sizeof wholes);
    return LOPS_OK;
}

static lops_status run_kernel(call *c) {
    const lops_op *op = c->op;
    const bound_kernel *kernel = op->kernels[slot_of(c->env.device.device_type)][c->dtype];
    if (!kernel)
        return CALL_FAILS(c, LOPS_ERROR_TYPE, "it has no %s kernel on this device",
                          lops_dtype_name((lops_dtype)c->dtype));
    fold_batch(c);
    /* Only now: a result that is being copied back into an input must not be left half written. */
    c->watch.is_on =
        (c->context.progress || c->watch.check_in) && c->op->decl.traits & LOPS_CANCELLABLE;
    if (c->watch.is_on)
        c->watch.caller = pthread_self();
    lops_status status = op->decl.traits & LOPS_PER_ITEM && c->sizes[BATCH_SYMBOL] != 1
                             ? run_on_each_item(c, kernel)
                             : run_once(c, kernel);
    c->watch.is_on = false;
    return status_if_cancelled(c, status);
}

static lops_status run(call *c, const DLTensor *const *results, int32_t n_results) {
    const lops_op *op = c->op;
    int first = op->decl.n_inputs;
    bool has_work = c->context.collectives != NULL; /* the others may have rows */
    bool overwrites = false;
    for (int i = 0; i < op->decl.n_results; i++) {
        TRY(match_result(c, first + i, i < n_results ? results[i] : NULL));
        has_work |= c->operands[first + i].tensor && c->operands[first + i].count;
        overwrites |= c->operands[first + i].tensor && !c->operands[first + i].is_new;
    }
    TRY(check_overlaps(c));
    if (c->context.collectives && c->env.device.device_type != kDLCPU)
        return CALL_FAILS(c, LOPS_ERROR_TYPE, "a call over several processes takes CPU tensors");
    TRY(enter_device(c));
    TRY(report_overdue(c));
    TRY(prepare_operands(c));
    /* Bad indices must not cost the caller's data. With new results a GPU can start at once, on
     * safe values, and one wait at the end serves the kernel's own checks too. */
    if (c->notes.verdict && overwrites)
        TRY(await_checks(c, NULL));
    if (has_work)
        TRY(run_kernel(c));
    if (c->notes.verdict && overwrites)
        TRY(await_checks(c, NULL));
    for (int arg = first; has_work && arg < op->n_args; arg++)
        if (c->operands[arg].tensor)
            TRY(unstage_result(c, arg));
    bool waits = c->notes.verdict || (c->context.synchronize && c->backend != &cpu_backend);
    return waits ? await_checks(c, NULL) : LOPS_OK;
}

lops_status lops_call(const lops_op *op, const lops_value *inputs, int32_t n_inputs,
                      const DLTensor *const *results, int32_t n_results,
                      const lops_context *context) {
    call c;
    TRY(begin_call(&c, op, context));
    lops_status status = resolve(&c, inputs, n_inputs, results, n_results);
    if (status == LOPS_OK)
        status = run(&c, results, n_results);
    if (c.context.collectives)
        status = finish_with_group(&c, status);
    end_call(&c);
    return status;
}

lops_status lops_result_shapes(const lops_op *op, const lops_value *inputs, int32_t n_inputs,
                               lops_shape *shapes, int32_t n_results, const lops_context *context) {
    call c;
    TRY(begin_call(&c, op, context));
    lops_status status = resolve(&c, inputs, n_inputs, shapes, n_results);
    for (int i = 0; status == LOPS_OK && i < n_results; i++)
        status = result_shape(&c, op->decl.n_inputs + i, &shapes[i]);
    end_call(&c);
    return status;
}
