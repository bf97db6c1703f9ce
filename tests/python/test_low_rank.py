"""The low-rank ops against LAPACK's pivoted Cholesky, scikit-learn's kernels and dense solves."""

import collections
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg.lapack import dpstrf
from scipy.stats import chisquare
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise_kernels

import layerops

KERNELS = {
    "linear": {},
    "polynomial": {"gamma": 0.1, "coef0": 1.0, "degree": 2},
    "rbf": {"gamma": 0.01},
    "laplacian": {"gamma": 0.02},
}
every_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])
every_pivoting = pytest.mark.parametrize("pivoting", ["greedy", "random"])


def points(n, width, dtype=np.float64):
    return np.random.default_rng(n).standard_normal((n, width)).astype(dtype)


def by_lapack(Q, rank):
    factor, order = dpstrf(Q, lower=True)[:2]
    return np.tril(factor)[np.argsort(order), :rank], order[:rank] - 1


@every_type
def test_the_worked_example(lo, dtype):
    H, pivots, rank = lo.pivoted_cholesky(dtype([[4, -2, 2], [-2, 2, -1], [2, -1, 2]]), 3, 1.5)
    assert_array_equal(H, dtype([[2, 0, 0], [-1, 1, 0], [1, 0, 0]]), strict=True)
    assert (pivots.tolist(), rank) == ([0, 1, -1], 2)
    assert_array_equal(lo.capacitance(H[:, :2], np.ones(3, dtype)), [[7, -1], [-1, 2]])
    assert_allclose(
        lo.woodbury_solve(H, np.ones(3, dtype), dtype([1, 2, 3])), np.array([-3, 17, 31]) / 13, 1e-6
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_pivots_are_lapacks_over_many_passes(kernel):
    X, labels, rank = points(2000, 160 if kernel == "linear" else 20), np.arange(2000) % 3 == 0, 150
    Q = pairwise_kernels(X, metric=kernel, **KERNELS[kernel]) * np.where(
        labels[:, None] == labels, 1, -1
    )
    wanted, pivots = by_lapack(Q, rank)
    for H, ours, found in (
        layerops.incomplete_cholesky(
            X, rank, labels * 1, kernel, pivoting="greedy", **KERNELS[kernel]
        ),
        layerops.pivoted_cholesky(Q, rank),
    ):
        assert found == rank
        assert_array_equal(ours, pivots)
        assert_allclose(H, wanted, atol=1e-10)


@pytest.mark.parametrize("rank", [0, 1, 7, 70, 71])
def test_it_stops_where_the_threshold_is_met(rank):
    X = points(3000, 8)
    whole = layerops.incomplete_cholesky(X, 100, gamma=0.1)[0]
    left = 3000 - np.sum(whole[:, :rank] ** 2)
    H, pivots, found = layerops.incomplete_cholesky(X, 100, gamma=0.1, threshold=left + 1e-6)
    assert found == rank == np.sum(pivots >= 0)
    assert_array_equal(H, whole * (np.arange(100) < rank))


@every_type
def test_a_lower_rank_stops_early(lo, dtype):
    v = dtype([1, 2, 3])
    H, _, rank = lo.pivoted_cholesky(np.outer(v, v), 3)
    assert rank == 1
    assert_allclose(H, np.outer(v, [1, 0, 0]))
    X = points(12, 5, dtype)
    for rows, kernel, wanted in [
        (np.tile(X, (9, 1)), "rbf", 12),
        (X, "laplacian", 12),
        (points(200, 9, dtype), "linear", 9),
        (0 * X, "linear", 0),
    ]:
        H, pivots, rank = lo.incomplete_cholesky(rows, 20, kernel=kernel, gamma=0.2)
        assert rank == wanted == np.sum(pivots >= 0)
        assert_allclose(
            H @ H.T, pairwise_kernels(rows, metric=kernel, gamma=0.2, filter_params=True), atol=1e-4
        )


@every_type
@every_pivoting
def test_only_the_lower_triangle_is_read(lo, dtype, pivoting):
    H = lo.pivoted_cholesky(dtype([[4, 0], [2, 3]]), 2, pivoting=pivoting)[0]
    assert_allclose(H @ H.T, [[4, 2], [2, 3]], 1e-6)
    X = points(90, 100, dtype)
    Q = X @ X.T
    spoilt = np.where(np.tri(90, dtype=bool), Q, np.nan)
    assert_array_equal(*(lo.pivoted_cholesky(M, 70, pivoting=pivoting)[0] for M in (spoilt, Q)))


@every_type
@every_pivoting
@pytest.mark.parametrize("Q", [[[1, 2], [2, 1]], [[1, 0], [0, -1]], [[1, 1e-2], [1e-2, 1e-6]]])
def test_an_indefinite_matrix_is_refused(lo, dtype, pivoting, Q):
    with pytest.raises(np.linalg.LinAlgError, match="matrix 1 of Q is not positive semidefinite"):
        lo.pivoted_cholesky(dtype([np.eye(2), Q]), 2, pivoting=pivoting)


@every_type
@every_pivoting
def test_rounding_does_not_make_a_matrix_indefinite(lo, dtype, pivoting):
    X = points(120, 8, dtype) * np.geomspace(1, 1e-6, 120, dtype=dtype)[:, None]
    for Q in X @ X.T, pairwise_kernels(points(120, 1), metric="rbf").astype(dtype):
        H, _, rank = lo.pivoted_cholesky(Q, 120, pivoting=pivoting)
        scale = np.sqrt(Q.diagonal())
        assert rank < 40
        assert abs((H @ H.T - Q) / np.outer(scale, scale)).max() < np.finfo(dtype).eps ** 0.4


@every_type
@every_pivoting
@pytest.mark.parametrize("small", [1e-6, 1e-30])
def test_a_small_row_counts(lo, dtype, pivoting, small):
    Q = np.diag(dtype([1, small]))
    for H, _, rank in (
        lo.pivoted_cholesky(Q, 2, pivoting=pivoting),
        lo.incomplete_cholesky(np.sqrt(Q), 2, kernel="linear", pivoting=pivoting),
    ):
        assert rank == 2
        assert_allclose(H @ H.T, Q, 1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_must_be_finite(lo, bad):
    X, Q = points(60, 3), np.stack([np.eye(4)] * 3)
    X[57, 1] = Q[2, 3, 1] = bad
    with pytest.raises(ValueError, match="row 57 has a NaN"):
        lo.incomplete_cholesky(X, 5)
    with pytest.raises(ValueError, match=r"matrix 2 has a NaN .* row 3"):
        lo.pivoted_cholesky(Q, 1)
    with pytest.raises(np.linalg.LinAlgError, match="H has a NaN"):
        lo.woodbury_solve(X, np.ones(60), np.ones(60))


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "sigmoid"},
        {"gamma": -1},
        {"gamma": np.inf},
        {"degree": 0},
        {"threshold": np.nan},
        {"max_rank": -1},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"^incomplete_cholesky: {next(iter(options))} "):
        layerops.incomplete_cholesky(points(5, 2), **{"max_rank": 2} | options)


