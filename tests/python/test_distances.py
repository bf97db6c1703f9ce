"""Distances against SciPy in float64, on data that makes the product shortcut cancel."""

import numpy as np
import pytest
from array_checks import assert_alike
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import layerops


def clusters(rng, shape):
    return 100 * rng.standard_normal((4, shape[1]))[
        rng.integers(4, size=shape[0])
    ] + rng.standard_normal(shape)


DATA = {
    "random": lambda rng, shape: rng.standard_normal(shape),
    "near duplicates": lambda rng, shape: (
        np.resize(rng.standard_normal((7, shape[1])), shape)
        * (1 + 1e-6 * rng.integers(3, size=shape))
    ),
    "clusters": clusters,
    "a large offset": lambda rng, shape: 30000 + rng.standard_normal(shape),
    "constant rows": lambda rng, shape: rng.random((shape[0], 1)) * np.ones(shape),
    "large": lambda rng, shape: 1e30 * rng.standard_normal(shape),
    "small": lambda rng, shape: 1e-30 * rng.standard_normal(shape),
    "every scale": lambda rng, shape: (
        10 ** rng.uniform(-34, 34, (shape[0], 1)) * rng.standard_normal(shape)
    ),
}
every_kind = pytest.mark.parametrize("kind", DATA)


def draw(kind, n_a, n_b, width, dtype=np.float32):
    rows = DATA[kind](np.random.default_rng(width), (n_a + n_b, width)).astype(dtype)
    return rows[:n_a], rows[n_a:]


def test_pairs_at_every_separation_are_accurate(lo):
    """Equal values make rounding lean one way, and opposite rows leave no offset to remove."""
    row = np.float32([0.7, -0.7] * 128)
    B = np.outer(1 + np.geomspace(1e-3, 1, 600), row).astype(np.float32)
    A, B = np.float32([row, -row] * 6), np.stack([B, -B], 1).reshape(-1, len(row))
    assert_allclose(lo.euclidean_distance(A, B), cdist(A, B), rtol=1e-4)


@every_kind
@pytest.mark.parametrize("shape", [(2, 40, 300), (11, 26, 3), (9, 30, 300)])
@pytest.mark.parametrize(
    ("dtype", "relative", "absolute"), [(np.float32, 1e-4, 1e-5), (np.float64, 1e-10, 1e-13)]
)
@pytest.mark.sampled(40)
def test_every_pair_is_accurate(lo, kind, shape, dtype, relative, absolute):
    A, B = draw(kind, *shape, dtype)
    for w in (None, np.linspace(0, 3, shape[2], dtype=dtype)):
        assert_allclose(lo.euclidean_distance(A, B, w), cdist(A, B, w=w), rtol=relative)
        cosines = lo.cosine_similarity(A, B, w)
        wide = None if w is None else w.astype(float)
        assert_allclose(
            cosines,
            1 - cdist(A.astype(float), B.astype(float), "cosine", w=wide),
            rtol=0,
            atol=absolute,
        )
        assert np.abs(cosines).max() <= 1


@every_kind
@pytest.mark.parametrize("shape", [(500, 700, 100), (6, 7, 30_000), (5, 5, 200_000)])
def test_many_tiles_and_long_rows(kind, shape):
    A, B = draw(kind, *shape)
    assert_allclose(layerops.euclidean_distance(A, B), cdist(A, B), rtol=1e-4)
    assert_allclose(layerops.cosine_similarity(A, B), 1 - cdist(A, B, "cosine"), rtol=0, atol=1e-5)


@pytest.mark.parametrize("scale", [1e300, 1e-300])
def test_the_ends_of_float64(lo, scale):
    A, B = draw("random", 6, 6, 5, np.float64)
    assert_allclose(lo.euclidean_distance(scale * A, scale * B), scale * cdist(A, B), rtol=1e-10)
    assert_allclose(
        lo.cosine_similarity(scale * A, B / scale), 1 - cdist(A, B, "cosine"), atol=1e-13
    )


@every_kind
def test_gradients_keep_their_digits(lo, kind):
    (A, B), dY = (
        draw(kind, 9, 20, 10),
        np.random.default_rng(0).standard_normal((9, 20), np.float32),
    )
    differences = A.astype(float)[:, None] - B
    terms = differences * (dY / np.maximum(cdist(A, B), 1e-200))[..., None]
    dA, dB = lo.euclidean_distance_backward(dY, A, B)
    assert_allclose(dA, terms.sum(1), atol=1e-4)
    assert_allclose(dB, -terms.sum(0), atol=1e-4)
    a, b = (np.linalg.norm(rows.astype(float), axis=1, keepdims=True) for rows in (A, B))
    pull = dY @ (B / b)
    assert_allclose(
        lo.cosine_similarity_backward(dY, A, B)[0] * a,
        pull - A / a * (pull * A / a).sum(1, keepdims=True),
        atol=1e-4,
    )


def test_points_far_from_the_origin(lo):
    A, B = np.zeros((2, 26, 2), np.float32)
    A[0], B[0] = (30000, 30000), (30003, 30004)
    dY = np.zeros((26, 26), np.float32)
    dY[0, 0] = 1
    assert lo.euclidean_distance(A, B)[0, 0] == 5
    assert_allclose(lo.euclidean_distance_backward(dY, A, B)[0][0], [-0.6, -0.8], 1e-6)
    assert lo.euclidean_distance(np.float16([300, 0]), np.float16([303, 4])) == 5


