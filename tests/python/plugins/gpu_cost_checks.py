"""What calls cost on the emulator, with an H100's sizes: launches, waits, blocks and memory."""

import os
import subprocess
import sys

import emulated_cupy as cupy
import numpy as np
import pytest
from emulated_cupy import cost_of, emulator_counts
from numpy.testing import assert_allclose

import layerops
from layerops._adapter import trusting

cupy.install()
N_MULTIPROCESSORS = 132
rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return cupy.asarray(rng.standard_normal(shape).astype(dtype))


def definite(*shape):
    M = rng.standard_normal(shape).astype(np.float32)
    return cupy.asarray(M @ M.swapaxes(-1, -2) + shape[-1] * np.eye(shape[-1], dtype=np.float32))


def run_python(code, **changes):
    start = "import emulated_cupy as cupy, layerops, numpy as np\ncupy.install()\n"
    return subprocess.check_output(
        [sys.executable, "-c", start + code], env=os.environ | changes, text=True
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("n_rows", "width", "lengths"),
    [(600, 96, [20] * 30), (600, 96, None), (40_000, 8, [20] * 2000)],
)
def test_an_encoder_layers_training_step(dtype, n_rows, width, lengths):
    X, W, b, gain = (
        normal(*shape, dtype=dtype)
        for shape in [(n_rows, width), (width, 3, 3 * width), (width, 3), (width,)]
    )

    def step():
        Y, *saved = layerops.encoder_block(
            X, W, b, gain, gain, 1, True, X, lengths, for_backward=True
        )
        trusting("encoder_block_backward")(Y, X, W, gain, *saved, 1, True, X, lengths)

    cost = cost_of(step)
    assert (cost.waits, cost.uploads) == (0, 2)
    assert cost.launches == (7 if n_rows <= 16384 else 8)
    assert cost.tensor_core_products == cost.products * (dtype == np.float16)


def test_a_call_waits_once_for_what_only_the_gpu_knows():
    X, lengths = normal(6, 4), cupy.asarray([2, 4])
    Y, which = layerops.reduce_max(X, lengths)
    for n_waits, *integers in [
        (0, which.get(), [2, 4]),
        (1, which, [2, 4]),
        (1, which.get(), lengths),
        (1, which, lengths),
        (1, which, lengths, 6),
    ]:
        assert cost_of(lambda: layerops.reduce_max_backward(Y, *integers)).waits == n_waits  # noqa: B023
    many = np.zeros((20_000, 2), np.int64)
    assert cost_of(lambda: layerops.gather_add(X, many)).waits == 0
    assert (
        cost_of(lambda: layerops.incomplete_cholesky(normal(200, 3), 150, [1, 2] * 100)).waits == 1
    )
    assert cost_of(lambda: layerops.try_cholesky(definite(3, 70, 70), tries=5)).waits == 1


def test_a_bad_value_that_was_trusted_is_raised_by_the_next_call():
    trusting("gather_add_backward")(normal(1, 2), cupy.asarray([[5]]), 3)
    with pytest.raises(IndexError, match=r"^gather_add_backward: .* is 5 \(in earlier work"):
        layerops.relu(normal(1))
    layerops.relu(normal(1))


@pytest.mark.parametrize(
    "work",
    [
        lambda X: layerops.reduce_sum(X, [len(X)]),
        lambda X: layerops.reduce_max(X, [100] * 100),
        lambda X: layerops.affine_backward(X, X[:, :1].copy(), X[:1].T.copy()),
    ],
)
def test_sums_down_the_columns_spread_over_the_card(work):
    X = normal(10_000, 96)
    emulator_counts().most_blocks = 0
    work(X)
    assert emulator_counts().most_blocks >= 2 * N_MULTIPROCESSORS


def test_cholesky_takes_cusolvers_fast_ways():
    costs = [
        cost_of(lambda: layerops.cholesky(definite(*batch, 128, 128), upper))  # noqa: B023
        for upper in (False, True)
        for batch in ([], [8], [16])
    ]
    assert [cost.upper_factorizations for cost in costs] == [0] * 6
    assert [cost.batched_factorizations for cost in costs] == [0, 1, 1] * 2
    assert costs[1].launches == costs[2].launches


