"""Seeded property tests against NumPy and thinc."""

import numpy as np
from array_checks import assert_alike
from hypothesis import given
from hypothesis import strategies as st
from thinc.api import NumpyOps

import layerops as lo
from layerops.thinc import LayerOps

sizes = st.integers(1, 70)
all_lengths = st.lists(st.integers(1, 40), min_size=1, max_size=12).map(np.int32)
dtypes = st.sampled_from([np.float32, np.float64])


def normal(dtype, *shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def close(got, wanted, dtype):
    tolerance = 2e-5 if dtype == np.float32 else 1e-12
    for a, b in zip(*(r if isinstance(r, tuple) else [r] for r in (got, wanted)), strict=True):
        assert_alike(a, b, tolerance, tolerance)


def agree(method, *args, **options):
    wanted = getattr(NumpyOps(use_blis=False), method)(*args, **options)
    close(getattr(LayerOps(), method)(*args, **options), wanted, args[0].dtype.type)
    return wanted


@given(dtypes, sizes, sizes, st.integers(1, 9))
def test_activations_agree_with_thinc(dtype, n_rows, width, n_pieces):
    X, dY = 3 * normal(dtype, n_rows, width), normal(dtype, width, n_rows).T.copy()
    agree("backprop_relu", dY, agree("relu", X))
    agree("mish", X, threshold=4.0)
    agree("backprop_mish", dY, X, threshold=4.0)
    _, which = agree("maxout", normal(dtype, n_rows, width, n_pieces).round())
    agree("backprop_maxout", dY, which, n_pieces)


@given(dtypes, all_lengths, sizes, st.integers(1, 3))
def test_ragged_ops_agree_with_thinc(dtype, lengths, width, window):
    X, dY = normal(dtype, lengths.sum(), width), normal(dtype, len(lengths), width)
    for name in ("reduce_sum", "reduce_mean"):
        agree(name, X, lengths)
        agree(f"backprop_{name}", dY, lengths)
    agree("backprop_reduce_max", dY, agree("reduce_max", X.round(), lengths)[1], lengths)
    agree("backprop_seq2col", agree("seq2col", X, window), window)


@given(dtypes, all_lengths, sizes, st.integers(0, 5))
def test_seq2col_agrees_with_numpy(dtype, lengths, width, window):
    X = normal(dtype, lengths.sum(), width)
    padded = [np.pad(x, [(window, window), (0, 0)]) for x in np.split(X, lengths.cumsum()[:-1])]
    wanted = [x[i : i + 2 * window + 1].ravel() for x in padded for i in range(len(x) - 2 * window)]
    close(lo.seq2col(X, window, lengths), np.array(wanted), dtype)


@given(dtypes, sizes, sizes, sizes, st.sampled_from([np.int32, np.int64, np.uint32, np.uint64]))
def test_gathers_agree_with_numpy(dtype, n_rows, width, n_bags, integer):
    table, dY = normal(dtype, n_rows, width), normal(dtype, n_bags, width)
    indices = np.random.default_rng(n_bags).integers(0, n_rows, (n_bags, 4)).astype(integer)
    close(LayerOps().gather_add(table, indices), table[indices].sum(1), dtype)
    gradient, scattered = np.zeros_like(table), table.copy()
    np.add.at(gradient, indices, dY[:, None])
    close(lo.gather_add_backward(dY, indices, n_rows), gradient, dtype)
    for column in indices.T:
        LayerOps().scatter_add(scattered, column, dY)
    close(scattered, table + gradient, dtype)


@given(dtypes, sizes, sizes, sizes, st.booleans(), st.booleans())
def test_products_agree_with_numpy(dtype, m, n, k, trans1, trans2):
    A, B = normal(dtype, m, k), normal(dtype, k, n)
    agree("gemm", A.T if trans1 else A, B.T if trans2 else B, trans1=trans1, trans2=trans2)
    agree("affine", A, B.T, normal(dtype, n))
