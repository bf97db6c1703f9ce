/* Parses and checks a declaration once, so that calls can trust it. */
#include "base/error.h"
#include "runtime/op.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define MALFORMED(op, ...) fail(LOPS_ERROR_VALUE, (op)->decl.name, __VA_ARGS__)

int find_arg(const lops_op *op, const char *name, int length) {
    for (int i = 0; i < op->n_args; i++)
        if (strncmp(op->args[i].name, name, length) == 0 && op->args[i].name[length] == 0)
            return i;
    return -1;
}

/* A name must serve in every binding. Python's keywords cannot, nor the package's own names. */
static const char KEYWORDS[] = " False None True and as assert async await break class continue "
                               "def del elif else except finally for from global if import in is "
                               "lambda nonlocal not or out pass raise return try while with yield ";
static const char PACKAGE_NAMES[] =
    " Entry deferred_checks get_include get_num_threads gpy "
    "load_plugin mpi nn set_num_threads sklearn spacy table thinc torch ";

static bool is_among(const char *words, const char *name) {
    char spaced[MAX_NAME + 2];
    snprintf(spaced, sizeof spaced, " %s ", name);
    return strstr(words, spaced);
}

static bool is_name(const char *text) {
    return text && *text && *text != '_' && name_length(text) < MAX_NAME &&
           text[name_length(text)] == 0 && !is_among(KEYWORDS, text);
}

static int count_choices(const char *choices) {
    int count = 0;
    for (; *choices && *choices != ' '; count++) {
        choices += strcspn(choices, " ");
        choices += strspn(choices, " ");
    }
    return count;
}

static bool at_end(const char *text) {
    return text[strspn(text, " ")] == 0;
}

static bool parse_shape(expr_pool *pool, const char *text, parsed_arg *parsed) {
    parsed->batched = skip_token(&text, "...");
    parsed->broadcasts = parsed->batched && skip_token(&text, "?");
    if (at_end(text))
        return true;
    if (parsed->batched && !skip_token(&text, ","))
        return false;
    do {
        expr_id axis = parsed->n_axes < MAX_AXES ? expr_parse(pool, &text) : 0;
        if (!axis)
            return false;
        if (skip_token(&text, "?")) {
            if (pool->nodes[axis].operation != '$')
                return false;
            parsed->optional_axes |= 1u << parsed->n_axes;
            parsed->optional_sizes |= expr_symbols(pool, axis);
        }
        parsed->axes[parsed->n_axes++] = axis;
    } while (skip_token(&text, ","));
    return at_end(text);
}

static bool parse_bound(expr_pool *pool, const char *text, expr_id *bound) {
    if (!text)
        return true;
    *bound = expr_parse(pool, &text);
    return *bound && at_end(text);
}

/* The input of that name and kind, or -1. */
static int find_input(const lops_op *op, const char *name, lops_kind kind) {
    int i = find_arg(op, name, (int)strlen(name));
    return i >= 0 && i < op->decl.n_inputs && op->args[i].kind == kind ? i : -1;
}

/* The input that broadcasts, and of which this result is the gradient; or -1. */
static int primal_of(const lops_op *op, int result) {
    const char *name = op->args[result].name;
    int i = name[0] == 'd' ? find_input(op, name + 1, LOPS_FLOATS) : -1;
    return i >= 0 && op->parsed[i].broadcasts ? i : -1;
}

