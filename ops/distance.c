#include "ops/ops.h"

#define ROWS_OF_A(name) {name, LOPS_FLOATS, "...?, n_a?, width"}
#define ROWS_OF_B(name) {name, LOPS_FLOATS, "...?, n_b?, width"}
#define PAIRS(name) {name, LOPS_FLOATS, "..., n_a?, n_b?"}
#define TRAITS (LOPS_CANCELLABLE | LOPS_FOLDS | LOPS_PER_ITEM)
#define WEIGHTS {"weights", LOPS_FLOATS, "width", .presence = LOPS_OPTIONAL}

OP(cosine_similarity, .dtypes = LOPS_ALL_FLOATS, .backward = "cosine_similarity_backward",
   .traits = TRAITS,
   .doc = "sum(w*a*b) / sqrt(sum(w*a*a) * sum(w*b*b)) for each row a of A and b of B, or 0 if "
          "either is a zero vector. It is never outside [-1, 1], and within 1e-5 in float32 at any "
          "scale. No weight may be negative.",
   LOPS_INPUTS(ROWS_OF_A("A"), ROWS_OF_B("B"), WEIGHTS), LOPS_RESULTS(PAIRS("Y")));

OP(cosine_similarity_backward, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS,
   .doc = "The gradients of cosine_similarity for A and B. A zero vector's is 0.",
   LOPS_INPUTS(PAIRS("dY"), ROWS_OF_A("A"), ROWS_OF_B("B"), WEIGHTS),
   LOPS_RESULTS(ROWS_OF_A("dA"), ROWS_OF_B("dB")));

OP(euclidean_distance, .dtypes = LOPS_ALL_FLOATS, .backward = "euclidean_distance_backward",
   .traits = TRAITS | LOPS_SENSITIVE,
   .doc = "sqrt(sum(w * (a - b)**2)) for each row a of A and b of B. Every pair is within 1e-4 "
          "relative in float32 and 1e-10 in float64, and equal rows give exactly 0. No weight may "
          "be negative.",
   LOPS_INPUTS(ROWS_OF_A("A"), ROWS_OF_B("B"), WEIGHTS), LOPS_RESULTS(PAIRS("Y")));

OP(euclidean_distance_backward, .dtypes = LOPS_ALL_FLOATS, .traits = TRAITS | LOPS_SENSITIVE,
   .doc = "The gradients of euclidean_distance for A and B. A pair at distance 0 adds nothing.",
   LOPS_INPUTS(PAIRS("dY"), ROWS_OF_A("A"), ROWS_OF_B("B"), WEIGHTS),
   LOPS_RESULTS(ROWS_OF_A("dA"), ROWS_OF_B("dB")));

OP(nearest, .dtypes = LOPS_ALL_FLOATS, .traits = LOPS_CANCELLABLE,
   .doc = "For each row of A, the k rows of B with the largest cosine similarity, the smallest "
          "Euclidean distance or the largest dot product, best first. The lowest index wins a tie, "
          "and NaN ranks last. It never holds all the pairs. With allowed, only the rows where it "
          "is true count, and places that are left over get the index -1 and the worst score, "
          "-inf or for distances inf.",
   LOPS_INPUTS({"A", LOPS_FLOATS, "n_a?, width"}, {"B", LOPS_FLOATS, "n_b?, width"},
               {"k", LOPS_INTEGER, .least = "0"},
               {"metric", LOPS_CHOICE, LOPS_DEFAULT(0), .choices = "cosine euclidean dot"},
               {"allowed", LOPS_INT32S, "n_b", .presence = LOPS_OPTIONAL, LOPS_MASK}),
   LOPS_RESULTS({"scores", LOPS_FLOATS, "n_a?, k"}, {"indices", LOPS_INT64S, "n_a?, k"}),
   .rules = "k <= n_b: k must be at most the number of rows of B");
