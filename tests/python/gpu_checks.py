"""What must hold for a GPU array library, be it the real one or the stand-in on the emulator."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import layerops

ROWS = np.float32([[1, -2], [-3, 4], [5, -6]])


def check_arrays(to_gpu, to_host):
    X = to_gpu(ROWS)
    Y, which = layerops.reduce_max(X, [2, 1])
    assert type(Y) is type(which) is type(X)
    assert_array_equal(to_host(Y), np.float32([[1, 4], [5, -6]]), strict=True)
    assert_array_equal(
        to_host(layerops.reduce_max_backward(Y, which, [2, 1])), [[1, 0], [0, 4], [5, -6]]
    )
    assert_array_equal(to_host(layerops.affine(X, X, [1, 2, 3])), ROWS @ ROWS.T + [1, 2, 3])
    assert layerops.relu(X, out=X) is X
    assert_array_equal(to_host(X), np.maximum(ROWS, 0))
    assert_array_equal(to_host(layerops.reduce_sum(X, np.int32([3, 0, 0])[::2])), [[6, 4], [0, 0]])
    with pytest.raises(TypeError, match="W is on the CPU, but X is on cuda:"):
        layerops.affine(X, ROWS)
    for lengths in [4], to_gpu(np.int32([4])):
        with pytest.raises(
            IndexError, match=r"^reduce_sum: lengths add up to 4, but X has 3 rows$"
        ):
            layerops.reduce_sum(X, lengths)
    with pytest.raises(IndexError, match=r"indices\[1\] is 3"):
        layerops.scatter_add(X, to_gpu(np.int32([0, 3])), [[1, 1], [1, 1]], out=X)
    assert_array_equal(to_host(X), np.maximum(ROWS, 0))

    went_on = []
    with pytest.raises(IndexError, match=r"indices\[0, 1\] is 3"), layerops.deferred_checks():
        went_on.append(layerops.gather_add(X, to_gpu(np.int64([[0, 3]]))))
    assert went_on
    with (
        pytest.raises(np.linalg.LinAlgError, match=r"^cholesky: matrix 0 .* row 1$"),
        layerops.deferred_checks(),
    ):
        went_on.append(layerops.cholesky(to_gpu(np.ones((2, 2)))))
    assert len(went_on) == 2
    with layerops.deferred_checks():
        assert_array_equal(to_host(layerops.gather_add(X, [[0, 2]])), [[6, 0]])
