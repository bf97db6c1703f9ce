#include "tests/c/reference/matrix.h"
#include "tests/c/reference/transitions.h"

#define MANY_STEPS " n_vectors=30 n_steps=200 n_rounds=40"
SHAPES(
    "n_rows=40 n_moves=20 n_features=13" MANY_STEPS,
    "n_rows=40 n_moves=20 n_features=6 n_negatives=60" MANY_STEPS,
    "n_rows=60 n_moves=14 n_features=2 n_sequences~4,8" MANY_STEPS, /* a task, and a block */
    "n_rows=20 n_features=8 n_moves~1v,3v,32" MANY_STEPS, /* a vector, a panel and a warp */
    "n_rows=20 n_features=3 n_moves=12 n_hidden~1v,32" MANY_STEPS,
    "cpu n_rows=9 n_features=1 n_moves=12 n_hidden~320" MANY_STEPS,         /* BLOCK_DEPTH */
    "n_rows=60 n_features=8 n_hidden=64 n_pieces=2 n_moves=106" MANY_STEPS, /* en_core_web_sm */
    "n_rows=60 n_features=8 width=24 n_hidden=40 n_pieces=3 n_moves=20" MANY_STEPS, /* threads share
                                                                                       a round */
    "cpu n_rows=200 n_features=3 width=9 n_moves=12 n_vectors~96,250 n_steps=250 n_rounds=9",
    "cpu n_rows=9 n_features=2 n_moves=12 width~320" MANY_STEPS,
    "n_features=2 n_out=9 n_steps=50 n_vectors=20 width~1v,3v",      /* a vector and a panel */
    "cpu n_features=2 width=9 n_steps=50 n_vectors=20 n_out~96,320", /* blocks of either product */
    "cpu n_features=2 width=9 n_out=9 n_steps=4000 n_vectors~1,96,384" /* long sums, a block, a run
                                                                        */
);

#define INVALID 2147483647.0

typedef struct {
    bool is_parse;
    parser p;
    recognizer r; /* whose first row and length serve both */
} walker;

static bool is_over(const walker *w) {
    return w->is_parse ? w->p.stack.count + w->p.buffer.count == 0 : w->r.token == w->r.length;
}

static void move_walker(const trial *t, walker *w, int64_t move) {
    if (w->is_parse)
        move_parser(t, &w->p, move);
    else
        move_recognizer(t, &w->r, move);
}

/* The gold arcs between a token and the tokens of a pile, up to any that is marked with 1. */
static int arcs_into(pile p, const int64_t *marks, const double *heads, int64_t token,
                     bool with_children) {
    int count = 0;
    for (int64_t i = 0, other; (other = nth(p, i)) >= 0 && !(marks && marks[other] == 1); i++)
        if (other != token)
            count +=
                (heads[token] == (double)other) + (with_children && heads[other] == (double)token);
    return count;
}

static int cost_in_parse(const trial *t, const walker *w, int kind, double label) {
    const double *heads = ARRAY(gold_heads) + w->r.first, *labels = ARRAY(gold_labels) + w->r.first,
                 *starts = ARRAY(gold_starts) + w->r.first;
    parser p = w->p;
    int64_t s0 = nth(p.stack, 0), b0 = nth(p.buffer, 0), b1 = nth(p.buffer, 1);
#define AHEAD(token) arcs_into(p.buffer, p.starts, heads, token, true)
#define BEHIND(token) arcs_into(p.stack, NULL, heads, token, true)
#define IS_HEAD(head, child) (fmax(heads[child], 0) == (double)(head))
#define MISLABELS(child) (heads[child] >= 0 && labels[child] != label)
    int misses_break = b0 >= 0 && b1 == b0 + 1 && p.starts[b1] == 0 && starts[b1] == 1, cost = 0;
    switch (kind) {
    case 0:
        return BEHIND(b0) + misses_break;
    case 1:
        return b0 >= 0 && p.starts[b0] == 1 ? 0 : AHEAD(s0) - (p.heads[s0] < 0) * BEHIND(s0);
    case 2:
    case 5:
        cost = AHEAD(s0) + (p.heads[s0] < 0 ? BEHIND(s0) : IS_HEAD(nth(p.stack, 1), s0));
        return IS_HEAD(b0, s0) ? cost - 1 + MISLABELS(s0) : cost;
    case 4:
        EACH (i, p.stack.count) {
            int64_t token = nth(p.stack, i);
            cost += AHEAD(token) - IS_HEAD(token, b0) - IS_HEAD(b0, token);
        }
        return cost + (starts[b1] == -1);
    default:
        cost = BEHIND(b0) + misses_break;
        return IS_HEAD(s0, b0) ? cost - 1 + MISLABELS(b0)
                               : cost + (!p.was_returned[b0] &&
                                         arcs_into(p.buffer, p.starts, heads, b0, false));
    }
}

