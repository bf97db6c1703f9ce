/* From a pattern to a graph of nodes. The pattern's text serves as its syntax tree, and is compiled
 * from the back, so each function is given the node that follows, and returns its own entry. */
#include "regex.h"

#include <assert.h>
#include <ctype.h>
#include <limits.h>

enum { MAX_NODES = 1 << 16, MAX_NESTING = 32, UNBOUNDED = INT_MAX };

typedef struct {
    regex *graph;
    PyObject *re_compile;
    bool ignores_case;
    hash_map sets;    /* from the hash of an atom to 1 more than its set's index */
    int depth;        /* of groups */
    bool has_refused; /* then the graph is sound, but means nothing */
} compiler;

static const byte_set ANY_BYTE = {{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}};

static void unite(byte_set *set, const byte_set *other) {
    for (int i = 0; i < 4; i++)
        set->bits[i] |= other->bits[i];
}

static void intersect(byte_set *set, const byte_set *other) {
    for (int i = 0; i < 4; i++)
        set->bits[i] &= other->bits[i];
}

/* ---- Syntax ---- */

static bool skip(slice *text, const char *prefix) {
    size_t size = strlen(prefix);
    bool is_there = size <= size_of(*text) && !memcmp(text->start, prefix, size);
    text->start += is_there ? size : 0;
    return is_there;
}

static const uint8_t *end_of_atom(slice text) {
    const uint8_t *at = text.start;
    int depth = 0;
    do {
        uint32_t c = take_char(&at);
        depth += (c == '(') - (c == ')');
        if (c == '\\') {
            c = take_char(&at);
            at += c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
        } else if (c == '[') {
            at += *at == '^';
            do /* the first member may be a bracket */
                at += 1 + (*at == '\\');
            while (at < text.end && *at != ']');
            at++;
        }
    } while (depth > 0 && at < text.end);
    assert(at <= text.end);
    return at;
}

typedef struct {
    int least, most;
    bool is_lazy, is_possessive;
} quantifier;

static int take_number(slice *text, int otherwise) {
    const uint8_t *start = text->start;
    int64_t number = 0;
    for (; size_of(*text) && isdigit(*text->start); text->start++)
        number = Py_MIN(10 * number + *text->start - '0', UNBOUNDED);
    return text->start == start ? otherwise : number;
}

/* Once, if there is none. Braces that hold anything but numbers are literal. */
static quantifier take_quantifier(slice *text) {
    const quantifier once = {.least = 1, .most = 1};
    quantifier times = {.least = 0, .most = UNBOUNDED};
    slice rest = *text;
    if (skip(&rest, "?")) {
        times.most = 1;
    } else if (skip(&rest, "+")) {
        times.least = 1;
    } else if (!skip(&rest, "*")) {
        if (!skip(&rest, "{") || skip(&rest, "}"))
            return once;
        times.least = take_number(&rest, 0);
        times.most = skip(&rest, ",") ? take_number(&rest, UNBOUNDED) : times.least;
        if (!skip(&rest, "}"))
            return once;
    }
    times.is_lazy = skip(&rest, "?");
    times.is_possessive = skip(&rest, "+");
    *text = rest;
    return times;
}

/* Whether it matches one character, and is no reference to a group or a name. */
static bool is_char_set(slice atom) {
    const char *others = skip(&atom, "\\") ? "AbBZzN0123456789" : "(^$";
    return !*atom.start || !strchr(others, *atom.start);
}

/* ---- Nodes ---- */

static int refuse(compiler *c) {
    c->has_refused = true;
    return END_OF_PATTERN;
}

static regex_node *node_at(const compiler *c, int index) {
    return &c->graph->nodes.items[index];
}

static int add_node(compiler *c, regex_node node) {
    size_t index = c->graph->nodes.count;
    return index < MAX_NODES && APPEND(c->graph->nodes, node) ? (int)index : refuse(c);
}

/* A node that takes no characters, and so far asks only what the next one does. */
static regex_node in_front_of(const compiler *c, int next, node_kind kind) {
    const regex_node *node = node_at(c, next);
    return (regex_node){.before = node->before,
                        .after = node->after,
                        .kind = kind,
                        .next = next,
                        .shortest = node->shortest};
}

