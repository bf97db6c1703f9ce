#include "tests/c/conformance/tensor.h"

#include <stdlib.h>
#include <string.h>

SHAPES("n_b=20 width=9 n_a~4,8",          /* FEW_ROWS, beyond which a product is used, and a tile */
       "n_a=20 width=9 n_b~4,1v,3v",      /* the same, a vector and a panel */
       "cpu n_b=9 width=9 n_a~192,384",   /* MOST_TILE_ROWS */
       "cpu n_a=9 width=9 n_b~288",       /* MOST_TILE_COLUMNS */
       "n_a=6 n_b=7 width~1v,256",        /* a vector, and MOST_DEPTH */
       "n_a=2 n_b=7 width~2v,128v",       /* the direct sum's step and block */
       "cpu n_a=5 n_b=5 width~32768",     /* MOST_WIDTH */
       "coarse n_a=20 n_b=70 width=9",    /* close pairs */
       "cpu n_a=6 n_b=2500 width=3 k=10", /* shards */
       "units n_a=70 n_b=67 width~2v,256", "units n_b=67 width=33 n_a~4v,384",
       "units coarse n_a=70 n_b=70 width=33",
       "units n_a=65 n_b=3000 width=33 k=3", /* rough tiles */
       "cpu n_a=60 n_b=300 width=96"         /* en_core_web_sm's tensors */
);

#define WEIGHTED .positive = "weights", .finite = "weights"
#define ROW(name, i) (ARRAY(name) + (i) * SIZE(width))

static double dot(const double *a, const double *b, const double *weights, int64_t width) {
    long double sum = 0;
    EACH (k, width)
        sum += (weights ? weights[k] : 1) * a[k] * b[k];
    return (double)sum;
}

static double cosine(const double *a, const double *b, const double *weights, int64_t width) {
    double norms = sqrt(dot(a, a, weights, width) * dot(b, b, weights, width));
    return norms == 0 ? 0 : dot(a, b, weights, width) / norms;
}

static double distance(const double *a, const double *b, const double *weights, int64_t width) {
    long double sum = 0;
    EACH (k, width)
        sum += (weights ? weights[k] : 1) * (a[k] - b[k]) * (a[k] - b[k]);
    return sqrt((double)sum);
}

static void score_all(const trial *t,
                      double (*score)(const double *, const double *, const double *, int64_t)) {
    const double *A = ARRAY(A), *B = ARRAY(B), *weights = ARRAY(weights);
    double *Y = ARRAY(Y);
    int64_t width = SIZE(width), n_b = SIZE(n_b);
    EACH (pair, SIZE(n_a) * n_b)
        Y[pair] = score(A + pair / n_b * width, B + pair % n_b * width, weights, width);
}

/* Some rows of A come to equal a row of B, or nearly. */
static void bring_some_close(trial *t) {
    EACH (i, SIZE(n_b) && t->kind == COARSE ? SIZE(n_a) : 0)
        if (random_below(3) == 0 && SIZE(width)) {
            memcpy(ROW(A, i), ROW(B, random_below(SIZE(n_b))), SIZE(width) * sizeof(double));
            ROW(A, i)[0] += (double)random_below(2) / 16;
        }
}

/* A short row's cosines have steep slopes, whose rounding is not at the result's scale. NaN has its
 * own test. */
static void keep_from_zero(trial *t) {
    for (const char *name = "A"; name; name = *name == 'A' ? "B" : NULL) {
        array *a = array_named(t, name);
        EACH (i, a->count)
            a->values[i] = isnan(a->values[i]) || fabs(a->values[i]) < 1 ? 1 + (double)(i % 5) / 4
                                                                         : a->values[i];
    }
    EACH (i, array_named(t, "dY")->count)
        ARRAY(dY)[i] = isnan(ARRAY(dY)[i]) ? 0 : ARRAY(dY)[i];
}

REFERENCE(cosine_similarity, .error = {.roundings = 8}, WEIGHTED) {
    score_all(t, cosine);
}

REFERENCE(euclidean_distance, .error = {.roundings = 16, .sums = "Y: width"}, WEIGHTED,
          .prepare = bring_some_close) {
    score_all(t, distance);
}

