"""What the matrix units promise beyond conformance. test_matrix_units.py runs this on them."""

import numpy as np
import pytest
import spacy
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import layerops
from layerops._adapter import coarse
from layerops._compare.differences import count_differences
from layerops.spacy import accelerate

EPS = 2.0**-23


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def assert_product(got, A, B, roundings=4):
    """Each element is held to the sizes of its own terms, so a small one cannot hide."""
    A, B = A.astype(float), B.astype(float)
    assert np.all(abs(got - A @ B) <= roundings * EPS * (abs(A) @ abs(B)))


PRODUCTS = {
    "affine": lambda A, B: layerops.affine(A, B.T.copy()),
    "a few rows": lambda A, B: np.vstack([layerops.affine(a, B.T) for a in np.split(A, 35)]),
    "gemm": layerops.gemm,
    "gemm of transposes": lambda A, B: layerops.gemm(A.T.copy(), B.T.copy(), True, True),
}
each_product = pytest.mark.parametrize("multiply", PRODUCTS.values(), ids=PRODUCTS)


def test_the_units_are_on():
    """One chain of float32 additions would lose each small term."""
    X = np.float32([[1] + [2**-25] * 255])
    assert layerops.affine(X, np.ones((64, 256), np.float32))[0, 0] > 1


@each_product
@pytest.mark.parametrize("left", [-120, -100, -60, -49, -40, 0, 45, 60, 120])
def test_any_scale(multiply, left):
    A, B = normal(70, 300), normal(300, 70)
    A, B = np.copysign(abs(A) + 0.5, A), np.copysign(abs(B) + 0.5, B)
    for right in {-left, 0, max(-100 - left, -120), min(110 - left, 120)}:
        if -101 < left + right < 111:
            scaled = np.ldexp(A, left), np.ldexp(B, right)
            assert_product(multiply(*scaled), *scaled)


@each_product
def test_a_tiny_entry_beside_ordinary_ones(multiply):
    A, B = normal(70, 90), normal(90, 70)
    A[3::7, 5], B[:, 9], B[5, 9] = 1.2345678e-36, 0, 1e14
    B[7, 20::9], A[11], A[11, 7] = -1.2345678e-37, 0, 1e14
    assert_product(multiply(A, B), A, B)


@each_product
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_infinities_and_nan(multiply, dtype):
    A, B = normal(70, 90).astype(dtype), normal(90, 70).astype(dtype)
    A[1, 2], A[20, 80], A[40, 3], B[50, 60], B[2, 7] = np.inf, np.nan, -np.inf, np.inf, 0
    with np.errstate(invalid="ignore"):
        wanted = (A.astype(float)[:, :, None] * B.astype(float)).sum(1)
    got = multiply(A, B).astype(float)
    assert_array_equal(np.where(np.isfinite(got), 0, got), np.where(np.isfinite(wanted), 0, wanted))


@each_product
def test_a_product_with_one_is_exact(multiply):
    A, one = normal(70, 70), np.eye(70, dtype=np.float32)
    A[0, 0] = np.finfo(np.float32).max  # whose nearest bfloat16 is infinite
    assert_array_equal(multiply(A, one), A)
    assert_array_equal(multiply(one, A), A)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_rows_out_of_range_leave_the_bits_of_others(dtype):
    X, W, b = normal(200, 330), normal(100, 330), normal(100)
    X[::9, 7], X[4::31, 300], W[::23, 1] = 1e-30, 1e30, 1e-25
    X, W, b = (x.astype(dtype) for x in (X, W, b))
    norm = np.ones(50, dtype), np.zeros(50, dtype)
    for layer in (
        lambda X: layerops.affine(X, W, b),
        lambda X: layerops.encoder_block(X, W.reshape(50, 2, -1), b.reshape(50, 2), *norm),
    ):
        for n in 1, 5, 40:
            pieces = [layer(X[i : i + n]) for i in range(0, len(X), n)]
            assert np.vstack(pieces).tobytes() == layer(X).tobytes()


def test_only_the_option_makes_products_coarse():
    block = normal(50, 96), normal(96, 3, 96) / 10, normal(96, 3), normal(96), normal(96, seed=1)
    wanted = layerops.encoder_block(*(x.astype(float) for x in block))
    plain, rough = (
        abs(f(*block) - wanted).max() for f in (layerops.encoder_block, coarse("encoder_block"))
    )
    assert plain < 5e-6 < rough < 2e-4
    assert_array_equal(
        coarse("affine")(block[0], block[1][0]), layerops.affine(block[0], block[1][0])
    )


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
@pytest.mark.parametrize("spread", [1, 0.03])
def test_nearest_is_exact_among_near_ties(metric, spread):
    """Close rows come late, when the filter is rough. Crowded ones make it give that up."""
    A = 1 + spread * normal(64, 40)
    close = (A + 0.01 * spread * normal(6, 64, 40)).reshape(-1, 40)
    B = np.vstack([1 + spread * normal(9000, 40), close])
    scores, indices = layerops.nearest(A, B, 3, metric)
    singly = [layerops.nearest(a[None], B, 3, metric) for a in A]  # with no product at all
    assert_array_equal(indices, np.vstack([found for _, found in singly]))
    assert_array_equal(scores, np.vstack([found for found, _ in singly]))


@pytest.mark.parametrize("apart", [0, 1000])
def test_a_kernel_keeps_its_digits_for_close_points(apart):
    B = normal(100, 200) + np.float32(apart) * (np.arange(100, dtype=np.float32) > 70)[:, None]
    A = np.vstack([B[:90], B[:90] + normal(90, 200) / 100])
    wanted = np.exp(-0.01 * cdist(A.astype(float), B.astype(float), "sqeuclidean"))
    got = layerops.kernel_matrix(A, B, gamma=0.01)
    assert abs(got - wanted).max() < 4 * EPS
    assert np.all(np.diag(got[:90]) == 1)


def test_an_infinite_weight_does_not_meet_a_losing_piece():
    X, W, gain = normal(70, 70), normal(70, 2, 70), normal(70)
    saved = layerops.encoder_block(
        X, W, np.float32([[1000, 0]] * 70), gain, gain, for_backward=True
    )
    W[3, 1, 4] = np.inf
    dX, *_ = layerops.encoder_block_backward(normal(70, 70, seed=1), X, W, gain, *saved[1:])
    assert np.isfinite(dX).all()


def test_spacy_annotates_alike(texts, need_model):
    need_model("en_core_web_sm")
    nlp, some = spacy.load("en_core_web_sm"), texts[:120]
    stock = list(nlp.pipe(some))
    fast = list(accelerate(nlp).pipe(some))
    assert count_differences(stock, fast).total() == 0
    for together, text in zip(fast[:5], some, strict=False):
        assert_array_equal(nlp(text).tensor, together.tensor)