static regex_node choice(const compiler *c, int first, int second) {
    regex_node node = in_front_of(c, second, NODE_CHOICE);
    node.branch = first;
    node.shortest = Py_MIN(node.shortest, node_at(c, first)->shortest);
    unite(&node.before, &node_at(c, first)->before);
    unite(&node.after, &node_at(c, first)->after);
    return node;
}

static int compile_anchor(compiler *c, bool is_at_start, int next) {
    regex_node node = in_front_of(c, next, NODE_ANCHOR);
    byte_set edge = {0};
    add_bytes(&edge, EDGE, EDGE);
    intersect(is_at_start ? &node.before : &node.after, &edge);
    return add_node(c, node);
}

static int compile_chars(compiler *c, slice atom, quantifier times, int next) {
    regex *graph = c->graph;
    uint64_t hash = hash_of(atom);
    size_t n_sets = graph->sets.count;
    if (c->has_refused || times.least > MAX_NODES / 4)
        return refuse(c); /* so that `shortest` cannot overflow */
    if (!map_get(&c->sets, hash) &&
        !(APPEND(graph->sets, (char_set){0}) && map_put(&c->sets, hash, n_sets + 1) &&
          read_char_set(&graph->sets.items[n_sets], atom, c->re_compile, c->ignores_case)))
        return refuse(c);
    regex_node node = in_front_of(c, next, NODE_CHARS);
    node.set = map_get(&c->sets, hash) - 1;
    node.least = times.least;
    node.most = times.most;
    node.shortest += times.least;
    node.before = ANY_BYTE;
    node.after = times.least ? (byte_set){0} : node.after;
    unite(&node.after, &graph->sets.items[node.set].bytes);
    return add_node(c, node);
}

static int compile_choices(compiler *c, slice text, int next);

static int compile_lookaround(compiler *c, slice body, bool is_behind, bool is_negated, int next) {
    size_t first_of_body = c->graph->nodes.count;
    regex_node node = in_front_of(c, next, NODE_LOOKAROUND);
    node.branch = compile_choices(c, body, END_OF_LOOKAROUND);
    node.n_behind = is_behind ? node_at(c, node.branch)->shortest : 0; /* its width is fixed */
    node.is_negated = is_negated;
    if (!is_negated && !node.n_behind) {
        intersect(&node.after, &node_at(c, node.branch)->after);
    } else if (!is_negated) {
        byte_set of_body = {0};
        for (size_t i = first_of_body; i < c->graph->nodes.count; i++)
            if (node_at(c, i)->kind == NODE_CHARS)
                unite(&of_body, &c->graph->sets.items[node_at(c, i)->set].bytes);
        intersect(&node.before, &of_body);
    }
    return add_node(c, node);
}

static int compile_group(compiler *c, slice body, int next) {
    if (skip(&body, "?P<"))
        body.start = (const uint8_t *)memchr(body.start, '>', size_of(body)) + 1;
    if (!skip(&body, "?") || skip(&body, ":"))
        return compile_choices(c, body, next);
    bool is_behind = skip(&body, "<"), is_negated = skip(&body, "!");
    if (is_negated || skip(&body, "="))
        return compile_lookaround(c, body, is_behind, is_negated, next);
    while (size_of(body) && islower(*body.start)) /* flags for all, which the caller has applied */
        body.start++;
    return size_of(body) ? refuse(c) : next;
}

static int compile_as(compiler *c, const char *pattern, int next) {
    return compile_choices(c, slice_of(pattern, strlen(pattern)), next);
}

static int compile_atom(compiler *c, slice atom, int next) {
    if (is_char_set(atom))
        return compile_chars(c, atom, (quantifier){.least = 1, .most = 1}, next);
    if (skip(&atom, "(")) {
        atom.end--;
        int entry = ++c->depth > MAX_NESTING ? refuse(c) : compile_group(c, atom, next);
        c->depth--;
        return entry;
    }
    if (skip(&atom, "^") || skip(&atom, "\\A"))
        return compile_anchor(c, true, next);
    if (skip(&atom, "\\Z"))
        return compile_anchor(c, false, next);
    if (skip(&atom, "$"))
        return compile_as(c, "(?=\n?\\Z)", next);
    if (skip(&atom, "\\b"))
        return compile_as(c, "(?<=\\w)(?!\\w)|(?<!\\w)(?=\\w)", next);
    return refuse(c);
}

