// cholesky_update, by the rotations of kernels/shared/cholesky_update.h. A block takes a matrix.
// For each column, one thread finds the rotations, and then a thread for each row applies them.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/cholesky_update.h"

// `sides` is room for V's transpose. Returns 0 or, in the first thread, the order of the first
// minor that is not positive.
template <class T, class R = real_of<T>>
DEVICE int32_t update_factor(cholesky_update_frame<T> f, double *sides, rotation *rotations) {
    int64_t n = f.n, down = f.upper ? 1 : n, across = f.upper ? n : 1;
    int32_t failure = 0;
    for (int64_t i = threadIdx.x; i < n * f.k; i += BLOCK)
        sides[i % f.k * n + i / f.k] = R(f.V[i]);
    for (int64_t j = 0; j < n; j++) {
        __syncthreads();
        R sign = R(f.L[j * n + j]) < 0 ? -1 : 1;
        if (threadIdx.x == 0) {
            double diagonal = sign * R(f.L[j * n + j]);
            for (int64_t k = 0; k < f.k; k++)
                rotations[k] = rotation_for(&diagonal, sides[k * n + j], f.downdate);
            f.M[j * n + j] = T(R(diagonal));
            failure = !failure && f.downdate && !(diagonal > 0) ? int32_t(j + 1) : failure;
        }
        __syncthreads();
        for (int64_t i = j + 1 + threadIdx.x; i < n; i += BLOCK) {
            double l = sign * R(f.L[i * down + j * across]);
            for (int64_t k = 0; k < f.k; k++)
                ROTATE(double, l, sides[k * n + i], rotations[k], f.downdate);
            f.M[i * down + j * across] = T(R(l));
            f.M[j * down + i * across] = T(R(0));
        }
    }
    return failure;
}

FLAT_KERNEL(cholesky_update) {
    double *sides;
    rotation *rotations;
    int32_t *failures;
    TRY(allocate(env, &sides, f.batch * f.n * f.k));
    TRY(allocate(env, &rotations, f.batch * f.k));
    TRY(allocate(env, &failures, f.batch));
    TRY(each_block(env, f.batch, [=] __device__(int64_t index) {
        cholesky_update_frame<T> own = f;
        own.L += index * f.n * f.n;
        own.M += index * f.n * f.n;
        own.V += index * f.n * f.k;
        int32_t failure = update_factor(own, sides + index * f.n * f.k, rotations + index * f.k);
        if (threadIdx.x == 0)
            failures[index] = failure;
    }));
    return f.downdate ? refuse_first_fault(env, failures, f.batch, LOPS_ERROR_LINALG, BAD_DOWNDATE)
                      : LOPS_OK;
}
