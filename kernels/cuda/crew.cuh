// The steps of kernels/cholesky.h, for the threads that share one matrix: a warp or a block, which
// can follow a whole recipe in one launch, or a grid, for one step that needs no barrier.
#ifndef CUDA_CREW_CUH
#define CUDA_CREW_CUH

#include "kernels/cuda/launch.cuh"
#include "kernels/recipe.h"

template <class R> struct crew {
    int64_t size, member;
    int64_t index; // of the matrix in its batch
    int32_t *failure;
    char *room;

    __device__ void meet() const {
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
        meet();
    }
};

// Rows are an odd number of entries apart, so that a column is in different banks.
ON_ANY_DEVICE int64_t crew_room_bytes(int64_t n_rows, int64_t n_columns, int64_t item_bytes) {
    return n_rows * (n_columns | 1) * item_bytes;
}

template <class R, class T>
DEVICE matrix room_for(crew<R> *w, const T *, int64_t n_rows, int64_t n_columns, matrix_part part) {
    matrix m =
        only(part, columns_in(row_major(w->room, n_rows, n_columns | 1, sizeof(R)), 0, n_columns));
    w->room += crew_room_bytes(n_rows, n_columns, sizeof(R));
    return m;
}

template <class R, class T> DEVICE void read_in(crew<R> *w, matrix m, const T *tensor) {
    w->each_entry(m, [&](int64_t i, int64_t j) {
        w->at(m, i, j) = R(tensor[(w->index * m.n_rows + i) * m.n_columns + j]);
    });
}

template <class R, class T> DEVICE void write_out(crew<R> *w, T *result, matrix m) {
    w->each_entry(only(WHOLE, m), [&](int64_t i, int64_t j) {
        result[(w->index * m.n_rows + i) * m.n_columns + j] =
            T(j >= first_column(m, i) && j < column_limit(m, i) ? w->at(m, i, j) : R(0));
    });
}

template <class R, class T>
DEVICE matrix borrow(crew<R> *w, const T *tensor, int64_t n_rows, int64_t n_columns,
                     matrix_part part) {
    matrix m = room_for(w, tensor, n_rows, n_columns, part);
    read_in(w, m, tensor);
    return m;
}

template <class R> DEVICE void fill(crew<R> *w, matrix m, double value) {
    w->each_entry(m, [&](int64_t i, int64_t j) { w->at(m, i, j) = R(value); });
}

template <class R> DEVICE bool has_failed(crew<R> *w) {
    return *w->failure;
}

template <class R> DEVICE void fill_if_failed(crew<R> *w, matrix m, double value) {
    if (has_failed(w))
        fill(w, m, value);
}

template <class R> DEVICE void assign(crew<R> *w, matrix to, double factor, matrix from) {
    w->each_entry(to,
                  [&](int64_t i, int64_t j) { w->at(to, i, j) = R(factor) * w->at(from, i, j); });
}

// Looks above the row that has already failed, if any has.
template <class R, class IsBad> DEVICE void fail_on_first(crew<R> *w, matrix T, IsBad is_bad) {
    if (w->member == 0) {
        int32_t failure = *w->failure;
        for (int64_t i = (failure ? failure : T.n_rows) - 1; i >= 0; i--)
            failure = is_bad(w->at(T, i, i)) ? int32_t(i + 1) : failure;
        *w->failure = failure;
    }
    w->meet();
}

template <class R> DEVICE void fail_on_diagonal(crew<R> *w, matrix T, double value) {
    fail_on_first(
        w, T, [&](R entry) { return std::isnan(value) ? std::isnan(entry) : entry == R(value); });
}

template <class R> DEVICE void fail_on_bad_root(crew<R> *w, matrix L) {
    fail_on_first(w, L, [](R root) { return !(root > 0 && std::isfinite(root)); });
}

template <class R> DEVICE void add_jitter(crew<R> *w, matrix A, matrix added, double factor) {
    if (w->member == 0) {
        double sum = 0;
        for (int64_t i = 0; i < A.n_rows; i++)
            sum += w->at(A, i, i);
        R amount = w->at(added, 0, 0) = R(factor * (sum / double(A.n_rows)));
        for (int64_t i = 0; i < A.n_rows; i++)
            w->at(A, i, i) += amount;
        *w->failure = 0;
    }
    w->meet();
}

template <class R>
DEVICE R row_times_column(matrix A, int64_t i, matrix B, int64_t j, int64_t from, int64_t to) {
    R sum = 0;
    for (int64_t k = from; k < to; k++)
        sum += crew<R>::at(A, i, k) * crew<R>::at(B, k, j);
    return sum;
}

template <class R>
DEVICE void add_product(crew<R> *w, matrix C, double alpha, matrix A, matrix B, double beta) {
    w->each_entry(C, [&](int64_t i, int64_t j) {
        w->at(C, i, j) = R(alpha) * row_times_column<R>(A, i, B, j, 0, A.n_columns) +
                         (beta != 0 ? w->at(C, i, j) : 0);
    });
}

// Each row is taken from all those below it at once. Rows are divided by the diagonal only at the
// end, which saves a barrier in each step.
template <class R> DEVICE void solve(crew<R> *w, matrix T, matrix X) {
    if (T.part == UPPER) {
        T = reversed(T);
        X = reversed(X);
    }
    for (int64_t k = 0; k + 1 < T.n_rows; k++) {
        R inverse = 1 / w->at(T, k, k);
        matrix below =
            block_of(X, k + 1, 0, T.n_rows - k - 1, X.part == LOWER ? k + 1 : X.n_columns);
        w->each_entry(below, [&](int64_t i, int64_t j) {
            w->at(below, i, j) -= w->at(T, k + 1 + i, k) * (w->at(X, k, j) * inverse);
        });
    }
    w->each_entry(X, [&](int64_t i, int64_t j) { w->at(X, i, j) /= w->at(T, i, i); });
}

// A thread for each row. Every one works out the pivot too, which saves a barrier in each column.
template <class R> DEVICE void factor(crew<R> *w, matrix A) {
    for (int64_t j = 0; j < A.n_rows; j++) {
        R root = 0;
        for (int64_t i = j + w->member; i < A.n_rows; i += w->size) {
            root = std::sqrt(w->at(A, j, j) - row_times_column<R>(A, j, transposed(A), j, 0, j));
            if (i > j)
                w->at(A, i, j) =
                    (w->at(A, i, j) - row_times_column<R>(A, i, transposed(A), j, 0, j)) / root;
        }
        w->meet();
        if (w->member == 0)
            w->at(A, j, j) = root;
    }
    fail_on_bad_root(w, A);
}

// kernels/unfactor.h, with one column for the first half.
template <class R> DEVICE void unfactor(crew<R> *w, matrix L, matrix D) {
    for (int64_t n = L.n_rows, j = n - 1; j >= 0; j--) {
        auto undo = [&](int64_t i) {
            w->at(D, j, i) = w->at(D, i, j) =
                (w->at(D, i, j) / 2 - row_times_column<R>(D, i, L, j, j + 1, n)) / w->at(L, j, j);
        };
        for (int64_t i = j + 1 + w->member; i < n; i += w->size)
            undo(i);
        w->meet();
        if (w->member == 0)
            undo(j);
        w->meet();
    }
}

#endif
