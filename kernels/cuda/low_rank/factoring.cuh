// A batch of matrices on their way through pivoted Cholesky, and their entries.
#ifndef CUDA_LOW_RANK_FACTORING_CUH
#define CUDA_LOW_RANK_FACTORING_CUH

#include "kernels/cuda/kernel_matrix/tiles.cuh"
#include "kernels/shared/low_rank.h"

// What the diagonal of a product's kernel says of its range. Both start as all ones.
struct diagonal_range {
    static constexpr int64_t TOP = INT32_MAX;
    unsigned long long below_top; // TOP less the largest binade
    unsigned long long has_finite_squares;

    __device__ int64_t binade() const {
        return ~below_top ? TOP - int64_t(below_top) : 0;
    }
};

template <class T> struct factoring {
    static constexpr bool IS_DOUBLE = sizeof(T) == sizeof(double);
    int64_t batch;
    const T *Q;
    incomplete_cholesky_frame<T> frame;
    kernel_function kernel;
    bool has_odd_gamma;
    diagonal_range *range; // only for the kernels of a product
    T *residuals, *scales; // of each row
    T *largest_diagonals;  // of each matrix

    // Then the entries are computed in extended range, and divided by 4^shift.
    __device__ bool is_careful() const {
        return has_odd_gamma || (range && !(range->has_finite_squares &&
                                            is_plain_binade(range->binade(), IS_DOUBLE)));
    }
    __device__ int shift() const {
        return range && is_careful() ? shift_for_binade(range->binade(), IS_DOUBLE) : 0;
    }

    __device__ T compare(team t, int64_t i, int64_t j) const {
        blocked_sum<T> sum;
        for (int64_t k = t.member; t.width && k < frame.width; k += t.size)
            sum +=
                term_of(frame.kernel, frame.X[i * frame.width + k], frame.X[j * frame.width + k]);
        return t.sum(sum.value());
    }

    // Of the matrix `index`, given the sum of the two points' terms.
    __device__ T entry(int64_t index, int64_t i, int64_t j, T sum) const {
        if (frame.kernel == GIVEN)
            return Q[index * frame.n * frame.n + lower_place(i, j, frame.n)];
        T value = value_of_sum(kernel, sum);
        if (is_careful())
            value = T(double(shifted(kernel_at_any_scale(kernel, frame.X + i * frame.width, 1,
                                                         frame.X + j * frame.width, 1),
                                     -2 * shift())));
        return frame.labels && frame.labels[i] != frame.labels[j] ? -value : value;
    }

    // What is left of a row's residual once it has that many columns.
    __device__ T unless_noise(T rest, int64_t index, int64_t row, int64_t n_columns) const {
        return rest > T(rounding_level(n_columns, IS_DOUBLE)) * scales[index * frame.n + row] ? rest
                                                                                              : 0;
    }

    __device__ T *row_of_H(int64_t index, int64_t row) const {
        return frame.H + (index * frame.n + row) * frame.max_rank;
    }
};

// pivoting.cu: fills in H, the pivots, the ranks and the largest diagonals, from the diagonal in
// `residuals`.
template <class T> lops_status factor_in_blocks(lops_env *env, factoring<T> job);

#endif
