// A kernel function between all rows of A and all rows of B, and its gradients.
// kernels/shared/kernel_function.h says what a slope is made of.
#include "kernels/cuda/kernel_matrix/tiles.cuh"
#include "kernels/cuda/reduce/segments.cuh"

// write(pair, value / 4^shift) for every pair, a tile to a block.
template <class T, class Write, class R = real_of<T>>
static lops_status each_value(lops_env *env, kernel_function k, int shift, const T *A, int64_t n_a,
                              const T *B, int64_t n_b, Write write) {
    TRY(check_kernel_options(k.gamma, k.coef0, env));
    bool is_careful = !has_plain_gamma(k, sizeof(R) == sizeof(double));
    double least = least_plain_sum(k, sizeof(R));
    R lift = R(std::ldexp(1.0, -2 * shift));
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
                  is_plain ? value_of_sum(k, sums[i], lift)
                           : R(double(lift * kernel_at_any_scale(k, A + (first + i) * k.width, 1,
                                                                 B + j * k.width, 1))));
        }
    });
}

FLAT_KERNEL(kernel_matrix) {
    return each_value(env, KERNEL_FUNCTION(frame), 0, frame.A, frame.n_a, frame.B, frame.n_b,
                      [=] __device__(int64_t pair, R value) { frame.Y[pair] = T(value); });
}

template <class T> struct point_set {
    const T *rows;
    int64_t count, step; // between its points in a matrix of pairs
};

template <class R> DEVICE extended constant_for(kernel_function k) {
    return shifted(slope_constant(k), 2 * slope_shift(k, sizeof(R)));
}

template <class T, class R>
static lops_status sum_slopes(lops_env *env, kernel_function k, const R *shares, point_set<T> own,
                              point_set<T> other, T *gradient) {
    if (other.count == 0)
        return clear(env, gradient, own.count * k.width);
    return reduce_segments<double, 1>(
        env,
        equal_segments{
            .count = own.count, .n_rows = own.count * other.count, .longest = other.count},
        k.width,
        [=] __device__(int64_t pair, int64_t column) {
            int64_t i = quotient(pair, other.count), j = pair - i * other.count;
            R y = R(other.rows[j * k.width + column]), gap = R(own.rows[i * k.width + column]) - y;
            R direction = !is_of_distance(k.kind) ? y
                          : k.kind != LAPLACIAN   ? gap
                          : gap > 0               ? 1
                          : gap < 0               ? -1
                                                  : gap;
            return double(shares[i * own.step + j * other.step] * direction);
        },
        [=] __device__(span s, int64_t column, double sum) {
            gradient[s.sequence * k.width + column] = T(R(double(constant_for<R>(k) * sum)));
        });
}

// Of the team's values, which are `step` apart. A NaN counts as infinite.
template <class T>
DEVICE double largest_size(team t, const T *values, int64_t count, int64_t step) {
    double largest = 0;
    for (int64_t i = t.member; t.width && i < count; i += t.size) {
        double x = real_of<T>(values[i * step]);
        largest = std::isnan(x) ? INFINITY : std::fmax(largest, std::fabs(x));
    }
    return t.merged(largest, [](double a, double b) { return std::fmax(a, b); });
}

// Sizes are in the order of their bits, so the least complement of those is the largest size's.
template <class T>
static lops_status note_largest(lops_env *env, point_set<T> points, int64_t width,
                                unsigned long long *complement) {
    return each_row<1>(env, points.count, width, [=] __device__(team t) {
        double largest = largest_size(t, points.rows + t.row * width, width, 1);
        unsigned long long bits;
        memcpy(&bits, &largest, sizeof bits);
        if (t.member == 0)
            atomicMin(complement, ~bits);
    });
}

template <class T, class R = real_of<T>>
static lops_status redo_doubtful(lops_env *env, kernel_function k, const T *dY, point_set<T> own,
                                 point_set<T> other, const unsigned long long *complement,
                                 T *gradients) {
    extended *totals;
    TRY(allocate(env, &totals, own.count * k.width));
    return each_row<1>(env, own.count, larger(other.count, k.width), [=] __device__(team t) {
        T *gradient = gradients + t.row * k.width;
        plain_gradient plain = {
            .constant = constant_for<R>(k),
            .largest = largest_size(t, gradient, k.width, 1),
            .largest_dY = largest_size(t, dY + t.row * own.step, other.count, other.step)};
        unsigned long long bits = ~*complement;
        memcpy(&plain.largest_coordinate, &bits, sizeof bits);
        if (t.width && t.member == 0 && is_in_doubt(&plain, other.count, sizeof(R)))
            redo_point_gradient(k, gradient, own.rows + t.row * k.width, other.rows, other.count,
                                dY + t.row * own.step, other.step, totals + t.row * k.width);
    });
}

FLAT_KERNEL(kernel_matrix_backward) {
    kernel_function k = KERNEL_FUNCTION(frame);
    R *shares;
    unsigned long long *largest;
    TRY(allocate(env, &shares, frame.n_a * frame.n_b));
    TRY(allocate(env, &largest, 1));
    TRY(each_value(
        env, slope_kernel(k), slope_shift(k, sizeof(R)), frame.A, frame.n_a, frame.B, frame.n_b,
        [=] __device__(int64_t pair, R value) { shares[pair] = value * R(frame.dY[pair]); }));
    point_set<T> a = {.rows = frame.A, .count = frame.n_a, .step = frame.n_b},
                 b = {.rows = frame.B, .count = frame.n_b, .step = 1};
    TRY(sum_slopes(env, k, shares, a, b, frame.dA));
    TRY(sum_slopes(env, k, shares, b, a, frame.dB));

    TRY_CUDA(cudaMemsetAsync(largest, 0xFF, sizeof *largest, stream_of(env)));
    TRY(note_largest(env, a, frame.width, largest));
    TRY(note_largest(env, b, frame.width, largest));
    TRY(redo_doubtful(env, k, frame.dY, a, b, largest, frame.dA));
    return redo_doubtful(env, k, frame.dY, b, a, largest, frame.dB);
}
