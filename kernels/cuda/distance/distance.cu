// Cosine similarities and Euclidean distances between all rows of A and all rows of B, and their
// gradients. scores.cuh computes the scores.
#include "kernels/cuda/distance/scores.cuh"
#include "kernels/cuda/kernel.cuh"

template <class T, int N, class R>
static lops_status factor_both(lops_env *env, distance_plan<T, N> *p, factors<R> *a,
                               factors<R> *b) {
    *a = factors<R>{.count = p->n_a, .width = p->m.width};
    *b = factors<R>{.count = p->n_b, .width = p->m.width};
    TRY(find_centre(env, p));
    TRY(a->make_room(env));
    TRY(b->make_room(env));
    TRY(make_factors(env, *p, p->A, *a));
    return make_factors(env, *p, p->B, *b);
}

template <class T, int N, class Frame>
static distance_plan<T, N> plan_of(const Frame &frame, int64_t metric) {
    return {.m = {.metric = metric, .width = frame.width, .weights = frame.weights},
            .A = frame.A,
            .B = frame.B,
            .n_a = frame.n_a,
            .n_b = frame.n_b};
}

template <class T, int N, class R = real_of<T>>
static lops_status score_all(lops_env *env, cosine_similarity_frame<T> frame, int64_t metric) {
    distance_plan<T, N> p = plan_of<T, N>(frame, metric);
    TRY(check_weights(env, p.m));
    if (!suits_products(frame.n_a, frame.n_b, frame.width))
        return score_directly(env, p, frame.Y);
    factors<R> a, b;
    R *products = reinterpret_cast<R *>(frame.Y);
    multiplier blas = {.env = env};
    TRY(factor_both(env, &p, &a, &b));
    if (!std::is_same_v<T, R>)
        TRY(allocate(env, &products, frame.n_a * frame.n_b));
    return score_by_product(blas, p, a, b, products, frame.Y);
}

// kernels/cpu/distance/gradients.c explains the backward.

template <class T, class R = real_of<T>> struct pair_side {
    const T *rows;
    T *gradient;
    int64_t step; // between its rows in a matrix of pairs
    factors<R> as_factors;
};

// Adds the pairs that were left out of the product, in double. A lane owns its columns of the sums,
// so no barrier is needed.
template <class T, class R>
DEVICE void add_close_pairs(measure<T> m, const T *dY, const R *shares, pair_side<T> own,
                            pair_side<T> other, int64_t i, double *sums) {
    team t = warp_over(m.width);
    const T *a = own.rows + i * m.width;
    for (int64_t first = 0; first < other.as_factors.count; first += WARP) {
        int64_t pair = i * own.step + (first + t.member) * other.step;
        bool is_close =
            first + t.member < other.as_factors.count && shares[pair] == 0 && R(dY[pair]) != 0;
        for (unsigned left = __ballot_sync(ALL_LANES, is_close); left; left &= left - 1) {
            int64_t j = first + __ffs(left) - 1;
            const T *b = other.rows + j * m.width;
            double plain = m.template sums<1>(t, a, b)[0];
            R root = m.inverse_root(plain, a, b), weight = R(dY[i * own.step + j * other.step]);
            for (int64_t k = t.member; k < m.width && (root != 0 || plain != 0); k += WARP)
                sums[k] -= weight * ((R(a[k]) - R(b[k])) * root * m.root_at(k) * root);
        }
    }
}

// These two return a sum of the gradient, which shows an overflow.

template <class T, class R = real_of<T>>
DEVICE R write_cosine_gradient(measure<T> m, pair_side<T> own, int64_t i, const double *sums) {
    team t = warp_over(m.width);
    const R *unit = own.as_factors.rows + i * (m.width + 1);
    blocked_sum<R> products;
    for (int64_t k = t.member; k < m.width; k += WARP)
        products += R(sums[k]) * unit[k];
    R along = t.sum(products.value()), size = own.as_factors.sizes[i], all = 0;
    for (int64_t k = t.member; k < m.width; k += WARP) {
        R gradient = (R(sums[k]) - along * unit[k]) * (size * m.root_at(k)) * size;
        own.gradient[i * m.width + k] = T(gradient);
        all += gradient;
    }
    return t.sum(all);
}

template <class T, class R>
DEVICE R write_euclidean_gradient(measure<T> m, pair_side<T> own, int64_t i, const double *sums,
                                  R all_shares) {
    team t = warp_over(m.width);
    const R *centred = own.as_factors.rows + i * (m.width + 1);
    R all = 0;
    for (int64_t k = t.member; k < m.width; k += WARP) {
        R gradient = -(R(sums[k]) - all_shares * centred[k]) * m.root_at(k);
        own.gradient[i * m.width + k] = T(gradient);
        all += gradient;
    }
    return t.sum(all);
}

// Whether a cosine's sums, though not 0, may have underflowed halfway through the division.
template <class T, class R> DEVICE bool has_tiny_sums(measure<T> m, const double *sums, R size) {
    team t = warp_over(m.width);
    R sizes = 0, scaled_sizes = 0;
    for (int64_t k = t.member; k < m.width; k += WARP) {
        sizes += std::abs(R(sums[k]));
        scaled_sizes += std::abs(R(sums[k])) * (size * m.root_at(k));
    }
    sizes = t.sum(sizes);
    scaled_sizes = t.sum(scaled_sizes);
    return sizes > 0 && size > 0 && scaled_sizes < LEAST_SUM(R);
}

