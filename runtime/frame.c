/* Matches the fields of a kernel's frame, given as the text of its struct, to an op's arguments
 * and sizes. A misspelt or mistyped field fails here, at registration. */
#include "base/error.h"
#include "runtime/op.h"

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

/* False if the op has nothing of the field's name and type. */
static bool find_source(const lops_op *op, const frame_field *field, field_source *source) {
    int index = find_arg(op, field->name, field->length);
    bool fits = index >= 0 && index != op->lengths;
    if (field->n_stars == 0 && strcmp(field->type, "int64_t") == 0) {
        source->kind = FROM_SIZE;
        index = find_symbol(&op->pool, field->name, field->length);
        fits = index >= 0 && !(index == BATCH_SYMBOL && op->decl.traits & LOPS_PER_ITEM);
    } else if (field->n_stars == 0) {
        source->kind = FROM_REAL;
        fits = fits && op->args[index].kind == LOPS_REAL && strcmp(field->type, "double") == 0;
    } else if (is_word(field->name, field->length, "offsets")) {
        source->kind = FROM_TENSOR;
        index = op->lengths;
        fits = index >= 0;
    } else {
        source->kind = FROM_TENSOR;
        fits = fits && lops_is_tensor(op->args[index].kind);
    }
    source->index = (uint8_t)index;
    return fits && field->n_stars <= 1;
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
    {.spellings = ",int64_t,long,long int,long long,long long int,ptrdiff_t,ssize_t,intptr_t,",
     .dtypes = I64},
    {.spellings = ",uint64_t,size_t,unsigned long,unsigned long int,unsigned long long,",
     .dtypes = I64 | F64},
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

static lops_status check_pointee(const lops_op *op, const lops_kernel *kernel,
                                 const frame_field *field, const lops_arg *arg) {
    lops_dtype dtype = dtype_in_frame(arg, kernel->dtype);
    if (may_point_to(field, dtype))
        return LOPS_OK;
    return fail(LOPS_ERROR_VALUE, op->decl.name,
                "the frame of a %s kernel has the field %s *%.*s, but that will point to %s",
                lops_dtype_name(kernel->dtype), field->type, field->length, field->name,
                lops_dtype_name(dtype));
}

/* ---- Binding ---- */

static lops_status bind_field(const lops_op *op, const lops_kernel *kernel,
                              const frame_field *field, bound_kernel *bound) {
    field_source source;
    if (!find_source(op, field, &source) || bound->n_fields == MAX_FIELDS)
        return fail(LOPS_ERROR_VALUE, op->decl.name,
                    "a kernel's frame has the field %.*s, but the op has nothing of that name and "
                    "type",
                    field->length, field->name);
    if (field->n_stars)
        TRY(check_pointee(op, kernel, field, &op->args[source.index]));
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
