/* Gives each pattern an anchor: a condition that one of its tokens must meet, and that few tokens
 * will. A search then looks only at the patterns whose anchors it comes across. */
#include "patterns.h"

enum { NO_CONDITION = -1, FARTHEST_WITNESS = 8 };
static const uint64_t USELESS = UINT64_MAX;

bool push_trigger(trigger_lists *lists, uint64_t value, uint32_t number) {
    trigger_link link = {.trigger = number, .next = map_get(&lists->heads, value)};
    return APPEND(lists->links, link) && map_put(&lists->heads, value, lists->links.count);
}

void clear_lists(trigger_lists *lists) {
    map_clear(&lists->heads);
    free(lists->links.items);
    *lists = (trigger_lists){0};
}

/* ---- Choosing ---- */

static uint64_t identity_of(const condition *c) {
    return c->operand ^ (uint64_t)c->column << 48 ^ (uint64_t)c->kind << 60;
}

/* Nothing says how often a value occurs in text. But a string's hash is rarer than a flag, a length
 * or a part of speech, which are small numbers, and a word that many patterns use is a common one.
 * Python would have to be asked about every new value, so it comes after the strings. */
static uint64_t commonness(const pattern_set *set, const hash_map *uses, const condition *c) {
    enum { STRING, ASKED, SMALL } tier = ASKED;
    uint64_t n_values = 1, value = c->operand;
    if (c->kind == NOT_IN_SET || c->kind == BY_TOKEN)
        return USELESS;
    if (c->kind == IN_SET) {
        const hash_map *members = &set->predicates.items[c->operand].answers;
        n_values = members->count;
        for (size_t i = 0; i < members->capacity && value >> 32 == 0; i++)
            value = members->slots[i].key;
    }
    if (c->kind != BY_VALUE)
        tier = value >> 32 ? STRING : SMALL;
    return (uint64_t)tier << 60 | n_values * map_get(uses, identity_of(c));
}

/* The first step that runs the user's code, which must see every token that it would in spaCy. */
static uint32_t end_of_pure_steps(const pattern_set *set, const pattern *p) {
    uint32_t at = p->first;
    for (; at < p->end; at++) {
        const step *s = &set->steps.items[at];
        if (s->first < s->end && set->conditions.items[s->first].kind == BY_TOKEN)
            break;
    }
    return at;
}

/* Notes the anchor's step and its distance from the start, and returns its condition. */
static int64_t choose_anchor(const pattern_set *set, const hash_map *uses, pattern *p) {
    int64_t chosen = NO_CONDITION;
    uint64_t least = USELESS;
    int32_t fewest = 0, most = 0;
    p->anchor = p->first;
    for (uint32_t at = p->first, end = end_of_pure_steps(set, p); at < end; at++) {
        const step *s = &set->steps.items[at];
        for (uint32_t i = s->first; s->quantifier == ONCE && i < s->end; i++) {
            const condition *c = &set->conditions.items[i];
            /* Python is not asked about every token unless spaCy asks it too. */
            uint64_t cost = c->kind == BY_VALUE && fewest ? USELESS : commonness(set, uses, c);
            if (cost < least) {
                least = cost, chosen = i;
                p->anchor = at, p->fewest = fewest, p->most = most;
            }
        }
        fewest += !is_optional(s);
        most = s->quantifier == REPEATED || most == UNBOUNDED ? UNBOUNDED : most + 1;
    }
    return chosen;
}

/* The witness is the rarest other value that the pattern needs at a fixed distance. */
static sleeper with_witness(const pattern_set *set, const hash_map *uses, uint32_t number,
                            int64_t anchor) {
    const pattern *p = &set->patterns.items[number];
    const step *steps = set->steps.items;
    uint32_t first = p->anchor, end = end_of_pure_steps(set, p);
    while (first > p->first && p->anchor - first < FARTHEST_WITNESS &&
           !is_optional(&steps[first - 1]))
        first--;
    sleeper best = {.pattern = number, .column = -1};
    uint64_t least = USELESS;
    for (uint32_t at = first; at < end && at <= p->anchor + FARTHEST_WITNESS; at++) {
        if (is_optional(&steps[at]))
            break;
        for (uint32_t i = steps[at].first; steps[at].quantifier == ONCE && i < steps[at].end; i++) {
            const condition *c = &set->conditions.items[i];
            uint64_t cost = c->kind == EQUALS && i != anchor ? commonness(set, uses, c) : USELESS;
            if (cost < least) {
                least = cost;
                best.distance = at - p->anchor, best.column = c->column, best.value = c->operand;
            }
        }
    }
    return best;
}

/* ---- Filing ---- */

/* From 1, or 0 if there is none yet. */
static uint32_t trigger_of(const pattern_set *set, const condition *c) {
    if (c->kind != EQUALS)
        return set->predicates.items[c->operand].trigger;
    const trigger_lists *listed = &set->columns.items[c->column].listed;
    for (uint32_t at = map_get(&listed->heads, c->operand); at;) {
        trigger_link link = listed->links.items[at - 1];
        if (set->triggers.items[link.trigger - 1].condition.kind == EQUALS)
            return link.trigger;
        at = link.next;
    }
    return 0;
}

static bool add_trigger(pattern_set *set, const condition *c) {
    if (!APPEND(set->triggers, (trigger){.condition = *c}))
        return false;
    uint32_t number = set->triggers.count;
    column_index *its = &set->columns.items[c->column];
    if (c->kind == EQUALS)
        return push_trigger(&its->listed, c->operand, number);
    predicate *p = &set->predicates.items[c->operand];
    p->trigger = number;
    if (c->kind == BY_VALUE)
        return APPEND(its->by_value, number);
    for (size_t i = 0; i < p->answers.capacity; i++) {
        hash_slot member = p->answers.slots[i];
        if (member.value && !push_trigger(&its->listed, member.key, number))
            return false;
    }
    return true;
}

static bool file_pattern(pattern_set *set, const hash_map *uses, uint32_t number) {
    int64_t anchor = choose_anchor(set, uses, &set->patterns.items[number]);
    if (anchor == NO_CONDITION)
        return APPEND(set->unanchored, number);
    const condition *c = &set->conditions.items[anchor];
    if (!trigger_of(set, c) && !add_trigger(set, c))
        return false;
    trigger *t = &set->triggers.items[trigger_of(set, c) - 1];
    return APPEND(t->sleepers, with_witness(set, uses, number, anchor));
}

bool index_patterns(pattern_set *set) {
    hash_map uses = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < set->conditions.count; i++) {
        uint64_t identity = identity_of(&set->conditions.items[i]);
        ok = map_put(&uses, identity, map_get(&uses, identity) + 1);
    }
    for (uint32_t i = 0; ok && i < set->patterns.count; i++)
        ok = file_pattern(set, &uses, i);
    map_clear(&uses);
    return ok;
}
