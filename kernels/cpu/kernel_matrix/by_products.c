/* A squared distance is |a|² + |b|² - 2ab, once both points are moved to a centre among B. That is
 * kept only where it loses at most two bits, which for wide points is nearly everywhere. */
#include "kernels/cpu/kernel_matrix/by_products.h"

#include "kernels/cpu/product/matmul.h"

bool suits_point_products(const scaled_kernel *k, int64_t n_a, int64_t n_b) {
    /* Narrower points would not repay the second pass over the result. */
    return k->function.kind != LAPLACIAN && !k->is_careful &&
           repays_splitting(n_a, n_b, k->function.width / 2);
}

typedef struct {
    const real *points, *centre;
    real *moved, *squares;
    int64_t width;
} centring;

TASK(centre_points, centring) {
    for (int64_t i = begin; i < end; i++) {
        double total = 0;
        for (int64_t from = 0; from < job.width; from += POINT_BLOCK) {
            vec squares = splat(0);
            FOR_LANES (k, n, smaller(job.width - from, POINT_BLOCK)) {
                int64_t at = i * job.width + from + k;
                vec x = load_reals(job.points + at, n) - load_reals(job.centre + from + k, n);
                store_reals(job.moved + at, x, n);
                squares = mul_add(x, x, squares);
            }
            total += sum_lanes(squares)[0];
        }
        job.squares[i] = (real)total;
    }
}

/* A poor centre costs time but no accuracy, so the mean of a sample will do. */
static void find_centre(real *centre, const real *points, int64_t count, int64_t width) {
    enum { N_SAMPLES = 32 };
    FOR_LANES (k, n, width) {
        vec sum = splat(0);
        for (int64_t i = 0; i < N_SAMPLES; i++)
            sum += load_reals(points + count * i / N_SAMPLES * width + k, n);
        store_reals(centre + k, sum / (real)N_SAMPLES, n);
    }
}

lops_status multiply_points(point_products *p, kernel_function k, const real *A, int64_t n_a,
                            const real *B, lops_env *env) {
    if (is_of_distance(k.kind)) {
        int64_t n_points = n_a + p->n_b, grain = rows_per_task(k.width);
        real *centre = env->scratch(env, (n_points + 1) * (k.width + 1), sizeof(real));
        if (!centre)
            return LOPS_ERROR_MEMORY;
        real *squares = centre + k.width, *moved = squares + n_points;
        centring a = {.points = A,
                      .centre = centre,
                      .moved = moved,
                      .squares = squares,
                      .width = k.width},
                 b = {.points = B,
                      .centre = centre,
                      .moved = moved + n_a * k.width,
                      .squares = squares + n_a,
                      .width = k.width};
        find_centre(centre, B, p->n_b, k.width);
        TRY(PARALLEL(env, centre_points, &a, n_a, grain, 0));
        TRY(PARALLEL(env, centre_points, &b, p->n_b, grain, 0));
        A = a.moved;
        B = b.moved;
        p->of_a = a.squares;
        p->of_b = b.squares;
    }
    return multiply_reals(
        (blas_product){
            .A = A, .B = B, .C = p->products, .trans_b = true, .m = n_a, .n = p->n_b, .k = k.width},
        REAL_PARTS, env);
}

bool sums_from_products(real *out, const point_products *p, int64_t row, int64_t left,
                        int64_t count) {
    ivec is_kept = splat_int(-1);
    for (int64_t j = vectors_in(count) * LANES; j < PANEL_WIDTH; j += LANES)
        store_reals(out + j, splat(1), LANES);
    FOR_LANES (j, n, count) {
        vec sum = load_reals(p->products + row * p->n_b + left + j, n);
        ivec is_spare = lane_numbers() >= (lane_int)smaller(n, LANES);
        if (p->of_a) {
            vec both = load_reals(p->of_b + left + j, n) + p->of_a[row];
            sum = mul_add(sum, splat(-2), both);
            is_kept &= is_spare | ((sum > both / 4) & (both >= (real)LEAST_SUM(real)) &
                                   (both <= (real)MOST_SUM(real)));
        }
        store_reals(out + j, pick(is_spare, splat(1), sum), LANES);
    }
    return !lanes_set(~is_kept);
}
