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
} field;

static bool is_word(const char *text, int length, const char *word) {
    return strncmp(text, word, length) == 0 && word[length] == 0;
}

static void add_to_type(field *f, const char *word, int length) {
    static const char *const ignored[] = {"const",      "volatile",     "restrict", "signed",
                                          "__restrict", "__restrict__", "std"};
    for (int i = 0; i < LOPS_COUNT(ignored); i++)
        if (is_word(word, length, ignored[i]))
            return;
    size_t used = strlen(f->type);
    snprintf(f->type + used, sizeof f->type - used, "%s%.*s", used ? " " : "", length, word);
}

static int find_source(const lops_op *op, const field *f) {
    if (f->n_stars == 0 && strcmp(f->type, "int64_t") == 0) {
        int symbol = find_symbol(&op->pool, f->name, f->length);
        bool is_looped_over = symbol == BATCH_SYMBOL && op->decl.traits & LOPS_PER_ITEM;
        return symbol < 0 || is_looped_over ? -1 : LOPS_MAX_ARGS + symbol;
    }
    if (f->n_stars == 1 && is_word(f->name, f->length, "offsets"))
        return op->lengths;
    int i = find_arg(op, f->name, f->length);
    if (i < 0 || i == op->lengths)
        return -1;
    lops_kind kind = op->args[i].kind;
    bool is_real = f->n_stars == 0 && strcmp(f->type, "double") == 0;
    return (lops_is_tensor(kind) ? f->n_stars == 1 : is_real && kind == LOPS_REAL) ? i : -1;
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
    {",float,", F32},
    {",double,", F64},
    {",_Float16,__fp16,__half,half,", F16},
    {",__bf16,__nv_bfloat16,nv_bfloat16,", BF16},
    {",int16_t,uint16_t,short,short int,unsigned short,unsigned short int,", F16 | BF16},
    {",int32_t,int,", I32},
    {",uint32_t,unsigned,unsigned int,", I32 | F32},
    {",int64_t,long,long int,long long,long long int,ptrdiff_t,ssize_t,intptr_t,", I64},
    {",uint64_t,size_t,unsigned long,unsigned long int,unsigned long long,", I64 | F64},
    {",bool,_Bool,long double,", 0},
};

/* Of void, bytes and a kernel's own typedefs, nothing is known. */
static bool may_point_to(const field *f, lops_dtype dtype) {
    char spelling[sizeof f->type + 2];
    snprintf(spelling, sizeof spelling, ",%s,", f->type);
    for (int i = 0; i < LOPS_COUNT(POINTEES); i++)
        if (strstr(POINTEES[i].spellings, spelling))
            return POINTEES[i].dtypes & LOPS_DTYPE_BIT(dtype);
    return true;
}

static lops_status check_pointee(const lops_op *op, const lops_kernel *kernel, const field *f,
                                 const lops_arg *arg) {
    lops_dtype dtype = dtype_in_frame(arg, kernel->dtype);
    if (may_point_to(f, dtype))
        return LOPS_OK;
    return fail(LOPS_ERROR_VALUE, op->decl.name,
                "the frame of a %s kernel has the field %s *%.*s, but that will point to %s",
                lops_dtype_name(kernel->dtype), f->type, f->length, f->name,
                lops_dtype_name(dtype));
}

/* ---- Binding ---- */

static lops_status bind_field(const lops_op *op, const lops_kernel *kernel, const field *f,
                              bound_kernel *bound) {
    int source = find_source(op, f);
    if (source < 0 || bound->n_fields == MAX_FIELDS)
        return fail(LOPS_ERROR_VALUE, op->decl.name,
                    "a kernel's frame has the field %.*s, but the op has nothing of that name and "
                    "type",
                    f->length, f->name);
    if (f->n_stars)
        TRY(check_pointee(op, kernel, f, &op->args[source]));
    bound->sources[bound->n_fields++] = (uint8_t)source;
    return LOPS_OK;
}

lops_status bind_kernel(const lops_op *op, const lops_kernel *kernel, bound_kernel *bound) {
    bound->run = kernel->run;
    field f = {0};
    for (const char *text = kernel->frame_fields; *text;) {
        int length = name_length(text);
        char next = text[length + strspn(text + length, " ")];
        if (length && (next == ',' || next == ';')) {
            f.name = text;
            f.length = length;
            TRY(bind_field(op, kernel, &f, bound));
        } else if (length) {
            add_to_type(&f, text, length);
        } else if (*text == '*') {
            f.n_stars++;
        } else if (*text == ',') {
            f.n_stars = 0;
        } else if (*text == ';' || *text == '{') {
            f = (field){0};
        }
        text += length ? length : 1;
    }
    if (kernel->frame_size != bound->n_fields * sizeof(int64_t))
        return fail(LOPS_ERROR_VALUE, op->decl.name,
                    "a kernel's frame may hold only pointers, int64_t and double");
    return LOPS_OK;
}
