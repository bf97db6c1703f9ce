/* Reads the caller's values: each must be of its argument's kind, element type and device. */
#include "runtime/call.h"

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

void set_size(call *c, int symbol, int64_t size, int arg, int axis) {
    c->sizes[symbol] = size;
    c->known |= symbol_bit(symbol);
    c->origins[symbol].arg = (int16_t)arg;
    c->origins[symbol].axis = (int16_t)axis;
}

static void append_device(DLDevice device) {
    if (slot_of(device.device_type) == CPU_SLOT)
        append_error("the CPU");
    else
        append_error("cuda:%d", device.device_id);
}

static int first_floats(const call *c) {
    int i = 0;
    while (!c->operands[i].tensor || c->op->args[i].kind != LOPS_FLOATS)
        i++;
    return i;
}

static lops_status read_device(call *c, int arg, DLDevice device) {
    device_slot slot = slot_of(device.device_type);
    const char *name = c->op->args[arg].name;
    if (slot == NO_SLOT)
        return CALL_FAILS(c, LOPS_ERROR_TYPE,
                          "%s must be on the CPU or a CUDA device, but is on DLPack device type %d",
                          name, (int)device.device_type);
    device = slot == CPU_SLOT ? (DLDevice){kDLCPU, 0} : (DLDevice){kDLCUDA, device.device_id};
    c->operands[arg].is_on_host =
        slot == CPU_SLOT && arg < c->op->decl.n_inputs && c->op->args[arg].kind != LOPS_FLOATS;
    if (c->operands[arg].is_on_host)
        return LOPS_OK;
    if (c->placed_by < 0) {
        c->placed_by = arg;
        c->env.device = device;
    }
    if (device.device_type == c->env.device.device_type &&
        device.device_id == c->env.device.device_id)
        return LOPS_OK;
    CALL_FAILS(c, LOPS_ERROR_TYPE, "%s is on ", name);
    append_device(device);
    append_error(", but %s is on ", c->op->args[c->placed_by].name);
    append_device(c->env.device);
    return LOPS_ERROR_TYPE;
}

static uint32_t allowed_dtypes(const call *c, int arg) {
    lops_kind kind = c->op->args[arg].kind;
    if (kind == LOPS_FLOATS && c->dtype == NO_DTYPE)
        return c->op->decl.dtypes;
    if (kind == LOPS_FLOATS || arg >= c->op->decl.n_inputs)
        return LOPS_DTYPE_BIT(dtype_in_frame(&c->op->args[arg], (lops_dtype)c->dtype));
    return LOPS_DTYPE_BIT(LOPS_BOOL + c->op->args[arg].is_mask) - 1 - LOPS_ALL_FLOATS;
}

static lops_status read_dtype(call *c, int arg, DLDataType type) {
    int dtype = dtype_from_dlpack(type);
    uint32_t allowed = allowed_dtypes(c, arg);
    bool is_floats = c->op->args[arg].kind == LOPS_FLOATS;
    if (dtype != NO_DTYPE && allowed & LOPS_DTYPE_BIT(dtype)) {
        c->operands[arg].dtype = dtype;
        if (is_floats && c->dtype == NO_DTYPE)
            c->dtype = dtype;
        return LOPS_OK;
    }
    bool is_fixed = is_floats && c->dtype != NO_DTYPE,
         is_wider = is_fixed && allowed != LOPS_DTYPE_BIT(c->dtype);
    CALL_FAILS(c, LOPS_ERROR_TYPE, "%s must be ", c->op->args[arg].name);
    while (allowed) {
        append_error("%s", lops_dtype_name((lops_dtype)__builtin_ctz(allowed)));
        allowed &= allowed - 1;
        if (allowed)
            append_error(allowed & (allowed - 1) ? ", " : " or ");
    }
    if (is_fixed && !is_wider)
        append_error(" as %s is", c->op->args[first_floats(c)].name);
    append_error(", but is ");
    append_dlpack_dtype(type);
    if (is_wider)
        append_error(": a 16-bit call keeps its states in float32, so cast it once");
    return LOPS_ERROR_TYPE;
}

lops_status read_tensor(call *c, int arg, const DLTensor *tensor) {
    const char *name = c->op->args[arg].name;
    operand *o = &c->operands[arg];
    o->tensor = tensor;
    TRY(read_dtype(c, arg, tensor->dtype));
    TRY(read_device(c, arg, tensor->device));
    if (tensor->ndim < 0 || tensor->ndim > LOPS_MAX_RANK)
        return CALL_FAILS(c, LOPS_ERROR_VALUE, "%s may have up to %d axes, but has %d", name,
                          LOPS_MAX_RANK, tensor->ndim);
    if (tensor->ndim > 0 && !tensor->shape)
        return CALL_FAILS(c, LOPS_ERROR_VALUE, "the shape of %s is NULL", name);
    if (!count_items(tensor->shape, tensor->ndim, &o->count)) {
        CALL_FAILS(c, LOPS_ERROR_VALUE, "%s has the impossible shape ", name);
        append_dims(tensor->shape, tensor->ndim);
        return LOPS_ERROR_VALUE;
    }
    return LOPS_OK;
}

