/* The runtime's copies and checks, on the CPU. */
#include "base/error.h"
#include "base/index_rules.h"
#include "base/sizes.h"
#include "base/system.h"
#include "kernels/cpu/dispatch.h"
#include "runtime/backends.h"
#include "runtime/dtype.h"
#include "runtime/pool.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum { ITEMS_PER_TASK = 1 << 15, COPY_TILE = 64, CHECK_BLOCK = 2048 };

/* ---- Strided copies ---- */

typedef struct {
    const strided_view *view;
    char *contiguous;
    bool to_view;
    int64_t n_rows, n_columns, tile_rows, tile_columns, tiles_across;
    int64_t adjacent_rows; /* how many start at adjacent items, as in a transposed matrix */
} copy_job;

static char *start_of_row(const strided_view *view, int64_t row) {
    char *start = view->data;
    for (int axis = view->ndim - 2; axis > 0; axis--) {
        start += row % view->dims[axis] * view->strides[axis];
        row /= view->dims[axis];
    }
    return start + row * view->strides[0];
}

INLINE void copy_items(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                       int64_t count, int bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, bytes);
}

static void copy_run(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t count, int bytes) {
    if (to_stride == from_stride)
        memcpy(to, from, count * bytes);
    else if (bytes == 1)
        copy_items(to, to_stride, from, from_stride, count, 1);
    else if (bytes == 2)
        copy_items(to, to_stride, from, from_stride, count, 2);
    else if (bytes == 4)
        copy_items(to, to_stride, from, from_stride, count, 4);
    else
        copy_items(to, to_stride, from, from_stride, count, 8);
}

/* In squares of whole cache lines, so that each line is read or written in one go. */
INLINE void transpose_items(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                            int64_t n_rows, int64_t n_columns, int bytes) {
    enum { SIDE = 16 };
    char square[SIDE][SIDE * 8];
    for (int64_t left = 0; left < n_columns; left += SIDE)
        for (int64_t top = 0; top < n_rows; top += SIDE) {
            char *corner = to + top * to_stride + left * bytes;
            const char *source = from + left * from_stride + top * bytes;
            int64_t height = smaller(SIDE, n_rows - top), width = smaller(SIDE, n_columns - left);
            if (height == SIDE && width == SIDE) {
                for (int j = 0; j < SIDE; j++)
                    memcpy(square[j], source + j * from_stride, (size_t)SIDE * bytes);
                for (int i = 0; i < SIDE; i++)
                    copy_items(corner + i * to_stride, bytes, square[0] + i * bytes,
                               sizeof square[0], SIDE, bytes);
            } else {
                for (int64_t i = 0; i < height; i++)
                    copy_items(corner + i * to_stride, bytes, source + i * bytes, from_stride,
                               width, bytes);
            }
        }
}

/* The rows and columns are those of `to`. */
static void transpose_block(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                            int64_t n_rows, int64_t n_columns, int bytes) {
    if (bytes == 2)
        transpose_items(to, to_stride, from, from_stride, n_rows, n_columns, 2);
    else if (bytes == 4)
        transpose_items(to, to_stride, from, from_stride, n_rows, n_columns, 4);
    else
        transpose_items(to, to_stride, from, from_stride, n_rows, n_columns, 8);
}

static void copy_tiles(const void *shared, int64_t begin, int64_t end, void *workspace) {
    const copy_job *job = shared;
    int bytes = job->view->item_bytes;
    int64_t stride = job->view->strides[job->view->ndim - 1];
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t top = tile / job->tiles_across * job->tile_rows;
        int64_t left = tile % job->tiles_across * job->tile_columns;
        int64_t count = smaller(job->tile_columns, job->n_columns - left);
        int64_t bottom = smaller(top + job->tile_rows, job->n_rows), pitch = job->n_columns * bytes;
        for (int64_t row = top, height; row < bottom; row += height) {
            char *strided = start_of_row(job->view, row) + left * stride;
            char *packed = job->contiguous + row * pitch + left * bytes;
            height = job->adjacent_rows == 1
                         ? 1
                         : smaller(bottom - row, job->adjacent_rows - row % job->adjacent_rows);
            if (height > 1 && job->to_view)
                transpose_block(strided, stride, packed, pitch, count, height, bytes);
            else if (height > 1)
                transpose_block(packed, pitch, strided, stride, height, count, bytes);
            else if (job->to_view)
                copy_run(strided, stride, packed, bytes, count, bytes);
            else
                copy_run(packed, bytes, strided, stride, count, bytes);
        }
    }
}

