/* What the functions on a batch's tokens are given: documents, attributes and arrays. */
#ifndef SPACY_DOCUMENTS_ARGUMENTS_H
#define SPACY_DOCUMENTS_ARGUMENTS_H

#include "bindings/python/spacy/documents/structs.h"

#include <stdbool.h>
#include <stddef.h>

/* ---- Documents ---- */

typedef struct {
    PyObject *tuple;
    Py_ssize_t count, n_tokens;
} doc_batch;

static inline spacy_doc *doc_at(const doc_batch *docs, Py_ssize_t i) {
    return (spacy_doc *)PyTuple_GetItem(docs->tuple, i);
}

/* Fills in the counts. False if any item is no Doc. */
static inline bool count_tokens(doc_batch *docs, PyTypeObject *doc_type) {
    docs->count = PyTuple_Size(docs->tuple);
    docs->n_tokens = 0;
    for (Py_ssize_t i = 0; i < docs->count; i++) {
        if (!PyObject_TypeCheck((PyObject *)doc_at(docs, i), doc_type))
            return false;
        docs->n_tokens += doc_at(docs, i)->length;
    }
    return true;
}

/* Steps `token` over the batch, with its `row` there, its `doc` and its place `i` in that. */
#define FOR_TOKENS(docs)                                                                           \
    for (Py_ssize_t d = 0, row = 0, i = 0; d < (docs).count; d++, i = 0)                           \
        for (spacy_doc *doc = doc_at(&(docs), d); doc; doc = NULL)                                 \
            for (spacy_token *token = doc->tokens; i < doc->length; token++, i++, row++)

/* ---- Attributes ---- */

/* Those from WIDE_FIELD on can be set. */
typedef enum { UNKNOWN_FIELD, FLAG_BIT, OF_LEXEME, IN_TEXT, WIDE_FIELD, NARROW_FIELD } field_kind;

typedef struct {
    long attribute;
    field_kind kind;
    size_t offset;
} field;

enum { MOST_FIELDS = 32 };

typedef struct {
    Py_ssize_t count;
    field of[MOST_FIELDS];
} field_list;

#define LEXEME_FIELD(number, name)                                                                 \
    {.attribute = (number), .kind = OF_LEXEME, .offset = offsetof(spacy_lexeme, name)}
#define TOKEN_FIELD(number, name)                                                                  \
    {.attribute = (number),                                                                        \
     .kind = sizeof((spacy_token){0}.name) == sizeof(uint64_t) ? WIDE_FIELD : NARROW_FIELD,        \
     .offset = offsetof(spacy_token, name)}

static inline field field_of(PyObject *column) {
    static const field fields[] = {LEXEME_FIELD(ORTH, orth),
                                   LEXEME_FIELD(LOWER, lower),
                                   LEXEME_FIELD(SHAPE, shape),
                                   LEXEME_FIELD(PREFIX, prefix),
                                   LEXEME_FIELD(SUFFIX, suffix),
                                   LEXEME_FIELD(LENGTH, length),
                                   {.attribute = IDX, .kind = IN_TEXT},
                                   TOKEN_FIELD(NORM, norm),
                                   TOKEN_FIELD(LEMMA, lemma),
                                   TOKEN_FIELD(POS, pos),
                                   TOKEN_FIELD(TAG, tag),
                                   TOKEN_FIELD(DEP, dep),
                                   TOKEN_FIELD(ENT_IOB, ent_iob),
                                   TOKEN_FIELD(ENT_TYPE, ent_type),
                                   TOKEN_FIELD(HEAD, head),
                                   TOKEN_FIELD(SENT_START, sent_start),
                                   TOKEN_FIELD(SPACY, spacy),
                                   TOKEN_FIELD(ENT_KB_ID, ent_kb_id),
                                   TOKEN_FIELD(MORPH, morph),
                                   TOKEN_FIELD(ENT_ID, ent_id)};
    int overflow;
    long attribute = PyLong_Check(column) ? PyLong_AsLongAndOverflow(column, &overflow) : -1;
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (fields[i].attribute == attribute)
            return fields[i];
    return (field){.attribute = attribute,
                   .kind = attribute >= 0 && attribute < N_FLAGS ? FLAG_BIT : UNKNOWN_FIELD};
}

/* False if one of the columns is of a kind before `least`. */
static inline bool list_fields(field_list *fields, PyObject *columns, field_kind least) {
    fields->count = PyList_Size(columns);
    for (Py_ssize_t i = 0; i < fields->count; i++)
        if (i == MOST_FIELDS || (fields->of[i] = field_of(PyList_GetItem(columns, i))).kind < least)
            return false;
    return true;
}

static inline uint64_t get_field(const spacy_token *token, field f) {
    if (f.kind == FLAG_BIT)
        return token->lex->flags >> f.attribute & 1;
    if (f.kind == OF_LEXEME)
        return *(const uint64_t *)((const char *)token->lex + f.offset);
    if (f.kind == IN_TEXT)
        return (uint64_t)token->idx;
    if (f.kind == NARROW_FIELD)
        return (uint64_t)*(const int32_t *)((const char *)token + f.offset);
    uint64_t value = *(const uint64_t *)((const char *)token + f.offset);
    return f.attribute == NORM && !value ? token->lex->norm : value;
}

static inline void set_field(spacy_token *token, field f, uint64_t value) {
    if (f.kind == WIDE_FIELD)
        *(uint64_t *)((char *)token + f.offset) = value;
    else
        *(int32_t *)((char *)token + f.offset) = (int32_t)value;
}

#endif
