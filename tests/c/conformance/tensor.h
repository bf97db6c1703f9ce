/* An array laid out in memory as a real tensor, between pages that must not be touched. */
#ifndef CONFORMANCE_TENSOR_H
#define CONFORMANCE_TENSOR_H

#include "tests/c/conformance/trial.h"

typedef enum {
    BEFORE_GUARD, /* contiguous, up to a guard page */
    AFTER_GUARD,  /* contiguous, from a guard page */
    SCRAMBLED,    /* transposed, reversed, gapped or misaligned, at random */
} placement;

typedef struct {
    DLTensor dl;
    lops_dtype dtype;
    int64_t count, dims[LOPS_MAX_RANK], strides[LOPS_MAX_RANK];
    char *memory; /* NULL if there is no tensor */
    size_t bytes;
} tensor;

double round_to(lops_dtype dtype, double x);
/* The distance from 1 to the next number, and the least positive normal one. */
double epsilon_of(lops_dtype dtype);
double least_normal_of(lops_dtype dtype);
/* That of the type in which kernels compute. */
double arithmetic_epsilon_of(lops_dtype dtype);

/* Its memory starts out as a pattern that reads as NaN or -1. */
void make_tensor(tensor *x, const array *like, lops_dtype dtype, placement where);
void write_tensor(tensor *x, const array *a);
void freeze_tensor(tensor *x);
double read_element(const tensor *x, int64_t i);
void write_element(tensor *x, int64_t i, double value);
bool is_untouched(const tensor *x);
/* Whether the pattern is intact between and around the elements. Overwrites the elements. */
bool gaps_are_untouched(tensor *x);
void free_tensor(tensor *x);

#endif
