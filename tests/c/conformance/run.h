/* A trial as a call into the library. */
#ifndef CONFORMANCE_RUN_H
#define CONFORMANCE_RUN_H

#include "tests/c/conformance/tensor.h"

typedef struct {
    const trial *trial;
    tensor tensors[LOPS_MAX_ARGS];
    char words[LOPS_MAX_ARGS][MAX_NAME];
    bool in_place;
} run;

/* Lays out every tensor. Integer inputs take any type that holds them. */
void prepare_run(run *r, const trial *t, placement where, bool in_place);
lops_status call_with(run *r, const lops_context *context);
bool is_written(run *r, int arg);
/* Where an argument's elements are: in its input, for a result that is in place. */
tensor *tensor_of(run *r, int arg);
void free_run(run *r);

/* Runs the library, and leaves its results in the trial. */
bool compute_trial(trial *t);
/* Whether the library takes the trial's values. */
bool is_accepted(const trial *t);
/* Leaves the reference's results in the trial. */
void compute_reference(trial *t, const reference *ref);

/* on_cpu.c or on_cuda.c */
extern const DLDeviceType device_under_test;
lops_status execute_run(run *r, int32_t n_threads);
bool errors_spare_results(void);

/* Prints the trial and the complaint, and returns false. */
__attribute__((format(printf, 2, 3))) bool complain(const trial *t, const char *format, ...);

#endif
