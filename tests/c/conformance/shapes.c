#include "tests/c/conformance/shapes.h"

#include "tests/c/conformance/run.h"

#include <stdlib.h>
#include <string.h>

static int64_t elements_in_vector(lops_dtype dtype) {
    if (device_under_test == kDLCUDA)
        return 16 / dtype_bytes(dtype);
    const char *isa = lops_cpu_isa();
    int bytes = strstr(isa, "avx512") || strcmp(isa, "amx") == 0 ? 64
                : strstr(isa, "avx2")                            ? 32
                                                                 : 16;
    return bytes / (dtype == LOPS_FLOAT64 ? 8 : 4);
}

static bool uses_matrix_units(lops_dtype dtype) {
    return device_under_test == kDLCPU && dtype != LOPS_FLOAT64 && strstr(lops_cpu_isa(), "amx");
}

static const char *next_word(const char *word) {
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

bool line_applies(const char *line, const lops_op *op) {
    for (const char *word = line; *word; word = next_word(word)) {
        int length = name_length(word);
        bool is_size = word[length] == '=' || word[length] == '~';
        if (is_size && find_symbol(&op->pool, word, length) < 0)
            return false;
    }
    return true;
}

/* Reads the number after the sign that `text` points to. */
static int64_t read_size(const char **text, lops_dtype dtype) {
    char *end;
    int64_t size = strtol(*text + 1, &end, 10);
    *text = end + (*end == 'v');
    return *end == 'v' ? size * elements_in_vector(dtype) : size;
}

int shapes_in_line(const char *line, const lops_op *op, lops_dtype dtype,
                   shape shapes[MOST_SHAPES_IN_LINE]) {
    if (!line_applies(line, op))
        return 0;
    shape fixed = {.kind = SMOOTH};
    const char *edges = NULL;
    int varied = 0, count = 0;
    for (const char *word = line; *word; word = next_word(word)) {
        const char *rest = word + name_length(word);
        int symbol = find_symbol(&op->pool, word, name_length(word));
        if (skip_token(&(const char *){word}, device_under_test == kDLCPU ? "cuda" : "cpu"))
            return 0;
        if (skip_token(&(const char *){word}, "units") && !uses_matrix_units(dtype))
            return 0;
        if (skip_token(&(const char *){word}, "coarse"))
            fixed.kind = COARSE;
        if (symbol >= 0)
            fixed.given |= symbol_bit(symbol);
        if (*rest == '=')
            fixed.sizes[symbol] = read_size(&rest, dtype);
        if (*rest == '~') {
            edges = rest;
            varied = symbol;
        }
    }
    if (!edges)
        shapes[count++] = fixed;
    while (edges && (*edges == '~' || *edges == ',')) {
        int64_t edge = read_size(&edges, dtype);
        if (count + 3 > MOST_SHAPES_IN_LINE)
            abort();
        for (fixed.sizes[varied] = edge - 1; fixed.sizes[varied] <= edge + 1; fixed.sizes[varied]++)
            shapes[count++] = fixed;
    }
    return count;
}
