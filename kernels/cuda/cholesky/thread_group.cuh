// The steps of kernels/shared/cholesky_recipes.h, for the threads that share one matrix: a warp or
// a block, which can run a whole recipe in one launch, or a grid, for one step that needs no
// barrier.
#ifndef CUDA_CHOLESKY_THREAD_GROUP_CUH
#define CUDA_CHOLESKY_THREAD_GROUP_CUH

#include "kernels/cuda/simt/launch.cuh"
#include "kernels/shared/cholesky.h"

template <class R> struct thread_group {
    int64_t size, member;
    int64_t index; // of the matrix in its batch
    int32_t *failure;
    char *room;

    __device__ void sync() const {
        if (size == WARP)
            __syncwarp();
        else if (size == BLOCK)
            __syncthreads();
    }

    __device__ static R &at(matrix m, int64_t row, int64_t column) {
        return *static_cast<R *>(place_in(m, row, column));
    }

    // visit(row, column) over the part, with neighbouring threads on neighbouring entries.
    template <class Visit> __device__ void each_entry(matrix m, Visit visit) const {
        bool flips = m.across * m.across > m.down * m.down;
        m = transposed_if(flips, m);
        for (int64_t i = member; i < m.n_rows * m.n_columns; i += size) {
            int64_t row = quotient(i, m.n_columns), column = i - row * m.n_columns;
            if (column >= first_column(m, row) && column < column_limit(m, row))
                visit(flips ? column : row, flips ? row : column);
        }
        sync();
    }
};

// Rows are an odd number of entries apart, so that a column is in different banks.
ON_ANY_DEVICE int64_t group_room_bytes(int64_t n_rows, int64_t n_columns, int64_t item_bytes) {
    return n_rows * (n_columns | 1) * item_bytes;
}

template <class R, class T>
DEVICE matrix room_for(thread_group<R> *ctx, const T *, int64_t n_rows, int64_t n_columns,
                       matrix_part part) {
    matrix m = only(
        part, columns_in(row_major(ctx->room, n_rows, n_columns | 1, sizeof(R)), 0, n_columns));
    ctx->room += group_room_bytes(n_rows, n_columns, sizeof(R));
    return m;
}

template <class R, class T> DEVICE void read_in(thread_group<R> *ctx, matrix m, const T *tensor) {
    ctx->each_entry(m, [&](int64_t i, int64_t j) {
        ctx->at(m, i, j) = R(tensor[(ctx->index * m.n_rows + i) * m.n_columns + j]);
    });
}

template <class R, class T> DEVICE void write_out(thread_group<R> *ctx, T *result, matrix m) {
    ctx->each_entry(only(WHOLE, m), [&](int64_t i, int64_t j) {
        result[(ctx->index * m.n_rows + i) * m.n_columns + j] =
            T(j >= first_column(m, i) && j < column_limit(m, i) ? ctx->at(m, i, j) : R(0));
    });
}

template <class R> DEVICE void write_state(thread_group<R> *ctx, R *state, matrix m) {
    write_out(ctx, state, m);
}

template <class R, class T>
DEVICE matrix borrow(thread_group<R> *ctx, const T *tensor, int64_t n_rows, int64_t n_columns,
                     matrix_part part) {
    matrix m = room_for(ctx, tensor, n_rows, n_columns, part);
    read_in(ctx, m, tensor);
    return m;
}

template <class R> DEVICE void fill(thread_group<R> *ctx, matrix m, double value) {
    ctx->each_entry(m, [&](int64_t i, int64_t j) { ctx->at(m, i, j) = R(value); });
}

template <class R> DEVICE bool has_failed(thread_group<R> *ctx) {
    return *ctx->failure;
}

template <class R> DEVICE bool can_grow(thread_group<R> *ctx, matrix added) {
    return has_failed(ctx) && is_growing(ctx->at(added, 0, 0));
}

template <class R> DEVICE void fill_if_failed(thread_group<R> *ctx, matrix m, double value) {
    if (has_failed(ctx))
        fill(ctx, m, value);
}

template <class R> DEVICE void assign(thread_group<R> *ctx, matrix to, double factor, matrix from) {
    ctx->each_entry(
        to, [&](int64_t i, int64_t j) { ctx->at(to, i, j) = R(factor) * ctx->at(from, i, j); });
}

// Looks above the row that has already failed, if any has.
template <class R, class IsBad>
DEVICE void fail_on_first(thread_group<R> *ctx, matrix T, IsBad is_bad) {
    int32_t failure = *ctx->failure, first = INT32_MAX;
    for (int64_t i = ctx->member; i < (failure ? failure : T.n_rows) && first == INT32_MAX;
         i += ctx->size)
        first = is_bad(ctx->at(T, i, i)) ? int32_t(i + 1) : first;
    first = team{.size = int(ctx->size), .member = int(ctx->member)}.merged(
        first, [](int32_t a, int32_t b) { return a < b ? a : b; });
    if (ctx->member == 0 && first != INT32_MAX)
        *ctx->failure = first;
    ctx->sync();
}

