// A stand-in for the cuBLAS calls that the module makes, against the real declarations. It is
// column-major, refuses what cuBLAS documents as invalid, and touches every element for ASan.
//
// It rounds as badly as the real one may: a sum is one chain in the arithmetic type, and tensor
// cores round toward zero (Fasi et al., "Numerical behavior of NVIDIA tensor cores", 2021).
#include "stream.h"
#include <cublas_v2.h>

#include <algorithm>
#include <cmath>
#include <vector>

struct cublasContext {
    int device;
    cublasMath_t math;
    cudaStream_t stream;
    void *workspace;
    size_t workspace_bytes;
};

namespace {

template <class Visit> auto with_type(cudaDataType type, Visit visit) {
    return type == CUDA_R_64F   ? visit(double{})
           : type == CUDA_R_32F ? visit(float{})
           : type == CUDA_R_16F ? visit(__half{})
                                : visit(__nv_bfloat16{});
}

// Element (i, j) of op(M) goes to [i * n_inner + j].
std::vector<double> gathered(const void *M, cudaDataType type, int64_t n_outer, int64_t outer_step,
                             int64_t n_inner, int64_t inner_step) {
    return with_type(type, [&](auto element) {
        std::vector<double> values(n_outer * n_inner);
        for (int64_t i = 0; i < n_outer; i++)
            for (int64_t j = 0; j < n_inner; j++)
                values[i * n_inner + j] = double(
                    static_cast<const decltype(element) *>(M)[i * outer_step + j * inner_step]);
        return values;
    });
}

bool is_supported(const cublasContext &handle, cudaDataType in, cudaDataType out,
                  cublasComputeType_t compute) {
    int major;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, handle.device);
    if (in == CUDA_R_64F)
        return out == in && compute == CUBLAS_COMPUTE_64F;
    if (compute == CUBLAS_COMPUTE_32F_FAST_TF32)
        return in == CUDA_R_32F && out == in && major >= 8;
    return (out == in || out == CUDA_R_32F) && compute == CUBLAS_COMPUTE_32F &&
           (in != CUDA_R_16BF || major >= 8);
}

void check_handle(const cublasContext &handle) {
    int device;
    cudaGetDevice(&device);
    if (device != handle.device || !handle.workspace ||
        handle.math != CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
        emulator::fault(
            "a cuBLAS handle is on the wrong device, has no workspace, or may lose precision");
}

float rounded_to_tf32(float x) {
    int exponent;
    float fraction = std::frexp(x, &exponent);
    return std::ldexp(std::nearbyint(fraction * 2048) / 2048, exponent);
}

template <class R> double chained_sum(const double *x, const double *y, int64_t count) {
    R sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum = R(x[i] * y[i] + sum);
    return sum;
}

// Each link adds that many exact products at once.
double tensor_core_sum(const double *x, const double *y, int64_t count, int64_t link) {
    float sum = 0;
    for (int64_t i = 0; i < count;) {
        double exact = sum;
        for (int64_t end = std::min(i + link, count); i < end; i++)
            exact += x[i] * y[i];
        sum = float(exact);
        sum =
            std::isfinite(sum) && std::abs(sum) > std::abs(exact) ? std::nextafter(sum, 0.0f) : sum;
    }
    return sum;
}

// B = op(A)⁻¹·B or B·op(A)⁻¹, for each pair that locate(i) gives. As the real one may, it lets a
// NaN anywhere in a right-hand side spread.
template <class R, class Locate>
cublasStatus_t trsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo,
                    cublasOperation_t trans, cublasDiagType_t diag, int64_t m, int64_t n,
                    const R *alpha, int64_t lda, int64_t ldb, int64_t count, Locate locate) {
    check_handle(*handle);
    bool is_left = side == CUBLAS_SIDE_LEFT, flips = (trans != CUBLAS_OP_N) == is_left;
    int64_t order = is_left ? m : n, n_sides = is_left ? n : m;
    if (std::min(m, n) < 0 || lda < std::max<int64_t>(order, 1) || ldb < std::max<int64_t>(m, 1) ||
        diag != CUBLAS_DIAG_NON_UNIT || *alpha != 1)
        return CUBLAS_STATUS_INVALID_VALUE;
    bool is_lower = (uplo == CUBLAS_FILL_MODE_LOWER) != flips;
    emulator::enqueue(handle->stream, [=] {
        for (int64_t j = 0; j < count * n_sides; j++) {
            const R *A = locate(j / n_sides).first;
            R *B = locate(j / n_sides).second + j % n_sides * (is_left ? ldb : 1), taint = 0;
            auto t = [&](int64_t i, int64_t k) { return flips ? A[i * lda + k] : A[k * lda + i]; };
            auto x = [&](int64_t i) -> R & { return B[is_left ? i : i * ldb]; };
            for (int64_t i = 0; i < order; i++)
                taint += 0 * x(i);
            for (int64_t step = 0; step < order; step++) {
                int64_t i = is_lower ? step : order - 1 - step;
                R rest = x(i) + taint;
                for (int64_t k = is_lower ? 0 : i + 1; k < (is_lower ? i : order); k++)
                    rest = R(rest - double(t(i, k)) * x(k));
                x(i) = rest / t(i, i);
            }
        }
    });
    return CUBLAS_STATUS_SUCCESS;
}

} // namespace

