#include "splitting.h"

/* A full cache takes about 8 MB. It is then emptied, and the common chunks are soon back. */
enum { MAX_CACHED_TOKENS = 1 << 17 };

/* As str.isspace. */
static inline bool is_whitespace(uint32_t c) {
    if (c < 0x85)
        return c <= ' ' && (c >= 0x1C || (c >= '\t' && c <= '\r'));
    return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 ||
           c == 0x2029 || c == 0x202F || c == 0x205F || c == 0x3000;
}

/* Adds nothing for an empty word. */
static bool add_token(splitting *s, token_list *list, slice word) {
    if (!size_of(word))
        return true;
    PyObject *string = str_of(word);
    PyObject *id = string ? PyObject_CallFunctionObjArgs(s->add_string, string, NULL) : NULL;
    uint64_t orth = id ? PyLong_AsUnsignedLongLong(id) : 0;
    Py_XDECREF(string);
    Py_XDECREF(id);
    return !PyErr_Occurred() && APPEND(*list, (token){.orth = orth, .size = size_of(word)});
}

/* An infix at the very start does not count. */
static bool split_at_infixes(splitting *s, slice word) {
    if (!find_infixes(&s->rules->functions[INFIX_FINDITER], s->tokenizer, word, &s->infixes))
        return false;
    const uint8_t *at = word.start;
    for (size_t i = 0; i < s->infixes.count; i++) {
        slice infix = s->infixes.items[i];
        if (infix.start == word.start)
            continue;
        if (!add_token(s, &s->tokens, between(at, infix.start)) || !add_token(s, &s->tokens, infix))
            return false;
        at = infix.end;
    }
    return add_token(s, &s->tokens, between(at, word.end));
}

static bool is_special(const splitting *s, const uint8_t *start, const uint8_t *end) {
    return look_up_chunk(&s->rules->special.by_text, hash_of(between(start, end))).count;
}

/* Narrows the word to what lies between its prefix and its suffix. If the loss of just one of them
 * leaves a special case, the other stays. */
static bool strip_affixes(const splitting *s, slice *word) {
    const tokenizer_function *functions = s->rules->functions;
    Py_ssize_t prefix = size_of_affix(&functions[PREFIX_SEARCH], s->tokenizer, *word, false);
    if (prefix < 0)
        return false;
    word->start += prefix;
    if (prefix && is_special(s, word->start, word->end))
        return true;
    Py_ssize_t suffix = size_of_affix(&functions[SUFFIX_SEARCH], s->tokenizer, *word, true);
    if (suffix < 0)
        return false;
    word->end -= suffix;
    if (prefix && suffix && is_special(s, word->start - prefix, word->end))
        word->start -= prefix;
    return true;
}

/* The tokens of a chunk that needs no splitting, or none. */
static token_span recall(splitting *s, uint64_t hash) {
    token_span special = look_up_chunk(&s->rules->special.by_text, hash);
    s->has_met_special_case |= special.count > 0;
    return special.count ? special : look_up_chunk(&s->rules->cache, hash);
}

/* Adds all but the suffixes. What is left between a chunk's affixes is split like a chunk. */
static bool split_inwards(splitting *s, slice word) {
    const tokenizer_function *functions = s->rules->functions;
    while (size_of(word)) {
        token_span known = recall(s, hash_of(word));
        if (known.count)
            return append_tokens(&s->tokens, known);
        slice inner = word;
        int is_whole = function_matches(&functions[TOKEN_MATCH], s->tokenizer, word);
        if (!is_whole && !strip_affixes(s, &inner))
            return false;
        if (size_of(inner) == size_of(word)) {
            if (!is_whole)
                is_whole = function_matches(&functions[URL_MATCH], s->tokenizer, word);
            return is_whole >= 0 &&
                   (is_whole ? add_token(s, &s->tokens, word) : split_at_infixes(s, word));
        }
        if (PyErr_CheckSignals() || !add_token(s, &s->tokens, between(word.start, inner.start)) ||
            !add_token(s, &s->suffixes, between(inner.end, word.end)))
            return false;
        word = inner;
    }
    return true;
}

/* A run of whitespace, or of anything else. */
typedef struct {
    slice text;
    uint64_t hash;
    bool has_space;
} chunk;

static chunk take_chunk(slice *text) {
    const uint8_t *at = text->start, *end;
    bool is_blank = is_whitespace(take_char(&at));
    do
        end = at;
    while (at < text->end && is_whitespace(take_char(&at)) == is_blank);
    slice run = between(text->start, end);
    bool has_space = end < text->end && *end == ' ';
    text->start = end + has_space;
    return (chunk){.text = run, .hash = hash_of(run), .has_space = has_space};
}

static bool split_chunk(splitting *s, const chunk *next) {
    chunk_table *cache = &s->rules->cache;
    token_span cached = look_up_chunk(cache, next->hash);
    if (cached.count)
        return append_tokens(&s->tokens, cached);
    size_t first = s->tokens.count;
    if (!split_inwards(s, next->text))
        return false;
    while (s->suffixes.count)
        if (!APPEND(s->tokens, s->suffixes.items[--s->suffixes.count]))
            return false;
    token_span found = span_of(&s->tokens, first, s->tokens.count);
    if (cache->places.count >= s->max_cached || found.count > MAX_CACHED_TOKENS)
        return true;
    if (s->rules->has_users_function && s->has_met_special_case)
        return true; /* spaCy would ask it again, and it may have changed its mind */
    if (cache->tokens.count + found.count > MAX_CACHED_TOKENS)
        clear_chunks(cache);
    return enter_chunk(cache, next->hash, found);
}

/* Several at once, so that the waits for their entries in the cache overlap. */
static bool split_some_chunks(splitting *s, slice *text) {
    chunk chunks[32];
    size_t count = 0;
    for (; count < sizeof chunks / sizeof *chunks && size_of(*text); count++)
        chunks[count] = take_chunk(text);
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(look_up_chunk(&s->rules->cache, chunks[i].hash).first);
    for (size_t i = 0; i < count; i++) {
        if (!split_chunk(s, &chunks[i]))
            return false;
        s->tokens.items[s->tokens.count - 1].has_space = chunks[i].has_space;
    }
    return true;
}

bool split_text(splitting *s, slice text) {
    bool is_done = true;
    while (is_done && size_of(text))
        is_done = split_some_chunks(s, &text);
    free(s->suffixes.items);
    free(s->infixes.items);
    return is_done;
}
