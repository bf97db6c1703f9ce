/* Draws arguments for any op from its declaration alone. */
#include "tests/c/conformance/trial.h"

#include "tests/c/conformance/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANDOM_ELEMENTS = 150000, MOST_NAMED_ELEMENTS = 1 << 23 };

static uint64_t random_state;

void seed_random(uint64_t seed) {
    random_state = seed;
}

static uint64_t random_bits(void) {
    uint64_t bits = random_state += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93u;
    bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93u;
    return bits ^ bits >> 32;
}

int64_t random_below(int64_t limit) {
    return (int64_t)(random_bits() % (uint64_t)limit);
}

double random_real(void) {
    return (double)(random_bits() >> 11) * 0x1p-51 - 2;
}

array *array_named(const trial *t, const char *name) {
    EACH (i, t->op->n_args)
        if (strcmp(t->op->args[i].name, name) == 0)
            return (array *)&t->args[i];
    printf("%s has no argument %s\n", t->op->decl.name, name);
    exit(1);
}

int64_t *size_in(const trial *t, const char *name) {
    int symbol = find_symbol(&t->op->pool, name, (int)strlen(name));
    if (symbol < 0) {
        printf("%s has no size %s\n", t->op->decl.name, name);
        exit(1);
    }
    return (int64_t *)&t->sizes[symbol];
}

home *homes_of_rows(const trial *t) {
    const double *lengths = ARRAY(lengths);
    int64_t n_rows = SIZE(n_rows), first = 0;
    home *homes = calloc(n_rows + 1, sizeof *homes);
    EACH (s, lengths ? SIZE(n_sequences) : 1) {
        int64_t length = lengths ? (int64_t)lengths[s] : n_rows;
        EACH (i, length)
            homes[first + i] = (home){.sequence = s, .first = first, .limit = first + length};
        first += length;
    }
    return homes;
}

/* Sizes on both sides of each vector width, tile and block. */
static int64_t draw_size(void) {
    static const int64_t edges[] = {4,   8,   12,  16,  24,  32,   48,   64,   96,
                                    128, 256, 320, 384, 512, 1024, 5000, 40000};
    if (random_below(3) == 0)
        return random_below(16) ? 1 + random_below(5) : 0;
    return edges[random_below(random_below(2) ? 8 : LOPS_COUNT(edges))] + random_below(3) - 1;
}

bool evaluate_bound(const trial *t, expr_id bound, int64_t *value) {
    return bound && expr_evaluate(&t->op->pool, bound, t->sizes, value) == EXPR_OK;
}

static int64_t count_words(const char *text) {
    int64_t count = 1;
    while ((text = strchr(text + 1, ' ')))
        count++;
    return count;
}

static void leave_out_some_axes(trial *t) {
    EACH (i, t->op->decl.n_inputs)
        EACH (axis, t->op->parsed[i].n_axes) {
            const parsed_arg *parsed = &t->op->parsed[i];
            if (!(parsed->optional_axes >> axis & 1) || random_below(8))
                continue;
            int symbol = expr_as_symbol(&t->op->pool, parsed->axes[axis], t->sizes);
            t->absent_axes |= symbol_bit(symbol);
            t->sizes[symbol] = t->sizes[BATCH_SYMBOL] = 1;
        }
}

static void draw_options(trial *t) {
    const lops_op *op = t->op;
    bool is_batched = false;
    EACH (i, op->decl.n_inputs) {
        is_batched |= has_batch(op, (int)i);
        if (op->parsed[i].padding >= 0) /* unless the reference prepares some */
            t->sizes[op->parsed[i].padding] = LOPS_NO_INTEGER;
        if (op->args[i].kind == LOPS_FLAG)
            t->sizes[op->parsed[i].symbol] = random_below(2);
        if (op->args[i].kind == LOPS_CHOICE)
            t->sizes[op->parsed[i].symbol] = random_below(count_words(op->args[i].choices));
        if (op->args[i].kind == LOPS_INTEGER && strcmp(op->args[i].name, "window") == 0 &&
            random_below(4))
            t->sizes[op->parsed[i].symbol] = random_below(3);
    }
    if (!is_batched)
        t->sizes[BATCH_SYMBOL] = 1;
}

bool is_listed(const char *names, const char *name) {
    for (; names; names = strchr(names + 1, ' '))
        if (skip_token(&(const char *){names}, name))
            return true;
    return false;
}

