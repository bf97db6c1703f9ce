#include "tests/c/conformance/run.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool complain(const trial *t, const char *format, ...) {
    va_list list;
    va_start(list, format);
    print_trial(t);
    vprintf(format, list);
    printf("\n");
    va_end(list);
    return false;
}

static lops_dtype dtype_for(const trial *t, int arg) {
    lops_kind kind = t->op->args[arg].kind;
    if (kind == LOPS_FLOATS)
        return stored_dtype(t, arg);
    if (arg >= t->op->decl.n_inputs)
        return kind == LOPS_INT32S ? LOPS_INT32 : LOPS_INT64;
    bool any_negative = false;
    EACH (i, t->args[arg].count)
        any_negative |= t->args[arg].values[i] < 0;
    return (lops_dtype)(LOPS_INT32 + random_below(any_negative ? 2 : 4));
}

tensor *tensor_of(run *r, int arg) {
    int replaced = r->trial->op->parsed[arg].in_place;
    return &r->tensors[r->in_place && replaced >= 0 ? replaced : arg];
}

void prepare_run(run *r, const trial *t, placement where, bool in_place) {
    *r = (run){.trial = t, .in_place = in_place};
    for (int arg = 0; arg < t->op->n_args; arg++) {
        if (!t->args[arg].values || tensor_of(r, arg) != &r->tensors[arg])
            continue;
        make_tensor(&r->tensors[arg], &t->args[arg], dtype_for(t, arg), where);
        if (arg < t->op->decl.n_inputs)
            write_tensor(&r->tensors[arg], &t->args[arg]);
    }
}

static lops_value value_of(run *r, int arg) {
    const trial *t = r->trial;
    const lops_arg *declared = &t->op->args[arg];
    if (lops_is_tensor(declared->kind))
        return lops_tensor(r->tensors[arg].memory ? &r->tensors[arg].dl : NULL);
    if (declared->kind == LOPS_REAL)
        return lops_real(ldexp(t->args[arg].number, t->args[arg].exponent));
    int64_t number = t->sizes[t->op->parsed[arg].symbol];
    if (declared->kind != LOPS_CHOICE)
        return lops_integer(number);
    const char *choice = declared->choices;
    EACH (i, number)
        choice = strchr(choice, ' ') + 1;
    snprintf(r->words[arg], sizeof *r->words, "%.*s", (int)strcspn(choice, " "), choice);
    return lops_word(r->words[arg]);
}

bool is_written(run *r, int arg) {
    for (int result = r->trial->op->decl.n_inputs; result < r->trial->op->n_args; result++)
        if (tensor_of(r, result) == &r->tensors[arg])
            return true;
    return false;
}

lops_status call_with(run *r, const lops_context *context) {
    const lops_op *op = r->trial->op;
    int n_inputs = op->decl.n_inputs;
    lops_value inputs[LOPS_MAX_ARGS];
    const DLTensor *results[LOPS_MAX_ARGS];
    for (int arg = 0; arg < n_inputs; arg++)
        inputs[arg] = value_of(r, arg);
    for (int arg = n_inputs; arg < op->n_args; arg++)
        results[arg - n_inputs] = tensor_of(r, arg)->memory ? &tensor_of(r, arg)->dl : NULL;
    return lops_call(op, inputs, n_inputs, results, op->decl.n_results, context);
}

void free_run(run *r) {
    EACH (arg, LOPS_MAX_ARGS)
        free_tensor(&r->tensors[arg]);
}

bool compute_trial(trial *t) {
    run r;
    prepare_run(&r, t, BEFORE_GUARD, false);
    bool ran = execute_run(&r, 1) == LOPS_OK;
    for (int arg = t->op->decl.n_inputs; arg < t->op->n_args; arg++)
        EACH (i, t->args[arg].values ? t->args[arg].count : 0)
            t->args[arg].values[i] =
                ldexp(read_element(&r.tensors[arg], i), -t->args[arg].exponent);
    free_run(&r);
    return ran || complain(t, "%s", lops_last_error());
}

bool is_accepted(const trial *t) {
    run r;
    prepare_run(&r, t, BEFORE_GUARD, false);
    lops_status status = execute_run(&r, 1);
    free_run(&r);
    return status != LOPS_ERROR_LINALG && status != LOPS_ERROR_VALUE;
}

void compute_reference(trial *t, const reference *ref) {
    if (ref->has_near_ties)
        compute_trial(t);
    for (array *a = t->args + t->op->decl.n_inputs; a < t->args + t->op->n_args; a++) {
        if (!a->values)
            continue;
        free(a->claimed);
        a->claimed = a->values;
        allocate_array(a);
    }
    ref->compute(t);
}
