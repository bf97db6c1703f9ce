#include "char_set.h"

#include <ctype.h>

enum { NOT_LITERAL = -1 };

/* Reads a character, or an escape that stands for one. */
static int32_t take_literal(const uint8_t **at) {
    static const char letters[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
    uint32_t c = take_char(at);
    if (c != '\\')
        return c;
    c = take_char(at);
    if (c >= 0x80 || !isalnum(c))
        return c;
    const char *letter = strchr(letters, c);
    if (letter)
        return controls[letter - letters];
    size_t n_digits = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    char digits[9] = {0};
    memcpy(digits, *at, n_digits);
    *at += n_digits;
    return n_digits ? strtol(digits, NULL, 16) : NOT_LITERAL;
}

/* False unless the atom has only literals and ranges of them. */
static bool read_ranges(char_set *set, slice atom) {
    if (*atom.start == '.')
        return false;
    if (*atom.start == '[') {
        set->is_negated = atom.start[1] == '^';
        atom = between(atom.start + 1 + set->is_negated, atom.end - 1);
    }
    while (size_of(atom)) {
        int32_t first = take_literal(&atom.start), last = first;
        if (size_of(atom) > 1 && *atom.start == '-') {
            atom.start++;
            last = take_literal(&atom.start);
        }
        if (first == NOT_LITERAL || last == NOT_LITERAL ||
            !APPEND(set->ranges, (char_range){.first = first, .last = last}))
            return false;
    }
    return true;
}

static uint32_t members_by_ranges(const char_set *set, uint32_t first) {
    uint32_t members = 0, last = first + CHARS_IN_BLOCK - 1;
    for (size_t i = 0; i < set->ranges.count; i++) {
        char_range range = set->ranges.items[i];
        for (uint32_t c = Py_MAX(range.first, first); c <= Py_MIN(range.last, last); c++)
            members |= 1U << (c - first);
    }
    return set->is_negated ? ~members : members;
}

uint64_t learn_block(char_set *set, uint32_t block) {
    uint32_t first = block * CHARS_IN_BLOCK;
    uint64_t members = set->compiled ? 0 : members_by_ranges(set, first);
    for (int i = 0; set->compiled && i < CHARS_IN_BLOCK; i++) {
        PyObject *match = PyObject_CallMethod(set->compiled, "match", "C", first + i);
        if (!match)
            return 0;
        members |= (uint64_t)(match != Py_None) << i;
        Py_DECREF(match);
    }
    members |= UINT64_C(1) << CHARS_IN_BLOCK;
    return map_put(&set->blocks, block, members) ? members : 0;
}

static int leading_byte(uint32_t c) {
    return c < 0x800 ? 0xC0 | c >> 6 : c < 0x10000 ? 0xE0 | c >> 12 : 0xF0 | c >> 18;
}

static bool find_bytes(char_set *set) {
    for (uint32_t block = 0; block < 0x80 / CHARS_IN_BLOCK; block++) {
        uint64_t members = learn_block(set, block);
        if (!members)
            return false;
        set->bytes.bits[block / 2] |= (members & UINT32_MAX) << block % 2 * CHARS_IN_BLOCK;
    }
    if (set->compiled || set->is_negated)
        add_bytes(&set->bytes, 0x80, EDGE - 1);
    for (size_t i = 0; i < set->ranges.count; i++) {
        char_range range = set->ranges.items[i];
        if (range.last >= 0x80) {
            set->bytes.bits[2] = UINT64_MAX; /* the bytes that continue a character */
            add_bytes(&set->bytes, leading_byte(range.first), leading_byte(range.last));
        }
    }
    return true;
}

bool read_char_set(char_set *set, slice atom, PyObject *re_compile, bool ignores_case) {
    if (ignores_case || !read_ranges(set, atom)) {
        set->compiled = PyObject_CallFunction(re_compile, "N", str_of(atom));
        if (!set->compiled)
            return false;
    }
    return find_bytes(set);
}

void clear_char_set(char_set *set) {
    map_clear(&set->blocks);
    free(set->ranges.items);
    Py_XDECREF(set->compiled);
}
