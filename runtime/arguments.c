/* Each value must be of its argument's kind, element type and device. */
#include "runtime/arguments.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

bool count_items(const int64_t *dims, int ndim, int64_t *count) {
    /* Zeros are set aside, so that no product of some of the axes can overflow either. */
    int64_t product = 1;
    bool is_empty = false;
    for (int axis = 0; axis < ndim; axis++) {
        is_empty |= dims[axis] == 0;
        if (dims[axis] < 0 ||
            __builtin_mul_overflow(product, dims[axis] ? dims[axis] : 1, &product))
            return false;
    }
    *count = is_empty ? 0 : product;
    return product <= MAX_ITEMS;
}

void fail_on_shape(const call_arguments *args, int arg) {
    const lops_arg *declared = &args->op->args[arg];
    const DLTensor *tensor = args->operands[arg].tensor;
    CALL_FAILS(args, LOPS_ERROR_VALUE, "%s must have the shape [%s], but has ", declared->name,
               declared->shape);
    append_dims(tensor->shape, tensor->ndim);
}

static void append_device(DLDevice device) {
    if (slot_of(device.device_type) == CPU_SLOT)
        append_error("the CPU");
    else
        append_error("cuda:%d", device.device_id);
}

static int first_floats(const call_arguments *args) {
    int i = 0;
    while (!args->operands[i].tensor || args->op->args[i].kind != LOPS_FLOATS)
        i++;
    return i;
}

static lops_status read_device(call_arguments *args, int arg, DLDevice device) {
    device_slot slot = slot_of(device.device_type);
    const char *name = args->op->args[arg].name;
    if (slot == NO_SLOT)
        return CALL_FAILS(args, LOPS_ERROR_TYPE,
                          "%s must be on the CPU or a CUDA device, but is on DLPack device type %d",
                          name, (int)device.device_type);
    device = plain_device(device);
    args->operands[arg].is_on_host = slot == CPU_SLOT && arg < args->op->decl.n_inputs &&
                                     args->op->args[arg].kind != LOPS_FLOATS;
    if (args->operands[arg].is_on_host)
        return LOPS_OK;
    if (args->placed_by < 0) {
        args->placed_by = arg;
        args->device = device;
    }
    if (device.device_type == args->device.device_type &&
        device.device_id == args->device.device_id)
        return LOPS_OK;
    CALL_FAILS(args, LOPS_ERROR_TYPE, "%s is on ", name);
    append_device(device);
    append_error(", but %s is on ", args->op->args[args->placed_by].name);
    append_device(args->device);
    return LOPS_ERROR_TYPE;
}

static uint32_t allowed_dtypes(const call_arguments *args, int arg) {
    lops_kind kind = args->op->args[arg].kind;
    if (kind == LOPS_FLOATS && args->dtype == NO_DTYPE)
        return args->op->decl.dtypes;
    if (kind == LOPS_FLOATS || arg >= args->op->decl.n_inputs)
        return LOPS_DTYPE_BIT(dtype_in_frame(&args->op->args[arg], (lops_dtype)args->dtype));
    return LOPS_DTYPE_BIT(LOPS_BOOL + args->op->args[arg].is_mask) - 1 - LOPS_ALL_FLOATS;
}

static lops_status read_dtype(call_arguments *args, int arg, DLDataType type) {
    int dtype = dtype_from_dlpack(type);
    uint32_t allowed = allowed_dtypes(args, arg);
    bool is_floats = args->op->args[arg].kind == LOPS_FLOATS;
    if (dtype != NO_DTYPE && allowed & LOPS_DTYPE_BIT(dtype)) {
        args->operands[arg].dtype = dtype;
        if (is_floats && args->dtype == NO_DTYPE)
            args->dtype = dtype;
        return LOPS_OK;
    }
    bool is_fixed = is_floats && args->dtype != NO_DTYPE,
         is_wider = is_fixed && allowed != LOPS_DTYPE_BIT(args->dtype);
    CALL_FAILS(args, LOPS_ERROR_TYPE, "%s must be ", args->op->args[arg].name);
    while (allowed) {
        append_error("%s", lops_dtype_name((lops_dtype)__builtin_ctz(allowed)));
        allowed &= allowed - 1;
        if (allowed)
            append_error(allowed & (allowed - 1) ? ", " : " or ");
    }
    if (is_fixed && !is_wider)
        append_error(" as %s is", args->op->args[first_floats(args)].name);
    append_error(", but is ");
    append_dlpack_dtype(type);
    if (is_wider)
        append_error(": a 16-bit call keeps its states in float32, so cast it once");
    return LOPS_ERROR_TYPE;
}

