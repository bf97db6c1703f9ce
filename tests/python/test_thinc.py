import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import thinc
from numpy.testing import assert_allclose, assert_array_equal
from thinc.api import NumpyOps, get_ops

import layerops
from layerops.thinc import LayerOps

HERE = Path(__file__).parent
# These fail on thinc's own backends too: NumPy 2.4 and PyTorch 2.16 dropped what they call.
BROKEN_ON_STOCK = ["test_compare_activations_to_torch", "test_pytorch_script"]
# In thinc 8.2 this also compares the text of type annotations, which later releases gave up.
LEFT_OUT = BROKEN_ON_STOCK + ["test_ops_consistency"] * thinc.__version__.startswith("8.2.")


def test_it_is_a_registered_numpy_backend():
    ops = pickle.loads(pickle.dumps(get_ops("layerops")))
    assert type(ops) is LayerOps
    assert isinstance(ops, NumpyOps)
    assert type(get_ops("cpu")) is NumpyOps


def test_the_forward_product_is_affine():
    X, W = np.random.default_rng(0).standard_normal((2, 50, 700), np.float32)
    out = np.empty((50, 50), np.float32)
    assert LayerOps().gemm(X, W, out=out, trans2=True) is out
    assert_array_equal(out, layerops.affine(X, W))
    assert_array_equal(out[7:8], LayerOps().gemm(X[7:8], W, trans2=True))


def test_a_gradient_may_overwrite_the_array_that_it_also_reads():
    Y = np.float32([[-1, 2]])
    assert LayerOps().backprop_relu(Y, Y, inplace=True) is Y
    assert Y.tolist() == [[0, 2]]


@pytest.mark.parametrize(
    ("table", "indices", "values"),
    [
        (np.zeros((3, 2), "f"), np.int32([-1, 0, 0]), np.ones((3, 2), "f")),
        (np.zeros((3, 2), "f"), np.int64([-1, 0, 0]), np.ones((3, 2), "f")),
        (np.zeros((3, 2), "f"), np.uint8([2, 0, 0]), np.ones((3, 2), "f")),
        (np.zeros((3, 2), "f"), np.int32([[1, 2]]), np.ones((1, 2, 2), "f")),
        (np.zeros((3, 2), "f"), np.int32([1]), np.ones((1, 2), "d")),
        (np.zeros(3, "i"), np.int32([1, 1]), np.int32([4, 5])),
    ],
)
def test_scatter_add_takes_all_that_thinc_takes(table, indices, values):
    ours, stock = table.copy(), table.copy()
    LayerOps().scatter_add(ours, indices, values)
    NumpyOps().scatter_add(stock, indices, values)
    assert stock.any()
    assert_array_equal(ours, stock)


def test_softmax_sequences_is_thincs():
    X, dY = 15 * np.random.default_rng(0).standard_normal((2, 9, 3), np.float32)  # some are clipped
    lengths = np.int32([4, 0, 5])
    Y, dX = NumpyOps().softmax_sequences(X, lengths), NumpyOps().backprop_softmax_sequences
    assert_allclose(LayerOps().softmax_sequences(X, lengths), Y, rtol=1e-5)
    got = LayerOps().backprop_softmax_sequences(dY, Y, lengths)
    assert_allclose(got, dX(dY, Y, lengths), atol=1e-5)


@pytest.mark.parametrize(
    ("suite", "least"),
    [("backends.test_ops", 260), ("layers", 800), ("model", 30)],
)
@pytest.mark.thorough
def test_thincs_own_suites_pass(python, suite, least):
    done = python(
        "-m",
        "pytest",
        "-p",
        "thinc_on_layerops",
        "-p",
        "no:cacheprovider",
        "--hypothesis-seed=0",
        "-k",
        f"not ({' or '.join(LEFT_OUT)})",
        "--pyargs",
        f"thinc.tests.{suite}",
        PYTHONPATH=str(HERE / "plugins"),
    )
    assert "backend: LayerOps" in done.stdout
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= least


def test_the_example_trains(python_without_torch):
    last_line = python_without_torch(
        HERE.parents[1] / "examples/train_thinc.py"
    ).stdout.splitlines()[-1]
    assert float(last_line.removeprefix("accuracy on layerops: ")) > 0.98


@pytest.mark.parametrize("lengths", [[0], [], [1, 0], [2, 1], [0, 3], [2, 2], [-1, 4]])
@pytest.mark.parametrize("name", ["reduce_sum", "reduce_mean", "reduce_max"])
def test_lengths_that_do_not_cover_the_rows_are_taken_as_thinc_takes_them(name, lengths):
    X, outcomes = np.float32([[1, np.nan], [np.nan, 4], [5, 6]]), []
    for ops in NumpyOps(), LayerOps():
        try:
            outcomes.append(getattr(ops, name)(X, np.int32(lengths)))
        except (ValueError, IndexError):
            outcomes.append(None)
    assert_array_equal(*outcomes)
