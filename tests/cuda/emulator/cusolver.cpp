// A stand-in for cuSOLVER's potrf, against the real declarations. Like OpenBLAS's, it lets a NaN
// pass.
#include "stream.h"
#include <cusolverDn.h>

#include <cmath>

struct cusolverDnContext {
    int device;
    cudaStream_t stream;
};

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle) {
    *handle = new cusolverDnContext{};
    cudaGetDevice(&(*handle)->device);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t streamId) {
    handle->stream = streamId;
    return CUSOLVER_STATUS_SUCCESS;
}

static int workspace_for(int n) {
    return 3 * n + 1;
}

template <class R>
static cusolverStatus_t potrf(cusolverDnHandle_t handle, cublasFillMode_t uplo, int n, R *A,
                              int64_t lda, R *workspace, int count, int *info) {
    int device;
    cudaGetDevice(&device);
    if (device != handle->device || n < 0 || lda < n || count < workspace_for(n))
        return CUSOLVER_STATUS_INVALID_VALUE;
    emulator::enqueue(handle->stream, [=] {
        auto at = [&](int i, int j) -> R & {
            return uplo == CUBLAS_FILL_MODE_LOWER ? A[j * lda + i] : A[i * lda + j];
        };
        workspace[count - 1] = 0;
        *info = 0;
        for (int i = 0; i < n && !*info; i++)
            for (int j = 0; j <= i; j++) {
                double rest = at(i, j);
                for (int k = 0; k < j; k++)
                    rest -= double(at(i, k)) * at(j, k);
                if (i == j && rest <= 0)
                    *info = i + 1;
                else
                    at(i, j) = R(i == j ? std::sqrt(rest) : rest / at(j, j));
            }
    });
    return CUSOLVER_STATUS_SUCCESS;
}

#define POTRF(name, R)                                                                             \
    cusolverStatus_t name##_bufferSize(cusolverDnHandle_t, cublasFillMode_t, int n, R *, int,      \
                                       int *Lwork) {                                               \
        *Lwork = workspace_for(n);                                                                 \
        return CUSOLVER_STATUS_SUCCESS;                                                            \
    }                                                                                              \
    cusolverStatus_t name(cusolverDnHandle_t handle, cublasFillMode_t uplo, int n, R *A, int lda,  \
                          R *Workspace, int Lwork, int *devInfo) {                                 \
        return potrf(handle, uplo, n, A, lda, Workspace, Lwork, devInfo);                          \
    }

POTRF(cusolverDnSpotrf, float)
POTRF(cusolverDnDpotrf, double)