static lops_status read_tensor(call_arguments *args, int arg, const DLTensor *tensor) {
    const char *name = args->op->args[arg].name;
    args->operands[arg].tensor = tensor;
    TRY(read_dtype(args, arg, tensor->dtype));
    TRY(read_device(args, arg, tensor->device));
    if (tensor->ndim < 0 || tensor->ndim > LOPS_MAX_RANK)
        return CALL_FAILS(args, LOPS_ERROR_VALUE, "%s may have up to %d axes, but has %d", name,
                          LOPS_MAX_RANK, tensor->ndim);
    if (tensor->ndim > 0 && !tensor->shape)
        return CALL_FAILS(args, LOPS_ERROR_VALUE, "the shape of %s is NULL", name);
    if (!count_items(tensor->shape, tensor->ndim, &args->operands[arg].count)) {
        CALL_FAILS(args, LOPS_ERROR_VALUE, "%s has the impossible shape ", name);
        append_dims(tensor->shape, tensor->ndim);
        return LOPS_ERROR_VALUE;
    }
    return LOPS_OK;
}

static lops_status read_choice(call_arguments *args, int arg, const char *word, int64_t *number) {
    const lops_arg *declared = &args->op->args[arg];
    *number = 0;
    for (const char *choice = declared->choices; *choice; ++*number) {
        size_t length = strcspn(choice, " ");
        if (strncmp(choice, word, length) == 0 && word[length] == 0)
            return LOPS_OK;
        choice += length + strspn(choice + length, " ");
    }
    return CALL_FAILS(args, LOPS_ERROR_VALUE, "%s must be one of \"%s\", but is \"%s\"",
                      declared->name, declared->choices, word);
}

static lops_status wrong_kind(const call_arguments *args, int arg, lops_tag tag) {
    static const char *const given[] = {"missing", "a tensor", "an integer", "a real number",
                                        "a word"};
    static const char *const wanted[] = {"an integer", "a number", "true or false", "a word"};
    const lops_arg *declared = &args->op->args[arg];
    return CALL_FAILS(args, LOPS_ERROR_TYPE, "%s must be %s, but is %s", declared->name,
                      lops_is_tensor(declared->kind) ? "a tensor"
                                                     : wanted[declared->kind - LOPS_INTEGER],
                      (unsigned)tag <= LOPS_TAG_WORD ? given[tag] : "an unknown kind of value");
}

static lops_status read_option(call_arguments *args, int arg, lops_value value) {
    const lops_arg *declared = &args->op->args[arg];
    lops_kind kind = declared->kind;
    bool is_default = value.tag == LOPS_TAG_NONE;
    if (kind == LOPS_REAL &&
        (is_default || value.tag == LOPS_TAG_REAL || value.tag == LOPS_TAG_INTEGER)) {
        double given = value.tag == LOPS_TAG_REAL ? value.as.real : (double)value.as.integer;
        if (!is_default && isnan(given))
            return CALL_FAILS(args, LOPS_ERROR_VALUE, "%s must be a number, but is NaN",
                              declared->name);
        args->operands[arg].option = lops_real(is_default ? declared->preset : given);
        return LOPS_OK;
    }
    int64_t number;
    if (is_default)
        number = (int64_t)declared->preset;
    else if (kind == LOPS_CHOICE && value.tag == LOPS_TAG_WORD && value.as.word)
        TRY(read_choice(args, arg, value.as.word, &number));
    else if (kind != LOPS_CHOICE && value.tag == LOPS_TAG_INTEGER)
        number = value.as.integer;
    else
        return wrong_kind(args, arg, value.tag);
    if (kind == LOPS_FLAG && number != 0 && number != 1)
        return CALL_FAILS(args, LOPS_ERROR_VALUE, "%s must be true or false, but is %" PRId64,
                          declared->name, number);
    args->operands[arg].option = (lops_value){.tag = LOPS_TAG_INTEGER, .as.integer = number};
    return LOPS_OK;
}