static double work_of(const trial *t, const reference *ref) {
    double side = ref->cubed ? (double)*size_in(t, ref->cubed) : 0;
    double work = fmax(side * side / 4, 1);
    EACH (symbol, t->op->pool.n_symbols)
        if (!is_listed(ref->lookups, t->op->pool.names[symbol]))
            work *= fmax((double)t->sizes[symbol], 1);
    return work;
}

bool shape_array(const trial *t, int arg, int64_t batch_rank, array *a) {
    const parsed_arg *parsed = &t->op->parsed[arg];
    int64_t batch = t->sizes[BATCH_SYMBOL], outer = batch % 3 == 0 ? 3 : 1;
    if (has_batch(t->op, arg) && batch_rank == 2)
        a->dims[a->ndim++] = outer;
    if (has_batch(t->op, arg) && batch_rank > 0)
        a->dims[a->ndim++] = batch_rank == 2 ? batch / outer : batch;
    EACH (axis, parsed->n_axes) {
        bool is_absent = parsed->optional_axes >> axis & 1 &&
                         t->absent_axes & expr_symbols(&t->op->pool, parsed->axes[axis]);
        if (!is_absent && !evaluate_bound(t, parsed->axes[axis], &a->dims[a->ndim++]))
            return false;
    }
    a->count = 1;
    EACH (axis, a->ndim)
        a->count *= a->dims[axis];
    return true;
}

void allocate_array(array *a) {
    a->values = calloc(a->count + 1, sizeof(double));
} // NOLINT(clang-analyzer-unix.Malloc): it loses track of arrays in a trial that is returned

static bool draw_lengths(array *a, int64_t least, int64_t total) {
    int64_t left = total - least * a->count;
    if (left < 0 || (left > 0 && a->count == 0))
        return false;
    EACH (i, a->count)
        a->values[i] = (double)least;
    for (int64_t most = random_below(2) ? 3 : total, share; left > 0; left -= share) {
        share = 1 + random_below(most < left ? most : left);
        a->values[random_below(a->count)] += (double)share;
    }
    return true;
}

static bool draw_integers(trial *t, int arg) {
    const parsed_arg *parsed = &t->op->parsed[arg];
    array *a = &t->args[arg];
    int64_t least = 0, most = INT32_MAX;
    evaluate_bound(t, parsed->least, &least);
    evaluate_bound(t, parsed->most, &most);
    if (t->op->args[arg].kind == LOPS_LENGTHS)
        return draw_lengths(a, least, t->sizes[parsed->symbol]);
    bool is_crowded = random_below(3) == 0;
    EACH (i, a->count) {
        if (t->op->args[arg].kind == LOPS_POSITIONS) {
            most = (int64_t)t->args[t->op->lengths].values[i / a->dims[1]] - 1;
            least = most < 0 ? -1 : 0;
        }
        if (most < least)
            return false;
        a->values[i] =
            (double)(is_crowded && random_below(4) ? most : least + random_below(most - least + 1));
    }
    return true;
}

static void draw_floats(array *a, lops_dtype dtype, flavour kind, bool is_positive) {
    EACH (i, a->count) {
        double x = is_positive ? fabs(random_real()) : random_real();
        a->values[i] = kind == SMOOTH ? round_to(dtype, x) : round(2 * x) / 2;
    }
    EACH (i, kind == WITH_NAN && a->count ? random_below(2) * (1 + a->count / 300) : 0)
        a->values[random_below(a->count)] = NAN;
}

static bool draw_input(trial *t, int arg, const reference *ref, flavour kind) {
    const lops_arg *declared = &t->op->args[arg];
    array *a = &t->args[arg];
    if (declared->kind == LOPS_REAL)
        a->number = declared->presence == LOPS_DEFAULTED && !ref->avoids_defaults && random_below(2)
                        ? declared->preset
                        : 0.25 * (double)(1 + random_below(3));
    if (!lops_is_tensor(declared->kind) ||
        (declared->presence == LOPS_OPTIONAL && random_below(3) == 0))
        return true;
    allocate_array(a);
    if (declared->kind != LOPS_FLOATS)
        return draw_integers(t, arg);
    if (kind == WITH_NAN && is_listed(ref->finite, declared->name))
        kind = COARSE;
    draw_floats(a, stored_dtype(t, arg), kind, is_listed(ref->positive, declared->name));
    return true;
}

void set_presence(trial *t, const char *name, bool is_present) {
    array *a = array_named(t, name);
    if (!is_present) {
        free(a->values);
        a->values = NULL;
    } else if (!a->values) {
        allocate_array(a);
        if (t->op->args[a - t->args].kind == LOPS_FLOATS)
            draw_floats(a, t->dtype, t->kind == SMOOTH ? SMOOTH : COARSE, false);
        else
            draw_integers(t, (int)(a - t->args));
    }
}

