/* Writes the frame of every built-in op, from its declaration: write_frames FILE
 *
 * The build runs this before it compiles any kernel. A frame has the op's tensors and real options
 * in their declared order, and then all its sizes and integer options. Ops whose fields are the
 * same get one type, so that they can share code. */
#include "ops/builtin.h"
#include "runtime/op.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *element_type(const lops_arg *arg) {
    if (arg->is_strided)
        return "strided_elem";
    if (arg->kind == LOPS_FLOATS)
        return arg->is_state ? "real" : "elem";
    return integer_dtype(arg->kind) == LOPS_INT32 ? "int32_t" : "int64_t";
}

static char *fields_of(const lops_op *op) {
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    bool is_batched = false;
    for (int i = 0; i < op->n_args; i++) {
        const lops_arg *arg = &op->args[i];
        is_batched |= op->parsed[i].batched;
        if (arg->kind == LOPS_REAL)
            fprintf(out, "    double %s;\n", arg->name);
        else if (lops_is_tensor(arg->kind))
            fprintf(out, "    %s%s *%s;\n", i < op->decl.n_inputs ? "const " : "",
                    element_type(arg), i == op->lengths ? "offsets" : arg->name);
    }
    is_batched &= !(op->decl.traits & LOPS_PER_ITEM);
    for (int symbol = 0; symbol < op->pool.n_symbols; symbol++)
        if (symbol != BATCH_SYMBOL || is_batched)
            fprintf(out, "    int64_t %s;\n", op->pool.names[symbol]);
    fclose(out);
    return text;
}

int main(int argc, char **argv) {
    static lops_op op;
    lops_module module;
    list_builtin_ops(&module);
    char *fields[module.n_ops];
    if (!freopen(argv[argc - 1], "w", stdout))
        return EXIT_FAILURE;
    printf("/* Generated from ops/ by tools/write_frames.c. */\n");
    for (int i = 0; i < module.n_ops; i++) {
        memset(&op, 0, sizeof op);
        if (parse_decl(module.ops[i], &op) != LOPS_OK) {
            fprintf(stderr, "%s\n", lops_last_error());
            return EXIT_FAILURE;
        }
        fields[i] = fields_of(&op);
        int first = 0;
        while (strcmp(fields[first], fields[i]) != 0)
            first++;
        if (first < i)
            printf("\nSAME_FRAME(%s_frame, %s_frame, {\n%s});\n", op.decl.name,
                   module.ops[first]->name, fields[i]);
        else
            printf("\nFRAME(%s_frame, {\n%s});\n", op.decl.name, fields[i]);
    }
    return fclose(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
