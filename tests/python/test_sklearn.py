"""layerops.sklearn.IncompleteCholesky, where Nystroem would stand."""

import tracemalloc

import numpy as np
import pytest
from array_checks import assert_alike
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from layerops.sklearn import IncompleteCholesky

X, NEW = np.random.default_rng(0).standard_normal((2, 60, 4))


def counts(n, width, per_row, seed=0):
    """As a vectorizer might leave them: the indices are unsorted, and some are repeated."""
    rng = np.random.default_rng(seed)
    indices = (width * rng.random(n * per_row) ** 4).astype(np.int64)
    parts = rng.integers(1, 4, n * per_row), indices, per_row * np.arange(n + 1)
    return sparse.csr_array(parts, (n, width))


def dot_plus(x, y, shift=0.0):
    return float((x @ y.T).sum()) + shift


@pytest.mark.filterwarnings("ignore:n_components is")
@parametrize_with_checks(
    [
        IncompleteCholesky(),
        IncompleteCholesky(n_components=3, pivoting="greedy"),
        IncompleteCholesky("cosine"),
    ]
)
def test_scikit_learns_own_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one of them skips itself
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "poly"},
        {"kernel": "poly", "degree": 2.0, "coef0": 3},
        {"kernel": "laplacian"},
        {"kernel": "linear"},
        {"kernel": "cosine", "n_jobs": 2},
        {"kernel": "chi2"},
        {"kernel": "chi2", "gamma": 0.3},
        {"kernel_params": {"gamma": 2, "unused": 1}},
        {"kernel": "poly", "degree": 2, "kernel_params": {"degree": 4, "coef0": 0.5}},
        {"kernel": dot_plus, "kernel_params": {"shift": 2}},
        {"kernel": Matern(2)},
    ],
)
def test_at_full_rank_it_means_what_nystroem_does(options):
    ours = IncompleteCholesky(n_components=60, random_state=0, **options)
    theirs, before = clone(Nystroem(n_components=60, **options)), repr(options)
    old, new = abs(X), abs(NEW)
    assert_alike(
        *(f.fit(old).transform(new) @ f.transform(old).T for f in (ours, theirs)), atol=1e-6
    )
    assert repr(options) == before


@pytest.mark.parametrize("kernel", ["rbf", "matern52", "linear"])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, sparse.csc_matrix, np.ndarray.tolist]
)
def test_transform_repeats_fit_transform(kernel, form):
    features = IncompleteCholesky(kernel, n_components=20, random_state=1)
    H = features.fit_transform(form(X))
    assert_allclose(features.transform(form(X)), H, atol=1e-12)
    landmarks = sparse.csr_array(features.components_).toarray()
    assert_array_equal(landmarks, X[features.component_indices_])
    assert H.shape == (60, len(features.get_feature_names_out())) == (60, 20)


def test_in_a_grid_search():
    model = make_pipeline(IncompleteCholesky(n_components=300, random_state=0), RidgeClassifier())
    search = GridSearchCV(model, {"incompletecholesky__gamma": [1e-3, 1]}, cv=3)
    search.fit(*load_digits(return_X_y=True))
    assert search.best_params_ == {"incompletecholesky__gamma": 1e-3}
    assert search.best_score_ > 0.95


