/* Matches the fields of a kernel's frame, given as the text of its struct, to an op's arguments
 * and sizes. A misspelt or mistyped field fails here, at registration, and the message says what
 * it should have been. */
#include "base/error.h"
#include "runtime/op.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    char type[32]; /* its words without qualifiers, such as "unsigned int" */
    int n_stars;
    const char *name;
    int length;
} frame_field;

static bool is_word(const char *text, int length, const char *word) {
    return strncmp(text, word, length) == 0 && word[length] == 0;
}

static void add_to_type(frame_field *field, const char *word, int length) {
    static const char *const ignored[] = {"const",      "volatile",     "restrict", "signed",
                                          "__restrict", "__restrict__", "std"};
    for (int i = 0; i < LOPS_COUNT(ignored); i++)
        if (is_word(word, length, ignored[i]))
            return;
    size_t used = strlen(field->type);
    snprintf(field->type + used, sizeof field->type - used, "%s%.*s", used ? " " : "", length,
             word);
}

static bool is_plain(const frame_field *field, const char *type) {
    return field->n_stars == 0 && strcmp(field->type, type) == 0;
}

static bool offers_size(const lops_op *op, int symbol) {
    return symbol >= 0 && !(symbol == BATCH_SYMBOL && op->decl.traits & LOPS_PER_ITEM);
}

/* An integer, a flag and a choice are among the sizes. */
static bool offers_arg(const lops_op *op, int arg) {
    return arg >= 0 && (lops_is_tensor(op->args[arg].kind) || op->args[arg].kind == LOPS_REAL);
}

static const char *field_name_of(const lops_op *op, int arg) {
    return arg == op->lengths ? "offsets" : op->args[arg].name;
}

/* False if the op has nothing of the field's name. Its type matters only where a size and an
 * argument share that name. */
static bool find_source(const lops_op *op, const frame_field *field, field_source *source) {
    bool is_offsets = op->lengths >= 0 && is_word(field->name, field->length, "offsets");
    int arg = is_offsets ? op->lengths : find_arg(op, field->name, field->length),
        symbol = find_symbol(&op->pool, field->name, field->length);
    if (offers_size(op, symbol) && (!offers_arg(op, arg) || is_plain(field, "int64_t")))
        *source = (field_source){.kind = FROM_SIZE, .index = (uint8_t)symbol};
    else if (offers_arg(op, arg))
        *source = (field_source){.kind = op->args[arg].kind == LOPS_REAL ? FROM_REAL : FROM_TENSOR,
                                 .index = (uint8_t)arg};
    else
        return false;
    return true;
}

/* ---- What a pointer may point to ---- */

/* C has no 16-bit floats of its own, and an unsigned integer is the usual way to any value's bits.
 */
enum {
    F32 = LOPS_DTYPE_BIT(LOPS_FLOAT32),
    F64 = LOPS_DTYPE_BIT(LOPS_FLOAT64),
    F16 = LOPS_DTYPE_BIT(LOPS_FLOAT16),
    BF16 = LOPS_DTYPE_BIT(LOPS_BFLOAT16),
    I32 = LOPS_DTYPE_BIT(LOPS_INT32),
    I64 = LOPS_DTYPE_BIT(LOPS_INT64),
};

static const struct {
    const char *spellings; /* each between commas */
    unsigned dtypes;
} POINTEES[] = {
    {.spellings = ",float,", .dtypes = F32},
    {.spellings = ",double,", .dtypes = F64},
    {.spellings = ",_Float16,__fp16,__half,half,", .dtypes = F16},
    {.spellings = ",__bf16,__nv_bfloat16,nv_bfloat16,", .dtypes = BF16},
    {.spellings = ",int16_t,uint16_t,short,short int,unsigned short,unsigned short int,",
     .dtypes = F16 | BF16},
    {.spellings = ",int32_t,int,", .dtypes = I32},
    {.spellings = ",uint32_t,unsigned,unsigned int,", .dtypes = I32 | F32},
    {.spellings = ",int64_t,long long,long long int,ptrdiff_t,ssize_t,intptr_t,", .dtypes = I64},
    {.spellings = ",uint64_t,size_t,unsigned long long,", .dtypes = I64 | F64},
    {.spellings = ",long,long int,", .dtypes = sizeof(long) == 8 ? I64 : I32},
    {.spellings = ",unsigned long,unsigned long int,",
     .dtypes = sizeof(long) == 8 ? I64 | F64 : I32 | F32},
    {.spellings = ",bool,_Bool,long double,", .dtypes = 0},
};

