/* Both transition systems as their definitions give them, with plain arrays and searches. The
 * Python tests hold them to spaCy's own. */
#include "tests/c/reference/winner.h"

#include <stdlib.h>
#include <string.h>

SHAPES("n_rows=40 n_moves=20 n_features=1", "n_rows=40 n_moves=20 n_features=2",
       "n_rows=90 n_moves=20 n_features=6", "n_rows=90 n_moves=20 n_features=13",
       "n_rows=20 n_features=8 n_moves~1v,3v,8v,32", /* a vector, a panel, a pass, a warp */
       "n_rows=20 n_features=3 n_moves=12 n_hidden~1v,3v,32",
       "n_sequences=1 n_features=8 n_moves=12 n_rows~64,128",  /* a shared block and ring */
       "cpu n_sequences=2 n_features=13 n_moves=9 n_rows=600", /* tokens that have left the ring */
       "cpu n_rows=20 n_features=3 n_moves=12 width~320",      /* BLOCK_DEPTH */
       "n_rows=60 width=64 n_features=8 n_hidden=64 n_pieces=2 n_moves=106", /* en_core_web_sm */
       "n_rows=60 width=64 n_features=3 n_hidden=64 n_pieces=2 n_moves=74");

/* One flipped choice changes all the later ones, so no rounding may happen: with multiples of 1/4,
 * every score is exact. Presets are sparse, and most tables have a move of each kind. */
static void make_exact(trial *t, int n_kinds) {
    EACH (arg, t->op->decl.n_inputs) {
        const char *name = t->op->args[arg].name;
        bool is_label = strcmp(name, "labels") == 0 || strcmp(name, "preset_types") == 0;
        EACH (i, t->args[arg].values ? t->args[arg].count : 0) {
            double *x = &t->args[arg].values[i];
            if (t->op->args[arg].kind == LOPS_FLOATS)
                *x = round(2 * *x) / 4;
            else if (is_label)
                *x = (double)(random_below(6) ? 1 + random_below(2) : 0);
            else if (strcmp(name, "kinds") == 0)
                *x = t->kind == COARSE ? *x : (double)(i % n_kinds);
            else if (arg != t->op->lengths && t->kind != COARSE && random_below(5))
                *x = 0;
        }
    }
}

static double or_zero(const double *values, int64_t i) {
    return values ? values[i] : 0;
}

/* The best of the valid moves, or -1. Tokens count from `first`. */
static int64_t choose(const trial *t, int64_t first, const int64_t *tokens, const bool *is_valid,
                      double *probability) {
    int64_t width = SIZE(width), n_hidden = SIZE(n_hidden), n_pieces = SIZE(n_pieces),
            n_moves = SIZE(n_moves), best = -1;
    const double *X = ARRAY(X), *W = ARRAY(W), *b = ARRAY(b), *padding = ARRAY(padding),
                 *move_W = ARRAY(move_W), *move_b = ARRAY(move_b), *unseen = ARRAY(unseen);
    double *pieces = calloc(n_hidden * n_pieces + n_moves + 1, sizeof(double)),
           *scores = pieces + n_hidden * n_pieces;
    EACH (f, SIZE(n_features))
        EACH (i, n_hidden * n_pieces) {
            int64_t row = f * n_hidden * n_pieces + i;
            pieces[i] += (f == 0 ? b[i] : 0) + (tokens[f] < 0 ? padding[row] : 0);
            EACH (k, tokens[f] < 0 ? 0 : width)
                pieces[i] += W[row * width + k] * X[(first + tokens[f]) * width + k];
        }
    EACH (unit, n_hidden) {
        double hidden = pieces[unit * n_pieces + winner_of(pieces + unit * n_pieces, n_pieces, 1)];
        EACH (move, n_moves)
            scores[move] += move_W[move * n_hidden + unit] * hidden;
    }
    for (int is_unseen = 0; is_unseen < 2 && best < 0; is_unseen++) {
        double sum = 0;
        EACH (move, n_moves) {
            scores[move] = is_unseen ? 0 : scores[move] + move_b[move];
            if (is_valid[move] && or_zero(unseen, move) == is_unseen &&
                (best < 0 || (!isnan(scores[best]) && !(scores[move] <= scores[best]))))
                best = move;
        }
        EACH (move, best < 0 ? 0 : n_moves)
            if (is_valid[move] && or_zero(unseen, move) == is_unseen)
                sum += exp(scores[move] - scores[best]);
        int64_t n_rivals = 0;
        EACH (move, n_moves)
            n_rivals += is_valid[move] && or_zero(unseen, move) == is_unseen;
        *probability = best < 0 ? 0 : n_rivals == 1 ? 1 : 1 / sum;
    }
    free(pieces);
    return best;
}

