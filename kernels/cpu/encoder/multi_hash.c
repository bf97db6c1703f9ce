/* spaCy's word embedding: hash embeddings of a word's attributes, and perhaps its vector, side by
 * side through an encoder block (Miranda et al., "Multi hash embeddings in spaCy", 2022).
 *
 * The block's product is a sum over those parts, and a part depends on one id. A text has few
 * distinct prefixes, shapes or flags, so each distinct id is multiplied once, by its part's columns
 * of W. Each distinct word then adds up its parts, in their order, and its repeats are copies. */
#include "kernels/cpu/encoder/distinct.h"
#include "kernels/cpu/encoder/finish.h"
#include "kernels/cpu/product/packed_weights.h"
#include "kernels/shared/word_parts.h"

enum { MOST_WORD_PARTS = MOST_TABLES + 1, WORDS_AT_ONCE = 4 };

typedef struct {
    distinct_rows ids; /* among the distinct words */
    real *products;    /* a row of pieces for each distinct id */
    int64_t first_block;
} word_part;

typedef struct {
    multi_hash_embed_frame frame;
    hashed_table tables[MOST_TABLES];
    int64_t n_parts, row_size; /* the second is the reals in a row of pieces */
    distinct_rows words;
    int64_t *ids; /* [distinct words, n_parts] */
    word_part parts[MOST_WORD_PARTS];
    int64_t block_rows; /* the most ids in a task */
    lops_env *env;
} embedding_job;

/* ---- The distinct words and ids ---- */

static lops_status find_words(embedding_job *job) {
    const multi_hash_embed_frame *frame = &job->frame;
    int64_t n = frame->n_words, n_parts = job->n_parts;
    int64_t *slots =
        job->env->scratch(job->env, slots_for(n) + n * (3 * n_parts + 2), sizeof *slots);
    if (!slots)
        return LOPS_ERROR_MEMORY;
    int64_t *ids = job->ids = slots + slots_for(n), *unused = ids + n * n_parts;
    for (int64_t word = 0; word < n; word++)
        for (int64_t p = 0; p < n_parts; p++)
            ids[word * n_parts + p] = p < frame->n_tables ? frame->ids[word * frame->n_tables + p]
                                                          : frame->vector_rows[word];
    job->words = (distinct_rows){.firsts = unused, .places = unused + n};
    find_distinct(&job->words, ids, n, n_parts, n_parts, slots);
    for (int64_t word = 0; word < job->words.count; word++)
        for (int64_t p = 0; p < n_parts; p++)
            ids[word * n_parts + p] = ids[job->words.firsts[word] * n_parts + p];
    for (int64_t p = 0; p < n_parts; p++) {
        unused += 2 * n;
        job->parts[p].ids = (distinct_rows){.firsts = unused, .places = unused + n};
        find_distinct(&job->parts[p].ids, ids + p, job->words.count, 1, n_parts, slots);
    }
    return LOPS_OK;
}

/* ---- Each part's products ---- */

/* A table is far larger than the cache, so all the rows are asked for before any is read. */
static void sum_hashed_rows(const embedding_job *job, int64_t p, const int64_t *words,
                            int64_t count, real *out) {
    const real *table = job->tables[p].rows;
    int64_t width = job->frame.width, rows[BLOCK_ROWS][ROWS_PER_ID];
    for (int64_t i = 0; i < count; i++) {
        rows_of_id(job->ids[words[i] * job->n_parts + p], job->frame.seeds[p],
                   job->tables[p].n_rows, rows[i]);
        for (int k = 0; k < ROWS_PER_ID; k++)
            __builtin_prefetch(table + rows[i][k] * width);
    }
    for (int64_t i = 0; i < count; i++)
        FOR_LANES (column, n, width) {
            vec sum = splat(0);
            UNROLL
            for (int k = 0; k < ROWS_PER_ID; k++) {
                __builtin_prefetch(table + rows[smaller(i + 2, count - 1)][k] * width + column);
                sum += load_reals(table + rows[i][k] * width + column, n);
            }
            store_reals(out + i * width + column, sum, n);
        }
}