static bool draw_arguments(trial *t, const reference *ref, int64_t most_elements) {
    const lops_op *op = t->op;
    flavour kind = t->kind;
    bool suits = true;
    int64_t holds;
    EACH (rule, op->n_rules)
        suits &= evaluate_bound(t, op->rules[rule].condition, &holds) && holds;
    int64_t batch_rank = t->absent_axes                ? 0
                         : t->sizes[BATCH_SYMBOL] == 1 ? random_below(3)
                                                       : 1 + random_below(2);
    EACH (i, op->n_args)
        suits = suits && (!lops_is_tensor(op->args[i].kind) ||
                          (shape_array(t, (int)i, batch_rank, &t->args[i]) &&
                           t->args[i].count <= most_elements));
    if (suits && op->lengths >= 0) /* first: positions depend on them */
        suits = draw_input(t, op->lengths, ref, kind);
    for (int i = 0; suits && i < op->n_args; i++) {
        int only_if = op->parsed[i].only_if;
        if (i < op->decl.n_inputs)
            suits = i == op->lengths || draw_input(t, i, ref, kind);
        else if (only_if < 0 || t->sizes[only_if])
            allocate_array(&t->args[i]);
    }
    if (!suits)
        free_trial(t);
    else if (ref->prepare)
        ref->prepare(t);
    return suits;
}

bool draw_trial(trial *t, const reference *ref, lops_dtype dtype, flavour kind, double budget) {
    *t = (trial){.op = lops_op_find(ref->op), .dtype = dtype, .kind = kind};
    EACH (symbol, t->op->pool.n_symbols)
        t->sizes[symbol] = symbol > 1 && random_below(8) == 0
                               ? t->sizes[1 + random_below(symbol - 1)]
                               : draw_size();
    draw_options(t);
    leave_out_some_axes(t);
    return work_of(t, ref) <= budget && draw_arguments(t, ref, MOST_RANDOM_ELEMENTS);
}

bool draw_trial_of_shape(trial *t, const reference *ref, lops_dtype dtype, const shape *s) {
    *t = (trial){.op = lops_op_find(ref->op), .dtype = dtype, .kind = s->kind};
    EACH (symbol, t->op->pool.n_symbols)
        t->sizes[symbol] = s->least ? s->least + random_below(6 - s->least) : 1 + random_below(5);
    draw_options(t);
    EACH (symbol, t->op->pool.n_symbols)
        if (s->given & symbol_bit((int)symbol))
            t->sizes[symbol] = s->sizes[symbol];
    return draw_arguments(t, ref, MOST_NAMED_ELEMENTS);
}

void print_trial(const trial *t) {
    printf("%s in %s with", t->op->decl.name, lops_dtype_name(t->dtype));
    EACH (symbol, t->op->pool.n_symbols)
        printf(" %s=%" PRId64, t->op->pool.names[symbol], t->sizes[symbol]);
    EACH (arg, t->op->n_args)
        if (t->args[arg].exponent)
            printf(" %s*2^%d", t->op->args[arg].name, t->args[arg].exponent);
    printf(": ");
}

void free_trial(trial *t) {
    EACH (i, t->op->n_args) {
        free(t->args[i].values);
        free(t->args[i].claimed);
    }
}

lops_dtype stored_dtype(const trial *t, int arg) {
    return t->op->args[arg].is_state ? dtype_in_frame(&t->op->args[arg], t->dtype) : t->dtype;
}

bool is_square(const lops_op *op, int arg) {
    const parsed_arg *parsed = &op->parsed[arg];
    return parsed->n_axes == 2 &&
           expr_symbols(&op->pool, parsed->axes[0]) == expr_symbols(&op->pool, parsed->axes[1]);
}

double largest_in(const array *a) {
    double largest = 0;
    EACH (i, a->values ? a->count : 0)
        largest = fmax(largest, isfinite(a->values[i]) ? fabs(a->values[i]) : 0);
    return largest;
}

trial with_new_results(const trial *t) {
    trial copy = *t;
    for (int arg = t->op->decl.n_inputs; arg < t->op->n_args; arg++)
        if (copy.args[arg].values)
            allocate_array(&copy.args[arg]);
    return copy;
}

void free_results(trial *t) {
    for (int arg = t->op->decl.n_inputs; arg < t->op->n_args; arg++)
        free(t->args[arg].values);
}
