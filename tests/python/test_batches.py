"""Batch axes that broadcast, or that fold into an op's own, against a call for each item."""

import numpy as np
import pytest
from array_checks import assert_alike

import layerops

BATCHES = [
    ((), (4,)),
    ((4,), ()),
    ((3,), (3,)),
    ((2, 1), (3,)),
    ((1,), (2, 3)),
    ((2, 1, 3), (4, 1)),
    ((0,), ()),
    ((), (0,)),
]
every_batch = pytest.mark.parametrize("batches", BATCHES, ids=str)
rng = np.random.default_rng(0)


def item_by_item(function, shape, *arrays):
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in arrays))
    arrays = [np.broadcast_to(x, batch + x.shape[-2:]) for x in arrays]
    results = [function(*(x[i] for x in arrays)) for i in np.ndindex(batch)]
    return np.reshape(results, batch + shape)


def summed_to(shape, x):
    x = x.sum(tuple(range(x.ndim - len(shape))))
    return x.sum(tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)


def assert_same(got, wanted):
    assert_alike(got, wanted, atol=1e-11)


@every_batch
@pytest.mark.parametrize("name", ["triangular_solve", "cholesky_solve"])
def test_solves(lo, name, batches):
    T, B = rng.random((*batches[0], 5, 5)) + np.eye(5), rng.random((*batches[1], 5, 2))
    X = getattr(lo, name)(T, B)
    assert_same(X, item_by_item(getattr(layerops, name), (5, 2), T, B))
    args = (rng.random(X.shape), T, *[B] * (name == "cholesky_solve"), X)
    dT, dB = getattr(lo, f"{name}_backward")(*args)
    backward = getattr(layerops, f"{name}_backward")
    assert_same(dT, summed_to(T.shape, item_by_item(lambda *a: backward(*a)[0], (5, 5), *args)))
    assert_same(dB, item_by_item(lambda *a: backward(*a)[1], (5, 2), *args))


def test_one_vector_for_a_batch(lo):
    L, b = np.tril(rng.random((3, 3, 3))) + np.eye(3), rng.random(3)
    assert_same(lo.triangular_solve(L, b), np.linalg.solve(L, b[None, :, None])[..., 0])


@every_batch
@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("euclidean_distance", rng.random(5)),
        ("cosine_similarity", rng.random(5)),
        ("kernel_matrix", "matern52"),
        ("kernel_matrix", "polynomial"),
    ],
)
def test_all_pairs_of_rows(lo, name, option, batches):
    A, B = rng.random((*batches[0], 3, 5)), rng.random((*batches[1], 2, 5))
    Y, dY = getattr(lo, name)(A, B, option), rng.random((*np.broadcast_shapes(*batches), 3, 2))
    assert_same(Y, item_by_item(lambda A, B: getattr(layerops, name)(A, B, option), (3, 2), A, B))
    backward = getattr(layerops, f"{name}_backward")
    for i, got in enumerate(getattr(lo, f"{name}_backward")(dY, A, B, option)):
        shape = (A, B)[i].shape
        each = item_by_item(lambda *a: backward(*a, option)[i], shape[-2:], dY, A, B)  # noqa: B023
        assert_same(got, summed_to(shape, each))


@pytest.mark.parametrize("leading", [(), (2, 3), (2, 1, 4), (0, 3)])
def test_affine(lo, leading):
    X, W, b = rng.random((*leading, 5)), rng.random((2, 5)), rng.random(2)
    assert_same(lo.affine(X, W, b), X @ W.T + b)
    dY = rng.random((*leading, 2))
    wanted = dY @ W, dY.reshape(-1, 2).T @ X.reshape(-1, 5), dY.reshape(-1, 2).sum(0)
    for pair in zip(lo.affine_backward(dY, X, W), wanted, strict=True):
        assert_same(*pair)


def test_a_strided_result():
    L, B, X = np.eye(3) * 2, rng.random((4, 3, 2)), np.empty((2, 3, 4)).T
    assert_same(layerops.triangular_solve(L, B, out=X), B / 2)


def test_batches_that_do_not_broadcast():
    with pytest.raises(ValueError, match=r"B must have the shape .* but has \[3, 2, 1\], while"):
        layerops.cholesky_solve(np.ones((4, 2, 2)), np.ones((3, 2, 1)))
    with pytest.raises(ValueError, match=r"V must have .* the batch axes of L are \[\]"):
        layerops.cholesky_update(np.eye(2), np.ones((5, 2, 1)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(37, 70), (3, 33, 17), (600, 130)])
def test_transposed_views_are_staged_whole(dtype, shape):
    X = rng.standard_normal(shape).astype(dtype).swapaxes(-1, -2)
    assert np.array_equal(layerops.relu(X, out=np.empty_like(X)), np.maximum(X, 0))
