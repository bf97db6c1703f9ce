/* The gradients of a transition system's first layer, at the cost of what its steps have read.
 *
 * A part is a row of X as one feature. Its gradient is the sum over the steps that read it. A task
 * takes some parts of one feature, and sends a block of those sums through both products while it
 * is in cache. */
#include "kernels/cpu/gather/radix_sort.h"
#include "kernels/cpu/product/microkernel.h"
#include "kernels/cpu/product/weights.h"
#include "kernels/cpu/reduce/row_sum.h"
#include "kernels/shared/decoder.h"

enum { PARTS_PER_TASK = 4 * BLOCK_ROWS };

typedef struct {
    int64_t feature, begin, end; /* of the parts */
} run_of_parts;

/* A part's key is feature·(1 + n_vectors) + 1 + row, so each feature starts with its padding. */
typedef struct {
    feature_gradients_frame frame;
    sorted_indices reads; /* the keys, each with the step that read it */
    int64_t *part_of;     /* for each key, or -1 */
    int64_t *first_reads; /* for each part, and after the last */
    run_of_parts *runs;   /* without the paddings */
    int64_t n_parts, first_runs[MOST_FEATURES + 1];
    real *dparts;     /* [n_parts, width]: what each sends back to its row */
    real *dW_of_runs; /* [runs, n_out, width] */
} feature_gradients_job;

INLINE int64_t key_of_part(const feature_gradients_frame *frame, int64_t feature, int64_t row) {
    return feature * (1 + frame->n_vectors) + 1 + row;
}

static lops_status list_parts(feature_gradients_job *job, lops_env *env) {
    const feature_gradients_frame *frame = &job->frame;
    int64_t n_features = frame->n_features, n_reads = frame->n_steps * n_features,
            n_keys = n_features * (1 + frame->n_vectors), n_runs = 0;
    int64_t *keys = env->scratch(env, n_reads + 2 * n_keys + 1, sizeof(int64_t));
    job->runs = env->scratch(env, n_features + n_keys / PARTS_PER_TASK, sizeof(run_of_parts));
    if (!keys || !job->runs)
        return LOPS_ERROR_MEMORY;
    for (int64_t at = 0; at < n_reads; at += n_features)
        for (int64_t feature = 0; feature < n_features; feature++)
            keys[at + feature] = key_of_part(frame, feature, frame->features[at + feature]);
    TRY(sort_indices(env, keys, frame->n_steps, n_features, n_keys, &job->reads));

    job->part_of = memset(keys + n_reads, -1, n_keys * sizeof(int64_t));
    job->first_reads = job->part_of + n_keys;
    for (int64_t feature = 0; feature < n_features; feature++) {
        const int64_t *sorted = job->reads.targets;
        int64_t begin = job->n_parts;
        for (int64_t i = feature * frame->n_steps; i < (feature + 1) * frame->n_steps; i++)
            if (i == 0 || sorted[i] != sorted[i - 1]) {
                job->part_of[sorted[i]] = job->n_parts;
                job->first_reads[job->n_parts++] = i;
            }
        begin += job->part_of[key_of_part(frame, feature, NO_TOKEN)] >= 0;
        for (int64_t size = even_part(job->n_parts - begin, PARTS_PER_TASK, 1);
             begin < job->n_parts; begin += size)
            job->runs[n_runs++] = (run_of_parts){
                .feature = feature, .begin = begin, .end = smaller(begin + size, job->n_parts)};
        job->first_runs[feature + 1] = n_runs;
    }
    job->first_reads[job->n_parts] = n_reads;
    return LOPS_OK;
}

static void sum_reads(const feature_gradients_job *job, int64_t part, real *out, vec *workspace) {
    row_list steps = {.base = job->frame.dY,
                      .indices = job->reads.sources,
                      .stride = job->frame.n_out,
                      .width = job->frame.n_out,
                      .n_indices = job->reads.count,
                      .last_row = job->frame.n_steps - 1};
    if (part < 0)
        zero_elems(out, job->frame.n_out);
    else
        sum_rows(out, NULL, steps, job->first_reads[part], job->first_reads[part + 1], workspace);
}