static lops_status copy(lops_env *env, const strided_view *view, void *contiguous, bool to_view) {
    assert(view->count > 0 && view->ndim >= 1);
    int last = view->ndim - 1;
    copy_job job = {
        .view = view,
        .contiguous = contiguous,
        .to_view = to_view,
        .n_rows = view->count / view->dims[last],
        .n_columns = view->dims[last],
    };
    /* In a transposed view the next row reuses this row's cache lines, so tiles are narrow. */
    bool is_transposed = last > 0 && llabs(view->strides[last]) > llabs(view->strides[last - 1]);
    job.adjacent_rows =
        is_transposed && view->item_bytes > 1 && view->strides[last - 1] == view->item_bytes
            ? view->dims[last - 1]
            : 1;
    job.tile_columns = smaller(job.n_columns, is_transposed ? COPY_TILE : ITEMS_PER_TASK);
    job.tile_rows = smaller(job.n_rows, ITEMS_PER_TASK / job.tile_columns);
    job.tiles_across = divide_up(job.n_columns, job.tile_columns);
    int64_t n_tiles = job.tiles_across * divide_up(job.n_rows, job.tile_rows);
    return env->parallel(env, copy_tiles, &job, n_tiles,
                         ITEMS_PER_TASK / (job.tile_rows * job.tile_columns), 0);
}

/* ---- Integer checks ---- */

static void sum_lengths(const index_check *check, check_result *found) {
    int64_t *offsets = check->converted, total = 0, too_short = -1, too_long = -1;
    for (int64_t i = 0; i < check->count; i++) {
        int64_t length = comparable_integer(check, i);
        offsets[i] = total;
        if (length < check->least && too_short < 0)
            too_short = i;
        if (length > check->most && too_long < 0)
            too_long = i;
        if (__builtin_add_overflow(total, length, &total))
            total = INT64_MAX;
    }
    found->total = offsets[check->count] = total;
    found->position = too_short >= 0 ? too_short : too_long;
}

/* Branch-free, so that it vectorises: an item is in range if neither difference is negative.
 * False only sends the caller to the exact search, so the range may be narrowed to suit. */
static bool all_within(const index_check *check, int64_t begin, int64_t end, int64_t least,
                       int64_t most) {
    bool is_narrow = dtype_bytes(check->dtype) == sizeof(uint32_t);
    int64_t low =
        larger(least, check->dtype == LOPS_UINT32 || check->dtype == LOPS_UINT64 ? 0 : -1);
    int64_t high = smaller(most, (is_narrow ? INT32_MAX : INT64_MAX) - 1);
    if (low > high)
        return false;
    if (is_narrow) {
        uint32_t signs = 0;
        for (const uint32_t *items = check->data; begin < end; begin++)
            signs |= (items[begin] - (uint32_t)low) | ((uint32_t)high - items[begin]);
        return signs >> 31 == 0;
    }
    uint64_t signs = 0;
    for (const uint64_t *items = check->data; begin < end; begin++)
        signs |= (items[begin] - low) | (high - items[begin]);
    return signs >> 63 == 0;
}

static void convert(const index_check *check, int64_t begin, int64_t end) {
    int bytes = dtype_bytes(check->dtype);
    if (converts_to_int32(check) == (bytes == sizeof(int32_t)))
        memcpy((char *)check->converted + begin * bytes, (const char *)check->data + begin * bytes,
               (end - begin) * bytes);
    else if (check->dtype == LOPS_INT32)
        for (int64_t i = begin; i < end; i++)
            ((int64_t *)check->converted)[i] = ((const int32_t *)check->data)[i];
    else if (check->dtype == LOPS_UINT32)
        for (int64_t i = begin; i < end; i++)
            ((int64_t *)check->converted)[i] = ((const uint32_t *)check->data)[i];
    else
        for (int64_t i = begin; i < end; i++)
            ((int32_t *)check->converted)[i] = (int32_t)((const int64_t *)check->data)[i];
}

typedef struct {
    const index_check *check;
    /* Of what the kernel will read. Narrowing hides an integer's high bits, so then both count. */
    const index_check *of_copy;
    bool checks_original;
    _Atomic int64_t *first_bad;
} check_job;