static void decode_each(const trial *t, void (*decode)(const trial *, int64_t first, int64_t length,
                                                       bool *is_valid)) {
    const double *lengths = ARRAY(lengths);
    bool *is_valid = calloc(SIZE(n_moves) + 1, sizeof(bool));
    int64_t first = 0;
    EACH (s, lengths ? SIZE(n_sequences) : 1) {
        int64_t length = lengths ? (int64_t)lengths[s] : SIZE(n_rows);
        decode(t, first, length, is_valid);
        first += length;
    }
    free(is_valid);
}

/* ---- Arc-eager ---- */

typedef struct {
    int64_t *tokens, count; /* the last is the top of the stack, or the front of the buffer */
} pile;

static int64_t nth(pile p, int64_t n) {
    return n < p.count ? p.tokens[p.count - 1 - n] : -1;
}

/* The nth most recently attached of a token's children on one side. */
static int64_t child_of(pile attached, const double *heads, int64_t head, bool is_left, int n) {
    EACH (i, head < 0 ? 0 : attached.count) {
        int64_t child = nth(attached, i);
        if (child >= 0 && heads[child] == (double)head && (child < head) == is_left && n-- == 0)
            return child;
    }
    return -1;
}

static void parse(const trial *t, int64_t first, int64_t length, bool *is_valid) {
    double *heads = ARRAY(heads) + first, *arcs = ARRAY(arcs) + first, *kinds = ARRAY(kinds),
           unused;
    int64_t *memory = calloc(6 * length + 1, sizeof(int64_t)), *starts = memory,
            *was_returned = memory + length, unread = 0;
    pile stack = {memory + 2 * length}, buffer = {memory + 3 * length, length},
         attached = {memory + 4 * length};
    EACH (i, length) {
        heads[i] = arcs[i] = -1;
        starts[i] = (int64_t)or_zero(ARRAY(sentence_starts), first + i);
        buffer.tokens[i] = length - 1 - i;
    }
    while (stack.count + buffer.count > 0) {
        int64_t s0 = nth(stack, 0), s1 = nth(stack, 1), b0 = nth(buffer, 0), b1 = nth(buffer, 1),
                n = SIZE(n_features);
#define CHILD(head, is_left, nth) child_of(attached, heads, head, is_left, nth)
        int64_t of_2[] = {b0, s0}, of_6[] = {b0, -1, -1, -1, -1, -1};
        int64_t of_8[] = {b0,
                          b1,
                          s0,
                          s1,
                          nth(stack, 2),
                          CHILD(b0, true, 0),
                          CHILD(s0, true, 0),
                          CHILD(s0, false, 0)};
        int64_t of_13[] = {b0,
                           b1,
                           s0,
                           s1,
                           nth(stack, 2),
                           of_8[6],
                           of_8[7],
                           of_8[5],
                           CHILD(s0, false, 1),
                           CHILD(s1, true, 0),
                           CHILD(s1, true, 1),
                           CHILD(s1, false, 0),
                           CHILD(s1, false, 1)};
        bool arc = s0 >= 0 && b0 >= 0 && starts[b0] != 1;
        bool by_kind[] = {s0 < 0 || (b1 >= 0 && starts[b0] != 1 && !was_returned[b0]),
                          s0 >= 0 && (b0 < 0 || s1 >= 0 || starts[b0] != -1),
                          arc,
                          arc,
                          b1 >= 0 && b1 == b0 + 1 && starts[b1] == 0,
                          arc && s0 + 1 == b0,
                          arc && s0 + 1 == b0};
        EACH (move, SIZE(n_moves))
            is_valid[move] = by_kind[(int)kinds[move]];
        int64_t move = choose(t, first,
                              n == 2    ? of_2
                              : n == 8  ? of_8
                              : n == 13 ? of_13
                                        : of_6,
                              is_valid, &unused);
        int kind = move < 0 ? -1 : (int)kinds[move];
        bool is_left = kind == 2 || kind == 5, is_right = kind == 3 || kind == 6;
        if (is_left || is_right) {
            int64_t child = is_left ? s0 : b0;
            EACH (i, attached.count)
                attached.tokens[i] = attached.tokens[i] == child ? -1 : attached.tokens[i];
            attached.tokens[attached.count++] = child;
            heads[child] = (double)(is_left ? b0 : s0);
            arcs[child] = (double)move;
        }
        if (kind == 0 || is_right) {
            stack.tokens[stack.count++] = buffer.tokens[--buffer.count];
            unread = b0 < unread ? unread : b0 + 1;
        }
        if (kind == 1 && heads[s0] < 0 && s1 >= 0)
            was_returned[buffer.tokens[buffer.count++] = s0] = true;
        if (is_left)
            was_returned[b0] = false;
        if (kind == 4)
            starts[b1] = 1;
        stack.count -= kind == 1 || is_left;
        while (move < 0 && buffer.count && (s0 < 0 || buffer.tokens[0] >= unread))
            memmove(buffer.tokens, buffer.tokens + 1, --buffer.count * sizeof(int64_t));
        stack.count = move < 0 ? 0 : stack.count;
    }
    free(memory);
}