static int cost_in_entities(const trial *t, recognizer r, int kind, double label) {
    const double *kinds = ARRAY(gold_kinds) + r.first, *labels = ARRAY(gold_labels) + r.first,
                 *rows = ARRAY(rows) + r.first, *negatives = ARRAY(negatives);
    int gold = (int)kinds[r.token], next = r.token + 1 < r.length ? (int)kinds[r.token + 1] : 5;
    bool is_right = r.open >= 0 && (kinds[r.open] == 1 || kinds[r.open] == 4) &&
                    labels[r.open] == r.open_label,
         differs = labels[r.token] != label, runs_on = next != 0 && next != 5, is_negative = false;
    /* A row for each kind of move from begin to out, and a column for each gold kind. */
    int table[5][6] = {{0, differs, 1, 1, 1, 1},
                       {0, 0, 0, is_right || runs_on, next != 5, runs_on},
                       {0, 0, is_right, 0, 0, 0},
                       {0, 1, 1, 1, differs, 1},
                       {0, 1, 0, 0, 1, 0}};
    EACH (i, negatives ? SIZE(n_negatives) : 0) {
        const double *span = negatives + 3 * i;
        bool starts_here = span[0] == rows[r.token], ends_here = span[1] == rows[r.token];
        is_negative |= span[2] == label && ((kind == 1 && starts_here && r.length - r.token < 3) ||
                                            (kind == 3 && ends_here && span[0] == rows[r.open]) ||
                                            (kind == 4 && starts_here && ends_here));
    }
    return table[kind - 1][gold] + is_negative;
}

/* Returns the first of the cheapest moves, or -1 if none is valid. */
static int64_t look(const trial *t, const walker *w, int64_t *tokens, double *costs) {
    bool *is_valid = calloc(SIZE(n_moves) + 1, sizeof(bool));
    if (w->is_parse)
        look_at_parse(t, w->p, tokens, is_valid);
    else
        look_at_entities(t, w->r, tokens, is_valid);
    int64_t best = -1;
    EACH (move, SIZE(n_moves)) {
        int kind = (int)ARRAY(kinds)[move];
        costs[move] = !is_valid[move] ? INVALID
                      : w->is_parse   ? cost_in_parse(t, w, kind, ARRAY(labels)[move])
                                      : cost_in_entities(t, w->r, kind, ARRAY(labels)[move]);
        best = is_valid[move] && (best < 0 || costs[move] < costs[best]) ? move : best;
    }
    free(is_valid);
    return best;
}

static void follow_oracle(const trial *t, walker *w, double n_skips, double *fronts) {
    double *costs = calloc(SIZE(n_moves) + 1, sizeof(double));
    EACH (i, fronts ? 7 * w->r.length : 0)
        fronts[i] = i ? -2 : 0;
    for (int64_t n_made = 0, tokens[13], move;
         (double)n_made < n_skips && !is_over(w) && (move = look(t, w, tokens, costs)) >= 0 &&
         costs[move] <= 0;
         n_made++) {
        move_walker(t, w, move);
        if (fronts)
            fronts[n_made + 1] = (double)nth(w->p.buffer, 0);
    }
    free(costs);
}

