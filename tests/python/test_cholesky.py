"""The Cholesky family against LAPACK and PyTorch, on ill-conditioned and on bad matrices."""

import numpy as np
import pytest
import scipy.linalg
import torch
from array_checks import assert_alike
from ml_dtypes import bfloat16, finfo
from numpy.linalg import LinAlgError, norm
from numpy.testing import assert_allclose, assert_array_equal

import layerops
import layerops.torch

A2, L2, DL2 = (
    np.array([[4.0, 2], [2, 10]]),
    np.array([[2.0, 0], [1, 3]]),
    np.array([[1.0, 0], [2, 3]]),
)
# In lanes and one at a time, with leaves, halves and stripes.
PATHS = [(1, 3), (33, 9), (16, 40), (3, 70), (1, 130)]
EDGES = [n + step for n in (8, 16, 32, 64, 96, 128, 256, 512) for step in (-1, 0, 1)]


def definite(batch, n, condition=100, dtype=np.float64):
    Q = np.linalg.qr(np.random.default_rng(n).standard_normal((batch, n, n)))[0]
    A = Q * np.geomspace(1, 1 / condition, n) @ Q.swapaxes(-1, -2)
    return ((A + A.swapaxes(-1, -2)) / 2).astype(dtype)


def sizes(M):
    return norm(M.astype(np.float64), axis=(-2, -1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, bfloat16])
def test_the_worked_example(dtype):
    A, L, dL = (M.astype(dtype) for M in (A2, L2, DL2))
    assert_array_equal(layerops.cholesky(A), L, strict=True)
    assert_array_equal(layerops.cholesky(A, upper=True), L.T)
    assert_allclose(
        layerops.cholesky_backward(dL, L).astype(float), [[0.125, 0.25], [0.25, 0.5]], 1e-6
    )
    G = layerops.cholesky_backward(dL, L, symmetric=False)
    assert_allclose(G.astype(float), [[0.125, 0], [0.5, 0.5]], 1e-6)


@pytest.mark.parametrize(("batch", "n"), PATHS)
@pytest.mark.parametrize(
    ("dtype", "condition"), [(np.float64, 1e12), (np.float32, 1e5), (np.float16, 30)]
)
def test_residuals_are_at_rounding_level(lo, batch, n, dtype, condition):
    A, limit = definite(batch, n, condition, dtype), 4 * float(finfo(dtype).eps)
    B = np.random.default_rng(0).standard_normal((batch, n, 3)).astype(dtype)
    factor = lo.cholesky(A)
    L = factor.astype(np.float64)
    assert (sizes(L @ L.swapaxes(-1, -2) - A) <= limit * sizes(A)).all()
    X = lo.triangular_solve(factor, B, transpose=True)
    assert (sizes(L.swapaxes(-1, -2) @ X - B) <= limit * sizes(L) * sizes(X)).all()
    X = lo.cholesky_solve(factor, B)
    assert (sizes(L @ (L.swapaxes(-1, -2) @ X) - B) <= limit * sizes(A) * sizes(X)).all()
    Y = lo.triangular_inverse(factor)
    assert (sizes(L @ Y - np.eye(n)) <= limit * sizes(L) * sizes(Y)).all()


@pytest.mark.parametrize(
    ("batch", "n"), [(1, n) for n in [*EDGES, 1100]] + [(17, n) for n in EDGES[:18]]
)
@pytest.mark.sampled(8)
def test_lapack_and_pytorch_agree(batch, n):
    upper, rng = bool(n % 2), np.random.default_rng(n)
    A = torch.tensor(definite(batch, n), requires_grad=True)
    L = torch.linalg.cholesky(A, upper=upper)
    dL = torch.tensor(rng.standard_normal(L.shape))
    unread = np.tril(np.full((n, n), np.nan), -1)
    unread = unread if upper else unread.T
    ours = layerops.cholesky(A.detach().numpy() + unread, upper)
    assert_allclose(ours[-1], scipy.linalg.cholesky(A[-1].detach(), lower=not upper), atol=1e-13)
    dA = layerops.cholesky_backward(dL.numpy() + unread, ours + unread, upper)
    assert_allclose(dA, torch.autograd.grad(L, A, dL)[0], atol=1e-10)
    B = rng.standard_normal((batch, n, n + 3))
    X = layerops.cholesky_solve(ours + unread, B, upper)
    assert_allclose(X[-1], scipy.linalg.cho_solve((ours[-1], not upper), B[-1]), atol=1e-10)
    assert_allclose(
        layerops.triangular_inverse(ours + unread, upper), np.linalg.inv(ours), atol=1e-12
    )


@pytest.mark.parametrize("symmetric", [True, False])
def test_both_conventions_match_finite_differences(lo, symmetric):
    A, (dL, step) = definite(1, 20)[0], np.random.default_rng(0).standard_normal((2, 20, 20))
    step = 1e-7 * (step + step.T if symmetric else step)
    slope = np.sum(dL * (lo.cholesky(A + step) - lo.cholesky(A - step))) / 2
    assert_allclose(
        np.sum(step * lo.cholesky_backward(dL, lo.cholesky(A), symmetric=symmetric)), slope, 1e-6
    )