INLINE weights projection_of(const embedding_job *job) {
    const multi_hash_embed_frame *frame = &job->frame;
    weights w = {
        .W = frame->vector_W, .n_out = frame->width, .n_pieces = 1, .depth = frame->vector_width};
    w.n_parts = parts_for(&w, job->env);
    return w;
}

/* One part's columns of W. */
INLINE weights weights_of_part(const embedding_job *job, int64_t p) {
    const multi_hash_embed_frame *frame = &job->frame;
    weights w = {.W = frame->W + p * frame->width,
                 .bias = p == 0 ? frame->b : NULL,
                 .n_out = frame->n_out,
                 .n_pieces = frame->n_pieces,
                 .depth = frame->width,
                 .gap = (job->n_parts - 1) * frame->width};
    w.n_parts = parts_for(&w, job->env);
    return w;
}

typedef struct {
    product_block *block;
    real *multiplying;
    real *zeros;    /* the vector of a word that has none */
    real *embedded; /* a block of one part, or all the parts of one word */
    vec *pieces;    /* of WORDS_AT_ONCE words */
    int64_t bytes;
} embedding_room;

INLINE embedding_room embedding_room_at(const embedding_job *job, void *memory) {
    room_plan plan = {.start = memory};
    embedding_room room;
    room.block = take_room(&plan, 1, sizeof(product_block));
    weights mixing = weights_of_part(job, 0), projection = projection_of(job);
    room.multiplying = take_room(&plan, 1,
                                 larger(multiplying_bytes(&mixing, job->block_rows),
                                        multiplying_bytes(&projection, job->block_rows)));
    room.zeros = take_room(&plan, job->frame.vector_width, sizeof(real));
    room.embedded =
        take_room(&plan, larger(job->block_rows, MOST_WORD_PARTS) * job->frame.width, sizeof(real));
    room.pieces = take_room(&plan, WORDS_AT_ONCE * job->row_size, sizeof(real));
    room.bytes = plan.bytes;
    return room;
}

static void project_vectors(const embedding_job *job, const int64_t *words, int64_t count,
                            real *out, embedding_room room) {
    weights w = projection_of(job);
    product_block *block = room.block;
    block->n_rows = count;
    block->left = 0;
    block->right = block->out_stride = w.n_out;
    block->out = out;
    memset(room.zeros, 0, w.depth * sizeof(real));
    for (int64_t i = 0; i < count; i++) {
        int64_t row = job->ids[words[i] * job->n_parts + job->frame.n_tables];
        block->rows[i] = row < 0 ? room.zeros : job->frame.vectors + row * w.depth;
        for (int64_t k = 0; k < w.depth; k += CACHE_LINE / sizeof(real))
            __builtin_prefetch(block->rows[i] + k);
    }
    multiply_block(&w, block, room.multiplying);
}

/* One part of some distinct words, a row for each. */
static void embed_part(const embedding_job *job, int64_t p, const int64_t *words, int64_t count,
                       real *out, embedding_room room) {
    assert(count <= BLOCK_ROWS);
    if (p < job->frame.n_tables)
        sum_hashed_rows(job, p, words, count, out);
    else
        project_vectors(job, words, count, out, room);
}

TASK(multiply_parts, embedding_job) {
    embedding_room room = embedding_room_at(&job, workspace);
    int64_t width = job.frame.width;
    for (int64_t i = begin, p = job.n_parts - 1; i < end; i++, p = job.n_parts - 1) {
        while (job.parts[p].first_block > i)
            p--;
        word_part part = job.parts[p];
        int64_t most = even_part(part.ids.count, job.block_rows, 1),
                first = (i - part.first_block) * most,
                count = smaller(most, part.ids.count - first);
        embed_part(&job, p, part.ids.firsts + first, count, room.embedded, room);
        weights w = weights_of_part(&job, p);
        room.block->n_rows = count;
        room.block->left = 0;
        room.block->right = room.block->out_stride = job.row_size;
        room.block->out = part.products + first * job.row_size;
        for (int64_t r = 0; r < count; r++)
            room.block->rows[r] = room.embedded + r * width;
        multiply_block(&w, room.block, room.multiplying);
    }
}