static bool learns(const trial *t) {
    return strstr(t->op->decl.name, "learn");
}

/* What a row adds to one piece of one unit, where `at` counts over features, units and pieces. */
static double added_by(const trial *t, double row, int64_t at) {
    if (row < 0)
        return ARRAY(padding)[at];
    if (!learns(t))
        return ARRAY(added)[(int64_t)row * SIZE(n_features) * SIZE(n_hidden) * SIZE(n_pieces) + at];
    const double *x = ARRAY(X) + (int64_t)row * SIZE(width), *weights = ARRAY(W) + at * SIZE(width);
    double sum = 0;
    EACH (k, SIZE(width))
        sum += x[k] * weights[k];
    return sum;
}

static double hidden_unit(const trial *t, int64_t step, int64_t unit) {
    int64_t n_features = SIZE(n_features), n_hidden = SIZE(n_hidden), n_pieces = SIZE(n_pieces),
            which = 0;
    const double *rows = ARRAY(features) + step * n_features;
    double best = 0;
    EACH (piece, n_pieces) {
        double sum = ARRAY(b)[unit * n_pieces + piece];
        EACH (feature, n_features)
            sum += added_by(t, rows[feature], (feature * n_hidden + unit) * n_pieces + piece);
        which = piece == 0 || sum > best ? piece : which;
        best = which == piece ? sum : best;
    }
    bool is_cut_off = n_pieces == 1 && best < 0;
    double hidden = (is_cut_off ? 0 : best) * ARRAY(mask)[step * n_hidden + unit];
    if (learns(t)) {
        ARRAY(hidden)[step * n_hidden + unit] = hidden;
        ARRAY(which)[step * n_hidden + unit] = is_cut_off ? -1 : (double)which;
    }
    return hidden;
}

/* Leaves the scores in dscores. */
static void take_step(const trial *t, walker *w, int64_t step) {
    int64_t n_features = SIZE(n_features), n_hidden = SIZE(n_hidden), n_moves = SIZE(n_moves),
            tokens[13], best = -1;
    double *rows = ARRAY(features) + step * n_features, *costs = ARRAY(costs) + step * n_moves,
           *scores = ARRAY(dscores) + step * n_moves;
    const double *move_W = ARRAY(move_W);
    look(t, w, tokens, costs);
    EACH (feature, n_features)
        rows[feature] = tokens[feature] < 0 ? -1 : ARRAY(rows)[w->r.first + tokens[feature]];
    memcpy(scores, ARRAY(move_b), n_moves * sizeof(double));
    EACH (unit, n_hidden) {
        double hidden = hidden_unit(t, step, unit);
        EACH (move, n_moves)
            scores[move] += hidden * move_W[move * n_hidden + unit];
    }
    for (int is_unseen = 0; is_unseen < 2 && best < 0; is_unseen++)
        EACH (move, n_moves)
            if (costs[move] < INVALID && or_zero(ARRAY(unseen), move) == is_unseen &&
                (best < 0 || (!is_unseen && scores[move] > scores[best])))
                best = move;
    move_walker(t, w, best);
}

static void score_gradient(const trial *t, int64_t step, double lowest) {
    int64_t n_moves = SIZE(n_moves);
    double *costs = ARRAY(costs) + step * n_moves, *scores = ARRAY(dscores) + step * n_moves,
           least = INVALID;
    EACH (move, n_moves) {
        scores[move] = or_zero(ARRAY(unseen), move) == 1 ? lowest : scores[move];
        least = fmin(least, costs[move]);
    }
    double *gradient = calloc(n_moves + 1, sizeof(double));
    EACH (move, least > 1 ? 0 : n_moves) {
        double all = 0, cheapest = 0;
        EACH (other, n_moves) {
            all += exp(scores[other] - scores[move]);
            cheapest += costs[other] == least ? exp(scores[other] - scores[move]) : 0;
        }
        gradient[move] = 1 / all - (costs[move] == least ? 1 / cheapest : 0);
    }
    memcpy(scores, gradient, n_moves * sizeof(double));
    free(gradient);
}

