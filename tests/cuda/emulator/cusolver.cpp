// A stand-in for cuSOLVER's potrf, against the real declarations. Like OpenBLAS's, it lets a NaN
// pass. The real one makes no promise about graphs, so this one refuses them.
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
static int factor(cublasFillMode_t uplo, int n, R *A, int64_t lda, bool spoils_rest) {
    auto at = [&](int i, int j) -> R & {
        return uplo == CUBLAS_FILL_MODE_LOWER ? A[j * lda + i] : A[i * lda + j];
    };
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) {
            R rest = at(i, j);
            for (int k = 0; k < j; k++)
                rest = R(rest - double(at(i, k)) * at(j, k));
            if (i == j && rest <= 0)
                return i + 1;
            if (spoils_rest)
                at(j, i) = NAN;
            at(i, j) = i == j ? std::sqrt(rest) : rest / at(j, j);
        }
    return 0;
}

static cusolverStatus_t start(cusolverDnHandle_t handle, cublasFillMode_t uplo, bool is_valid,
                              std::function<void()> work) {
    int device;
    cudaGetDevice(&device);
    if (device != handle->device || !is_valid || emulator::is_capturing())
        return CUSOLVER_STATUS_INVALID_VALUE;
    emulator_seen.upper_factorizations += uplo == CUBLAS_FILL_MODE_UPPER;
    emulator::enqueue(handle->stream, std::move(work));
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
        return start(handle, uplo, n >= 0 && lda >= n && Lwork >= workspace_for(n), [=] {          \
            Workspace[Lwork - 1] = 0;                                                              \
            *devInfo = factor(uplo, n, A, lda, false);                                             \
        });                                                                                        \
    }                                                                                              \
    cusolverStatus_t name##Batched(cusolverDnHandle_t handle, cublasFillMode_t uplo, int n,        \
                                   R *Aarray[], int lda, int *infoArray, int batchSize) {          \
        emulator_seen.batched_factorizations++;                                                    \
        return start(handle, uplo, n >= 0 && lda >= n && batchSize > 0, [=] {                      \
            for (int i = 0; i < batchSize; i++)                                                    \
                infoArray[i] = factor(uplo, n, Aarray[i], lda, true);                              \
        });                                                                                        \
    }

POTRF(cusolverDnSpotrf, float)
POTRF(cusolverDnDpotrf, double)