def test_the_diagonal_must_be_positive(lo):
    with pytest.raises(ValueError, match=r"diagonal\[1\] is not"):
        lo.woodbury_solve(points(3, 2), np.array([1.0, 0, 1]), np.ones(3))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-8)])
@pytest.mark.parametrize(("n", "rank", "k"), [(2500, 30, 3), (700, 150, 140), (20, 90, 1)])
def test_woodbury_matches_a_dense_solve(dtype, tolerance, n, rank, k):
    H, B, diagonal = (
        points(n, rank, dtype),
        points(n + 1, k, dtype)[1:],
        np.geomspace(1e-2, 1, n, dtype=dtype),
    )
    wide = H.astype(float)
    wanted = np.linalg.solve(np.diag(diagonal) + wide @ wide.T, B)
    X = layerops.woodbury_solve(H, diagonal, B)
    assert_allclose(X, wanted, rtol=0, atol=tolerance * abs(wanted).max())
    dH = -2 * wanted @ (wanted.T @ wide)
    if dtype is np.float64:
        assert_allclose(
            layerops.woodbury_solve_backward(B, H, diagonal, X)[0],
            dH,
            rtol=0,
            atol=1e-5 * abs(dH).max(),
        )
    layerops.set_num_threads(3)
    assert_array_equal(layerops.woodbury_solve(H, diagonal, B), X)


def test_threads_change_no_bit():
    X, results = points(20_000, 6, np.float32), []
    for n in (1, 3):
        layerops.set_num_threads(n)
        results.append(layerops.incomplete_cholesky(X, 90, threshold=1, pivoting="greedy")[0])
    assert_array_equal(*results)


def test_over_mpi(python):
    assert (
        python(Path(__file__).parent / "plugins/mpi_checks.py", processes=3).stdout == "checked\n"
    )


# ---- Random pivots ----