static void explore(const trial *t, bool is_parse, double *fronts) {
    int64_t n_sequences = SIZE(n_sequences), n_moves = SIZE(n_moves), first = 0, step = 0;
    walker *walkers = calloc(n_sequences + 1, sizeof *walkers);
    EACH (s, n_sequences) {
        int64_t length = (int64_t)ARRAY(lengths)[s];
        walkers[s] = (walker){.is_parse = is_parse,
                              .p = new_parser(t, first, length),
                              .r = {.first = first, .length = length, .token = 0, .open = -1}};
        follow_oracle(t, &walkers[s], ARRAY(skips)[s], fronts ? fronts + 7 * first : NULL);
        first += length;
    }
    EACH (i, SIZE(n_steps))
        ARRAY(sequences)[i] = -1;
    EACH (i, SIZE(n_steps) * SIZE(n_features))
        ARRAY(features)[i] = -1;
    EACH (i, SIZE(n_steps) * n_moves)
        ARRAY(costs)[i] = INVALID;
    EACH (round, SIZE(n_rounds)) {
        int64_t start = step;
        double lowest = INFINITY;
        EACH (s, n_sequences)
            if (step < SIZE(n_steps) && !is_over(&walkers[s])) {
                ARRAY(sequences)[step] = (double)s;
                take_step(t, &walkers[s], step++);
            }
        EACH (i, (step - start) * n_moves)
            lowest = fmin(lowest, ARRAY(dscores)[start * n_moves + i]);
        EACH (i, step - start)
            score_gradient(t, start + i, lowest);
    }
    EACH (s, n_sequences)
        free_parser(walkers[s].p);
    free(walkers);
}

static void prepare_walks(trial *t) {
    EACH (s, SIZE(n_sequences))
        ARRAY(skips)[s] = (double)(random_below(2) * random_below(20));
}

/* Most heads are near, and some are unknown. One that would close a cycle makes a root. */
static void prepare_trees(trial *t) {
    make_exact(t, 7);
    prepare_walks(t);
    home *homes = homes_of_rows(t);
    EACH (i, SIZE(n_rows)) {
        double *heads = ARRAY(gold_heads) + homes[i].first;
        int64_t token = i - homes[i].first, head = token + random_below(7) - 3;
        head = head < 0 || head >= homes[i].limit - homes[i].first ? -1 : head;
        int64_t above = head;
        while (above >= 0 && above < token && heads[above] != (double)above)
            above = (int64_t)heads[above];
        heads[token] = (double)(above == token ? token : head);
    }
    free(homes);
}

REFERENCE(arc_eager_explore, .error = {.roundings = 8, .sums = "dscores: n_moves"},
          .range = PLAIN_NETWORK, .prepare = prepare_trees) {
    explore(t, true, ARRAY(fronts));
}

REFERENCE(arc_eager_learn, .error = {.roundings = 8, .sums = "dscores: n_moves"},
          .range = PLAIN_NETWORK, .prepare = prepare_trees) {
    explore(t, true, ARRAY(fronts));
}

