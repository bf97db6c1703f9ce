/* The dynamic oracle of biluo.h, as spaCy trains with it. A move costs 1 if it opens a false entity
 * or spoils a gold one. An open entity that is wrong already costs nothing more, unless it runs on
 * into the next gold one. Making an entity that is listed as a negative example costs 1 too. */
#ifndef SHARED_BILUO_ORACLE_H
#define SHARED_BILUO_ORACLE_H

#include "kernels/shared/biluo.h"

enum { UNKNOWN_KIND = 0 };

typedef struct {
    const int32_t *kinds, *labels; /* of each token's gold move */
    const int32_t *rows;           /* of each token */
    const int32_t *negatives;      /* a first row, a last row and a label for each */
    int64_t n_negatives;
} gold_entities;

/* The first token whose known move cannot follow the one before, or leaves an entity open at the
 * end; or NO_TOKEN. */
ON_ANY_DEVICE int32_t first_bad_move(const int32_t *kinds, const int32_t *labels, int32_t length) {
    for (int32_t i = 0; i < length; i++) {
        int32_t before = i ? kinds[i - 1] : (int32_t)OUT;
        bool is_open = before == BEGIN || before == IN,
             goes_on = kinds[i] == IN || kinds[i] == LAST;
        bool follows = is_open ? goes_on && labels[i] == labels[i - 1] : !goes_on;
        if ((before != UNKNOWN_KIND && kinds[i] != UNKNOWN_KIND && !follows) ||
            (i + 1 == length && (kinds[i] == BEGIN || kinds[i] == IN)))
            return i;
    }
    return NO_TOKEN;
}

ON_ANY_DEVICE kind_cost cost_of_opening(const gold_entities *gold, int32_t token, int32_t kind) {
    int32_t wanted = gold->kinds[token];
    kind_cost cost = {.base = wanted != UNKNOWN_KIND && wanted != kind,
                      .label = wanted == kind ? gold->labels[token] : (int32_t)ANY_LABEL};
    return cost;
}

ON_ANY_DEVICE void entity_costs(const entity_state *s, const gold_entities *gold,
                                state_costs *costs) {
    kind_cost *of = costs->of_kind;
    int32_t wanted = gold->kinds[s->token];
    for (int64_t i = 0; i < gold->n_negatives; i++)
        costs->is_at_negative |= gold->negatives[3 * i] == gold->rows[s->token] ||
                                 gold->negatives[3 * i + 1] == gold->rows[s->token];
    of[BEGIN] = cost_of_opening(gold, s->token, BEGIN);
    of[UNIT] = cost_of_opening(gold, s->token, UNIT);
    of[OUT].base = wanted == BEGIN || wanted == UNIT;
    if (s->open_start == NO_TOKEN)
        return;
    int32_t opened = gold->kinds[s->open_start],
            next = s->token + 1 < s->length ? gold->kinds[s->token + 1] : (int32_t)OUT;
    bool is_sound =
        (opened == BEGIN || opened == UNIT) && gold->labels[s->open_start] == s->open_label;
    bool entity_follows = next != OUT && next != UNKNOWN_KIND;
    of[LAST].base = wanted == IN && is_sound;
    of[IN].base = wanted == LAST  ? is_sound || entity_follows
                  : wanted == OUT ? entity_follows
                                  : wanted == UNIT && next != OUT;
}

/* A begin counts only on the last token but one, where it can end in no other way. */
ON_ANY_DEVICE bool makes_negative(const entity_state *s, const gold_entities *gold, int32_t kind,
                                  int32_t label) {
    bool ends_here = kind == LAST || kind == UNIT,
         is_forced = kind == BEGIN && s->token + 2 >= s->length;
    int32_t first = gold->rows[kind == LAST ? s->open_start : s->token];
    for (int64_t i = 0; i < gold->n_negatives; i++) {
        const int32_t *negative = gold->negatives + 3 * i;
        if (negative[0] == first && negative[2] == label &&
            (is_forced || (ends_here && negative[1] == gold->rows[s->token])))
            return true;
    }
    return false;
}

#endif
