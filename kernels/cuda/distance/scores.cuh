// The scores of pairs of rows. They come from a product of centred rows on cuBLAS, and the pairs
// whose result may have cancelled are computed again directly. kernels/cpu/distance/tiled.c
// explains the method.
#ifndef CUDA_DISTANCE_SCORES_CUH
#define CUDA_DISTANCE_SCORES_CUH

#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/product/blas.cuh"
#include "kernels/shared/distance_range.h"

template <class R> DEVICE bool is_safe_sum(double squares) {
    return IS_SAFE_SUM(R, squares);
}

template <class R> DEVICE bool is_trusted(R squares, R both, R fraction) {
    return squares > both * fraction && is_safe_sum<R>(squares) && is_safe_sum<R>(both);
}

template <class T> struct measure {
    using R = real_of<T>;
    int64_t metric, width;
    const T *weights;

    __device__ R root_at(int64_t k) const {
        return weights ? std::sqrt(R(weights[k])) : R(1);
    }

    // One thread's work.
    __device__ pair_sums careful_sums(const T *a, const T *b) const {
        return sums_at_any_scale(metric, a, b, weights, width);
    }

    // Σw(a - b)² or Σwab, given a plain value that is not safe.
    __device__ extended careful_sum(double plain, const T *a, const T *b) const {
        bool is_exact = plain == 0;
        for (int64_t k = 0; is_exact && k < width; k++)
            is_exact = R(a[k]) == (metric == EUCLIDEAN ? R(b[k]) : 0);
        return is_exact ? extended(plain) : careful_sums(a, b).ab;
    }

    // Sparse rows often give a true 0, which must not cost the slow path.
    __device__ bool is_sure_dot(double plain, const T *a, const T *b) const {
        for (int64_t k = 0; std::fabs(plain) < LEAST_SUM(R) && k < width; k++)
            if (R x = R(a[k]), y = R(b[k]);
                x != 0 && y != 0 && std::fabs(x * y) < LEAST_NORMAL_OF(R))
                return false;
        return std::isfinite(plain);
    }

    // 1/√length from the plain value of the length's square, or 0 for 0. It is always in range.
    __device__ R inverse_root(double plain, const T *a, const T *b) const {
        if (is_safe_sum<R>(plain))
            return R(1 / std::sqrt(std::sqrt(plain)));
        extended squares = careful_sum(plain, a, b);
        return squares == 0 ? 0 : R(double(1 / root_of(root_of(squares))));
    }

    // Σwab, Σwa² and Σwb², or Σw(a - b)² thrice. Every member gets them.
    template <int N> __device__ pack<double, 4> sums(team t, const T *a, const T *b) const {
        pack<double, 4> totals = {};
        pack<R, 4> parts = {};
        int n_terms = 0;
        FOR_COLUMNS (column, t) {
            reals<T, N> x = load<N>(a + column), y = load<N>(b + column),
                        w = weights ? load<N>(weights + column) : x;
            FOR_PACK (k) {
                R p = metric == EUCLIDEAN ? x[k] - y[k] : x[k], q = metric == EUCLIDEAN ? p : y[k],
                  weight = weights ? w[k] : 1;
                parts += {{weight * p * q, weight * p * p, weight * q * q}};
            }
            if ((n_terms += N) % 64 == 0) {
                totals += convert<double>(parts);
                parts = {};
            }
        }
        totals += convert<double>(parts);
        for (int i = 0; i < (metric == COSINE ? 3 : 1); i++)
            totals[i] = t.sum(totals[i]);
        return totals;
    }

    template <int N> __device__ double score(team t, const T *a, const T *b) const {
        pack<double, 4> s = sums<N>(t, a, b);
        if (t.width == 0)
            return 0;
        if (metric == EUCLIDEAN)
            return is_safe_sum<R>(s[0]) ? std::sqrt(s[0])
                                        : double(root_of(careful_sum(s[0], a, b)));
        if (metric == DOT)
            return is_sure_dot(s[0], a, b) ? s[0] : dot_at_any_scale(a, b, width);
        double cosine = is_safe_sum<R>(s[1]) && is_safe_sum<R>(s[2])
                            ? s[0] / (std::sqrt(s[1]) * std::sqrt(s[2]))
                            : cosine_from(careful_sums(a, b));
        return cosine > 1 ? 1 : cosine < -1 ? -1 : cosine;
    }
};

// Rows as a product takes them, each followed by a 1: of unit length, or less the centre.
template <class R> struct factors {
    R *rows;
    R *sizes; // cosines: 1/√|x|, which is always in range; otherwise |factor|²
    int64_t count, width;

    matrix all() const {
        return row_major(rows, count, width + 1, sizeof(R));
    }
    lops_status make_room(lops_env *env) {
        TRY(allocate(env, &rows, count * (width + 1)));
        return allocate(env, &sizes, count);
    }
};

template <class T, int N> struct distance_plan {
    measure<T> m;
    const T *A, *B;
    int64_t n_a, n_b;
    real_of<T> *centre;
};

template <class T> static lops_status check_weights(lops_env *env, measure<T> m) {
    if (!m.weights)
        return LOPS_OK;
    return refuse_first(env, m.width, LOPS_ERROR_VALUE, NEGATIVE_WEIGHT,
                        [=] __device__(int64_t k) { return !(real_of<T>(m.weights[k]) >= 0); });
}

