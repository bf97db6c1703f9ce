// A kernel function between all rows of A and all rows of B, and its gradients.
// kernels/shared/kernel_function.h says what a slope is made of.
#include "kernels/cuda/kernel_matrix/tiles.cuh"
#include "kernels/cuda/reduce/segments.cuh"

// write(pair, value) for every pair, a tile to a block.
template <class T, class Write, class R = real_of<T>>
static lops_status each_value(lops_env *env, kernel_function k, const T *A, int64_t n_a, const T *B,
                              int64_t n_b, Write write) {
    TRY(check_kernel_options(k.gamma, k.coef0, env));
    bool is_careful = !has_plain_gamma(k, sizeof(R) == sizeof(double));
    double least = least_plain_sum(k, sizeof(R));
    int64_t across = divide_up(n_b, TILE_COLUMNS);
    return each_block(env, divide_up(n_a, TILE_ROWS) * across, [=] __device__(int64_t block) {
        __shared__ tile_room<R> room;
        int64_t top = quotient(block, across), left = (block - top * across) * TILE_COLUMNS;
        top *= TILE_ROWS;
        auto sums = sums_along(
            room, n_a - top, [&](int64_t i) { return A + (top + i) * k.width; }, n_b - left,
            [&](int64_t j) { return B + (left + j) * k.width; }, k.width,
            [&](R x, R y) { return term_of(k.kind, x, y); });
        int64_t first = top + threadIdx.x / WARP * ROWS_PER_WARP, j = left + threadIdx.x % WARP;
        for (int i = 0; i < ROWS_PER_WARP && first + i < n_a && j < n_b; i++) {
            bool is_plain = !is_careful && std::isfinite(sums[i]) && std::fabs(sums[i]) >= least;
            write((first + i) * n_b + j,
                  is_plain ? value_of_sum(k, sums[i])
                           : R(double(kernel_at_any_scale(k, A + (first + i) * k.width, 1,
                                                          B + j * k.width, 1))));
        }
    });
}

FLAT_KERNEL(kernel_matrix) {
    return each_value(env, KERNEL_FUNCTION(f), f.A, f.n_a, f.B, f.n_b,
                      [=] __device__(int64_t pair, R value) { f.Y[pair] = T(value); });
}

template <class T> struct point_set {
    const T *rows;
    int64_t count, step; // between its points in a matrix of pairs
};

template <class T, class R>
static lops_status sum_slopes(lops_env *env, kernel_function k, const R *shares, point_set<T> own,
                              point_set<T> other, T *gradient) {
    if (other.count == 0)
        return clear(env, gradient, own.count * k.width);
    double gain = direction_gain(k, sizeof(R) == sizeof(double));
    return reduce_segments<double, 1>(
        env, equal_segments{own.count, own.count * other.count, other.count}, k.width,
        [=] __device__(int64_t pair, int64_t column) {
            int64_t i = quotient(pair, other.count), j = pair - i * other.count;
            R y = R(other.rows[j * k.width + column]), gap = R(own.rows[i * k.width + column]) - y;
            R direction = !is_of_distance(k.kind) ? y * R(gain)
                          : k.kind != LAPLACIAN   ? gap
                          : gap > 0               ? 1
                          : gap < 0               ? -1
                                                  : gap;
            return double(shares[i * own.step + j * other.step] * direction);
        },
        [=] __device__(span s, int64_t column, double sum) {
            gradient[s.sequence * k.width + column] =
                T(R(double(slope_constant(k) * (1 / gain) * sum)));
        });
}

FLAT_KERNEL(kernel_matrix_backward) {
    kernel_function k = KERNEL_FUNCTION(f);
    R *shares;
    TRY(allocate(env, &shares, f.n_a * f.n_b));
    TRY(each_value(
        env, slope_kernel(k), f.A, f.n_a, f.B, f.n_b,
        [=] __device__(int64_t pair, R value) { shares[pair] = value * R(f.dY[pair]); }));
    point_set<T> a = {f.A, f.n_a, f.n_b}, b = {f.B, f.n_b, 1};
    TRY(sum_slopes(env, k, shares, a, b, f.dA));
    return sum_slopes(env, k, shares, b, a, f.dB);
}