@pytest.mark.parametrize(("batch", "n"), PATHS)
@pytest.mark.parametrize("bad", [-1, 0, np.nan, np.inf])
def test_the_error_names_the_matrix_and_the_row(lo, batch, n, bad):
    A = definite(batch, n)
    A[-1, n - 2, n - 2] = bad
    with pytest.raises(LinAlgError, match=f"^cholesky: matrix {batch - 1} of A .* row {n - 2}$"):
        lo.cholesky(A)
    L, info, _ = lo.try_cholesky(A)
    assert info.tolist() == [0] * (batch - 1) + [n - 1]
    assert np.isnan(L[-1][np.tril_indices(n)]).all()
    assert np.isfinite(L[:-1]).all()


@pytest.mark.parametrize(("batch", "n"), PATHS)
def test_a_zero_on_the_diagonal_is_an_error(lo, batch, n):
    T = definite(batch, n)
    T[-1, 1, 1] = 0
    for solve in (lo.triangular_solve, lo.cholesky_solve, lambda T, _: lo.triangular_inverse(T)):
        with pytest.raises(LinAlgError, match=f"matrix {batch - 1} of . is singular.* row 1$"):
            solve(T, T[..., :2])


def test_a_failure_in_place_leaves_the_input():
    A = np.ones((2, 2))
    with pytest.raises(LinAlgError):
        layerops.cholesky(A, out=A)
    assert_array_equal(A, np.ones((2, 2)))


@pytest.mark.parametrize("n", [2, 70])
def test_jitter_goes_to_the_matrix_that_needs_it(lo, n):
    A = np.stack([np.eye(n), 2 * np.ones((n, n)) - 1e-4 * np.eye(n), -np.eye(n)])
    L, info, added = lo.try_cholesky(A, tries=4)
    assert info.tolist() == [0, 0, 1]
    assert_allclose(added[:2], [0, 1e-4 * (2 - 1e-4)])
    assert_allclose(L[1] @ L[1].T, A[1] + added[1] * np.eye(n))


def test_a_failed_matrix_gets_a_zero_gradient():
    A = torch.tensor(np.stack([A2, np.ones((2, 2))]), requires_grad=True)
    L, info, added = layerops.torch.try_cholesky(A)
    (L[0] * torch.tensor(DL2)).sum().backward()
    assert info.tolist() == [0, 2]
    assert not added.requires_grad
    assert_allclose(A.grad, [[[0.125, 0.25], [0.25, 0.5]], np.zeros((2, 2))])


def test_a_vector_on_the_right(lo):
    assert_alike(lo.triangular_solve(L2, np.array([2.0, 7])), np.array([1.0, 2]))


def test_gpy_spellings():
    flat, L = np.arange(1.0, 7)[:, None] * [1, 10], np.array([[1.0, 0, 0], [2, 3, 0], [4, 5, 6]])
    assert_array_equal(layerops.gpy.flat_to_triang(flat, 3), [L, 10 * L])
    assert_array_equal(layerops.gpy.triang_to_flat([L, 10 * L]), flat)
    assert_allclose(layerops.gpy.backprop_gradient([[1, 0], [2, 3]], L2), [[0.125, 0], [0.5, 0.5]])


@pytest.mark.parametrize(("batch", "n"), [(20, 5), (1, 150)])
def test_the_inverse_is_exactly_symmetric(lo, batch, n):
    A = definite(batch, n)
    Y = lo.cholesky_inverse(np.linalg.cholesky(A))
    assert np.array_equal(Y, Y.swapaxes(1, 2))
    assert_allclose(Y @ A, np.broadcast_to(np.eye(n), A.shape), atol=1e-12)


def test_updates_and_downdates(lo):
    L, v = np.array([[2.0, 0], [1, 3]]), np.array([0.0, 4])
    assert_allclose(lo.cholesky_update(L, v), [[2, 0], [1, 5]], rtol=1e-15)
    assert_allclose(lo.cholesky_update(-L.T, v, upper=True), [[2, 1], [0, 5]], rtol=1e-15)
    assert_allclose(lo.cholesky_update(lo.cholesky_update(L, v), v, downdate=True), L, rtol=1e-15)
    assert_allclose(lo.cholesky_update(np.stack([L, 0 * L]), v)[:, 1], [[1, 5], [0, 4]], rtol=1e-15)
    assert_allclose(lo.cholesky_update(0 * L, L), L, rtol=1e-15)
    for bad in v, np.array([0.0, 3]), np.array([0, np.nan]):
        with pytest.raises(np.linalg.LinAlgError, match=r"matrix 0 is not positive .* row 1"):
            lo.cholesky_update(L, bad, downdate=True)