lops_status read_inputs(call_arguments *args, const lops_op *op, const lops_value *inputs,
                        int32_t n_inputs) {
    args->op = op;
    args->dtype = NO_DTYPE;
    args->placed_by = -1;
    args->overwrites = false;
    if (n_inputs < 0 || n_inputs > op->decl.n_inputs || (n_inputs && !inputs))
        return CALL_FAILS(args, LOPS_ERROR_TYPE, "it takes up to %d inputs, but got %d",
                          op->decl.n_inputs, inputs ? n_inputs : 0);
    for (int arg = 0; arg < op->decl.n_inputs; arg++) {
        const lops_arg *declared = &op->args[arg];
        lops_value value = arg < n_inputs ? inputs[arg] : lops_tensor(NULL);
        args->operands[arg] = (operand){0};
        if (value.tag == LOPS_TAG_NONE && declared->presence == LOPS_OPTIONAL)
            continue;
        if (value.tag == LOPS_TAG_NONE && declared->presence == LOPS_REQUIRED)
            return wrong_kind(args, arg, value.tag);
        if (!lops_is_tensor(declared->kind))
            TRY(read_option(args, arg, value));
        else if (value.tag == LOPS_TAG_TENSOR && value.as.tensor)
            TRY(read_tensor(args, arg, value.as.tensor));
        else
            return wrong_kind(args, arg, value.tag == LOPS_TAG_TENSOR ? LOPS_TAG_NONE : value.tag);
    }
    assert(args->dtype != NO_DTYPE && args->placed_by >= 0); /* every op requires some floats */
    return LOPS_OK;
}

lops_status read_result(call_arguments *args, int arg, const DLTensor *tensor,
                        const lops_shape *shape, int64_t count, const lops_context *context) {
    const lops_arg *declared = &args->op->args[arg];
    operand *result = &args->operands[arg];
    *result = (operand){0};
    if (shape->ndim < 0)
        return tensor ? CALL_FAILS(args, LOPS_ERROR_VALUE, "there is no result %s without %s",
                                   declared->name, declared->only_if)
                      : LOPS_OK;
    if (!tensor && context->make_result) {
        result->tensor = context->make_result(context->user, arg - args->op->decl.n_inputs, shape);
        result->dtype = shape->dtype;
        result->is_new = true;
        result->count = count;
        return result->tensor ? LOPS_OK
                              : CALL_FAILS(args, LOPS_ERROR_MEMORY, "no memory for the result %s",
                                           declared->name);
    }
    if (!tensor)
        return CALL_FAILS(args, LOPS_ERROR_TYPE, "the result %s must be a tensor, but is missing",
                          declared->name);
    TRY(read_tensor(args, arg, tensor));
    args->overwrites = true;
    bool fits = tensor->ndim == shape->ndim;
    for (int axis = 0; fits && axis < shape->ndim; axis++)
        fits = tensor->shape[axis] == shape->dims[axis];
    if (fits)
        return LOPS_OK;
    CALL_FAILS(args, LOPS_ERROR_VALUE, "the result %s must have the shape ", declared->name);
    append_dims(shape->dims, shape->ndim);
    append_error(", but has ");
    append_dims(tensor->shape, tensor->ndim);
    return LOPS_ERROR_VALUE;
}