/* ---- A run of parts ---- */

typedef struct {
    real *sums;     /* [BLOCK_ROWS, stride] */
    real *W_panels; /* [panels, n_out, PANEL_WIDTH] */
    real *X_panel;  /* [BLOCK_ROWS, PANEL_WIDTH] */
    vec *for_sums;
    int64_t stride, bytes;
} run_room;

INLINE run_room run_room_at(const feature_gradients_frame *frame, void *memory) {
    enum { LINE = CACHE_LINE / sizeof(real) };
    room_plan plan = {.start = memory};
    /* A column is read too, so the rows are an odd number of cache lines apart. */
    run_room room = {.stride = round_up(frame->n_out, LINE) | LINE};
    room.sums = take_room(&plan, BLOCK_ROWS * room.stride, sizeof(real));
    room.W_panels =
        take_room(&plan, frame->n_out * round_up(frame->width, PANEL_WIDTH), sizeof(real));
    room.X_panel = take_room(&plan, BLOCK_ROWS * PANEL_WIDTH, sizeof(real));
    room.for_sums = take_room(&plan, 1, (int64_t)row_sum_bytes(frame->n_out));
    room.bytes = plan.bytes;
    return room;
}

INLINE void pack_row(real *to, const real *row, int64_t left, int64_t width) {
    FOR_LANES (column, n, smaller(width - left, PANEL_WIDTH))
        store_reals(to + column, load(row + left + column, n), LANES);
}

static const real no_addend[PANEL_WIDTH];

/* dparts = sums·W */
static void send_back(const feature_gradients_frame *frame, run_room room, int64_t count,
                      real *dparts) {
    const real *rows[BLOCK_ROWS];
    for (int64_t i = 0; i < count; i++)
        rows[i] = room.sums + i * room.stride;
    int64_t step = even_part(frame->n_out, BLOCK_DEPTH, 1);
    for (int64_t left = 0; left < frame->width; left += PANEL_WIDTH)
        for (int64_t from = 0; from == 0 || from < frame->n_out; from += step)
            add_panel_product(
                &(panel_product){.rows = rows,
                                 .n_rows = count,
                                 .offset = from,
                                 .panel = room.W_panels + left * frame->n_out + from * PANEL_WIDTH,
                                 .n_columns = smaller(frame->width - left, PANEL_WIDTH),
                                 .depth = smaller(step, frame->n_out - from),
                                 .addend = from ? dparts + left : no_addend,
                                 .addend_stride = from ? frame->width : 0,
                                 .out = dparts + left,
                                 .out_stride = frame->width});
}

/* dW = sumsᵀ·X, or dW += that. */
static void add_to_dw(const feature_gradients_frame *frame, run_room room, const real *const *X,
                      int64_t count, real *dW, bool is_first) {
    const real *columns_of_sums[BLOCK_ROWS];
    for (int64_t left = 0; left < frame->width; left += PANEL_WIDTH) {
        for (int64_t i = 0; i < count; i++)
            pack_row(room.X_panel + i * PANEL_WIDTH, X[i], left, frame->width);
        for (int64_t top = 0; top < frame->n_out; top += BLOCK_ROWS) {
            real *out = dW + top * frame->width + left;
            int64_t n_rows = smaller(frame->n_out - top, BLOCK_ROWS);
            for (int64_t r = 0; r < n_rows; r++)
                columns_of_sums[r] = room.sums + top + r;
            multiply_panel((panel_product){.rows = columns_of_sums,
                                           .n_rows = n_rows,
                                           .row_step = room.stride,
                                           .panel = room.X_panel,
                                           .n_columns = smaller(frame->width - left, PANEL_WIDTH),
                                           .depth = count,
                                           .addend = is_first ? no_addend : out,
                                           .addend_stride = is_first ? 0 : frame->width,
                                           .out = out,
                                           .out_stride = frame->width});
        }
    }
}

