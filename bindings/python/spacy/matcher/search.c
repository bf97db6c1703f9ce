/* Runs all seeds through a document side by side, a token at a time (Thompson, "Regular Expression
 * Search Algorithm", 1968). Threads that meet are merged, so nested operators take polynomial time.
 *
 * Callbacks see the order of matches, and so it is spaCy's: by the token at which a thread reports,
 * and then by the thread's age. Skipping an optional step keeps a thread's age, and taking a token
 * there makes a new thread, unless that step is the pattern's last. */
#include "search.h"

enum { STALE_VISITS = 1 << 12 };

/* Whether the map did not yet have this value for the key. */
static bool is_news(search *s, hash_map *map, uint64_t key, uint64_t value) {
    if (map_get(map, key) == value)
        return false;
    s->has_failed |= !map_put(map, key, value);
    return true;
}

/* At one token, matches end before it or after it, so the last two ends tell a repeated one. */
static void report(search *s, const pattern *p, int32_t start, int32_t end) {
    bool may_repeat = p->is_ambiguous || s->set->rules.items[p->rule].n_patterns > 1;
    if (start == end ||
        (may_repeat && !is_news(s, &s->reported, pair(p->rule << 1 | (end & 1), start), end)))
        return;
    s->has_failed |= !APPEND(s->matches, (match){.rule = p->rule, .start = start, .end = end});
}

/* Offers the token, which may be the one past the end. Returns whether the thread lives on. */
static bool advance(search *s, thread *t, int32_t token) {
    const pattern *p = &s->set->patterns.items[s->set->steps.items[t->step].pattern];
    for (;; t->step++) {
        if (p->is_ambiguous && !is_news(s, &s->visited, pair(t->step, t->start), token + 1))
            return false;
        const step *at = &s->set->steps.items[t->step];
        bool is_taken = token < s->n_tokens && takes(s, at, token);
        thread next = {.step = t->step + (at->quantifier != REPEATED), .start = t->start};
        if (is_optional(at) && !at->is_last) {
            s->has_failed |= is_taken && !APPEND(s->forks, next);
            continue;
        }
        if (is_optional(at))
            report(s, p, t->start, token);
        if (is_taken && next.step == p->end)
            report(s, p, t->start, token + 1);
        *t = next;
        return is_taken && next.step < p->end;
    }
}

static void start_thread(search *s, uint32_t number, int32_t token) {
    thread t = {.step = s->set->patterns.items[number].first, .start = token};
    s->has_failed |= !APPEND(s->threads, t);
}

static void advance_all(search *s, int32_t token) {
    size_t n_alive = 0;
    for (size_t i = 0; i < s->threads.count; i++) {
        thread t = s->threads.items[i];
        if (advance(s, &t, token))
            s->threads.items[n_alive++] = t;
    }
    s->threads.count = n_alive;
    for (size_t i = 0; i < s->forks.count; i++)
        s->has_failed |= !APPEND(s->threads, s->forks.items[i]);
    s->forks.count = 0;
    if (s->visited.count > STALE_VISITS + 8 * s->threads.count)
        map_clear(&s->visited);
}

void search_document(search *s) {
    bool has_seeds = find_seeds(s);
    size_t seed = 0;
    for (int32_t token = 0; token <= s->n_tokens && !s->has_failed; token++) {
        if (has_seeds) {
            for (; seed < s->seeds.count && s->seeds.items[seed] >> 32 == (uint32_t)token; seed++)
                start_thread(s, (uint32_t)s->seeds.items[seed], token);
        } else if (token < s->n_tokens) {
            for (uint32_t i = 0; i < s->set->patterns.count; i++)
                start_thread(s, i, token);
        }
        advance_all(s, token);
    }
    assert(s->has_failed || !s->threads.count);
    Py_CLEAR(s->token); /* there is one only with the GIL */
    map_clear(&s->answers);
    map_clear(&s->visited);
    map_clear(&s->reported);
}

void free_search(search *s) {
    map_clear(&s->unseeded);
    free(s->matches.items);
    free(s->seeds.items);
    free(s->met.items);
    free(s->threads.items);
    free(s->forks.items);
}
