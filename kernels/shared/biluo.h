/* The BILUO transition system for named entities (Ratinov and Roth, "Design Challenges and
 * Misconceptions in Named Entity Recognition", 2009), with spaCy's rules for preset entities.
 *
 * Each token gets one move: it Begins an entity, is In one, is its Last token, is a Unit entity by
 * itself, or is Out. The results start as the presets, and an entity is written over them when it
 * closes. So the tokens from the current one on still hold their presets. */
#ifndef SHARED_BILUO_H
#define SHARED_BILUO_H

#include "kernels/shared/decoder.h"

enum { BEGIN = 1, IN, LAST, UNIT, OUT };
enum { IOB_UNKNOWN, IOB_INSIDE, IOB_OUTSIDE, IOB_START };

typedef struct {
    int32_t *iob, *types;
    const int32_t *sentence_starts, *is_space;
    int32_t length, token;
    int32_t open_start, open_label; /* of the open entity; NO_TOKEN if there is none */
} entity_state;

ON_ANY_DEVICE entity_state start_entities(int32_t *iob, int32_t *types, const int32_t *preset_iob,
                                          const int32_t *preset_types,
                                          const int32_t *sentence_starts, const int32_t *is_space,
                                          int32_t length) {
    for (int32_t i = 0; i < length; i++) {
        iob[i] = value_at(preset_iob, i);
        types[i] = value_at(preset_types, i);
    }
    entity_state s = {.iob = iob,
                      .types = types,
                      .sentence_starts = sentence_starts,
                      .is_space = is_space,
                      .length = length,
                      .token = 0,
                      .open_start = NO_TOKEN,
                      .open_label = 0};
    return s;
}

/* Trained weights fix these templates. Those of 2, 8 and 13 tokens are meant for parsing, and see
 * only the tokens ahead here. */
ON_ANY_DEVICE void entity_features(const entity_state *s, int64_t count, int32_t *tokens) {
    for (int64_t i = 0; i < count; i++)
        tokens[i] = i == 0 ? s->token : NO_TOKEN;
    if (count >= 8 && s->token + 1 < s->length)
        tokens[1] = s->token + 1;
    if (s->open_start == NO_TOKEN)
        return;
    if (count == 3) {
        tokens[1] = s->open_start;
        tokens[2] = s->token - 1;
    }
    for (int32_t i = 0; count == 6 && i < 5 && i < s->token - s->open_start; i++)
        tokens[1 + i] = s->open_start + i;
}

ON_ANY_DEVICE move_set moves_with_label(int32_t kinds, int32_t label) {
    move_set valid = {.kinds = label ? kinds : 0, .least_label = label, .most_label = label};
    return valid;
}

/* Out is the only move without a label that is valid beside others, so it passes for label 1. */
ON_ANY_DEVICE int32_t label_in_sets(int32_t kind, int32_t label) {
    return kind == OUT ? 1 : label;
}

ON_ANY_DEVICE move_set valid_entity_moves(const entity_state *s) {
    int32_t preset = s->iob[s->token], preset_label = s->types[s->token];
    bool is_last = s->token + 1 == s->length;
    int32_t next = is_last ? (int32_t)IOB_UNKNOWN : s->iob[s->token + 1];
    bool preset_goes_on = next == IOB_INSIDE;
    /* Whether an entity that is not preset may include the next token too. */
    bool may_go_on =
        !is_last && next != IOB_START && value_at(s->sentence_starts, s->token + 1) != 1;

    if (s->open_start != NO_TOKEN) {
        if (preset != IOB_INSIDE)
            return moves_with_label(may_go_on << IN | !preset_goes_on << LAST, s->open_label);
        return preset_goes_on
                   ? moves_with_label((preset_label == s->open_label) << IN, preset_label)
                   : moves_with_label(1 << LAST, preset_label);
    }
    if (preset == IOB_START && preset_label)
        return moves_with_label(preset_goes_on ? 1 << BEGIN : 1 << UNIT, preset_label);
    move_set barred = {.kinds = 1 << UNIT, .least_label = 0, .most_label = 0},
             any = {.kinds = 0, .least_label = 1, .most_label = INT32_MAX};
    if (preset == IOB_START)
        return barred;
    bool is_word = !value_at(s->is_space, s->token), is_free = preset != IOB_INSIDE;
    any.kinds = (is_word && is_free && may_go_on) << BEGIN | (is_word && !preset_goes_on) << UNIT |
                is_free << OUT;
    return any;
}

/* If no move is valid, the rest of the sequence keeps its presets. */
ON_ANY_DEVICE void apply_entity_move(entity_state *s, const int32_t *kinds, const int32_t *labels,
                                     int32_t move) {
    assert(move == NO_MOVE || valid_entity_moves(s).kinds & 1 << kinds[move]);
    int32_t kind = move == NO_MOVE ? NO_MOVE : kinds[move];
    if (kind == BEGIN || kind == UNIT) {
        s->open_start = s->token;
        s->open_label = labels[move];
    }
    if (kind == LAST || kind == UNIT) {
        for (int32_t i = s->open_start; i <= s->token; i++) {
            s->iob[i] = i == s->open_start ? IOB_START : IOB_INSIDE;
            s->types[i] = s->open_label;
        }
        s->open_start = NO_TOKEN;
    }
    s->token = move == NO_MOVE ? s->length : s->token + 1;
}

/* Unknown tokens become outside, and a preset inside token that continues nothing starts an entity.
 */
ON_ANY_DEVICE void finish_entities(entity_state *s) {
    for (int32_t i = 0; i < s->length; i++)
        if (s->iob[i] == IOB_UNKNOWN)
            s->iob[i] = IOB_OUTSIDE;
        else if (s->iob[i] == IOB_INSIDE &&
                 (i == 0 || s->iob[i - 1] == IOB_OUTSIDE || s->types[i - 1] != s->types[i]))
            s->iob[i] = IOB_START;
}

#endif