static lops_status parse_input(lops_op *op, int i) {
    const lops_arg *arg = &op->args[i];
    const char *symbol = NULL;
    switch (arg->kind) {
    case LOPS_LENGTHS:
        if (op->lengths >= 0 || !is_name(arg->total) || op->parsed[i].n_axes != 1 ||
            op->parsed[i].batched)
            return MALFORMED(op, "%s must be the only lengths, with one axis and a total",
                             arg->name);
        op->lengths = i;
        symbol = arg->total;
        break;
    case LOPS_CHOICE:
        if (!arg->choices || !(arg->preset >= 0 && arg->preset < count_choices(arg->choices)))
            return MALFORMED(op, "%s needs choices, and its default among them", arg->name);
        symbol = arg->name;
        break;
    case LOPS_INTEGER:
    case LOPS_FLAG:
        symbol = arg->name;
        break;
    case LOPS_FLOATS:
    case LOPS_INT32S:
    case LOPS_INT64S:
    case LOPS_POSITIONS:
    case LOPS_REAL:
        break;
    default:
        return MALFORMED(op, "%s is of the unknown kind %d", arg->name, (int)arg->kind);
    }
    if ((unsigned)arg->presence > LOPS_DEFAULTED ||
        !(fabs(arg->preset) <= (arg->kind == LOPS_REAL ? DBL_MAX : 0x1p53)))
        return MALFORMED(op, "the presence or default of %s is malformed", arg->name);
    if (i > 0 && arg->presence == LOPS_REQUIRED && op->args[i - 1].presence != LOPS_REQUIRED)
        return MALFORMED(op, "%s is required, so it must come before those that are not",
                         arg->name);
    bool may_be_none = lops_is_tensor(arg->kind) || arg->kind == LOPS_INTEGER;
    if (arg->presence == LOPS_OPTIONAL
            ? !may_be_none
            : arg->presence == LOPS_DEFAULTED && lops_is_tensor(arg->kind))
        return MALFORMED(
            op, "%s: only tensors and integers can be optional, and no tensor has a default",
            arg->name);
    if (symbol) {
        op->parsed[i].symbol = add_symbol(&op->pool, symbol, (int)strlen(symbol));
        if (op->parsed[i].symbol < 0)
            return MALFORMED(op, "an op has at most %d sizes and options", MAX_SYMBOLS - 1);
    }
    return LOPS_OK;
}

static lops_status parse_result(lops_op *op, int i) {
    const lops_arg *arg = &op->args[i];
    if ((unsigned)arg->kind > LOPS_INT64S)
        return MALFORMED(op, "the result %s must be floats, int32s or int64s", arg->name);
    if (op->parsed[i].broadcasts)
        op->parsed[i].primal = primal_of(op, i);
    if (arg->in_place) {
        op->parsed[i].in_place = find_input(op, arg->in_place, arg->kind);
        if ((op->decl.traits & (LOPS_CANCELLABLE | LOPS_MAY_FAIL)) == LOPS_CANCELLABLE)
            return MALFORMED(op, "a cancellable op works in place only with LOPS_MAY_FAIL");
        if (op->parsed[i].in_place < 0)
            return MALFORMED(op, "%s is in place of %s, which is no input of its kind", arg->name,
                             arg->in_place);
        if (op->args[op->parsed[i].in_place].is_strided)
            return MALFORMED(op, "%s is in place of %s, which is strided", arg->name,
                             arg->in_place);
    }
    if (arg->only_if) {
        int flag = find_input(op, arg->only_if, LOPS_FLAG);
        if (flag < 0)
            return MALFORMED(op, "%s depends on %s, which is no flag", arg->name, arg->only_if);
        op->parsed[i].only_if = op->parsed[flag].symbol;
    }
    return LOPS_OK;
}

static bool may_be_strided(const lops_op *op, int i) {
    const parsed_arg *parsed = &op->parsed[i];
    return op->args[i].kind == LOPS_FLOATS && !op->args[i].in_place && parsed->batched &&
           !(op->decl.traits & LOPS_PER_ITEM) && parsed->n_axes == 2 &&
           op->pool.nodes[parsed->axes[0]].operation == '$' &&
           op->pool.nodes[parsed->axes[1]].operation == '$';
}