def test_equal_rows_are_at_distance_zero(lo):
    A, _ = draw("random", 100, 0, 300)
    assert not lo.euclidean_distance(A, A).diagonal().any()
    assert not np.any(lo.euclidean_distance_backward(np.eye(100, dtype="f"), A, A))


@pytest.mark.parametrize("copies", [1, 6])
def test_a_zero_vector_has_cosine_and_gradient_zero(lo, copies):
    A, B = np.zeros((copies, 2), "f"), np.float32([[3, 4]] * copies)
    assert not lo.cosine_similarity(A, B).any()
    assert not np.any(lo.cosine_similarity_backward(np.ones((copies, copies), "f"), A, B))


def test_known_values():
    assert 1 - 1e-6 < layerops.cosine_similarity(np.float32([2, 3]), [2, 3]) <= 1
    assert_allclose(layerops.cosine_similarity([1, 2], [2, 1], [1, 4]), 0.857493, 1e-6)
    u, v, w = np.random.RandomState(0).rand(10000, 3).T
    assert_allclose(layerops.cosine_similarity(u, v, w), 0.7495065944399267, 1e-14)
    assert_allclose(layerops.euclidean_distance(u, v, w), 28.822558591834163, 1e-14)


@pytest.mark.parametrize("name", ["cosine_similarity", "euclidean_distance"])
def test_a_nan_spoils_its_own_row_or_column(lo, name):
    A, B = draw("random", 9, 9, 20)
    wanted = getattr(lo, name)(A, B)
    A[1, 3] = B[0, 5] = wanted[1] = wanted[:, 0] = np.nan
    assert_allclose(getattr(lo, name)(A, B), wanted, atol=1e-5)


def test_bad_input(lo):
    A, B = draw("random", 6, 6, 3)
    with pytest.raises(ValueError, match=r"weights\[1\] is not"):
        lo.euclidean_distance(A, B, np.float32([1, -1, 1]))
    with pytest.raises(ValueError, match="A has 3 columns"):
        lo.cosine_similarity(A, B[:, :2].copy())
    with pytest.raises(ValueError, match="k is 7"):
        lo.nearest(A, B, 7)


@every_kind
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("n_a", [1, 400])
def test_nearest_finds_the_best(kind, metric, n_a):
    A, B = draw(kind, n_a, 3000, 24)
    scores, indices = layerops.nearest(A, B, 10, metric)
    exact = cdist(A, B, metric)
    found, tolerance = (
        np.take_along_axis(exact, indices, 1),
        {"atol": 1e-6} if metric == "cosine" else {"rtol": 1e-6},
    )
    assert_allclose(found, np.sort(exact)[:, :10], **tolerance)
    assert_allclose(1 - scores if metric == "cosine" else scores, found, **tolerance)
    assert np.diff(np.sort(indices)).all()


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_ties_go_to_the_lowest_index_and_nan_last(lo, metric):
    A, _ = draw("random", 5, 0, 7)
    B = np.tile(A, (300, 1))
    B[5] = np.nan
    assert lo.nearest(A, B, 3, metric)[1][:2].tolist() == [[0, 10, 15], [1, 6, 11]]
    assert_array_equal(lo.nearest(A, B[:9], 9, metric)[1][:, -1], 5)


@pytest.mark.parametrize("n_a", [1, 40])
def test_nearest_by_dot_product(lo, n_a):
    rng = np.random.default_rng(0)
    A, B = (rng.integers(-9, 10, (n, 20)).astype(np.float32) for n in (n_a, 700))
    B[::3] *= 64
    B[5] = 0
    scores, indices = lo.nearest(A, B, 400, "dot")
    assert np.array_equal(indices, np.argsort(-(A @ B.T), kind="stable")[:, :400])
    assert np.array_equal(scores, np.take_along_axis(A @ B.T, indices, 1))


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, np.int64, lambda x: x.repeat(2)[::2]]
)
def test_nearest_among_the_allowed(lo, metric, form):
    A, B = np.random.default_rng(0).standard_normal((2, 30, 8))
    allowed = np.arange(30) % 7 == 3
    scores, indices = lo.nearest(A, B, 6, metric, form(allowed))
    best, among = layerops.nearest(A, B[allowed], 4, metric)
    assert np.array_equal(indices[:, :4], np.flatnonzero(allowed)[among])
    assert np.allclose(scores[:, :4], best)
    assert np.all(indices[:, 4:] == -1)
    assert np.all(scores[:, 4:] == (np.inf if metric == "euclidean" else -np.inf))


def test_only_a_mask_takes_booleans():
    B = np.eye(2)
    with pytest.raises(
        TypeError, match="indices must be int32, int64, uint32 or uint64, but is bool"
    ):
        layerops.gather_add(B, B > 0)
    with pytest.raises(IndexError, match="allowed"):
        layerops.nearest(B, B, 1, allowed=[0, 2])


def test_most_similar_gives_what_spacy_gives():
    from spacy.vectors import Vectors

    queries, rows = draw("random", 8, 30, 16)
    vectors, original = Vectors(shape=(40, 16)), queries.copy()
    for key, row in enumerate(rows, 2**63):
        vectors.add(key, vector=row)
    vectors.add("alias", row=3)
    ours = layerops.spacy.most_similar(vectors, queries, 30)
    assert_array_equal(queries, original)
    keys, best_rows, scores = vectors.most_similar(queries, n=30)
    assert_array_equal(ours[0], keys, strict=True)
    assert_array_equal(ours[1], best_rows, strict=True)
    assert_alike(ours[2], scores, atol=1.01e-4)  # both round to four places