def test_pivots_are_drawn_in_proportion_to_their_residuals():
    """The chance of each ordered triple, which a rejection that is off would change."""
    X = np.array([[3, 0, 0], [2.9, 1, 0], [0, 1, 1], [0, 0.5, 0], [1, 1, 2]])
    chances = {(): (1.0, X @ X.T)}
    for _ in range(3):
        chances = {
            (*drawn, p): (chance * R[p, p] / R.trace(), R - np.outer(R[p], R[p]) / R[p, p])
            for drawn, (chance, R) in chances.items()
            for p in np.flatnonzero(R.diagonal() > 1e-9)
        }
    draws = [layerops.pivoted_cholesky(X @ X.T, 3, 0, "random", seed)[1] for seed in range(40_000)]
    counts = collections.Counter(map(tuple, draws))
    assert counts.keys() <= chances.keys()
    expected = [len(draws) * chance for chance, _ in chances.values()]
    assert chisquare([counts[key] for key in chances], expected).pvalue > 1e-3


@every_type
def test_random_pivots_give_their_exact_partial_factor(lo, dtype):
    X = points(700, 6, dtype)
    H, pivots, rank = lo.incomplete_cholesky(X, 90, gamma=0.2, pivoting="random", seed=3)
    K = pairwise_kernels(X.astype(np.float64), metric="rbf", gamma=0.2)
    wanted = np.linalg.solve(np.linalg.cholesky(K[np.ix_(pivots, pivots)]), K[pivots]).T
    assert rank == 90
    assert_allclose(H, wanted, atol=1000 * np.finfo(dtype).eps)
    assert_array_equal(pivots, layerops.pivoted_cholesky(K, 90, pivoting="random", seed=3)[1])
    assert set(pivots) != set(lo.incomplete_cholesky(X, 90, gamma=0.2, pivoting="random")[1])


def test_random_pivots_do_not_depend_on_the_threads():
    X, factors = points(30_000, 8, np.float32), []
    for n_threads in 1, 2, 5:
        layerops.set_num_threads(n_threads)
        factors.append(layerops.incomplete_cholesky(X, 150, gamma=0.1, pivoting="random")[0])
    assert all(np.array_equal(H, factors[0]) for H in factors)


@every_type
def test_random_pivots_stop_as_greedy_ones_do(lo, dtype):
    X = np.repeat(points(7, 3, dtype), 40, 0)
    assert lo.incomplete_cholesky(X, 20, pivoting="random")[2] == 7
    H, _, rank = lo.incomplete_cholesky(points(300, 3, dtype), 200, threshold=30, pivoting="random")
    assert 300 - np.sum(H[:, :rank] ** 2) < 30 <= 300 - np.sum(H[:, : rank - 1] ** 2)


def test_the_default_pivots_are_not_drawn_to_outliers():
    X = np.random.default_rng(0).standard_t(2, (3000, 5))
    greedy, random = (
        3000 - np.sum(layerops.incomplete_cholesky(X, 100, gamma=0.1, **options)[0] ** 2)
        for options in ({"pivoting": "greedy"}, {})
    )
    assert random < greedy / 2


# ---- kernel_matrix ----


def by_scikit_learn(A, B, kernel):
    if kernel in KERNELS:
        return pairwise_kernels(A, B, kernel, **KERNELS[kernel])
    return Matern(length_scale=4, nu=int(kernel[6]) / 2)(A, B)


@pytest.mark.parametrize("kernel", [*KERNELS, "matern32", "matern52"])
def test_kernels_are_scikit_learns(lo, kernel):
    A, B, options = points(70, 9), points(50, 9), KERNELS.get(kernel, {"gamma": 0.25})
    assert_allclose(
        lo.kernel_matrix(A, B, kernel, **options), by_scikit_learn(A, B, kernel), atol=1e-13
    )
    H = lo.incomplete_cholesky(B, 50, kernel=kernel, **options)[0]
    assert_allclose(H @ H.T, by_scikit_learn(B, B, kernel), atol=1e-11)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern32", "matern52"])
def test_points_far_from_the_origin_keep_their_digits(lo, kernel):
    X = np.round(64 * points(40, 3, np.float32)) / 64
    dY, far = points(40, 40, np.float32), X + 30_000
    K = lo.kernel_matrix(far, far, kernel)
    assert_array_equal(K, lo.kernel_matrix(X, X, kernel))
    assert_array_equal(K.diagonal(), 1)
    gradients = [lo.kernel_matrix_backward(dY, rows, rows, kernel) for rows in (far, X)]
    assert np.isfinite(gradients).all()
    assert_array_equal(*gradients)


def test_kernel_values_at_the_extremes(lo):
    A = np.float32([[0], [1e19], [3e38], [np.nan], [np.inf]])
    assert_allclose(
        lo.kernel_matrix(A, A[:1], gamma=1e-38)[:, 0], [1, 1 / np.e, 0, np.nan, 0], 1e-6
    )
    assert_array_equal(lo.kernel_matrix(A, -A[2:3], "matern52")[:, 0], [0, 0, 0, np.nan, 0])
    assert_array_equal(lo.kernel_matrix(A[:4], -A[2:3], gamma=0)[:, 0], [1, 1, 1, np.nan])