@pytest.mark.parametrize("pivoting", ["random", "greedy"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_precomputed_kernel_gives_what_the_op_does(form, pivoting):
    by_op, stored = (
        IncompleteCholesky(kernel, n_components=40, pivoting=pivoting, random_state=3)
        for kernel in ("rbf", "precomputed")
    )
    assert_allclose(stored.fit_transform(form(rbf_kernel(X))), by_op.fit_transform(X), atol=1e-11)
    features = by_op.transform(NEW)
    assert_allclose(stored.transform(form(rbf_kernel(NEW, X))), features, atol=1e-11)
    assert_allclose(
        rbf_kernel(NEW, by_op.components_) @ by_op.normalization_.T, features, atol=1e-11
    )


def test_cross_validation_cuts_a_precomputed_kernel_both_ways():
    model = make_pipeline(IncompleteCholesky("precomputed", n_components=30), RidgeClassifier())
    assert cross_val_score(model, rbf_kernel(X), X[:, 0] > 0, cv=3).mean() > 0.7


@pytest.mark.parametrize("kernel", ["cosine", "precomputed", dot_plus])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [0, 1e-3, 1e9])
def test_features_beyond_the_rank_are_zero(kernel, dtype, scale):
    rows = dtype(scale * X)
    rows = rows @ rows.T if kernel == "precomputed" else rows
    features = IncompleteCholesky(kernel, n_components=9, random_state=0)
    for H in features.fit_transform(rows), features.transform(rows):
        assert H.dtype == dtype
        assert H.any(0).tolist() == [scale > 0] * 4 + [False] * 5


# ---- Sparse rows ----


@pytest.mark.parametrize("pivoting", ["random", "greedy"])
@pytest.mark.parametrize(
    "kernel", ["rbf", "laplacian", "linear", "poly", "matern32", "matern52", "cosine", "chi2"]
)
def test_sparse_rows_give_what_dense_ones_do(kernel, pivoting):
    rows, new = (counts(150, 2000, 12, seed) * 1.0 for seed in (0, 1))
    rows.data += np.random.default_rng(0).random(rows.nnz)  # so that no two pivots tie
    before = rows.copy()
    ours, plain = (
        IncompleteCholesky(kernel, gamma=0.02, n_components=50, pivoting=pivoting, random_state=5)
        for _ in range(2)
    )
    assert_allclose(ours.fit_transform(rows), plain.fit_transform(rows.toarray()), atol=1e-11)
    assert sparse.issparse(ours.components_)
    wanted = plain.transform(new.toarray())
    for got in ours.transform(new), ours.transform(new.toarray()), plain.transform(new):
        assert_allclose(got, wanted, atol=1e-11)
    assert_array_equal(rows.indices, before.indices)
    assert_array_equal(rows.data, before.data)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_any_form_of_sparse_rows(form, dtype):
    rows, features = counts(80, 900, 9), IncompleteCholesky(n_components=20, random_state=0)
    wanted = features.fit_transform(rows.toarray()).astype(np.result_type(dtype, np.float32))
    given = form(rows.astype(dtype))
    for got in features.fit_transform(given), features.transform(given):
        assert_alike(got, wanted, atol=1e-7)


def test_a_function_gets_sparse_rows():
    rows = sparse.csr_matrix(counts(12, 900, 9))
    H = IncompleteCholesky(dot_plus, n_components=12).fit_transform(rows)
    assert_allclose(H @ H.T, (rows @ rows.T).toarray(), atol=1e-11)


def test_sparse_rows_far_from_the_origin_keep_their_digits():
    near = counts(80, 900, 9)
    far = sparse.hstack([near, np.full((80, 1), 1e9)])
    features = IncompleteCholesky(gamma=0.02, n_components=20, random_state=0)
    assert_allclose(features.fit_transform(far), features.fit_transform(near), atol=1e-12)


@pytest.mark.parametrize("width", [30_000, 2**20])
def test_sparse_rows_take_memory_as_in_nystroem(width):
    def peak(features):
        tracemalloc.start()
        features.fit_transform(rows), features.transform(rows)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    rows = counts(2000, width, 60) / 16
    assert peak(IncompleteCholesky(random_state=0)) < 3 * peak(Nystroem(random_state=0))


# ---- Refusals ----


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "gaussian"},
        {"n_components": 0},
        {"gamma": -1},
        {"gamma": np.nan},
        {"gamma": 1, "kernel": dot_plus},
        {"degree": 0, "kernel": "poly"},
        {"pivoting": "best"},
        {"kernel": "precomputed"},
        {"kernel": lambda x, y: np.nan},
    ],
)
def test_bad_parameters(options):
    for rows in X, counts(60, 900, 9):
        with pytest.raises(ValueError, match=next(iter(options))):
            IncompleteCholesky(**{"n_components": 5} | options).fit(rows)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "sigmoid"},
        {"kernel": "additive_chi2"},
        {"kernel": "poly", "coef0": -1},
        {"kernel": "poly", "degree": 1.5, "coef0": 9},
        {"kernel": lambda x, y: np.tanh(x @ y + 1)},
        {"kernel": lambda x, y: abs(x - y).sum()},
    ],
)
def test_an_indefinite_kernel_is_for_nystroem(options):
    with pytest.raises(ValueError, match=r"not positive semidefinite.*Nystroem"):
        IncompleteCholesky(n_components=40, random_state=0, **options).fit(X)


def test_a_precomputed_kernel_must_be_symmetric():
    with pytest.raises(ValueError, match="not symmetric"):
        IncompleteCholesky("precomputed", n_components=5).fit(np.tril(rbf_kernel(X)))


@pytest.mark.parametrize(
    ("kernel", "rows"),
    [
        (
            lambda a, b: (a & b).sum() / (a | b).sum(),
            np.random.default_rng(0).random((12, 40)) < 0.3,
        ),
        (lambda a, b: float(a[0] == b[0]), 2**60 + np.arange(12)[:, None]),
    ],
)
def test_a_function_gets_the_users_integers_and_flags(kernel, rows):
    fitted, wanted = (
        IncompleteCholesky(kernel, n_components=12),
        [[kernel(a, b) for a in rows] for b in rows],
    )
    for H in fitted.fit_transform(rows), fitted.transform(rows):
        assert_allclose(H @ H.T, wanted, atol=1e-12)


@pytest.mark.parametrize("pivoting", ["random", "greedy"])
def test_a_kernel_that_was_computed_in_float32_and_widened(pivoting):
    rows = np.random.default_rng(0).normal(size=(300, 16)).astype(np.float32)
    K = (rows @ rows.T).astype(np.float64)
    fitted = IncompleteCholesky("precomputed", n_components=30, pivoting=pivoting, random_state=0)
    H = fitted.fit_transform(K)
    assert_allclose(H @ H.T, K, atol=1e-3 * K.max())