static lops_status read_choice(call *c, int arg, const char *word, int64_t *number) {
    const lops_arg *declared = &c->op->args[arg];
    *number = 0;
    for (const char *choice = declared->choices; *choice; ++*number) {
        size_t length = strcspn(choice, " ");
        if (strncmp(choice, word, length) == 0 && word[length] == 0)
            return LOPS_OK;
        choice += length + strspn(choice + length, " ");
    }
    return CALL_FAILS(c, LOPS_ERROR_VALUE, "%s must be one of \"%s\", but is \"%s\"",
                      declared->name, declared->choices, word);
}

static lops_status wrong_kind(const call *c, int arg, lops_tag tag) {
    static const char *const given[] = {"missing", "a tensor", "an integer", "a real number",
                                        "a word"};
    static const char *const wanted[] = {"an integer", "a number", "true or false", "a word"};
    const lops_arg *declared = &c->op->args[arg];
    return CALL_FAILS(c, LOPS_ERROR_TYPE, "%s must be %s, but is %s", declared->name,
                      lops_is_tensor(declared->kind) ? "a tensor"
                                                     : wanted[declared->kind - LOPS_INTEGER],
                      (unsigned)tag <= LOPS_TAG_WORD ? given[tag] : "an unknown kind of value");
}

static lops_status read_option(call *c, int arg, lops_value value) {
    const lops_arg *declared = &c->op->args[arg];
    lops_kind kind = declared->kind;
    bool is_default = value.tag == LOPS_TAG_NONE;
    if (kind == LOPS_REAL &&
        (is_default || value.tag == LOPS_TAG_REAL || value.tag == LOPS_TAG_INTEGER)) {
        double given = value.tag == LOPS_TAG_REAL ? value.as.real : (double)value.as.integer;
        c->fields[arg].real = is_default ? declared->preset : given;
        if (isnan(c->fields[arg].real))
            return CALL_FAILS(c, LOPS_ERROR_VALUE, "%s must be a number, but is NaN",
                              declared->name);
        return LOPS_OK;
    }
    int64_t number;
    if (is_default)
        number = (int64_t)declared->preset;
    else if (kind == LOPS_CHOICE && value.tag == LOPS_TAG_WORD && value.as.word)
        TRY(read_choice(c, arg, value.as.word, &number));
    else if (kind != LOPS_CHOICE && value.tag == LOPS_TAG_INTEGER)
        number = value.as.integer;
    else
        return wrong_kind(c, arg, value.tag);
    if (kind == LOPS_FLAG && number != 0 && number != 1)
        return CALL_FAILS(c, LOPS_ERROR_VALUE, "%s must be true or false, but is %" PRId64,
                          declared->name, number);
    set_size(c, c->op->parsed[arg].symbol, number, arg, -1);
    return LOPS_OK;
}

lops_status read_inputs(call *c, const lops_value *inputs, int32_t n_inputs) {
    const lops_op *op = c->op;
    if (n_inputs < 0 || n_inputs > op->decl.n_inputs || (n_inputs && !inputs))
        return CALL_FAILS(c, LOPS_ERROR_TYPE, "it takes up to %d inputs, but got %d",
                          op->decl.n_inputs, inputs ? n_inputs : 0);
    c->dtype = NO_DTYPE;
    c->known = c->absent_axes = 0;
    memset(c->sizes, 0, op->pool.n_symbols * sizeof *c->sizes);
    for (int arg = 0; arg < op->decl.n_inputs; arg++) {
        const lops_arg *declared = &op->args[arg];
        lops_value value = arg < n_inputs ? inputs[arg] : lops_tensor(NULL);
        c->operands[arg].tensor = NULL;
        c->fields[arg].pointer = NULL;
        if (value.tag == LOPS_TAG_NONE && declared->presence == LOPS_OPTIONAL)
            continue;
        if (value.tag == LOPS_TAG_NONE && declared->presence == LOPS_REQUIRED)
            return wrong_kind(c, arg, value.tag);
        if (!lops_is_tensor(declared->kind))
            TRY(read_option(c, arg, value));
        else if (value.tag == LOPS_TAG_TENSOR && value.as.tensor)
            TRY(read_tensor(c, arg, value.as.tensor));
        else
            return wrong_kind(c, arg, value.tag == LOPS_TAG_TENSOR ? LOPS_TAG_NONE : value.tag);
    }
    return LOPS_OK;
}