#define TRSM(name, R)                                                                              \
    cublasStatus_t name##_64(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo,  \
                             cublasOperation_t trans, cublasDiagType_t diag, int64_t m, int64_t n, \
                             const R *alpha, const R *A, int64_t lda, R *B, int64_t ldb) {         \
        return trsm(handle, side, uplo, trans, diag, m, n, alpha, lda, ldb, 1,                     \
                    [=](int64_t) { return std::pair(A, B); });                                     \
    }                                                                                              \
    cublasStatus_t name##Batched_64(                                                               \
        cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo,                       \
        cublasOperation_t trans, cublasDiagType_t diag, int64_t m, int64_t n, const R *alpha,      \
        const R *const A[], int64_t lda, R *const B[], int64_t ldb, int64_t batchCount) {          \
        return trsm(handle, side, uplo, trans, diag, m, n, alpha, lda, ldb, batchCount,            \
                    [=](int64_t i) { return std::pair(A[i], B[i]); });                             \
    }

TRSM(cublasStrsm, float)
TRSM(cublasDtrsm, double)

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    if (emulator::act_at_once() != cudaSuccess)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = new cublasContext{};
    cudaGetDevice(&(*handle)->device);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    handle->math = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    *handle = {handle->device, handle->math, streamId};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes) {
    handle->workspace = workspace;
    handle->workspace_bytes = workspaceSizeInBytes;
    return uintptr_t(workspace) % 256 ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const void *alpha, const void *A, cudaDataType Atype, int64_t lda, long long strideA,
    const void *B, cudaDataType Btype, int64_t ldb, long long strideB, const void *beta, void *C,
    cudaDataType Ctype, int64_t ldc, long long strideC, int64_t batchCount,
    cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
    check_handle(*handle);
    if (Atype != Btype || !is_supported(*handle, Atype, Ctype, computeType))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    bool flips_a = transa != CUBLAS_OP_N, flips_b = transb != CUBLAS_OP_N;
    if (std::min({m, n, k}) < 0 || lda < std::max<int64_t>(flips_a ? k : m, 1) ||
        ldb < std::max<int64_t>(flips_b ? n : k, 1) || ldc < std::max<int64_t>(m, 1))
        return CUBLAS_STATUS_INVALID_VALUE;
    cudaDataType scalars = computeType == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F;
    double scale = gathered(alpha, scalars, 1, 0, 1, 0)[0],
           kept = gathered(beta, scalars, 1, 0, 1, 0)[0];
    char *workspace_end = static_cast<char *>(handle->workspace) + handle->workspace_bytes;
    int64_t bytes = with_type(Atype, [](auto element) { return sizeof element; });
    bool is_tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
    emulator_seen.products++;
    emulator_seen.tensor_core_products += is_tf32 || bytes == 2;

    auto multiply = [=](const char *left, const char *right, auto *result) {
        std::vector<double> a = gathered(left, Atype, m, flips_a ? lda : 1, k, flips_a ? 1 : lda);
        std::vector<double> b = gathered(right, Btype, n, flips_b ? 1 : ldb, k, flips_b ? ldb : 1);
        for (std::vector<double> *operand : {&a, &b})
            for (double &x : *operand)
                x = is_tf32 ? rounded_to_tf32(float(x)) : x;
        for (int64_t j = 0; j < n; j++)
            for (int64_t i = 0; i < m; i++) {
                const double *x = a.data() + i * k, *y = b.data() + j * k;
                double sum = is_tf32 || bytes == 2 ? tensor_core_sum(x, y, k, 32 / bytes)
                             : bytes == 4          ? chained_sum<float>(x, y, k)
                                                   : chained_sum<double>(x, y, k);
                auto &c = result[j * ldc + i];
                sum = scale * sum + (kept != 0 ? kept * double(c) : 0);
                c = std::decay_t<decltype(c)>(bytes == 8 ? sum : float(sum));
            }
    };
    emulator::enqueue(handle->stream, [=] {
        workspace_end[-1] = 0;
        for (int64_t i = 0; i < batchCount; i++)
            with_type(Ctype, [&](auto element) {
                multiply(static_cast<const char *>(A) + i * strideA * bytes,
                         static_cast<const char *>(B) + i * strideB * bytes,
                         static_cast<decltype(element) *>(C) + i * strideC);
            });
    });
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t transa,
                               cublasOperation_t transb, int64_t m, int64_t n, int64_t k,
                               const void *alpha, const void *A, cudaDataType Atype, int64_t lda,
                               const void *B, cudaDataType Btype, int64_t ldb, const void *beta,
                               void *C, cudaDataType Ctype, int64_t ldc,
                               cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
    return cublasGemmStridedBatchedEx_64(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0,
                                         B, Btype, ldb, 0, beta, C, Ctype, ldc, 0, 1, computeType,
                                         algo);
}