TASK(multiply_runs, feature_gradients_job) {
    const feature_gradients_frame *frame = &job.frame;
    int64_t n_out = frame->n_out, width = frame->width;
    run_room room = run_room_at(frame, workspace);
    for (int64_t r = begin; r < end; r++) {
        run_of_parts run = job.runs[r];
        for (int64_t k = 0; k < n_out; k++)
            for (int64_t left = 0; left < width; left += PANEL_WIDTH)
                pack_row(room.W_panels + left * n_out + k * PANEL_WIDTH,
                         frame->W + (run.feature * n_out + k) * width, left, width);
        int64_t size = even_part(run.end - run.begin, BLOCK_ROWS, TILE_ROWS);
        for (int64_t first = run.begin; first < run.end; first += size) {
            int64_t count = smaller(size, run.end - first);
            const real *X[BLOCK_ROWS];
            for (int64_t i = 0; i < count; i++) {
                int64_t key = job.reads.targets[job.first_reads[first + i]];
                X[i] = frame->X + (key - key_of_part(frame, run.feature, 0)) * width;
                sum_reads(&job, first + i, room.sums + i * room.stride, room.for_sums);
            }
            send_back(frame, room, count, job.dparts + first * width);
            add_to_dw(frame, room, X, count, job.dW_of_runs + r * n_out * width,
                      first == run.begin);
        }
    }
}

/* ---- The totals ---- */

TASK(total_dx, feature_gradients_job) {
    int64_t parts[MOST_FEATURES], width = job.frame.width;
    for (int64_t row = begin; row < end; row++) {
        row_list list = {.base = job.dparts,
                         .indices = parts,
                         .stride = width,
                         .width = width,
                         .last_row = job.n_parts - 1};
        for (int64_t feature = 0; feature < job.frame.n_features; feature++) {
            parts[list.n_indices] = job.part_of[key_of_part(&job.frame, feature, row)];
            list.n_indices += parts[list.n_indices] >= 0;
        }
        sum_rows(job.frame.dX + row * width, NULL, list, 0, list.n_indices, workspace);
    }
}

/* Over the rows of all features' weights. */
TASK(total_dw, feature_gradients_job) {
    int64_t n_out = job.frame.n_out, width = job.frame.width;
    for (int64_t row = begin; row < end; row++) {
        row_list list = {
            .base = job.dW_of_runs + row % n_out * width, .stride = n_out * width, .width = width};
        sum_rows(job.frame.dW + row * width, NULL, list, job.first_runs[row / n_out],
                 job.first_runs[row / n_out + 1], workspace);
    }
}

/* Each feature's padding, and then the bias. */
TASK(total_constants, feature_gradients_job) {
    const feature_gradients_frame *frame = &job.frame;
    row_list steps = {.base = frame->dY, .stride = frame->n_out, .width = frame->n_out};
    for (int64_t i = begin; i < end; i++)
        if (i < frame->n_features)
            sum_reads(&job, job.part_of[key_of_part(frame, i, NO_TOKEN)],
                      frame->dpadding + i * frame->n_out, workspace);
        else
            sum_rows(frame->db, NULL, steps, 0, frame->n_steps, workspace);
}

KERNEL(feature_gradients) {
    feature_gradients_job job = {.frame = *frame};
    int64_t n_out = frame->n_out, width = frame->width, n_features = frame->n_features;
    TRY(list_parts(&job, env));
    int64_t n_runs = job.first_runs[n_features];
    job.dparts = env->scratch(env, job.n_parts, width * sizeof(real));
    job.dW_of_runs = env->scratch(env, n_runs * n_out, width * sizeof(real));
    if (!job.dparts || !job.dW_of_runs)
        return LOPS_ERROR_MEMORY;
    TRY(PARALLEL(env, multiply_runs, &job, n_runs, 1, run_room_at(frame, NULL).bytes));
    TRY(PARALLEL(env, total_dx, &job, frame->n_vectors, rows_per_task(n_features * width),
                 row_sum_bytes(width)));
    TRY(PARALLEL(env, total_dw, &job, n_features * n_out, rows_per_task(width),
                 row_sum_bytes(width)));
    return PARALLEL(env, total_constants, &job, n_features + 1,
                    rows_per_task(frame->n_steps * n_out), row_sum_bytes(n_out));
}
