/* Matches the fields of a kernel's frame, given as the text of its struct, to an op's arguments
 * and sizes. A misspelt or mistyped field fails here, at registration. */
#include "base/error.h"
#include "runtime/op.h"

#include <string.h>

typedef enum { POINTER_FIELD, INTEGER_FIELD, REAL_FIELD, OTHER_FIELD } field_type;

static bool is_word(const char *text, int length, const char *word) {
    return strncmp(text, word, length) == 0 && word[length] == 0;
}

static int find_source(const lops_op *op, const char *name, int length, field_type type) {
    if (type == INTEGER_FIELD) {
        int symbol = find_symbol(&op->pool, name, length);
        return symbol < 0 ? -1 : LOPS_MAX_ARGS + symbol;
    }
    if (type == POINTER_FIELD && is_word(name, length, "offsets"))
        return op->lengths;
    int i = find_arg(op, name, length);
    if (i < 0 || i == op->lengths)
        return -1;
    lops_kind kind = op->args[i].kind;
    return (type == POINTER_FIELD && lops_is_tensor(kind)) ||
                   (type == REAL_FIELD && kind == LOPS_REAL)
               ? i
               : -1;
}

lops_status bind_kernel(const lops_op *op, const lops_kernel *kernel, bound_kernel *bound) {
    bound->run = kernel->run;
    bound->lacked_inputs = op->added_inputs;
    field_type base = OTHER_FIELD;
    bool is_pointer = false;
    for (const char *text = kernel->frame_fields; *text;) {
        int length = name_length(text);
        char next = text[length + strspn(text + length, " ")];
        if (length == 0) {
            is_pointer = *text == '*' || (is_pointer && *text != ',' && *text != ';');
            base = *text == ';' ? OTHER_FIELD : base;
        } else if (next == ',' || next == ';') {
            int source = find_source(op, text, length, is_pointer ? POINTER_FIELD : base);
            if (source < 0 || bound->n_fields == MAX_FIELDS)
                return fail(LOPS_ERROR_VALUE, op->decl.name,
                            "a kernel's frame has the field %.*s, but the op has nothing of that "
                            "name and type",
                            length, text);
            bound->sources[bound->n_fields++] = (uint8_t)source;
            int arg = find_arg(op, text, length);
            bound->lacked_inputs &= arg < 0 ? ~0u : ~(1u << arg);
            bound->symbols |= source < LOPS_MAX_ARGS ? 0 : symbol_bit(source - LOPS_MAX_ARGS);
        } else if (is_word(text, length, "int64_t")) {
            base = INTEGER_FIELD;
        } else if (is_word(text, length, "double")) {
            base = REAL_FIELD;
        }
        text += length ? length : 1;
    }
    if (kernel->frame_size != bound->n_fields * sizeof(int64_t))
        return fail(LOPS_ERROR_VALUE, op->decl.name,
                    "a kernel's frame may hold only pointers, int64_t and double");
    return LOPS_OK;
}
