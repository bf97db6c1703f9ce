// Layer normalization of a team's row, forward and backward, for layer_norm and encoder_block.
// The row is read several times; all but the first come from cache.
#ifndef CUDA_LAYER_NORM_NORMALIZE_CUH
#define CUDA_LAYER_NORM_NORMALIZE_CUH

#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/reduce/segments.cuh"
#include "kernels/shared/layer_norm.h"

// The mean is taken about the first element, so that a large offset does not cancel.
template <class R> struct moments {
    R origin, mean, inverse_std;

    template <int N> __device__ pack<R, N> standardize(pack<R, N> x) const {
        FOR_PACK (k)
            x[k] = (x[k] - origin - mean) * inverse_std;
        return x;
    }
};

// The mean over the row of term(column), a pack.
template <class R, int N, class Term> DEVICE R mean_along(team t, Term term) {
    blocked_sum<R> sum;
    FOR_COLUMNS (column, t) {
        pack<R, N> terms = term(column);
        FOR_PACK (k)
            sum += terms[k];
    }
    return t.sum(sum.value()) / t.width;
}

template <class R, int N> DEVICE pack<R, N> times(pack<R, N> a, const pack<R, N> &b) {
    FOR_PACK (k)
        a[k] *= b[k];
    return a;
}

template <class R, int N, class Read> DEVICE moments<R> moments_of(team t, R eps, Read read_x) {
    moments<R> m = {.origin = t.width ? read_x(0)[0] : 0, .mean = 0, .inverse_std = 1};
    m.mean = mean_along<R, N>(t, [&](int64_t column) { return m.standardize(read_x(column)); });
    R variance = mean_along<R, N>(t, [&](int64_t column) {
        pack<R, N> centred = m.standardize(read_x(column));
        return times(centred, centred);
    });
    return {.origin = m.origin, .mean = m.mean, .inverse_std = 1 / std::sqrt(variance + eps)};
}

template <int N, class T>
DEVICE reals<T, N> scale_and_shift(const reals<T, N> &standard, const T *gain, const T *shift) {
    return times(standard, load<N>(gain)) += load<N>(shift);
}

// put(column, the gradient of the row before standardizing). Returns whether that stayed in range.
template <int N, class T, class ReadGradient, class ReadStandard, class Put>
DEVICE bool standardize_backward(team t, const T *gain, real_of<T> inverse_std,
                                 ReadGradient read_dy, ReadStandard read_standard, Put put) {
    using R = real_of<T>;
    blocked_sum<R> sum, weighted;
    pack<R, 4> sizes = {}; // with the gain, and without; then the two sums
    FOR_COLUMNS (column, t) {
        reals<T, N> dy = read_dy(column), d = times(dy, load<N>(gain + column)),
                    standard = read_standard(column);
        FOR_PACK (k) {
            sum += d[k];
            weighted += d[k] * standard[k];
            sizes += {{std::abs(d[k]), std::abs(dy[k])}};
        }
    }
    sizes[2] = sum.value();
    sizes[3] = weighted.value();
    sizes = t.merged(sizes, [](pack<R, 4> a, pack<R, 4> b) { return a += b; });
    R mean = sizes[2] / t.width, slope = sizes[3] / t.width;
    bool is_out_of_range = sizes[0] > MOST_GRADIENT(R) || (sizes[0] < LEAST_SUM(R) && sizes[1] > 0);
    FOR_COLUMNS (column, t) {
        reals<T, N> d = times(read_dy(column), load<N>(gain + column)),
                    standard = read_standard(column);
        FOR_PACK (k)
            d[k] = (d[k] - mean - standard[k] * slope) * inverse_std;
        put(column, d);
    }
    return !is_out_of_range;
}

// The sums down the columns that give dgain and dshift, in one reading of dY.
template <class T, int N> struct norm_sums {
    reals<T, N> of_gain, of_shift;

    __device__ norm_sums &operator+=(const norm_sums &more) {
        of_gain += more.of_gain;
        of_shift += more.of_shift;
        return *this;
    }
};

// The readers take a row and a column.
template <class T, int N, class ReadGradient, class ReadStandard> struct norm_terms {
    ReadGradient read_dy;
    ReadStandard read_standard;
    T *dgain, *dshift;

    __device__ norm_sums<T, N> operator()(int64_t row, int64_t column) const {
        reals<T, N> dy = read_dy(row, column);
        return {.of_gain = times(dy, read_standard(row, column)), .of_shift = dy};
    }
    __device__ void operator()(span, int64_t column, const norm_sums<T, N> &sums) const {
        store(dgain + column, sums.of_gain);
        store(dshift + column, sums.of_shift);
    }
};

template <int N, class T, class ReadGradient, class ReadStandard>
static auto norm_gradients(T *dgain, T *dshift, int64_t n_rows, int64_t width, ReadGradient read_dy,
                           ReadStandard read_standard) {
    norm_terms<T, N, ReadGradient, ReadStandard> terms = {
        .read_dy = read_dy, .read_standard = read_standard, .dgain = dgain, .dshift = dshift};
    return reduction_of<norm_sums<T, N>, N>(
        equal_segments{.count = 1, .n_rows = n_rows, .longest = n_rows}, width, terms, terms);
}

#endif