/* `re` has rules of its own for repeating what can be empty, so that is left to it. */
static int compile_repeated(compiler *c, slice atom, quantifier times, int next) {
    int entry = compile_atom(c, atom, next);
    bool can_be_empty = node_at(c, entry)->shortest == node_at(c, next)->shortest;
    return can_be_empty && times.most > 1 ? refuse(c) : entry;
}

static regex_node repeat_or_leave(const compiler *c, quantifier times, int body, int next) {
    return times.is_lazy ? choice(c, next, body) : choice(c, body, next);
}

static int compile_quantified(compiler *c, slice atom, quantifier times, int next) {
    if (times.is_possessive || !times.most)
        return refuse(c);
    if (is_char_set(atom) && !times.is_lazy)
        return compile_chars(c, atom, times, next);
    int entry = next;
    if (times.most == UNBOUNDED) {
        regex_node loop = in_front_of(c, next, NODE_CHOICE);
        loop.before = loop.after = ANY_BYTE; /* until its body is known */
        entry = add_node(c, loop);
        loop = repeat_or_leave(c, times, compile_repeated(c, atom, times, entry), next);
        *node_at(c, entry) = loop;
    } else {
        for (int i = times.least; i < times.most && !c->has_refused; i++) {
            int body = compile_repeated(c, atom, times, entry);
            entry = add_node(c, repeat_or_leave(c, times, body, next));
        }
    }
    for (int i = 0; i < times.least && !c->has_refused; i++)
        entry = compile_repeated(c, atom, times, entry);
    return entry;
}

/* Not by recursion: Hungarian has a thousand atoms in a row. */
static int compile_sequence(compiler *c, slice text, int next) {
    GROWABLE(slice) atoms = {0};
    for (slice rest = text; size_of(rest) && !c->has_refused; take_quantifier(&rest)) {
        slice atom = between(rest.start, end_of_atom(rest));
        c->has_refused = !APPEND(atoms, atom);
        rest.start = atom.end;
    }
    while (atoms.count && !c->has_refused) {
        slice atom = atoms.items[--atoms.count], rest = between(atom.end, text.end);
        next = compile_quantified(c, atom, take_quantifier(&rest), next);
    }
    free(atoms.items);
    return next;
}

/* Halves the alternatives at the first bar past the middle, or else at the last one. */
static int compile_choices(compiler *c, slice text, int next) {
    const uint8_t *bar = NULL, *middle = text.start + size_of(text) / 2;
    for (slice rest = text; size_of(rest) && (!bar || bar < middle); rest.start = end_of_atom(rest))
        bar = *rest.start == '|' ? rest.start : bar;
    if (!bar)
        return compile_sequence(c, text, next);
    int first = compile_choices(c, between(text.start, bar), next);
    int second = compile_choices(c, between(bar + 1, text.end), next);
    return add_node(c, choice(c, first, second));
}

void compile_regex(regex *compiled, slice pattern, PyObject *re_compile, bool ignores_case) {
    compiler c = {.graph = compiled, .re_compile = re_compile, .ignores_case = ignores_case};
    regex_node accept = {.before = ANY_BYTE, .after = ANY_BYTE, .kind = NODE_ACCEPT};
    for (int i = END_OF_PATTERN; i <= END_OF_LOOKAROUND; i++)
        add_node(&c, accept);
    if (!c.has_refused)
        compiled->entry = compile_choices(&c, pattern, END_OF_PATTERN);
    if (c.has_refused)
        clear_regex(compiled);
    map_clear(&c.sets);
}

void clear_regex(regex *compiled) {
    for (size_t i = 0; i < compiled->sets.count; i++)
        clear_char_set(&compiled->sets.items[i]);
    free(compiled->sets.items);
    free(compiled->nodes.items);
    *compiled = (regex){0};
}
