"""More than 2³¹ elements through each family. What is not zero lies at the far end."""

import tempfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import layerops as lo

pytestmark = pytest.mark.large
ROWS, WIDTH = 2**26 + 3, 32
LAST = np.arange(WIDTH)


def rows(dtype=np.float16):
    X = np.zeros((ROWS, WIDTH), dtype)
    X[-1] = LAST
    return X


def test_activation():
    assert_array_equal(lo.relu(rows().ravel())[-WIDTH:], LAST)


def test_maxout():
    Y, which = lo.maxout(rows())
    assert (Y[-1], which[-1]) == (31, 31)
    assert lo.maxout_backward(Y, which, WIDTH)[-1, -1] == 31


def test_reductions():
    Y = lo.reduce_sum(rows(), [1, ROWS - 1])
    assert_array_equal(Y, [0 * LAST, LAST])
    assert_array_equal(lo.reduce_sum_backward(Y, [1, ROWS - 1])[-1], LAST)


def test_seq2col():
    assert_array_equal(lo.seq2col(rows()[-(ROWS // 3 + 1) :], 1)[-2, -WIDTH:], LAST)


def test_gather_and_scatter():
    X = rows()
    lo.scatter_add(X, [ROWS - 1], X[-1:].copy(), out=X)
    assert_array_equal(lo.gather_add(X, [[0, ROWS - 1]]), [2 * LAST])


def test_products():
    X = rows(np.float32)
    assert lo.gemm(X.reshape(1, -1), X.reshape(1, -1), trans_b=True) == LAST @ LAST
    assert_array_equal(lo.gemm(X, X, trans_a=True), np.outer(LAST, LAST))
    assert lo.gemm(X, X[-2:], trans_b=True)[-1, -1] == lo.affine(X, X[-1:])[-1, 0] == LAST @ LAST


def test_normalising():
    X, ones, wanted = rows(), np.ones(WIDTH, np.float16), (LAST - LAST.mean()) / LAST.std()
    assert_allclose(lo.layer_norm(X, ones, 0 * ones)[-1], wanted, atol=1e-3)
    W = np.eye(WIDTH, dtype=np.float16)[:, None]
    assert_allclose(
        lo.encoder_block(X, W, 0 * ones[:, None], ones, 0 * ones)[-1], wanted, atol=1e-3
    )


def test_adam():
    X, moments = rows(), rows(np.float32)
    with tempfile.TemporaryFile() as file:  # the three results would not all fit in memory
        out = rows(), rows(np.float32), np.memmap(file, np.float32, "w+", shape=X.shape)
        assert_allclose(lo.adam(X, X, moments, moments, 0.0, out=out)[1][-1], LAST, 1e-3)


def test_cholesky():
    A = np.zeros((2**25 + 1, 8, 8), np.float16)
    A[-1] = 4 * np.eye(8)
    L, info, _ = lo.try_cholesky(A)
    assert info[-2:].tolist() == [1, 0]
    assert lo.pack_triangle(L)[-1, -1] == 2


def test_distances():
    X = rows()
    assert lo.nearest(X[-1], X, 1, "euclidean")[1] == ROWS - 1
    assert_allclose(lo.euclidean_distance(X[:5], X)[:, -1], np.linalg.norm(LAST), 1e-3)


def test_low_rank():
    X = rows(np.float32)
    assert lo.incomplete_cholesky(X, 2, kernel="linear")[1].tolist() == [ROWS - 1, -1]
    assert_array_equal(
        lo.capacitance(X, np.ones(ROWS, np.float32)), np.eye(WIDTH) + np.outer(LAST, LAST)
    )