/* The position of the first integer out of bounds, or INT64_MAX. They all have the same bounds. */
static int64_t first_outside(const index_check *check, int64_t begin, int64_t end,
                             int64_t sequence) {
    int64_t least, most;
    bounds_of_integer(check, sequence, &least, &most);
    if (takes_any_bits(check) || all_within(check, begin, end, least, most))
        return INT64_MAX;
    for (int64_t i = begin; i < end; i++) {
        int64_t value = comparable_integer(check, i);
        if (value < least || value > most)
            return i;
    }
    return INT64_MAX;
}

static void check_items(const void *shared, int64_t begin, int64_t end, void *workspace) {
    const check_job *job = shared;
    const index_check *check = job->check;
    int64_t block = check->kind == LOPS_POSITIONS ? check->dims[1] : CHECK_BLOCK, bad = INT64_MAX;
    for (int64_t index = begin / block, from = begin; from < end && bad == INT64_MAX;
         from = ++index * block) {
        int64_t to = smaller((index + 1) * block, end);
        if (job->checks_original)
            bad = first_outside(check, from, to, index);
        if (job->of_copy) {
            convert(check, from, to);
            bad = smaller(bad, first_outside(job->of_copy, from, to, index));
        }
    }
    for (int64_t seen = *job->first_bad;
         bad < seen && !atomic_compare_exchange_weak(job->first_bad, &seen, bad);) {
    }
}

static lops_status check_ranges(lops_env *env, const index_check *check, check_result *found) {
    bool is_wide = dtype_bytes(check->dtype) == sizeof(int64_t),
         narrows = is_wide && converts_to_int32(check);
    index_check of_copy;
    memcpy(&of_copy, check, offsetof(index_check, op));
    of_copy.data = check->converted;
    of_copy.dtype = narrows                               ? LOPS_INT32
                    : is_wide || converts_to_int32(check) ? check->dtype
                                                          : LOPS_INT64;
    _Atomic int64_t first_bad = INT64_MAX;
    check_job job = {
        .check = check,
        .of_copy = check->converted ? &of_copy : NULL,
        .checks_original = narrows || !check->converted,
        .first_bad = &first_bad,
    };
    TRY(env->parallel(env, check_items, &job, check->count, ITEMS_PER_TASK, 0));
    found->position = first_bad == INT64_MAX ? -1 : first_bad;
    return LOPS_OK;
}

static void replace_padding(const index_check *check, check_result *found) {
    int64_t *converted = check->converted;
    for (int64_t i = 0; i < check->count && found->position < 0; i++) {
        int64_t bits = integer_bits(check, i), value = comparable(check, bits);
        converted[i] = is_padding(check, bits) ? -1 : bits;
        if (!is_padding(check, bits) && (value < check->least || value > check->most))
            found->position = i;
    }
}

static lops_status check(lops_env *env, const index_check *check, check_result *found) {
    assert(check->converted ||
           !(check->kind == LOPS_LENGTHS || check->dtype == LOPS_BOOL || check->is_padded));
    if (!check->data) {
        memcpy(check->converted, (int64_t[]){0, check->total.size}, 2 * sizeof(int64_t));
        return LOPS_OK;
    }
    if (check->kind == LOPS_LENGTHS)
        sum_lengths(check, found);
    else if (check->dtype == LOPS_BOOL)
        for (int64_t i = 0; i < check->count; i++)
            ((int32_t *)check->converted)[i] = (int32_t)integer_bits(check, i);
    else if (check->is_padded)
        replace_padding(check, found);
    else
        TRY(check_ranges(env, check, found));
    complete_check_result(check, found);
    return LOPS_OK;
}

/* ---- The rest ---- */

static lops_status enter(lops_env *env) {
    TRY(check_isa_setting());
    return check_thread_setting();
}

static void leave(lops_env *env) {}

static void *allocate(lops_env *env, size_t bytes) {
    return allocate_aligned(bytes);
}

static void release(lops_env *env, void *memory) {
    free_aligned(memory);
}

static void *allocate_filled(lops_env *env, size_t bytes, const void *values) {
    void *memory = allocate(env, bytes);
    return memory && values ? memcpy(memory, values, bytes) : memory;
}

const device_backend cpu_backend = {
    .size = sizeof cpu_backend,
    .version = BACKEND_VERSION,
    .alignment = 1,
    .enter = enter,
    .leave = leave,
    .allocate = allocate,
    .release = release,
    .allocate_lasting = allocate_filled,
    .release_lasting = release,
    .copy = copy,
    .check = check,
};