static void add_cosine_gradient(const trial *t, long double *da, double dY, const double *a,
                                const double *b, const double *w, int64_t width) {
    double aa = dot(a, a, w, width), norms = sqrt(aa * dot(b, b, w, width)),
           ab = formed_entry(t, dot(a, b, w, width));
    EACH (k, norms == 0 ? 0 : width)
        da[k] += dY * (w ? w[k] : 1) * (b[k] - ab / aa * a[k]) / norms;
}

static void add_distance_gradient(const trial *t, long double *da, double dY, const double *a,
                                  const double *b, const double *w, int64_t width) {
    double d = distance(a, b, w, width);
    EACH (k, d == 0 || dY == 0 ? 0 : width)
        da[k] += dY * (w ? w[k] : 1) * (a[k] - b[k]) / d;
}

static void add_all(const trial *t,
                    void (*add)(const trial *, long double *, double, const double *,
                                const double *, const double *, int64_t)) {
    const double *A = ARRAY(A), *B = ARRAY(B), *weights = ARRAY(weights), *dY = ARRAY(dY);
    int64_t width = SIZE(width), n_b = SIZE(n_b), in_a = SIZE(n_a) * width;
    long double *dA = calloc(in_a + n_b * width + 1, sizeof *dA), *dB = dA + in_a;
    double *results[] = {ARRAY(dA), ARRAY(dB)};
    EACH (pair, SIZE(n_a) * n_b) {
        int64_t a = pair / n_b * width, b = pair % n_b * width;
        add(t, dA + a, dY[pair], A + a, B + b, weights, width);
        add(t, dB + b, dY[pair], B + b, A + a, weights, width);
    }
    EACH (i, in_a + n_b * width)
        *(i < in_a ? &results[0][i] : &results[1][i - in_a]) = (double)dA[i];
    free(dA);
}

REFERENCE(cosine_similarity_backward, .error = {.roundings = 16, .sums = "dA: n_b; dB: n_a"},
          WEIGHTED, .prepare = keep_from_zero) {
    add_all(t, add_cosine_gradient);
}

REFERENCE(euclidean_distance_backward, .error = {.roundings = 16, .sums = "dA: n_b; dB: n_a"},
          WEIGHTED, .prepare = bring_some_close) {
    add_all(t, add_distance_gradient);
}

/* Only distinct rows can tie within rounding: among equal ones the first must win. */
static bool is_near_tie(const trial *t, const double *keys, const bool *is_taken, int64_t best,
                        int64_t claim) {
    if (claim < 0 || claim >= SIZE(n_b) || is_taken[claim])
        return false;
    double slack = 8 * arithmetic_epsilon_of(t->dtype) * fmax(1, fabs(keys[best]));
    return keys[claim] - keys[best] <= slack &&
           memcmp(ROW(B, best), ROW(B, claim), SIZE(width) * sizeof(double)) != 0;
}

REFERENCE(nearest, .error = {.roundings = 8}, .prepare = bring_some_close, .has_near_ties = true) {
    int64_t n_b = SIZE(n_b), k = SIZE(k), width = SIZE(width);
    const double *B = ARRAY(B);
    const double *allowed = ARRAY(allowed);
    double sign = SIZE(metric) == 1 ? 1 : -1, *keys = calloc(n_b + 1, sizeof(double));
    EACH (i, SIZE(n_a)) {
        const double *a = ROW(A, i);
        bool *is_taken = calloc(n_b + 1, 1);
        EACH (j, n_b) {
            keys[j] = sign * (sign > 0       ? distance
                              : SIZE(metric) ? dot
                                             : cosine)(a, B + j * width, NULL, width);
            is_taken[j] = allowed && !allowed[j];
        }
        for (int64_t place = i * k; place < (i + 1) * k; place++) {
            int64_t best = -1, claim = (int64_t)CLAIMED(indices)[place];
            EACH (j, n_b)
                if (!is_taken[j] &&
                    (best < 0 || keys[j] < keys[best] || (isnan(keys[best]) && !isnan(keys[j]))))
                    best = j;
            if (best >= 0)
                is_taken[best = is_near_tie(t, keys, is_taken, best, claim) ? claim : best] = true;
            ARRAY(indices)[place] = (double)best;
            ARRAY(scores)[place] = sign * (best < 0 ? INFINITY : keys[best]);
        }
        free(is_taken);
    }
    free(keys);
}