// A warp takes a row at a time, and has room for one.
template <class T, class R>
static lops_status finish_gradients(lops_env *env, measure<T> m, const T *dY, const R *shares,
                                    const R *products, pair_side<T> own, pair_side<T> other) {
    enum { MOST_WARPS = 8192, MOST_ROOM = 1 << 22 };
    int64_t count = own.as_factors.count,
            n_warps = smaller(count, smaller(MOST_WARPS, MOST_ROOM / (m.width + 1) + 1));
    extended *rooms;
    TRY(allocate(env, &rooms, n_warps * m.width));
    return each_warp(env, n_warps, [=] __device__(int64_t warp) {
        team t = warp_over(m.width);
        double *sums = reinterpret_cast<double *>(rooms + warp * m.width);
        for (int64_t i = warp; i < count; i += n_warps) {
            const R *product = products + i * (m.width + 1);
            for (int64_t k = t.member; k < m.width; k += WARP)
                sums[k] = product[k];
            bool is_in_range;
            if (m.metric == COSINE) {
                is_in_range = std::isfinite(write_cosine_gradient(m, own, i, sums)) &&
                              !has_tiny_sums(m, sums, own.as_factors.sizes[i]);
            } else {
                add_close_pairs(m, dY, shares, own, other, i, sums);
                is_in_range =
                    std::isfinite(write_euclidean_gradient(m, own, i, sums, product[m.width]));
            }
            if (t.redoes(!is_in_range))
                redo_distance_gradient(m.metric, own.gradient + i * m.width, own.rows + i * m.width,
                                       other.rows, other.as_factors.count, dY + i * own.step,
                                       other.step, m.weights, m.width, rooms + warp * m.width);
            __syncwarp();
        }
    });
}

template <class R>
static lops_status weigh_other_side(multiplier &blas, R *sums, matrix shares, factors<R> other) {
    matrix all = row_major(sums, shares.n_rows, other.width + 1, sizeof(R));
    if (other.count == 0 || shares.n_rows == 0)
        return clear(blas.env, sums, all.n_rows * all.n_columns);
    return blas.update(CUDA_TYPE<R>, all, 1, CUDA_TYPE<R>, shares, other.all(), 0);
}

template <class T, int N, class R>
static lops_status find_shares(multiplier &blas, distance_plan<T, N> p, factors<R> a, factors<R> b,
                               const T *dY, R *shares) {
    TRY(suits_products(p.n_a, p.n_b, p.m.width) ? score_by_product(blas, p, a, b, shares, shares)
                                                : score_directly(blas.env, p, shares));
    return each_cell<1>(blas.env, p.n_a, p.n_b, [=] __device__(int64_t i, int64_t j) {
        R distance = shares[i * p.n_b + j], share = R(dY[i * p.n_b + j]) / distance;
        bool is_safe =
            is_trusted(distance * distance, a.sizes[i] + b.sizes[j], R(LEAST_FRACTION)) &&
            is_safe_sum<R>(std::fabs(share));
        shares[i * p.n_b + j] = is_safe ? share : 0;
    });
}

template <class T, int N, class R = real_of<T>>
static lops_status gradients(lops_env *env, cosine_similarity_backward_frame<T> frame,
                             int64_t metric) {
    distance_plan<T, N> p = plan_of<T, N>(frame, metric);
    pair_side<T> sides[] = {{.rows = frame.A, .gradient = frame.dA, .step = frame.n_b},
                            {.rows = frame.B, .gradient = frame.dB, .step = 1}};
    multiplier blas = {.env = env};
    R *shares, *sums;
    TRY(check_weights(env, p.m));
    TRY(factor_both(env, &p, &sides[0].as_factors, &sides[1].as_factors));
    TRY(metric == COSINE ? as_reals(env, frame.dY, frame.n_a * frame.n_b, &shares)
                         : allocate(env, &shares, frame.n_a * frame.n_b));
    if (metric == EUCLIDEAN)
        TRY(find_shares(blas, p, sides[0].as_factors, sides[1].as_factors, frame.dY, shares));
    TRY(allocate(env, &sums, larger(frame.n_a, frame.n_b) * (frame.width + 1)));
    for (int side = 0; side < 2; side++) {
        matrix pairs = transposed_if(side == 1, row_major(shares, frame.n_a, frame.n_b, sizeof(R)));
        TRY(weigh_other_side(blas, sums, pairs, sides[!side].as_factors));
        TRY(finish_gradients(env, p.m, frame.dY, shares, sums, sides[side], sides[!side]));
    }
    return LOPS_OK;
}

KERNEL(cosine_similarity, frame.width) {
    return score_all<T, N>(env, frame, COSINE);
}

KERNEL(cosine_similarity_backward, frame.width) {
    return gradients<T, N>(env, frame, COSINE);
}

KERNEL(euclidean_distance, frame.width) {
    return score_all<T, N>(env, frame, EUCLIDEAN);
}

KERNEL(euclidean_distance_backward, frame.width) {
    return gradients<T, N>(env, frame, EUCLIDEAN);
}
