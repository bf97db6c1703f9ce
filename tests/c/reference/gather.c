#include "kernels/shared/gather.h"
#include "tests/c/conformance/trial.h"

#include <stdlib.h>

SHAPES("n_bags=9 n_rows=50 bag_size~4,64,128", /* ROWS_AT_ONCE, the GPU's FAN, SUM_BLOCK */
       "n_rows=1 bag_size=1 n_bags~128",       /* repeats, beyond which the indices are sorted */
       "n_rows=1 n_values~128",
       "n_rows=3000 n_values~256,512",              /* HITS_AT_ONCE, and a tile of the GPU's sort */
       "n_values=200 width=1 n_rows~256,512,65536", /* each pass of the sort */
       "n_rows=20 width~1v",
       "n_bags=100 bag_size=8 n_rows=800 width=128", /* en_core_web_sm's parser */
       "cpu batch=1500 n_rows=5000 width=96",        /* and its embeddings */
       "cuda batch=300 n_rows=500 width=96");

/* Adds `per_bag` rows of the table to each bag or, backward, each bag to its rows. The sums are
 * long double: thousands of equal terms, added plainly, would err more than the library does. */
static void add_bags(const array *table, const array *bags, const double *indices, int64_t per_bag,
                     int64_t padding, bool is_backward) {
    const array *to = is_backward ? table : bags, *from = is_backward ? bags : table;
    int64_t width = table->dims[1];
    long double *sums = calloc(to->count + 1, sizeof *sums);
    EACH (i, bags->dims[0] * per_bag) {
        int64_t row = (int64_t)indices[i] * width, bag = i / per_bag * width;
        EACH (column, (int64_t)indices[i] != padding ? width : 0)
            sums[(is_backward ? row : bag) + column] +=
                from->values[(is_backward ? bag : row) + column];
    }
    EACH (i, to->count)
        to->values[i] = (double)sums[i];
    free(sums);
}

/* With a row of the table, or with a number that is none. */
static void pad_some(trial *t) {
    if (random_below(2))
        return;
    SIZE(padding_index) = SIZE(n_rows) && random_below(2) ? random_below(SIZE(n_rows)) : -7;
    EACH (i, SIZE(n_bags) * SIZE(bag_size))
        if (random_below(3) == 0)
            ARRAY(indices)[i] = (double)SIZE(padding_index);
}

REFERENCE(gather_add, .error = {.roundings = 16, .sums = "Y: bag_size"}, .range = PLAIN_SUMS,
          .prepare = pad_some) {
    add_bags(array_named(t, "table"), array_named(t, "Y"), ARRAY(indices), SIZE(bag_size),
             SIZE(padding_index), false);
}

/* A bag may name one row throughout, and equal terms add up as their number, not as its root. */
REFERENCE(gather_add_backward,
          .error = {.roundings = 16, .sums = "dtable: n_bags*bag_size*bag_size"},
          .range = PLAIN_SUMS, .prepare = pad_some) {
    add_bags(array_named(t, "dtable"), array_named(t, "dY"), ARRAY(indices), SIZE(bag_size),
             SIZE(padding_index), true);
}

REFERENCE(scatter_add, .error = {.roundings = 16, .sums = "Y: n_values"}, .range = PLAIN_SUMS) {
    double *table = ARRAY(table), *Y = ARRAY(Y);
    add_bags(array_named(t, "Y"), array_named(t, "values"), ARRAY(indices), 1, -1, true);
    EACH (i, SIZE(n_rows) * SIZE(width))
        Y[i] += table[i];
}

/* The hash itself is held to thinc's in the Python tests. */
static void hash_ids(const trial *t, double *indices) {
    double *ids = ARRAY(ids);
    EACH (i, SIZE(batch)) {
        int64_t rows[ROWS_PER_ID];
        rows_of_id((int64_t)ids[i], SIZE(seed), SIZE(n_rows), rows);
        EACH (k, ROWS_PER_ID)
            indices[i * ROWS_PER_ID + k] = (double)rows[k];
    }
}

REFERENCE(hash_rows, .error = {.roundings = 0}) {
    hash_ids(t, ARRAY(rows));
}

static void add_hashed_bags(const trial *t, const char *table, const char *bags, bool is_backward) {
    double *indices = calloc(SIZE(batch) * ROWS_PER_ID + 1, sizeof(double));
    hash_ids(t, indices);
    array flat = *array_named(t, bags);
    flat.dims[0] = SIZE(batch);
    add_bags(array_named(t, table), &flat, indices, ROWS_PER_ID, -1, is_backward);
    free(indices);
}

REFERENCE(hash_embed, .error = {.roundings = 4}, .range = PLAIN_SUMS) {
    add_hashed_bags(t, "table", "Y", false);
}

REFERENCE(hash_embed_backward, .error = {.roundings = 16, .sums = "dtable: 4*batch"},
          .range = PLAIN_SUMS) {
    add_hashed_bags(t, "dtable", "dY", true);
}