/* ---- From the products to the result ---- */

RARELY void redo_word(const embedding_job *job, int64_t word, embedding_room room) {
    encoder_block_frame block = mixing_block(job->frame);
    block.X = room.embedded;
    for (int64_t p = 0; p < job->n_parts; p++)
        embed_part(job, p, &word, 1, room.embedded + p * job->frame.width, room);
    redo_encoder_row(block, 0, 0, 1, job->words.firsts[word], false);
}

INLINE void add_up_parts(const embedding_job *job, int64_t word, vec *pieces) {
    const vec *products[MOST_WORD_PARTS];
    int64_t n_parts = job->n_parts, n_vectors = job->row_size / LANES;
    for (int64_t p = 0; p < n_parts; p++)
        products[p] =
            (const vec *)job->parts[p].products + job->parts[p].ids.places[word] * n_vectors;
    for (int64_t v = 0; v < n_vectors; v++) {
        vec sum = splat(0);
        for (int64_t p = 0; p < n_parts; p++)
            sum += products[p][v];
        pieces[v] = sum;
    }
}

TASK(finish_words, embedding_job) {
    embedding_room room = embedding_room_at(&job, workspace);
    finishing finish = FINISHING_OF(job.frame);
    for (int64_t first = begin; first < end; first += WORDS_AT_ONCE) {
        encoded_row rows[WORDS_AT_ONCE];
        int64_t count = smaller(WORDS_AT_ONCE, end - first);
        for (int64_t i = 0; i < count; i++) {
            rows[i] =
                (encoded_row){.pieces = room.pieces + i * job.row_size / LANES,
                              .y = job.frame.Y + job.words.firsts[first + i] * job.frame.n_out};
            add_up_parts(&job, first + i, rows[i].pieces);
        }
        finish_rows(&finish, rows, count);
        for (int64_t i = 0; i < count; i++)
            if (!rows[i].is_in_range && !job.env->is_cancelled(job.env))
                redo_word(&job, first + i, room);
    }
}

TASK(copy_repeats, embedding_job) {
    int64_t n_out = job.frame.n_out;
    for (int64_t word = begin; word < end; word++) {
        int64_t first = job.words.firsts[job.words.places[word]];
        if (first != word)
            copy_elems(job.frame.Y + word * n_out, job.frame.Y + first * n_out, n_out);
    }
}

KERNEL(multi_hash_embed) {
    embedding_job job = {.frame = *frame,
                         .n_parts = frame->n_tables + frame->with_vectors,
                         .row_size = round_up(frame->n_out, LANES) * frame->n_pieces,
                         .env = env};
    TRY(list_tables(*frame, job.tables, env));
    TRY(find_words(&job));
    assert(job.words.count > 0);
    job.block_rows = smaller(job.words.count, BLOCK_ROWS);
    int64_t n_ids = 0, n_blocks = 0;
    for (int64_t p = 0; p < job.n_parts; p++)
        n_ids += job.parts[p].ids.count;
    real *products = env->scratch(env, n_ids * job.row_size, sizeof(real));
    if (!products)
        return LOPS_ERROR_MEMORY;
    for (word_part *part = job.parts; part < job.parts + job.n_parts; part++) {
        part->products = products;
        part->first_block = n_blocks;
        products += part->ids.count * job.row_size;
        n_blocks += divide_up(part->ids.count, job.block_rows);
    }
    size_t room = embedding_room_at(&job, NULL).bytes;
    TRY(PARALLEL(env, multiply_parts, &job, n_blocks, rows_per_task(job.row_size * frame->width),
                 room));
    TRY(PARALLEL(env, finish_words, &job, job.words.count, rows_per_task(job.row_size), room));
    return PARALLEL(env, copy_repeats, &job, frame->n_words, rows_per_task(frame->n_out), 0);
}