/* A move that cannot follow the one before is replaced by one that can, or by an unknown one. */
static void make_entities_whole(trial *t) {
    double *kinds = ARRAY(gold_kinds), *labels = ARRAY(gold_labels);
    home *homes = homes_of_rows(t);
    EACH (i, SIZE(n_rows)) {
        double before = i > homes[i].first ? kinds[i - 1] : OUT;
        if ((before == BEGIN || before == IN) && kinds[i] != 0) {
            kinds[i] = random_below(2) ? IN : LAST;
            labels[i] = labels[i - 1];
        } else if (before != 0 && (kinds[i] == IN || kinds[i] == LAST)) {
            kinds[i] = BEGIN;
        }
        if (i + 1 == homes[i].limit && (kinds[i] == BEGIN || kinds[i] == IN))
            kinds[i] = 0;
    }
    free(homes);
}

static void prepare_spans(trial *t) {
    prepare_recognition(t);
    make_entities_whole(t);
    prepare_walks(t);
    EACH (i, ARRAY(negatives) && SIZE(n_rows) ? SIZE(n_negatives) : 0) {
        int64_t last = random_below(SIZE(n_rows));
        ARRAY(negatives)[3 * i] = ARRAY(rows)[last ? last - random_below(2) : 0];
        ARRAY(negatives)[3 * i + 1] = ARRAY(rows)[last];
        ARRAY(negatives)[3 * i + 2] = (double)(1 + random_below(2));
    }
}

REFERENCE(biluo_explore, .error = {.roundings = 8, .sums = "dscores: n_moves"},
          .range = PLAIN_NETWORK, .prepare = prepare_spans) {
    explore(t, false, NULL);
}

REFERENCE(biluo_learn, .error = {.roundings = 8, .sums = "dscores: n_moves"},
          .range = PLAIN_NETWORK, .prepare = prepare_spans) {
    explore(t, false, NULL);
}

/* Of dY over the steps at which the feature is the padding, and then over those at which it is each
 * row. */
static matrix sums_by_row(const trial *t, int64_t feature) {
    int64_t n_out = SIZE(n_out), count = (1 + SIZE(n_vectors)) * n_out;
    long double *sums = calloc(count + 1, sizeof *sums);
    double *rounded = calloc(count + 1, sizeof *rounded), *dY = ARRAY(dY);
    EACH (step, SIZE(n_steps)) {
        int64_t row = (int64_t)ARRAY(features)[step * SIZE(n_features) + feature];
        EACH (i, n_out)
            sums[(1 + row) * n_out + i] += dY[step * n_out + i];
    }
    EACH (i, count)
        rounded[i] = (double)sums[i];
    free(sums);
    return matrix_of(rounded, 1 + SIZE(n_vectors), n_out, false);
}

/* Whether a row that no step read meets a NaN is left to the device. */
REFERENCE(feature_gradients,
          .error = {.roundings = 16,
                    .sums = "dX: n_steps*n_features*n_out; dW db dpadding: n_steps"},
          .range = PLAIN_PRODUCTS, .finite = "X W", .lookups = "n_features") {
    int64_t n_steps = SIZE(n_steps), n_features = SIZE(n_features), n_out = SIZE(n_out),
            n_vectors = SIZE(n_vectors);
    matrix dY = matrix_of(ARRAY(dY), n_steps, n_out, false),
           X = matrix_of(ARRAY(X), n_vectors, SIZE(width), false);
    EACH (feature, n_features) {
        matrix sums = sums_by_row(t, feature);
        memcpy(ARRAY(dpadding) + feature * n_out, sums.values, n_out * sizeof(double));
        int64_t at = feature * n_out * X.n_columns;
        matrix of_rows = matrix_of(sums.values + n_out, n_vectors, n_out, false);
        add_product(matrix_of(ARRAY(dX), n_vectors, X.n_columns, false), of_rows,
                    matrix_of(ARRAY(W) + at, n_out, X.n_columns, false));
        add_product(matrix_of(ARRAY(dW) + at, n_out, X.n_columns, false), transposed(of_rows), X);
        free(sums.values);
    }
    EACH (i, n_out) {
        long double sum = 0;
        EACH (step, n_steps)
            sum += *entry(dY, step, i);
        ARRAY(db)[i] = (double)sum;
    }
}