static lops_status check_marks(const lops_op *op, int i) {
    const lops_arg *arg = &op->args[i];
    bool is_input = i < op->decl.n_inputs;
    if (arg->choices && arg->kind != LOPS_CHOICE)
        return MALFORMED(op, "%s has choices, which only a LOPS_CHOICE can have", arg->name);
    if (arg->is_state && arg->kind != LOPS_FLOATS)
        return MALFORMED(op, "%s is a state, which only LOPS_FLOATS can be", arg->name);
    if (arg->is_mask && !(is_input && arg->kind == LOPS_INT32S))
        return MALFORMED(op, "%s is a mask, which only an input of LOPS_INT32S can be", arg->name);
    if (arg->is_strided && !may_be_strided(op, i))
        return MALFORMED(op, "%s is strided, which only a plain batch of floating matrices can be",
                         arg->name);
    if (arg->padded_by && !(is_input && arg->kind == LOPS_INT64S))
        return MALFORMED(op, "%s is padded, which only an input of LOPS_INT64S can be", arg->name);
    return LOPS_OK;
}

static lops_status parse_arg(lops_op *op, int i) {
    const lops_arg *arg = &op->args[i];
    parsed_arg *parsed = &op->parsed[i];
    *parsed =
        (parsed_arg){.padding = -1, .symbol = -1, .in_place = -1, .only_if = -1, .primal = -1};
    if (lops_is_tensor(arg->kind) && !(arg->shape && parse_shape(&op->pool, arg->shape, parsed)))
        return MALFORMED(op, "the shape of %s, \"%s\", is malformed", arg->name,
                         arg->shape ? arg->shape : "");
    if (!parse_bound(&op->pool, arg->least, &parsed->least) ||
        !parse_bound(&op->pool, arg->most, &parsed->most))
        return MALFORMED(op, "a bound of %s is malformed", arg->name);
    if (arg->kind == LOPS_FLOATS && (arg->least || arg->most))
        return MALFORMED(op, "%s is a floating tensor, which takes no bounds", arg->name);
    TRY(check_marks(op, i));
    return i < op->decl.n_inputs ? parse_input(op, i) : parse_result(op, i);
}

/* The runtime rearranges the batch axes of such an op, so its tensors must allow that. */
static lops_status check_folding(const lops_op *op, int i) {
    const parsed_arg *parsed = &op->parsed[i];
    if (!(op->decl.traits & LOPS_FOLDS))
        return parsed->broadcasts || (parsed->batched && has_several_optional_axes(parsed))
                   ? MALFORMED(op, "the shape of %s needs the trait LOPS_FOLDS", op->args[i].name)
                   : LOPS_OK;
    if (parsed->batched
            ? op->args[i].kind != LOPS_FLOATS || op->args[i].is_state || op->args[i].in_place
            : parsed->optional_axes)
        return MALFORMED(op, "only plain floats with batch axes can be folded, which %s is not",
                         op->args[i].name);
    /* An input that does not broadcast varies along every batch axis, so it must have the size. */
    symbol_set foldable = ~(symbol_set)0;
    for (int input = 0; input < op->decl.n_inputs; input++)
        if (op->parsed[input].batched && !op->parsed[input].broadcasts &&
            op->args[input].presence == LOPS_REQUIRED)
            foldable &= op->parsed[input].optional_sizes;
    for (int input = 0; i >= op->decl.n_inputs && !parsed->broadcasts && input < i; input++)
        if (parsed->batched &&
            op->parsed[input].optional_sizes & foldable & ~parsed->optional_sizes)
            return MALFORMED(op, "%s lacks an axis into which the batch may be folded",
                             op->args[i].name);
    if (parsed->broadcasts && i >= op->decl.n_inputs && parsed->primal < 0)
        return MALFORMED(op, "%s broadcasts, so it must be the gradient of an input that does",
                         op->args[i].name);
    return LOPS_OK;
}

static lops_status parse_padding(lops_op *op, int i) {
    const lops_arg *arg = &op->args[i];
    if (!arg->padded_by)
        return LOPS_OK;
    int option = find_input(op, arg->padded_by, LOPS_INTEGER);
    if (option < 0 || op->args[option].presence != LOPS_OPTIONAL)
        return MALFORMED(op, "%s must be padded by an optional integer", arg->name);
    op->parsed[i].padding = op->parsed[option].symbol;
    op->paddings |= symbol_bit(op->parsed[i].padding);
    return LOPS_OK;
}