static void prepare_parse(trial *t) {
    make_exact(t, 7);
}

REFERENCE(arc_eager_decode, EXACT, .prepare = prepare_parse) {
    decode_each(t, parse);
}

/* ---- BILUO ---- */

enum { INSIDE = 1, OUTSIDE = 2, START = 3 };

typedef struct {
    double preset, preset_label, next, open_label;
    bool is_open, is_last, is_space, ends_sentence;
} situation;

static bool is_valid_tag(situation s, int kind, double label) {
    bool is_preset = label == s.preset_label, may_go_on = !s.is_last && s.next != START;
    if (kind == 5)
        return !s.is_open && s.preset != START && s.preset != INSIDE;
    if (label == 0)
        return kind == 4 && s.preset == START && is_preset;
    if (s.is_open != (kind == 2 || kind == 3))
        return false;
    switch (kind) {
    case 1:
        return s.preset == START
                   ? is_preset && s.next == INSIDE
                   : s.preset != INSIDE && may_go_on && !s.ends_sentence && !s.is_space;
    case 2:
        return label == s.open_label && may_go_on &&
               (s.preset == INSIDE ? is_preset && s.next == INSIDE : !s.ends_sentence);
    case 3:
        return s.next != INSIDE && (s.preset == INSIDE ? is_preset : label == s.open_label);
    default:
        return kind == 4 && s.next != INSIDE && (s.preset == START ? is_preset : !s.is_space);
    }
}

static void recognize(const trial *t, int64_t first, int64_t length, bool *is_valid) {
    double *iob = ARRAY(iob) + first, *types = ARRAY(types) + first, *kinds = ARRAY(kinds),
           *labels = ARRAY(labels);
    double *presets = ARRAY(preset_iob), *preset_types = ARRAY(preset_types), open_label = 0,
           probability;
    EACH (i, length) {
        iob[i] = or_zero(presets, first + i);
        types[i] = or_zero(preset_types, first + i);
    }
    for (int64_t i = 0, open = -1, n = SIZE(n_features), move = 0; i < length && move >= 0; i++) {
        bool is_last = i + 1 == length;
        situation s = {or_zero(presets, first + i),
                       or_zero(preset_types, first + i),
                       is_last ? 0 : or_zero(presets, first + i + 1),
                       open_label,
                       open >= 0,
                       is_last,
                       or_zero(ARRAY(is_space), first + i) == 1,
                       !is_last && or_zero(ARRAY(sentence_starts), first + i + 1) == 1};
        EACH (m, SIZE(n_moves))
            is_valid[m] = is_valid_tag(s, (int)kinds[m], labels[m]);
        int64_t tokens[13] = {i};
        for (int64_t f = 1; f < n; f++)
            tokens[f] = n >= 8 && f == 1 && !is_last ? i + 1
                        : open < 0                   ? -1
                        : n == 3                     ? (f == 1 ? open : i - 1)
                        : n == 6 && open + f <= i    ? open + f - 1
                                                     : -1;
        move = choose(t, first, tokens, is_valid, &probability);
        if (ARRAY(probabilities))
            ARRAY(probabilities)[first + i] = probability;
        int kind = move < 0 ? 0 : (int)kinds[move];
        if (kind == 1 || kind == 4) {
            open = i;
            open_label = labels[move];
        }
        for (int64_t j = open; (kind == 3 || kind == 4) && j <= i; j++) {
            iob[j] = j == open ? START : INSIDE;
            types[j] = open_label;
        }
        open = kind == 3 || kind == 4 ? -1 : open;
    }
    EACH (i, length) {
        bool continues = i == 0 || (iob[i - 1] != OUTSIDE && types[i - 1] == types[i]);
        iob[i] = iob[i] == 0 ? OUTSIDE : iob[i] == INSIDE && !continues ? START : iob[i];
    }
}

static void prepare_recognition(trial *t) {
    make_exact(t, 6);
    EACH (i, t->kind == COARSE ? 0 : SIZE(n_moves)) /* so that most labels have all their moves */
        ARRAY(labels)[i] = (double)((1 + i / 6) % 3);
}

REFERENCE(biluo_decode, ROUNDS(8), .prepare = prepare_recognition) {
    decode_each(t, recognize);
}