template <class R> DEVICE void fail_on_diagonal(thread_group<R> *ctx, matrix T, double value) {
    fail_on_first(
        ctx, T, [&](R entry) { return std::isnan(value) ? std::isnan(entry) : entry == R(value); });
}

template <class R> DEVICE void fail_on_bad_root(thread_group<R> *ctx, matrix L) {
    fail_on_first(ctx, L, [](R root) { return !(root > 0 && std::isfinite(root)); });
}

// A matrix that has not failed is only here for the others of its batch, and keeps its amount.
template <class R>
DEVICE void add_jitter(thread_group<R> *ctx, matrix A, matrix added, double factor) {
    if (ctx->member == 0) {
        double mean = 0;
        for (int64_t i = 0; i < A.n_rows; i++)
            mean += ctx->at(A, i, i) / double(A.n_rows);
        R &amount = ctx->at(added, 0, 0);
        amount = *ctx->failure ? R(jitter_amount(factor, mean, sizeof(R))) : amount;
        for (int64_t i = 0; i < A.n_rows; i++)
            ctx->at(A, i, i) += amount;
        *ctx->failure = 0;
    }
    ctx->sync();
}

template <class R>
DEVICE R row_times_column(matrix A, int64_t i, matrix B, int64_t j, int64_t from, int64_t to) {
    blocked_sum<R> sum;
    for (int64_t k = from; k < to; k++)
        sum += thread_group<R>::at(A, i, k) * thread_group<R>::at(B, k, j);
    return sum.value();
}

template <class R>
DEVICE void add_product(thread_group<R> *ctx, matrix C, double alpha, matrix A, matrix B,
                        double beta) {
    ctx->each_entry(C, [&](int64_t i, int64_t j) {
        ctx->at(C, i, j) = R(alpha) * row_times_column<R>(A, i, B, j, 0, A.n_columns) +
                           (beta != 0 ? ctx->at(C, i, j) : 0);
    });
}

// Each row is taken from all those below it at once. Rows are divided by the diagonal only at the
// end, which saves a barrier in each step.
template <class R> DEVICE void solve(thread_group<R> *ctx, matrix T, matrix X) {
    if (T.part == UPPER) {
        T = reversed(T);
        X = reversed(X);
    }
    for (int64_t k = 0; k + 1 < T.n_rows; k++) {
        R diagonal = ctx->at(T, k, k), inverse = 1 / diagonal; // which may overflow
        matrix below =
            block_of(X, k + 1, 0, T.n_rows - k - 1, X.part == LOWER ? k + 1 : X.n_columns);
        ctx->each_entry(below, [&](int64_t i, int64_t j) {
            R x = std::isinf(inverse) ? ctx->at(X, k, j) / diagonal : ctx->at(X, k, j) * inverse;
            ctx->at(below, i, j) -= ctx->at(T, k + 1 + i, k) * x;
        });
    }
    ctx->each_entry(X, [&](int64_t i, int64_t j) { ctx->at(X, i, j) /= ctx->at(T, i, i); });
}

// A thread for each row. Every one works out the pivot too, which saves a barrier in each column.
template <class R> DEVICE void factor_columns(thread_group<R> *ctx, matrix A) {
    for (int64_t j = 0; j < A.n_rows; j++) {
        R root = 0;
        for (int64_t i = j + ctx->member; i < A.n_rows; i += ctx->size) {
            root = std::sqrt(ctx->at(A, j, j) - row_times_column<R>(A, j, transposed(A), j, 0, j));
            if (i > j)
                ctx->at(A, i, j) =
                    (ctx->at(A, i, j) - row_times_column<R>(A, i, transposed(A), j, 0, j)) / root;
        }
        ctx->sync();
        if (ctx->member == 0)
            ctx->at(A, j, j) = root;
    }
    ctx->sync();
}

template <class R> DEVICE void factor(thread_group<R> *ctx, matrix A) {
    factor_columns(ctx, A);
    fail_on_bad_root(ctx, A);
}

// kernels/shared/cholesky_backward.h, taking one column at a time as the first half.
template <class R> DEVICE void factor_backward(thread_group<R> *ctx, matrix L, matrix D) {
    for (int64_t n = L.n_rows, j = n - 1; j >= 0; j--) {
        auto undo = [&](int64_t i) {
            ctx->at(D, j, i) = ctx->at(D, i, j) =
                (ctx->at(D, i, j) / 2 - row_times_column<R>(D, i, L, j, j + 1, n)) /
                ctx->at(L, j, j);
        };
        for (int64_t i = j + 1 + ctx->member; i < n; i += ctx->size)
            undo(i);
        ctx->sync();
        if (ctx->member == 0)
            undo(j);
        ctx->sync();
    }
}

#endif
