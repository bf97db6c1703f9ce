/* The Python tests hold the decoders to spaCy's own. */
#include "tests/c/reference/transitions.h"
#include "tests/c/reference/winner.h"

SHAPES("n_rows=40 n_moves=20 n_features=1", "n_rows=40 n_moves=20 n_features=2",
       "n_rows=90 n_moves=20 n_features=6", "n_rows=90 n_moves=20 n_features=13",
       "n_rows=20 n_features=8 n_moves~1v,3v,8v,32", /* a vector, a panel, a pass, a warp */
       "n_rows=20 n_features=3 n_moves=12 n_hidden~1v,3v,32",
       "n_sequences=1 n_features=8 n_moves=12 n_rows~64,128",  /* a shared block and ring */
       "cpu n_sequences=2 n_features=13 n_moves=9 n_rows=600", /* tokens that have left the ring */
       "cpu n_sequences=1 n_features=8 n_moves=12 width~128 n_rows=9",       /* weights that are not
                                                                                packed */
       "cpu n_rows=20 n_features=3 n_moves=12 width~320",                    /* BLOCK_DEPTH */
       "n_rows=60 width=64 n_features=8 n_hidden=64 n_pieces=2 n_moves=106", /* en_core_web_sm */
       "n_rows=60 width=64 n_features=3 n_hidden=64 n_pieces=2 n_moves=74");

/* The best of the valid moves, or -1. Tokens count from `first`. */
static int64_t choose(const trial *t, int64_t first, const int64_t *tokens, const bool *is_valid,
                      double *probability) {
    int64_t width = SIZE(width), n_hidden = SIZE(n_hidden), n_pieces = SIZE(n_pieces),
            n_moves = SIZE(n_moves), best = -1;
    const double *X = ARRAY(X), *W = ARRAY(W), *b = ARRAY(b), *padding = ARRAY(padding),
                 *move_W = ARRAY(move_W), *move_b = ARRAY(move_b), *unseen = ARRAY(unseen);
    double *pieces = calloc(n_hidden * n_pieces + n_moves + 1, sizeof(double)),
           *scores = pieces + n_hidden * n_pieces;
    EACH (feature, SIZE(n_features))
        EACH (i, n_hidden * n_pieces) {
            int64_t row = feature * n_hidden * n_pieces + i;
            pieces[i] += (feature == 0 ? b[i] : 0) + (tokens[feature] < 0 ? padding[row] : 0);
            EACH (k, tokens[feature] < 0 ? 0 : width)
                pieces[i] += W[row * width + k] * X[(first + tokens[feature]) * width + k];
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
                (best < 0 || scores[move] > scores[best]))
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

static void parse(const trial *t, int64_t first, int64_t length, bool *is_valid) {
    parser p = new_parser(t, first, length);
    for (int64_t tokens[13]; p.stack.count + p.buffer.count > 0;) {
        look_at_parse(t, p, tokens, is_valid);
        move_parser(t, &p, choose(t, first, tokens, is_valid, &(double){0}));
    }
    memcpy(ARRAY(heads) + first, p.heads, length * sizeof(double));
    memcpy(ARRAY(arcs) + first, p.arcs, length * sizeof(double));
    free_parser(p);
}

static void prepare_parse(trial *t) {
    make_exact(t, 7);
}

REFERENCE(arc_eager_decode, .error = {.roundings = 0}, .range = PLAIN_NETWORK,
          .prepare = prepare_parse) {
    decode_each(t, parse);
}

static void recognize(const trial *t, int64_t first, int64_t length, bool *is_valid) {
    double *iob = ARRAY(iob) + first, *types = ARRAY(types) + first, probability;
    EACH (i, length) {
        iob[i] = or_zero(ARRAY(preset_iob), first + i);
        types[i] = or_zero(ARRAY(preset_types), first + i);
    }
    for (recognizer r = {.first = first, .length = length, .token = 0, .open = -1};
         r.token < length;) {
        int64_t tokens[13], last = r.token;
        look_at_entities(t, r, tokens, is_valid);
        int64_t start = move_recognizer(t, &r, choose(t, first, tokens, is_valid, &probability));
        if (ARRAY(probabilities))
            ARRAY(probabilities)[first + last] = probability;
        for (int64_t j = start; start >= 0 && j <= last; j++) {
            iob[j] = j == start ? START : INSIDE;
            types[j] = r.open_label;
        }
    }
    EACH (i, length) {
        bool continues = i > 0 && iob[i - 1] != OUTSIDE && types[i - 1] == types[i];
        iob[i] = iob[i] == 0 ? OUTSIDE : iob[i] == INSIDE && !continues ? START : iob[i];
    }
}

REFERENCE(biluo_decode, .error = {.roundings = 8}, .range = PLAIN_NETWORK,
          .prepare = prepare_recognition) {
    decode_each(t, recognize);
}
