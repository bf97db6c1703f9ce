/* An element y of an exact op, or of an integer result, must equal the reference. Any other may be
 * off by
 *
 *     ε_storage/2·|y| + r·ε·(S + √n)
 *
 * The first term is the one rounding to the storage type, and ε is that of the arithmetic type. The
 * op's model gives r, and n, the number of terms in this result's sums. A sum that cancels still
 * errs in proportion to its terms, which are drawn near 1. S is the result's largest element, or 1
 * if that is less; in a relative model it is |y|. docs/accuracy.md says the same. */
#include "tests/c/conformance/error_model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int64_t longest_sequence(const trial *t) {
    const array *lengths = &t->args[t->op->lengths];
    double longest = lengths->values ? 0 : (double)t->sizes[t->op->parsed[t->op->lengths].symbol];
    EACH (s, lengths->values ? lengths->count : 0)
        longest = fmax(longest, lengths->values[s]);
    return (int64_t)longest;
}

/* The expressions are those of declarations, and may also name `longest`, the longest sequence. */
static int64_t terms_of(const trial *t, const char *sums, int arg) {
    expr_pool pool = t->op->pool;
    int64_t sizes[MAX_SYMBOLS], terms = 0;
    memcpy(sizes, t->sizes, sizeof sizes);
    if (t->op->lengths >= 0)
        sizes[add_symbol(&pool, "longest", (int)strlen("longest"))] = longest_sequence(t);
    for (int n_symbols = pool.n_symbols; sums && *sums; skip_token(&sums, ";")) {
        bool is_ours = false;
        while (!skip_token(&sums, ":") && name_length(sums))
            if (skip_token(&sums, t->op->args[arg].name))
                is_ours = true;
            else
                sums += name_length(sums);
        expr_id expr = expr_parse(&pool, &sums);
        if (!expr || pool.n_symbols > n_symbols) {
            printf("the error model of %s is malformed\n", t->op->decl.name);
            exit(1);
        }
        if (is_ours)
            expr_evaluate(&pool, expr, sizes, &terms);
    }
    return terms;
}

static bool result_is_right(const trial *t, error_model model, int arg, const tensor *got,
                            worst_errors *worst) {
    const array *wanted = &t->args[arg];
    bool is_floats = t->op->args[arg].kind == LOPS_FLOATS;
    double scale = fmax(largest_in(wanted), 1), root = sqrt((double)terms_of(t, model.sums, arg));
    double unit = model.roundings * arithmetic_epsilon_of(t->dtype);
    lops_dtype stored = stored_dtype(t, arg);
    double half_step = epsilon_of(stored) / 2,
           least = ldexp(least_normal_of(stored), -wanted->exponent);
    EACH (i, wanted->count) {
        double x = ldexp(read_element(got, i), -wanted->exponent), y = wanted->values[i],
               error = fabs(x - y);
        worst->of_scale = fmax(worst->of_scale, isfinite(x) ? error / scale : 0);
        if (isnan(y) ? isnan(x) : x == y || (is_floats && x == round_to(stored, y)))
            continue;
        if (model.roundings && x == 0 && fabs(y) < least && stored != LOPS_FLOAT16)
            continue; /* a subnormal result may be flushed */
        double allowed = unit * ((model.is_relative ? fmax(fabs(y), least) : scale) + root) +
                         wanted->leeway,
               used = (error - half_step * fmax(fabs(y), least)) / allowed;
        if (!is_floats || !model.roundings || !(used <= 1))
            return complain(t, "element %" PRId64 " of %s is %.17g, not %.17g", i,
                            t->op->args[arg].name, x, y);
        worst->of_bound = fmax(worst->of_bound, used);
    }
    return true;
}

bool run_is_right(run *r, error_model model, worst_errors *worst) {
    const trial *t = r->trial;
    bool matches = execute_run(r, 1) == LOPS_OK || complain(t, "%s", lops_last_error());
    for (int arg = t->op->decl.n_inputs; matches && arg < t->op->n_args; arg++)
        matches = !t->args[arg].values || result_is_right(t, model, arg, tensor_of(r, arg), worst);
    return matches;
}

bool kernel_is_right(const trial *t, error_model model, worst_errors *worst) {
    run r;
    prepare_run(&r, t, BEFORE_GUARD, false);
    bool is_right = run_is_right(&r, model, worst);
    free_run(&r);
    return is_right;
}
