/* Refuses a result that shares memory with itself or with another operand. Views that only
 * interleave, such as two columns of one matrix, share none and are allowed.
 *
 * Two views overlap if some indices give them the same address. That is a linear equation in
 * bounded integers, which a depth-first search solves, from the largest stride down. */
#include "runtime/layout.h"

#include <assert.h>

enum { MAX_SEARCH_STEPS = 1 << 24 };

/* The addresses first + Σ strides[i]·x[i] for 0 <= x[i] <= limits[i], with falling strides. */
typedef struct {
    int64_t first;
    int n_terms;
    int64_t strides[2 * LOPS_MAX_RANK], limits[2 * LOPS_MAX_RANK];
} lattice;

static void add_term(lattice *l, int64_t stride, int64_t limit) {
    if (stride < 0) {
        l->first += stride * limit;
        stride = -stride;
    }
    assert(l->n_terms < LOPS_COUNT(l->strides));
    int i = l->n_terms++;
    for (; i > 0 && l->strides[i - 1] < stride; i--) {
        l->strides[i] = l->strides[i - 1];
        l->limits[i] = l->limits[i - 1];
    }
    l->strides[i] = stride;
    l->limits[i] = limit;
}

static void add_view(lattice *l, const strided_view *view, int sign) {
    for (int axis = 0; axis < view->ndim; axis++)
        add_term(l, sign * view->strides[axis], view->dims[axis] - 1);
}

static int64_t reach(const lattice *l, int from_term) {
    int64_t sum = 0;
    for (int i = from_term; i < l->n_terms; i++)
        sum += l->strides[i] * l->limits[i];
    return sum;
}

/* Whether the terms from `term` on can add up to something in [low, high]. Nested strides leave
 * one or two candidates a term. A search that runs too long answers yes. */
static bool can_reach(const lattice *l, int term, int64_t low, int64_t high, int64_t *steps) {
    if (high < 0 || low > reach(l, term))
        return false;
    if (term == l->n_terms || l->strides[term] == 0)
        return true;
    int64_t stride = l->strides[term], limit = l->limits[term];
    for (term++; term < l->n_terms && l->strides[term] == stride; term++)
        limit += l->limits[term];
    int64_t shortfall = low - reach(l, term);
    for (int64_t x = shortfall > 0 ? (shortfall - 1) / stride + 1 : 0;
         x <= limit && x * stride <= high; x++)
        if (++*steps > MAX_SEARCH_STEPS ||
            can_reach(l, term, low - x * stride, high - x * stride, steps))
            return true;
    return false;
}

static bool views_overlap(const strided_view *a, const strided_view *b) {
    lattice difference;
    difference.first = (int64_t)((uintptr_t)a->data - (uintptr_t)b->data);
    difference.n_terms = 0;
    add_view(&difference, a, 1);
    add_view(&difference, b, -1);
    int64_t steps = 0;
    return can_reach(&difference, 0, 1 - a->item_bytes - difference.first,
                     b->item_bytes - 1 - difference.first, &steps);
}

/* Each stride must clear all that the smaller ones reach. */
static bool overlaps_itself(const strided_view *view) {
    lattice l;
    l.first = l.n_terms = 0;
    add_view(&l, view, 1);
    for (int i = 0; i < l.n_terms; i++)
        if (l.strides[i] < reach(&l, i + 1) + view->item_bytes)
            return true;
    return false;
}

lops_status check_overlaps(call_arguments *args) {
    const lops_op *op = args->op;
    for (int arg = op->decl.n_inputs; arg < op->n_args; arg++) {
        operand *result = &args->operands[arg];
        if (!result->count || result->is_new)
            continue;
        strided_view written, other;
        TRY(view_of(args, arg, &written));
        if (overlaps_itself(&written))
            return CALL_FAILS(args, LOPS_ERROR_VALUE, "the result %s overlaps itself",
                              op->args[arg].name);
        for (int earlier = 0; earlier < arg; earlier++) {
            if (!args->operands[earlier].count)
                continue;
            TRY(view_of(args, earlier, &other));
            bool may_replace = earlier == op->parsed[arg].in_place;
            if (may_replace && same_view(&written, &other))
                result->is_in_place = true;
            else if (views_overlap(&written, &other))
                return CALL_FAILS(args, LOPS_ERROR_VALUE, "the result %s overlaps %s%s",
                                  op->args[arg].name, op->args[earlier].name,
                                  may_replace ? " without being the same view" : "");
        }
    }
    return LOPS_OK;
}
