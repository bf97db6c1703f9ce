/* Random declarations. One that is accepted must be safe to call. It is not registered, since the
 * table never shrinks. */
#include "base/error.h"
#include "tests/fuzz/arguments.h"

#include <string.h>

enum { MOST_ARGS = 6, MOST_TOKENS = 24, LONGEST_TOKEN = 20 };

static char texts[9 * MOST_ARGS][MOST_TOKENS * LONGEST_TOKEN];
static int n_texts;

/* For our copy of the parser. */
lops_status fail(lops_status status, const char *subject, const char *format, ...) {
    return status;
}

/* Of the grammar's tokens, and of any other bytes. */
static const char *draw_text(void) {
    static const char *const tokens[] = {
        "n",     "m", "a", "b",    ",",      ", ", "...", "?",  "+", "-", "*",
        "/",     "(", ")", " if ", " else ", ">=", "<=",  "==", "0", "2", "9223372036854775807",
        ": why", ";"};
    char *text = texts[n_texts++], *end = text;
    for (int left = (next_byte() + 1) % MOST_TOKENS; left > 0; left--) {
        uint8_t byte = next_byte();
        end = stpcpy(end, byte < 240 ? tokens[byte % LOPS_COUNT(tokens)]
                                     : (char[]){(char)next_byte(), 0});
    }
    *end = 0;
    return text;
}

static const char *rarely_text(void) {
    return next_byte() >= 224 ? draw_text() : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    static const char *const names[MOST_ARGS] = {"X", "a", "b", "c", "m", "Y"};
    static const lops_kind kinds[] = {LOPS_FLOATS,  LOPS_FLOATS,    LOPS_INT32S,  LOPS_INT64S,
                                      LOPS_LENGTHS, LOPS_POSITIONS, LOPS_INTEGER, LOPS_REAL,
                                      LOPS_FLAG,    LOPS_CHOICE};
    static const double presets[] = {0, 1, -1, 1e30};
    static lops_op op;
    lops_arg args[MOST_ARGS];
    start_reading(bytes, count);
    n_texts = 0;
    int n_inputs = 1 + next_byte() % (MOST_ARGS - 1);
    for (int i = 0; i <= n_inputs; i++) {
        args[i] = (lops_arg){.name = names[i], .kind = ONE_OF(kinds)};
        args[i].shape = draw_text();
        args[i].presence = next_byte() % 4;
        args[i].preset = ONE_OF(presets);
        const char **rare[] = {&args[i].least,    &args[i].most,     &args[i].total,
                               &args[i].choices,  &args[i].in_place, &args[i].only_if,
                               &args[i].padded_by};
        for (int field = 0; field < LOPS_COUNT(rare); field++)
            *rare[field] = rarely_text();
        args[i].is_state = next_byte() >= 240;
        args[i].is_mask = next_byte() >= 240;
        args[i].is_strided = next_byte() >= 240;
    }
    lops_decl decl = {
        LOPS_NAMED("drawn"), .doc = "",      .dtypes = LOPS_ALL_FLOATS,  .n_inputs = n_inputs,
        .inputs = args,      .n_results = 1, .results = args + n_inputs, .rules = rarely_text()};
    memset(&op, 0, sizeof op);
    if (parse_decl(&decl, &op) == LOPS_OK)
        call_with_drawn_arguments(&op);
    return 0;
}