template <class T, int N, class R = real_of<T>>
static lops_status find_centre(lops_env *env, distance_plan<T, N> *pairs) {
    TRY(allocate(env, &pairs->centre, pairs->m.width));
    distance_plan<T, N> p = *pairs;
    return each(env, p.m.metric == EUCLIDEAN ? p.m.width : 0, [=] __device__(int64_t k) {
        R sample[CENTRE_ROWS];
        for (int i = 0; i < CENTRE_ROWS; i++) {
            R x = p.n_b ? R(p.B[sampled_row(i, p.n_b) * p.m.width + k]) : 0;
            sample[i] = std::isfinite(x) ? x : 0;
        }
        for (int count = CENTRE_ROWS / 3; count > 0; count /= 3)
            for (int i = 0; i < count; i++) {
                R a = sample[i], b = sample[i + count], c = sample[i + 2 * count];
                sample[i] = std::fmax(std::fmin(a, b), std::fmin(std::fmax(a, b), c));
            }
        p.centre[k] = sample[0];
    });
}

template <class T, int N, class R>
static lops_status make_factors(lops_env *env, distance_plan<T, N> p, const T *rows,
                                factors<R> to) {
    measure<T> m = p.m;
    return each_row<1>(env, to.count, m.width, [=] __device__(team t) {
        const T *row = rows + t.row * m.width;
        R *factor = to.rows + t.row * (m.width + 1), size = 0, squares = 0;
        if (m.metric == COSINE) {
            double sum = m.template sums<1>(t, row, row)[0];
            size = t.width ? m.inverse_root(sum, row, row) : 0;
        }
        for (int64_t k = t.member; k < t.width; k += t.size) {
            R x = m.metric == COSINE ? R(row[k]) * size * m.root_at(k) * size
                  : m.metric == DOT  ? R(row[k])
                                     : (R(row[k]) - p.centre[k]) * m.root_at(k);
            squares += x * x;
            factor[k] = m.metric == COSINE || std::isfinite(x) ? x : 0;
        }
        squares = t.sum(squares);
        if (t.member == 0 && t.row < to.count) {
            factor[m.width] = 1;
            to.sizes[t.row] = m.metric == COSINE ? size : squares;
        }
    });
}

// Each pair by a team of its own, reading the larger side once.
template <class T, int N, class Out>
static lops_status score_directly(lops_env *env, distance_plan<T, N> p, Out *scores) {
    return each_row<N>(env, p.n_a * p.n_b, p.m.width, [=] __device__(team t) {
        int64_t few = smaller(p.n_a, p.n_b), of_many = quotient(t.row, few),
                of_few = t.row - of_many * few;
        int64_t i = p.n_a > p.n_b ? of_many : of_few, j = p.n_a > p.n_b ? of_few : of_many;
        double score = p.m.template score<N>(t, p.A + i * p.m.width, p.B + j * p.m.width);
        if (t.member == 0 && t.row < p.n_a * p.n_b)
            scores[i * p.n_b + j] = Out(real_of<T>(score));
    });
}

// `products` may be `scores`. A warp takes 32 pairs, and together redoes each that it needs_direct.
template <class T, int N, class R, class Out>
static lops_status score_by_product(multiplier &blas, distance_plan<T, N> p, factors<R> a,
                                    factors<R> b, R *products, Out *scores) {
    int64_t width = p.m.width, depth = even_part(width, MOST_DEPTH, 1), count = p.n_a * p.n_b;
    for (int64_t from = 0; from < width; from += depth) {
        int64_t to = smaller(from + depth, width);
        TRY(blas.update(CUDA_TYPE<R>, row_major(products, p.n_a, p.n_b, sizeof(R)), 1, CUDA_TYPE<R>,
                        columns_in(a.all(), from, to), transposed(columns_in(b.all(), from, to)),
                        from > 0));
    }
    R fraction = R(least_trusted_fraction(width, sizeof(R) == sizeof(double)));
    return each_warp(blas.env, divide_up(count, WARP), [=] __device__(int64_t group) {
        team t = warp_over(width);
        int64_t pair = smaller(group * WARP + t.member, count - 1), i = quotient(pair, p.n_b);
        bool is_real = group * WARP + t.member < count, needs_direct = false;
        R score = is_real ? products[pair] : 0;
        if (p.m.metric == COSINE) {
            score = score > 1 ? 1 : score < -1 ? -1 : score;
        } else if (p.m.metric == DOT) {
            R of_a = a.sizes[i], of_b = b.sizes[pair - i * p.n_b];
            needs_direct = is_real && !(is_safe_sum<R>(of_a) && is_safe_sum<R>(of_b));
            score += R(DOT_SLACK) * std::sqrt(of_a) * std::sqrt(of_b);
        } else {
            R both = a.sizes[i] + b.sizes[pair - i * p.n_b], squares = both - 2 * score;
            needs_direct = is_real && !is_trusted(squares, both, fraction);
            score = std::sqrt(squares);
        }
        for (unsigned left = __ballot_sync(ALL_LANES, needs_direct); left; left &= left - 1) {
            int64_t redone = group * WARP + __ffs(left) - 1;
            R direct = R(p.m.template score<N>(t, p.A + redone / p.n_b * width,
                                               p.B + redone % p.n_b * width));
            score = redone == pair ? direct : score;
        }
        if (is_real)
            scores[pair] = Out(score);
    });
}

#endif
