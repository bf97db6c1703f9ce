// cholesky_update, by the rotations of kernels/shared/cholesky_update.h. A block takes a matrix.
// For each column, one thread finds the rotations, and then a thread for each row applies them.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/cholesky_update.h"

// `sides` is room for V's transpose. Returns 0 or, in the first thread, the order of the first
// minor that is not positive.
template <class T, class R = real_of<T>>
DEVICE int32_t update_factor(cholesky_update_frame<T> frame, double *sides, rotation *rotations) {
    int64_t n = frame.n, down = frame.upper ? 1 : n, across = frame.upper ? n : 1;
    int32_t failure = 0;
    for (int64_t i = threadIdx.x; i < n * frame.k; i += BLOCK)
        sides[i % frame.k * n + i / frame.k] = R(frame.V[i]);
    for (int64_t j = 0; j < n; j++) {
        __syncthreads();
        R sign = R(frame.L[j * n + j]) < 0 ? -1 : 1;
        if (threadIdx.x == 0) {
            double diagonal = sign * R(frame.L[j * n + j]);
            for (int64_t k = 0; k < frame.k; k++)
                rotations[k] = rotation_for(&diagonal, sides[k * n + j], frame.downdate);
            frame.M[j * n + j] = T(R(diagonal));
            failure = !failure && frame.downdate && !(diagonal > 0) ? int32_t(j + 1) : failure;
        }
        __syncthreads();
        for (int64_t i = j + 1 + threadIdx.x; i < n; i += BLOCK) {
            double l = sign * R(frame.L[i * down + j * across]);
            for (int64_t k = 0; k < frame.k; k++)
                ROTATE(double, l, sides[k * n + i], rotations[k], frame.downdate);
            frame.M[i * down + j * across] = T(R(l));
            frame.M[j * down + i * across] = T(R(0));
        }
    }
    return failure;
}

FLAT_KERNEL(cholesky_update) {
    double *sides;
    rotation *rotations;
    int32_t *failures;
    TRY(allocate(env, &sides, frame.batch * frame.n * frame.k));
    TRY(allocate(env, &rotations, frame.batch * frame.k));
    TRY(allocate(env, &failures, frame.batch));
    TRY(each_block(env, frame.batch, [=] __device__(int64_t index) {
        cholesky_update_frame<T> own = frame;
        own.L += index * frame.n * frame.n;
        own.M += index * frame.n * frame.n;
        own.V += index * frame.n * frame.k;
        int32_t failure =
            update_factor(own, sides + index * frame.n * frame.k, rotations + index * frame.k);
        if (threadIdx.x == 0)
            failures[index] = failure;
    }));
    return frame.downdate
               ? refuse_first_fault(env, failures, frame.batch, LOPS_ERROR_LINALG, BAD_DOWNDATE)
               : LOPS_OK;
}
