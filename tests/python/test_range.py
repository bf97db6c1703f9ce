"""Inputs at the edges of range and precision, with their right values, on every device."""

from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import layerops

f16, f32, f64 = np.float16, np.float32, np.float64


def normal(*shape, dtype=f32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def close(got, wanted, tolerance):
    assert_allclose(got.astype(f64), wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


# ---- Range ----


@pytest.mark.parametrize(
    ("dtype", "scale"), [(f32, 1e19), (f32, 8e37), (f32, 1e-25), (f64, 1e160), (f64, 1e-300)]
)
def test_layer_norm_at_any_scale(lo, dtype, scale):
    row, ones = f64([3, -1, 2, -4]), np.ones(4, dtype)
    Y = lo.layer_norm((row * scale).astype(dtype), ones, 0 * ones, eps=0)
    assert_allclose(Y, row / row.std(), rtol=1e-6)


def test_an_eps_below_the_type_still_counts(lo):
    ones = np.ones(3, f32)
    assert_array_equal(lo.layer_norm(5 * ones, ones, 0 * ones, eps=1e-60), [0, 0, 0])


@pytest.mark.parametrize(("of_X", "of_W"), [(1e20, 1), (1e37, 1e37), (1e-30, 1e-30)])
def test_encoders_at_any_scale(lo, of_X, of_W):
    X, W, rest = normal(9, 8), normal(8, 3, 24), (np.zeros((8, 3), f32), normal(8), normal(8))
    wanted = lo.encoder_block(X, W, *rest, window=1, eps=0)
    scaled = X * f32(of_X), W * f32(of_W), *rest
    close(lo.encoder_block(*scaled, window=1, eps=0), wanted, 1e-5)
    close(lo.winograd_encoder_block(*scaled, np.array([9]), eps=0), wanted, 1e-5)


@pytest.mark.parametrize("outlier", [1e6, 3e38, np.nan])
def test_an_outlier_stays_in_its_windows(lo, outlier):
    X, rest = normal(12, 8), (normal(8, 3, 24), normal(8, 3), normal(8), normal(8))
    X[4] = outlier
    wanted = lo.encoder_block(X, *rest, window=1)
    assert_allclose(lo.winograd_encoder_block(X, *rest, np.array([12])), wanted, atol=2e-5)


def test_an_outlier_that_the_maximum_hides(lo):
    X = f32([[1], [-1e8], [2], [3]])
    W = f32([[[1, 1, 1], [1e-8] * 3], [[1, 2, 1], [2e-8] * 3], [[2, 1, 1], [4e-8] * 3]])
    Y = lo.winograd_encoder_block(X, W, 0 * W[..., 0], f32([1] * 3), f32([0] * 3), np.array([4]))
    close(Y[3], [-1.3363, 1.0690, 0.2673], 1e-4)


def test_a_gain_or_weights_that_undo_an_underflow(lo):
    assert_allclose(
        lo.layer_norm(f32([1e-30, -1e-30]), f32([1e30] * 2), f32([0, 0]), 1e32),
        [1e-16, -1e-16],
        1e-6,
    )
    dA, _ = lo.cosine_similarity_backward(
        f64([[1e-215]]), f64([[1e83, 0]]), f64([[0, 1]]), f64([1e-272] * 2)
    )
    assert_allclose(dA, [[0, 1e-298]], rtol=1e-14)


@pytest.mark.parametrize(("dtype", "value"), [(f32, 1e37), (f64, 1e308)])
@pytest.mark.parametrize("n", [100, 1000])
def test_a_mean_whose_sum_overflows(lo, dtype, value, n):
    X = np.tile(np.array([value, 1, np.nan, -np.inf], dtype), (n, 1))
    assert_allclose(lo.reduce_mean(X, np.array([n])), X[:1], rtol=1e-6)


def test_mish_below_the_range_of_the_exponential(lo):
    assert_allclose(lo.mish(f32([-90])), -90 * np.exp(-90.0), rtol=1e-6)
    assert_allclose(lo.mish_backward(f32([1e30]), f32([-128])), -127e30 * np.exp(-128.0), rtol=1e-6)


def run_adam(lo, gradients, dtype, weight=0, **options):
    state = np.full(1, weight, dtype), *np.zeros((2, 1), f64 if dtype is f64 else f32)
    for gradient in gradients:
        state = lo.adam(state[0], np.full(1, gradient, dtype), *state[1:], 1e-3, **options)
    return state


def test_adam_with_a_gradient_whose_square_overflows(lo):
    assert_allclose(run_adam(lo, [1e20], f32), [[-0.00316228], [1e19], [1e37]], rtol=1e-5)
    assert_allclose(run_adam(lo, [1e30], f32)[0], -0.00316228, rtol=1e-5)
    assert_allclose(run_adam(lo, [1e-200], f64, eps=0)[0], -0.00316228, rtol=1e-5)


@pytest.mark.parametrize(("gradient", "eps"), [(3e-14, 1e-16), (1e-19, 0)])
def test_adam_keeps_a_small_second_moment(lo, gradient, eps):
    wanted = run_adam(layerops, [gradient, 0, 0], f64, eps=eps)
    assert_allclose(run_adam(lo, [gradient, 0, 0], f32, eps=eps), wanted, rtol=2e-4)


@pytest.mark.parametrize(
    ("kernel", "scale", "gamma"),
    [
        ("rbf", 1e19, 1e-39),
        ("rbf", 1e-25, 1e49),
        ("laplacian", 1e38, 1e-39),
        ("polynomial", 1e25, 1e-51),
    ],
)
def test_a_kernel_whose_gamma_undoes_the_scale(lo, kernel, scale, gamma):
    X = f64([[0], [1], [2], [1.5], [3]])
    wanted = layerops.incomplete_cholesky(X, 5, kernel=kernel, gamma=0.1)[0]
    H = lo.incomplete_cholesky(f32(X * scale), 5, kernel=kernel, gamma=gamma)[0]
    close(H @ H.T, wanted @ wanted.T, 1e-5)


@pytest.mark.parametrize(("dtype", "scale"), [(f32, 1e30), (f32, 1e-30), (f64, 1e200)])
def test_a_factor_that_fits_though_its_matrix_does_not(lo, dtype, scale):
    X = normal(6, 3, dtype=f64)
    H = f64(lo.incomplete_cholesky((X * scale).astype(dtype), 3, kernel="linear")[0]) / scale
    close(H @ H.T, X @ X.T, 1e-5)


@pytest.mark.parametrize(("dtype", "far"), [(f32, 3e38), (f64, 1.7e308)])
def test_distances_beyond_the_range(lo, dtype, far):
    A, B = np.array([[-far]], dtype), np.array([[far], [np.nan], [far / 1.5], [-1]], dtype)
    gradients = lo.euclidean_distance_backward(np.ones((1, 1), dtype), A, B[:1])
    assert_allclose(gradients, [[[-1]], [[1]]], rtol=1e-6)
    scores, indices = lo.nearest(A, B, 4, "euclidean")
    assert_array_equal(indices, [[3, 2, 0, 1]])
    assert_array_equal(scores, np.array([[far, np.inf, np.inf, np.nan]], dtype))


@pytest.mark.parametrize(
    ("dtype", "scale"), [(f32, 1e20), (f32, 1e-30), (f64, 1e200), (f64, 1e-200)]
)
@pytest.mark.parametrize("n_queries", [1, 40])
def test_dot_products_beyond_the_range_keep_their_order(lo, dtype, scale, n_queries):
    A, B = np.full((n_queries, 1), scale, dtype), dtype([[-2], [1], [0], [2], [-1]]) * dtype(scale)
    assert_array_equal(lo.nearest(A, B, 1, "dot")[1], [[3]] * n_queries)
    assert_array_equal(lo.nearest(A, B, 5, "dot")[1], [[3, 1, 2, 4, 0]] * n_queries)


@pytest.mark.parametrize(
    ("dtype", "dY", "gap"), [(f32, 1e30, 10.5), (f32, 1e38, 12.5), (f64, 1e300, 33.0)]
)
def test_a_gradient_that_undoes_a_kernels_underflow(lo, dtype, dY, gap):
    dA, dB = lo.kernel_matrix_backward(dtype([[dY]]), dtype([[gap]]), dtype([[0]]))
    wanted = -2 * gap * np.exp(np.log(dY) - gap**2)
    assert_allclose([dA.item(), dB.item()], [wanted, -wanted], rtol=1e-5)


@pytest.mark.parametrize(
    ("kernel", "a", "b", "dY", "wanted"),
    [
        ("laplacian", 150, 0, 1e38, -1e38 * np.exp(-150.0)),
        ("matern32", 80, 0, 1e38, -240e38 * np.exp(-80 * 3**0.5)),
        ("polynomial", 1e-20, 1e-10, 1e38, 3e-32),
        ("polynomial", 1e20, 1e5, 1e-30, 3e25),
    ],
)
def test_every_kernels_gradient_at_the_ends_of_float32(lo, kernel, a, b, dY, wanted):
    dA, _ = lo.kernel_matrix_backward(f32([[dY]]), f32([[a]]), f32([[b]]), kernel)
    assert_allclose(dA, [[wanted]], rtol=1e-4)


@pytest.mark.parametrize(("dtype", "tiny"), [(f32, 1e-39), (f64, 1e-309)])
@pytest.mark.parametrize(("batch", "n"), [(1, 1), (20, 5), (1, 70)])
@pytest.mark.parametrize("upper", [False, True])
def test_a_diagonal_whose_reciprocal_overflows(lo, dtype, tiny, batch, n, upper):
    T, B = np.full((batch, n, n), tiny, dtype), np.full((batch, n, 3), tiny, dtype)
    wanted = np.zeros_like(B)
    wanted[:, -1 if upper else 0] = 1
    assert_array_equal(lo.triangular_solve(T, B, upper=upper), wanted)


def test_an_infinite_distance_has_no_direction(lo):
    assert np.isnan(lo.euclidean_distance_backward(f32([[1]]), f32([[np.inf]]), f32([[1]]))).all()


# ---- States ----


@pytest.mark.parametrize("dtype", [f16, bfloat16])
def test_the_moments_of_16_bit_weights_are_float32_and_do_not_stall(dtype):
    weights, mom1, mom2 = run_adam(layerops, [1] * 3000, dtype)
    assert (weights.dtype, mom1.dtype, mom2.dtype) == (dtype, f32, f32)
    assert_allclose(mom2, 1 - 0.999**3000, rtol=1e-4)
    with pytest.raises(TypeError, match=r"mom1 must be float32, but is b?float16: .* cast it once"):
        layerops.adam(weights, weights, weights, weights, 0.1)
    with pytest.raises(TypeError, match="new_mom2 must be float32"):
        layerops.adam(weights, weights, mom1, mom2, 0.1, out=(None, None, weights.copy()))


@pytest.mark.parametrize("gradient", [2**-8, 2**-23, 2**14])
def test_adam_in_float16_follows_float64(lo, gradient):
    wanted = run_adam(layerops, [gradient, 0, 0], f64)[0]
    assert_allclose(run_adam(lo, [gradient, 0, 0], f16)[0], wanted, rtol=2e-3)


@pytest.mark.parametrize(("dtype", "gradient", "eps"), [(f32, 1e-25, 1e-30), (f64, 1e-200, 0)])
def test_adam_refuses_a_step_that_needs_a_moment_that_underflowed(lo, dtype, gradient, eps):
    run_adam(lo, [gradient], dtype, eps=eps)
    with pytest.raises(ValueError, match="mom2 has lost a value to underflow"):
        run_adam(lo, [gradient, 0], dtype, eps=eps)


@pytest.mark.parametrize(("gradients", "eps"), [([1e-25, 0], 1e-20), ([1e-25, 1, 0], 1e-30)])
def test_adam_goes_on_when_no_underflow_matters(lo, gradients, eps):
    wanted = run_adam(layerops, gradients, f64, eps=eps)[0]
    assert_allclose(run_adam(lo, gradients, f32, eps=eps)[0], wanted, rtol=1e-5)


def test_a_refused_step_changes_nothing():
    weights, mom1, mom2 = np.ones((3, 50_000), f32)
    mom1[-1], mom2[-1] = 1e-26, 0
    with pytest.raises(ValueError, match="mom2"):
        layerops.adam(weights, 0 * weights, mom1, mom2, 1e-3, eps=0, out=(weights, mom1, mom2))
    assert (weights == 1).all()
    assert (mom1[:-1] == 1).all()


@pytest.mark.parametrize("n", [2, 100])
def test_a_jitter_below_the_range_of_float16(lo, n):
    _, info, added = lo.try_cholesky(np.full((3, n, n), 2**-6, f16), tries=3)
    assert (added.dtype, info.tolist()) == (f32, [0, 0, 0])
    assert np.isclose(added[:, None], 2**-6 * f32([1e-6, 1e-5, 1e-4]), atol=0).any(1).all()


def encoder_gradients(lo, X, W, dY, eps=1e-8):
    gain, b = np.ones(len(W), X.dtype), np.zeros(W.shape[:2], X.dtype)
    _, *saved = lo.encoder_block(X, W, b, gain, 0 * gain, eps=eps, for_backward=True)
    return lo.encoder_block_backward(dY, X, W, gain, *saved)


def test_a_constant_row_in_float16(lo):
    X, W, dY = f16([[1, 2], [0, 0]]), f16([[[0, 1]], [[2, 3]], [[1, 9]]]), f16([[1, 0, 0], [0] * 3])
    dW = encoder_gradients(lo, X, W, dY, 1e-12)[1]
    close(dW.ravel(), [0.0385, 0.0771, -0.0596, -0.119, 0.021, 0.042], 5e-3)


def test_large_pieces_in_float16(lo):
    X, W, dY = (
        f16(3000) * normal(4, 8, dtype=f16),
        f16(3000) * normal(16, 1, 8, dtype=f16),
        normal(4, 16, dtype=f16),
    )
    wanted = encoder_gradients(lo, f32(X), f32(W), f32(dY))[0]
    close(encoder_gradients(lo, X, W, dY)[0], wanted, 2e-3)


def test_a_16_bit_inverse_std_is_refused():
    X, W, gain = np.ones((1, 1), f16), np.ones((1, 1, 1), f16), np.ones(1, f16)
    with pytest.raises(TypeError, match="inverse_std must be float32, but is float16"):
        layerops.encoder_block_backward(X, X, W, gain, [[0]], X, gain)


def test_an_inverse_std_beyond_float32_is_not_taken_for_zero(lo):
    X, W = f32(1e25) * normal(2, 4), f32(1e25) * normal(3, 1, 4)
    assert np.isnan(encoder_gradients(lo, X, W, normal(2, 3))[0]).all()


# ---- Stability and sums ----


def solve_exactly(H, diagonal, B):
    rational = np.vectorize(Fraction, otypes=[object])
    system = np.c_[rational(H) @ rational(H).T + np.diag(rational(diagonal)), rational(B)]
    for i in range(len(H)):
        system[i] /= system[i, i]
        others = np.arange(len(H)) != i
        system[others] -= np.outer(system[others, i], system[i])
    return system[:, -1].astype(f64)


def test_woodbury_on_one_stiff_row(lo):
    assert_allclose(lo.woodbury_solve(f64([[1e9]]), f64([1]), f64([1e18])), 1, rtol=1e-15)
    assert_allclose(lo.woodbury_solve(f64([[1e200]]), f64([1]), f64([1e300])), 1e-100, rtol=1e-15)


@pytest.mark.parametrize("noise", [1e-14, 1e-16, 1e-300])
@pytest.mark.parametrize("n", [60, 1500])
def test_woodbury_with_small_noise_on_a_few_rows(lo, noise, n):
    H, B, diagonal = normal(n, 8, dtype=f64), normal(n, 2, dtype=f64), np.ones(n)
    diagonal[[3, n // 2, -1]] = noise
    wanted = np.linalg.solve(np.diag(diagonal) + H @ H.T, B)
    close(lo.woodbury_solve(H, diagonal, B), wanted, 1e-10)
    dH, _, dB = lo.woodbury_solve_backward(B, H, diagonal, wanted)
    close(dB, wanted, 1e-10)
    close(dH, -2 * wanted @ (wanted.T @ H), 1e-8)


@pytest.mark.parametrize("noise", [1e-10, 1e-15, 1e-20])
def test_woodbury_with_small_noise_on_a_repeated_row(lo, noise):
    H, diagonal, B = f64([[1, 2], [1, 2], [0, 1]]), f64([noise, noise, 1]), f64([1, 2, 3])
    close(lo.woodbury_solve(H, diagonal, B), solve_exactly(H, diagonal, B), 1e-9)


@pytest.mark.parametrize("noise", [1e-8, 1e-12])
def test_woodbury_does_not_square_the_condition_of_its_factor(lo, noise):
    U, _, V = np.linalg.svd(normal(14, 6, dtype=f64), full_matrices=False)
    H, diagonal = U * np.geomspace(1, 1e-7, 6) @ V, np.full(14, noise)
    B = H @ (H.T @ normal(14, dtype=f64))
    close(lo.woodbury_solve(H, diagonal, B), solve_exactly(H, diagonal, B), 1e-15 / noise)


def test_the_gradient_of_millions_of_close_pairs():
    B, dY = np.zeros((4_000_000, 2), f32), np.zeros((1, 4_000_000), f32)
    B[::2, 0], dY[0, 1::2] = 1000, 0.1
    assert_allclose(layerops.euclidean_distance_backward(dY, f32([[1, 0]]), B)[0], [[2e5, 0]], 1e-5)


@pytest.mark.parametrize(("kernel", "gamma"), [("linear", 1), ("rbf", 1e-5), ("laplacian", 1e-6)])
@pytest.mark.thorough
def test_kernels_of_a_million_columns(lo, kernel, gamma):
    X = f32([[0.1], [0.3], [0.7]]) + f32(1e-4) * normal(3, 1_000_000)
    wanted = layerops.incomplete_cholesky(f64(X), 3, kernel=kernel, gamma=gamma)[0]
    H = lo.incomplete_cholesky(X, 3, kernel=kernel, gamma=gamma)[0]
    close(H @ H.T, wanted @ wanted.T, 1e-5)


# ---- Input outside an op's meaning ----


def test_three_classes_are_no_labels(lo):
    X, classes = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="labels may hold at most two distinct values"):
        lo.incomplete_cholesky(X, 20, classes)


def test_an_indefinite_polynomial_kernel_is_refused(lo):
    X = normal(40, 3, dtype=f64)
    with pytest.raises(ValueError, match=r"not positive semidefinite .* coef0 is negative"):
        lo.incomplete_cholesky(X, 20, kernel="polynomial", coef0=-1)
    H = lo.incomplete_cholesky(5 * np.eye(3), 3, kernel="polynomial", coef0=-1)[0]
    close(H @ H.T, (25 * np.eye(3) - 1) ** 3, 1e-14)


@pytest.mark.parametrize(
    ("diagonal", "jitter", "added"), [([1, -3], 0, 0), ([1, -1], 1e-6, 0), ([-1, -1], 1, -np.inf)]
)
def test_retries_stop_when_they_cannot_differ(lo, diagonal, jitter, added):
    L, info, last = lo.try_cholesky(np.diag(f32(diagonal)), tries=2**62, jitter=jitter)
    assert np.isnan(L[1]).all()
    assert info > 0
    assert last == added


def test_an_embedding_whose_pieces_overflow(lo):
    W, rest = normal(8, 3, 8), (np.zeros((8, 3), f32), normal(8), normal(8))
    ids, tables = [[1, 2], [3, 2], [1, 2]], (normal(5, 4), normal(6, 4))
    wanted = lo.multi_hash_embed(W, *rest, ids, [0, 1], *tables, eps=0)
    huge = (table * f32(1e30) for table in tables)
    close(lo.multi_hash_embed(W * f32(1e30), *rest, ids, [0, 1], *huge, eps=0), wanted, 1e-5)