/* Of void, bytes and a kernel's own typedefs, nothing is known. */
static bool may_point_to(const frame_field *field, lops_dtype dtype) {
    char spelling[sizeof field->type + 2];
    snprintf(spelling, sizeof spelling, ",%s,", field->type);
    for (int i = 0; i < LOPS_COUNT(POINTEES); i++)
        if (strstr(POINTEES[i].spellings, spelling))
            return POINTEES[i].dtypes & LOPS_DTYPE_BIT(dtype);
    return true;
}

static const char *usual_pointee(lops_dtype dtype) {
    static const char *const names[N_DTYPES] = {
        [LOPS_FLOAT32] = "float",     [LOPS_FLOAT64] = "double", [LOPS_FLOAT16] = "uint16_t",
        [LOPS_BFLOAT16] = "uint16_t", [LOPS_INT32] = "int32_t",  [LOPS_INT64] = "int64_t"};
    assert(names[dtype]);
    return names[dtype];
}

/* ---- Checking a field. Each refusal goes on from the message that refuse_field starts. ---- */

static void refuse_field(const lops_kernel *kernel, const frame_field *field) {
    fail(LOPS_ERROR_VALUE, kernel->op, "the frame of a %s kernel has the field %s %.*s%.*s, but ",
         lops_dtype_name(kernel->dtype), field->type, field->n_stars, "****", field->length,
         field->name);
}

static lops_status refuse_name(const lops_op *op, const lops_kernel *kernel,
                               const frame_field *field) {
    refuse_field(kernel, field);
    if (find_symbol(&op->pool, field->name, field->length) == BATCH_SYMBOL) {
        append_error("with LOPS_PER_ITEM a kernel gets one item at a time: leave the field out");
        return LOPS_ERROR_VALUE;
    }
    append_error("the op has nothing of that name: it should be one of");
    for (int arg = 0; arg < op->n_args; arg++)
        if (offers_arg(op, arg))
            append_error(" %s", field_name_of(op, arg));
    for (int symbol = 0; symbol < op->pool.n_symbols; symbol++)
        if (offers_size(op, symbol))
            append_error(" %s", op->pool.names[symbol]);
    return LOPS_ERROR_VALUE;
}

static lops_status check_number(const lops_kernel *kernel, const frame_field *field,
                                const char *type) {
    if (is_plain(field, type))
        return LOPS_OK;
    refuse_field(kernel, field);
    append_error("it should be %s %.*s", type, field->length, field->name);
    return LOPS_ERROR_VALUE;
}

static lops_status check_pointer(const lops_op *op, const lops_kernel *kernel,
                                 const frame_field *field, int arg) {
    lops_dtype dtype = dtype_in_frame(&op->args[arg], kernel->dtype);
    bool has_its_name = is_word(field->name, field->length, field_name_of(op, arg));
    if (has_its_name && field->n_stars == 1 && may_point_to(field, dtype))
        return LOPS_OK;
    refuse_field(kernel, field);
    if (has_its_name)
        append_error("that will point to %s", lops_dtype_name(dtype));
    else
        append_error("a kernel gets the row at which each sequence starts, and then their total");
    append_error(": it should be %s *%s", usual_pointee(dtype), field_name_of(op, arg));
    return LOPS_ERROR_VALUE;
}

/* ---- Binding ---- */

static lops_status bind_field(const lops_op *op, const lops_kernel *kernel,
                              const frame_field *field, bound_kernel *bound) {
    field_source source;
    if (bound->n_fields == MAX_FIELDS)
        return fail(LOPS_ERROR_VALUE, op->decl.name, "a kernel's frame may have at most %d fields",
                    MAX_FIELDS);
    if (!find_source(op, field, &source))
        return refuse_name(op, kernel, field);
    TRY(source.kind == FROM_TENSOR
            ? check_pointer(op, kernel, field, source.index)
            : check_number(kernel, field, source.kind == FROM_REAL ? "double" : "int64_t"));
    bound->sources[bound->n_fields++] = source;
    return LOPS_OK;
}

lops_status bind_kernel(const lops_op *op, const lops_kernel *kernel, bound_kernel *bound) {
    bound->run = kernel->run;
    frame_field field = {0};
    for (const char *text = kernel->frame_fields; *text;) {
        int length = name_length(text);
        char next = text[length + strspn(text + length, " ")];
        if (length && (next == ',' || next == ';')) {
            field.name = text;
            field.length = length;
            TRY(bind_field(op, kernel, &field, bound));
        } else if (length) {
            add_to_type(&field, text, length);
        } else if (*text == '*') {
            field.n_stars++;
        } else if (*text == ',') {
            field.n_stars = 0;
        } else if (*text == ';' || *text == '{') {
            field = (frame_field){0};
        }
        text += length ? length : 1;
    }
    if (kernel->frame_size != bound->n_fields * sizeof(int64_t))
        return fail(LOPS_ERROR_VALUE, op->decl.name,
                    "a kernel's frame may hold only pointers, int64_t and double");
    return LOPS_OK;
}
