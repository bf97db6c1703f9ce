#include "special_cases.h"

typedef struct {
    size_t start, end; /* among the tokens */
    slice text;
    bool is_outranked;
} phrase;

typedef GROWABLE(phrase) phrase_list;

size_t extend_phrase(special_cases *cases, size_t node, uint64_t orth) {
    if (!cases->phrases.count && !APPEND(cases->phrases, (phrase_node){0}))
        return 0;
    size_t child = map_get(&cases->phrases.items[node].children, orth);
    if (child)
        return child;
    child = cases->phrases.count;
    bool is_added = APPEND(cases->phrases, (phrase_node){0}) &&
                    map_put(&cases->phrases.items[node].children, orth, child);
    return is_added ? child : 0;
}

/* The longest that starts with this token, whose text is at `at`. It may be empty. */
static phrase phrase_from(const phrase_node *trie, const token_list *tokens, size_t start,
                          const uint8_t *at) {
    phrase longest = {.start = start, .end = start, .text = between(at, at)};
    for (size_t i = start, node = 0; i < tokens->count; i++) {
        const token *next = &tokens->items[i];
        if (!(node = map_get(&trie[node].children, next->orth)))
            break;
        if (trie[node].ends_phrase) {
            longest.end = i + 1;
            longest.text.end = at + next->size;
        }
        at += next->size + next->has_space;
    }
    return longest;
}

static bool find_phrases(const phrase_node *trie, slice text, const token_list *tokens,
                         phrase_list *found) {
    for (size_t i = 0; i < tokens->count; i++) {
        phrase longest = phrase_from(trie, tokens, i, text.start);
        if (longest.end > i && !APPEND(*found, longest))
            return false;
        text.start += tokens->items[i].size + tokens->items[i].has_space;
    }
    assert(!size_of(text));
    return true;
}

/* Of two that overlap, the longer wins, or else the earlier. It wins even if it loses to a third,
 * or if its spaces make it no special case. */
static void rank_phrases(phrase_list *found) {
    for (size_t i = 0; i < found->count; i++) {
        phrase *earlier = &found->items[i];
        for (size_t j = i + 1; j < found->count && found->items[j].start < earlier->end; j++) {
            phrase *later = &found->items[j];
            bool is_longer = later->end - later->start > earlier->end - earlier->start;
            (is_longer ? earlier : later)->is_outranked = true;
        }
    }
}

static bool replace_phrases(const chunk_table *by_text, const phrase_list *found,
                            const token_list *tokens, token_list *result, bool *is_first_restored) {
    size_t n_done = 0;
    for (size_t i = 0; i < found->count; i++) {
        const phrase *each = &found->items[i];
        token_span special = look_up_chunk(by_text, hash_of(each->text));
        if (each->is_outranked || !special.count)
            continue;
        assert(n_done <= each->start);
        if (!append_tokens(result, span_of(tokens, n_done, each->start)) ||
            !append_tokens(result, special))
            return false;
        result->items[result->count - 1].has_space = tokens->items[each->end - 1].has_space;
        *is_first_restored |= each->start == 0;
        n_done = each->end;
    }
    return append_tokens(result, span_of(tokens, n_done, tokens->count));
}

bool restore_special_cases(const special_cases *cases, slice text, token_list *tokens,
                           bool *is_first_restored) {
    phrase_list found = {0};
    bool is_done =
        !cases->phrases.count || find_phrases(cases->phrases.items, text, tokens, &found);
    if (is_done && found.count) {
        token_list result = {0};
        rank_phrases(&found);
        is_done = RESERVE(result, tokens->count) &&
                  replace_phrases(&cases->by_text, &found, tokens, &result, is_first_restored);
        free(tokens->items);
        *tokens = result;
    }
    free(found.items);
    return is_done;
}

void clear_special_cases(special_cases *cases) {
    for (size_t i = 0; i < cases->phrases.count; i++)
        map_clear(&cases->phrases.items[i].children);
    free(cases->phrases.items);
    clear_chunks(&cases->by_text);
}
