/* One set of arguments for an op, held as doubles, which references read and write by name. */
#ifndef CONFORMANCE_TRIAL_H
#define CONFORMANCE_TRIAL_H

#include "base/lists.h"
#include "runtime/op.h"

#include <math.h>

typedef struct {
    double *values; /* NULL if the argument is absent or no tensor */
    int ndim;
    int64_t dims[LOPS_MAX_RANK], count;
    double number;   /* a real option */
    double *claimed; /* the kernel's result, for a reference that has near ties */
    int exponent;    /* the kernel's values are these times 2 to this power */
    double leeway;   /* of a result, beyond its error model */
} array;

typedef enum {
    SMOOTH, /* all the bits of the type in use */
    COARSE, /* few distinct values: ties and zeros */
    WITH_NAN,
} flavour;

typedef struct {
    const lops_op *op;
    lops_dtype dtype;
    flavour kind;
    int64_t sizes[MAX_SYMBOLS];
    symbol_set absent_axes;
    array args[LOPS_MAX_ARGS];
    double noise; /* see formed_entry */
} trial;

/* How far an op's results may be from the reference. error_model.c has the formula. */
typedef struct {
    int roundings;    /* of the arithmetic type; 0 for an op that is exact */
    const char *sums; /* the terms in each result's sums, such as "dX: n_out; dW db: n_rows" */
    bool is_relative; /* to each element, and not to the result's largest */
} error_model;

/* Where an op's intermediates may overflow. */
typedef enum {
    WHOLE_RANGE,    /* nowhere, if its inputs and results are normal numbers */
    PLAIN_SUMS,     /* in the partial sums of a result that is near the limit itself */
    PLAIN_PRODUCTS, /* also in a product of some of its inputs */
    PLAIN_NETWORK,  /* in hidden layers, of which it returns only the choices */
} range_model;

typedef struct {
    const char *op;
    void (*compute)(const trial *t); /* into zeroed results */
    const char *file;                /* which is named after the op's family */
    const char *const *shapes;
    error_model error;
    range_model range;
    const char *positive, *finite; /* the inputs that must not be negative, and those without NaN */
    bool avoids_defaults; /* with a tiny eps, random rows of two or three are ill-conditioned */
    void (*prepare)(trial *t); /* brings the random inputs into the op's domain */
    const char *cubed;         /* a size with whose cube the work grows */
    const char *lookups;       /* sizes that only count tables or their rows: no work, no sums */
    bool has_near_ties;        /* where choices tie within rounding, it follows the kernel's */
    bool has_no_scaling_law;   /* so it is tried with each element at a scale of its own */
} reference;

/* The shapes that every run tries for the ops of a file. shapes.h has their grammar. */
#define SHAPES(...) static const char *const family_shapes[] = {__VA_ARGS__, NULL}

#define REFERENCE(name, ...)                                                                       \
    static void name##_compute(const trial *t);                                                    \
    static const reference name##_reference = {.op = #name,                                        \
                                               .compute = name##_compute,                          \
                                               .file = __FILE__,                                   \
                                               .shapes = family_shapes,                            \
                                               __VA_ARGS__};                                       \
    LIST_IN(references, reference, name##_reference);                                              \
    static void name##_compute(const trial *t)

array *array_named(const trial *t, const char *name);
int64_t *size_in(const trial *t, const char *name);

#define ARRAY(name) array_named(t, #name)->values
#define CLAIMED(name) array_named(t, #name)->claimed
#define NUMBER(name) array_named(t, #name)->number
#define SIZE(name) (*size_in(t, #name))
#define EACH(i, count) for (int64_t i = 0, i##_end = (count); i < i##_end; i++)

/* The rows [first, limit) of a row's sequence. */
typedef struct {
    int64_t sequence, first, limit;
} home;
/* One for each row; free it after use. */
home *homes_of_rows(const trial *t);

void seed_random(uint64_t seed);
int64_t random_below(int64_t limit);
double random_real(void); /* in [-2, 2) */

/* Some ops are defined by a matrix of their inputs' products, and promise no more than its
 * condition allows. Their references pass its entries through this, which perturbs them when the
 * inputs are. */
static inline double formed_entry(const trial *t, double entry) {
    return t->noise > 0 ? entry * (1 + t->noise * random_real()) : entry;
}

/* One that the kernel sees. Those that the runtime goes through are tried in test_batches.py. */
static inline bool has_batch(const lops_op *op, int arg) {
    return op->parsed[arg].batched && !(op->decl.traits & LOPS_PER_ITEM);
}

/* Whether the name is among the names, which spaces separate. */
bool is_listed(const char *names, const char *name);
/* For a `prepare`: draws an optional input that is absent, or takes one away. */
void set_presence(trial *t, const char *name, bool is_present);

/* From the sizes. False if they give no whole shape. */
bool shape_array(const trial *t, int arg, int64_t batch_rank, array *a);
void allocate_array(array *a);

/* Sizes that a trial must have. */
typedef struct {
    symbol_set given;
    int64_t sizes[MAX_SYMBOLS];
    flavour kind;
    int64_t least; /* of the other sizes */
} shape;

/* Both return false if what they drew does not suit the op: draw again. The first draws all the
 * sizes, at a cost of at most `budget`. The second keeps the given ones, and draws the rest small.
 */
bool draw_trial(trial *t, const reference *ref, lops_dtype dtype, flavour kind, double budget);
bool draw_trial_of_shape(trial *t, const reference *ref, lops_dtype dtype, const shape *s);
bool evaluate_bound(const trial *t, expr_id bound, int64_t *value);
void print_trial(const trial *t);
void free_trial(trial *t);

/* The type in which an argument of floats is stored. */
lops_dtype stored_dtype(const trial *t, int arg);
/* Whether its last two axes are the same size. */
bool is_square(const lops_op *op, int arg);
/* The largest size among the finite elements. */
double largest_in(const array *a);
/* The same trial with zeroed results of its own, which free_results frees. */
trial with_new_results(const trial *t);
void free_results(trial *t);

#endif
