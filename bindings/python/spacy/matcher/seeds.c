/* Finds where each pattern may start, from the places of its anchor. A seed too many costs only
 * time. */
#include "search.h"

enum { SEEDS_FOR_ANY_DOCUMENT = 1 << 16, SEEDS_FOR_A_TOKEN = 16 };

static int compare_pairs(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* Insertion, for as long as that takes linear time. */
void sort_pairs(uint64_t *pairs, size_t count) {
    size_t n_moves = 0;
    for (size_t i = 1; i < count; i++) {
        uint64_t moved = pairs[i];
        size_t at = i;
        for (; at && pairs[at - 1] > moved; at--)
            pairs[at] = pairs[at - 1];
        pairs[at] = moved;
        if ((n_moves += i - at) > 16 * count) {
            qsort(pairs, count, sizeof *pairs, compare_pairs);
            return;
        }
    }
}

static void add_seed(search *s, uint32_t number, int32_t start) {
    s->has_failed |= !APPEND(s->seeds, pair(start, number));
}

static bool may_precede_anchor(const search *s, const pattern *p, int32_t token) {
    for (uint32_t at = p->first; at < p->anchor; at++)
        if (may_take(s, &s->set->steps.items[at], token))
            return true;
    return false;
}

/* The anchor is at `token`. Each token is looked back at once, so a long run stays linear. */
static void wake(search *s, uint32_t number, int32_t token) {
    const pattern *p = &s->set->patterns.items[number];
    int32_t last = token - p->fewest;
    if (last < 0)
        return;
    if (p->fewest == p->most) {
        add_seed(s, number, last);
        return;
    }
    int32_t unseeded = map_get(&s->unseeded, number), first = last;
    while (first > unseeded && token - first < p->most && may_precede_anchor(s, p, first - 1))
        first--;
    for (; first <= last; first++)
        add_seed(s, number, first);
    s->has_failed |= !map_put(&s->unseeded, number, last + 1);
}

static void fire(search *s, const trigger_lists *lists, uint32_t head, int32_t token) {
    for (trigger_link link = {.next = head}; link.next;) {
        link = lists->links.items[link.next - 1];
        if (!link.trigger)
            continue;
        const trigger *t = &s->set->triggers.items[link.trigger - 1];
        for (size_t i = 0; i < t->sleepers.count; i++) {
            sleeper each = t->sleepers.items[i];
            int32_t there = token + each.distance;
            if (each.column < 0 || (there >= 0 && there < s->n_tokens &&
                                    value_at(s, there, each.column) == each.value))
                wake(s, each.pattern, token);
        }
    }
}

/* Asks Python which triggers a new value meets. The list's last link only says that it is known. */
static void learn(search *s, column_index *its, uint64_t value, int32_t token) {
    s->met.count = 0;
    s->has_failed |= !APPEND(s->met, 0);
    for (size_t i = 0; i < its->by_value.count; i++) {
        uint32_t number = its->by_value.items[i];
        if (python_says(s, &s->set->triggers.items[number - 1].condition, token))
            s->has_failed |= !APPEND(s->met, number);
    }
    if (s->has_failed || map_get(&its->learned.heads, value)) /* by another thread, meanwhile */
        return;
    make_room(s->set, s->met.count);
    for (size_t i = 0; i < s->met.count && !s->has_failed; i++)
        s->has_failed = !push_trigger(&its->learned, value, s->met.items[i]);
    if (s->has_failed)
        clear_lists(&its->learned);
}

bool find_seeds(search *s) {
    pattern_set *set = s->set;
    size_t most = SEEDS_FOR_ANY_DOCUMENT + SEEDS_FOR_A_TOKEN * (size_t)s->n_tokens;
    s->seeds.count = 0;
    map_clear(&s->unseeded);
    for (int32_t token = 0; token < s->n_tokens && !s->has_failed; token++) {
        for (uint32_t i = 0; i < set->columns.count; i++) {
            column_index *its = &set->columns.items[i];
            uint64_t value = value_at(s, token, i);
            fire(s, &its->listed, map_get(&its->listed.heads, value), token);
            if (its->by_value.count && !map_get(&its->learned.heads, value))
                learn(s, its, value, token);
            fire(s, &its->learned, map_get(&its->learned.heads, value), token);
        }
        for (size_t i = 0; i < set->unanchored.count; i++)
            add_seed(s, set->unanchored.items[i], token);
        if (s->seeds.count > most)
            return false;
    }
    sort_pairs(s->seeds.items, s->seeds.count);
    return true;
}