static lops_status parse_rules(lops_op *op) {
    for (const char *text = op->decl.rules; text && !at_end(text); skip_token(&text, ";")) {
        expr_id condition = op->n_rules < MAX_RULES ? expr_parse(&op->pool, &text) : 0;
        if (!condition || !skip_token(&text, ": "))
            return MALFORMED(op, "the rules \"%s\" are malformed", op->decl.rules);
        int length = (int)strcspn(text, ";");
        op->rules[op->n_rules++] =
            (parsed_rule){.condition = condition, .reason = text, .reason_length = length};
        text += length;
    }
    return LOPS_OK;
}

/* The symbols that an axis sets, whichever way its choices go. */
static symbol_set symbols_set_by(const expr_pool *pool, expr_id axis) {
    const expr_node *node = &pool->nodes[axis];
    if (node->operation == '?')
        return symbols_set_by(pool, node->left) | symbols_set_by(pool, node->right);
    return node->operation == '$' ? symbol_bit((int)node->value) : 0;
}

static bool positions_fit_lengths(const lops_op *op, const parsed_arg *positions) {
    if (op->lengths < 0 || op->args[op->lengths].presence != LOPS_REQUIRED ||
        positions->n_axes != 2 || positions->batched || positions->optional_axes)
        return false;
    const expr_node *rows = &op->pool.nodes[positions->axes[0]];
    const expr_node *sequences = &op->pool.nodes[op->parsed[op->lengths].axes[0]];
    return rows->operation == '$' && sequences->operation == '$' && rows->value == sequences->value;
}

static lops_status check_inputs_suffice(const lops_op *op) {
    symbol_set known = symbol_bit(BATCH_SYMBOL);
    bool has_floats = false;
    for (int i = 0; i < op->decl.n_inputs; i++) {
        const lops_arg *arg = &op->args[i];
        const parsed_arg *parsed = &op->parsed[i];
        if (arg->is_state && !has_floats)
            return MALFORMED(op, "the state %s must follow a required floating input", arg->name);
        has_floats |= arg->kind == LOPS_FLOATS && arg->presence == LOPS_REQUIRED;
        known |= parsed->symbol >= 0 ? symbol_bit(parsed->symbol) : 0;
        for (int axis = 0; axis < parsed->n_axes && !has_several_optional_axes(parsed); axis++)
            known |= symbols_set_by(&op->pool, parsed->axes[axis]);
        if (arg->kind == LOPS_POSITIONS && !positions_fit_lengths(op, parsed))
            return MALFORMED(op, "%s needs lengths, and a row for each of them", arg->name);
    }
    if (op->decl.traits & LOPS_COLLECTIVE && (op->parsed[0].n_axes == 0 || op->parsed[0].batched))
        return MALFORMED(op, "the first axis of a collective op's first input must be its rows");
    if (!has_floats)
        return MALFORMED(op, "a required floating input must give the call its type");
    for (int symbol = 0; symbol < op->pool.n_symbols; symbol++)
        if (!(known & symbol_bit(symbol)) || !is_name(op->pool.names[symbol]))
            return MALFORMED(op, "no input gives the size %s", op->pool.names[symbol]);
    return LOPS_OK;
}

static lops_status copy_args(lops_op *op, const lops_arg *args, int count) {
    for (const lops_arg *arg = args; arg < args + count; arg++) {
        if (!is_name(arg->name) || find_arg(op, arg->name, (int)strlen(arg->name)) >= 0)
            return MALFORMED(op, "argument %d needs a name of its own", op->n_args);
        op->args[op->n_args++] = *arg;
    }
    return LOPS_OK;
}

