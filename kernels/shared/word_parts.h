/* The parts of a word's embedding, for any device: one for each table, and then its vector. */
#ifndef SHARED_WORD_PARTS_H
#define SHARED_WORD_PARTS_H

#include "kernels/shared/gather.h"

#include <layerops/plugin.h>

enum { MOST_TABLES = 8 };

typedef struct {
    const void *rows;
    int64_t n_rows;
} hashed_table;

/* Also checks what a declaration cannot say: that the optional inputs are those that are needed. */
ON_HOST lops_status list_tables(FRAME_OF(multi_hash_embed) frame, hashed_table *tables,
                                lops_env *env) {
    const hashed_table given[MOST_TABLES] = {{.rows = frame.table1, .n_rows = frame.n_rows1},
                                             {.rows = frame.table2, .n_rows = frame.n_rows2},
                                             {.rows = frame.table3, .n_rows = frame.n_rows3},
                                             {.rows = frame.table4, .n_rows = frame.n_rows4},
                                             {.rows = frame.table5, .n_rows = frame.n_rows5},
                                             {.rows = frame.table6, .n_rows = frame.n_rows6},
                                             {.rows = frame.table7, .n_rows = frame.n_rows7},
                                             {.rows = frame.table8, .n_rows = frame.n_rows8}};
    for (int64_t i = 0; i < MOST_TABLES; i++) {
        if ((given[i].rows && given[i].n_rows > 0) != (i < frame.n_tables))
            return env->fail(env, LOPS_ERROR_VALUE,
                             "each column of ids needs its table, with at least one row, and each "
                             "table its column");
        tables[i] = given[i];
    }
    if (!!frame.vectors + !!frame.vector_rows + !!frame.vector_W != (frame.with_vectors ? 3 : 0))
        return env->fail(env, LOPS_ERROR_VALUE,
                         "with_vectors, vectors, vector_rows and vector_W go together");
    return LOPS_OK;
}

/* The block that mixes the parts, without its input. */
ON_HOST FRAME_OF(encoder_block) mixing_block(FRAME_OF(multi_hash_embed) frame) {
    FRAME_OF(encoder_block)
    block = {.W = frame.W,
             .b = frame.b,
             .gain = frame.gain,
             .shift = frame.shift,
             .eps = frame.eps,
             .Y = frame.Y};
    block.n_rows = frame.n_words;
    block.width = (frame.n_tables + frame.with_vectors) * frame.width;
    block.n_out = frame.n_out;
    block.n_pieces = frame.n_pieces;
    return block;
}

#endif