def test_a_low_rank_factorization_finds_many_pivots_in_a_pass():
    X, found = normal(500, 200, dtype=np.float64), []
    cost = cost_of(lambda: found.extend(layerops.incomplete_cholesky(X, 96, kernel="linear")))
    H, pivots, _ = layerops.incomplete_cholesky(X.get(), 96, kernel="linear")
    assert found[1].tolist() == pivots.tolist()
    assert_allclose(found[0].get(), H, atol=1e-10)
    assert cost.launches < 96 / 2


def test_a_long_float32_product_is_cut_into_short_chains():
    ones = cupy.full((2, 1 << 20), 0.1, np.float32)
    assert_allclose(layerops.gemm(ones, ones, trans_b=True).get(), 0.01 * 2**20, rtol=1e-4)


@pytest.mark.parametrize("is_allowed", [False, True])
def test_only_the_layers_follow_the_tf32_setting(is_allowed):
    code = """
X, A = cupy.asarray(np.ones((70, 70), "f")), cupy.asarray(np.eye(70, dtype="f"))
W, b, gain = X[:, None], X[:, :1], X[0]
for name, *args in [
    ("affine", X, X), ("gemm_backward", X, X, X), ("encoder_block", X, W, b, gain, gain),
    ("encoder_block_backward", X, X, W, gain, np.zeros((70, 70), int), X, gain),
    ("euclidean_distance", X, A), ("nearest", X, A, 1), ("cholesky_backward", X, A),
]:
    cost = cupy.cost_of(lambda: getattr(layerops, name)(*args))
    print(cost.tensor_core_products // cost.products, end="")
"""
    assert run_python(code, CUPY_TF32=str(int(is_allowed))) == (
        "1111000" if is_allowed else "0" * 7
    )


def test_scratch_is_cupys():
    X = normal(300, 8)
    for lengths in [300], (300,):  # straight from the extension, and through the adapter
        cost = cost_of(lambda: layerops.reduce_sum(X, lengths))  # noqa: B023
        assert (cost.pool_allocations, cost.allocations) == (0, 2)


def test_scratch_and_tf32_are_pytorchs():
    """PyTorch has no tensors on the emulator, so the stand-in's arrays play their part."""
    code = """
from layerops import _core
dtypes = tuple({"dtype": name} for name in ("f4", "f8", "f2", "", "i4", "i8"))
new_empty = lambda like, shape, strides, dtype: cupy.ndarray(shape, dtype)
no, export = lambda *_: False, lambda x: x.__dlpack__(stream=1)
_core.meet_torch(
    tensor_type=cupy.ndarray, parameter_type=None, is_neg=no, is_autocasting=no,
    new_empty_strided=new_empty, requires_grad="",
    is_grad_enabled=no, get_num_threads=no, dtype_keywords=dtypes, to_dlpack=export,
    current_stream=lambda _: 0, allows_tf32=lambda: True, watchers=(), exchange=None, shims=b"",
)
X = cupy.asarray(np.ones((4, 4), "f"))
affine = lambda: _core.call_on_torch(layerops.affine.__self__, False, X, X, None)
cost = cupy.cost_of(lambda: print(affine()[0, 0].item()))
print(cost.pool_allocations, cost.allocations, cost.tensor_core_products)
"""
    assert run_python(code).split() == ["4.0", "0", "2", "1"]


def test_work_on_one_device_makes_no_context_on_another():
    code = """
with cupy.Device(1):
    X, lengths = cupy.asarray(np.eye(70)), cupy.asarray([70])
with layerops.deferred_checks():
    Y = layerops.reduce_sum(layerops.cholesky(layerops.gemm(X, X)), lengths)
print(Y.device.id, cupy.emulator_counts().devices_with_context)
"""
    assert run_python(code).split() == ["1", str(1 << 1)]