lops_status parse_decl(const lops_decl *decl, lops_op *op) {
    if (!decl || decl->size != sizeof *decl || decl->arg_size != sizeof(lops_arg) ||
        !is_name(decl->name))
        return fail(LOPS_ERROR_VALUE, "lops_register",
                    "a declaration must start with this version's LOPS_NAMED and an identifier");
    op->decl = *decl;
    op->lengths = -1;
    if (is_among(PACKAGE_NAMES, decl->name))
        return MALFORMED(op, "the Python package has a use for this name");
    if (!decl->inputs || !decl->results || decl->n_inputs < 1 || decl->n_results < 1 ||
        decl->n_inputs > LOPS_MAX_ARGS - decl->n_results)
        return MALFORMED(op, "an op has inputs and results, %d at most", LOPS_MAX_ARGS);
    if (!decl->doc || !decl->dtypes || decl->dtypes & ~LOPS_ALL_FLOATS)
        return MALFORMED(op, "an op needs a doc and one or more floating types");
    if (decl->traits & LOPS_PER_ITEM && !(decl->traits & LOPS_FOLDS))
        return MALFORMED(op, "the trait LOPS_PER_ITEM needs LOPS_FOLDS");
    TRY(copy_args(op, decl->inputs, decl->n_inputs));
    TRY(copy_args(op, decl->results, decl->n_results));
    op->decl.inputs = op->args;
    op->decl.results = op->args + decl->n_inputs;

    add_symbol(&op->pool, "batch", (int)strlen("batch"));
    for (int i = 0; i < op->n_args; i++)
        TRY(parse_arg(op, i));
    for (int i = 0; i < op->n_args; i++) {
        TRY(check_folding(op, i));
        TRY(parse_padding(op, i));
    }
    TRY(parse_rules(op));
    return check_inputs_suffice(op);
}

/* Whether a value means the same to both, be it given or left to its default. */
static bool is_declared_alike(const lops_arg *a, const lops_arg *b) {
    if (lops_is_tensor(a->kind) && lops_is_tensor(b->kind))
        return (a->kind == LOPS_FLOATS) == (b->kind == LOPS_FLOATS);
    bool have_defaults = a->presence == LOPS_DEFAULTED && b->presence == LOPS_DEFAULTED;
    return a->kind == b->kind && (!have_defaults || a->preset == b->preset) &&
           (a->kind != LOPS_CHOICE || strcmp(a->choices, b->choices) == 0);
}

static bool is_gradient_for(const lops_op *forward, const lops_arg *arg, bool of_result) {
    const char *name = arg->name;
    int primal = name[0] == 'd' ? find_arg(forward, name + 1, (int)strlen(name + 1)) : -1;
    return primal >= 0 && arg->kind == LOPS_FLOATS && forward->args[primal].kind == LOPS_FLOATS &&
           of_result == (primal >= forward->decl.n_inputs);
}

/* Frameworks link a backward to its forward by names alone, so a misspelt input that may be left
 * out would silently keep its default. */
lops_status check_backward(const lops_op *forward, const lops_op *backward) {
    for (int i = 0; i < backward->n_args; i++) {
        const lops_arg *arg = &backward->args[i];
        bool is_input = i < backward->decl.n_inputs;
        if (is_gradient_for(forward, arg, is_input))
            continue;
        int length = (int)strlen(arg->name), same = find_arg(forward, arg->name, length);
        if (is_input && same >= 0 && !is_declared_alike(arg, &forward->args[same]))
            return MALFORMED(backward,
                             "%s must have the kind, choices and default that it has in %s",
                             arg->name, forward->decl.name);
        bool is_size =
                 arg->kind == LOPS_INTEGER && find_symbol(&forward->pool, arg->name, length) >= 0,
             may_be_own = is_input && arg->presence != LOPS_REQUIRED;
        if (!(is_input && (same >= 0 || is_size)) && !(may_be_own && arg->is_own))
            return MALFORMED(backward, "its name does not tell what %s is to %s%s", arg->name,
                             forward->decl.name,
                             may_be_own ? ": mend the name, or mark it with .is_own = true" : "");
    }
    return LOPS_OK;
}
