"""layerops.sklearn.IncompleteCholesky, where Nystroem would stand."""

import numpy as np
import pytest
from array_checks import assert_alike
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from layerops.sklearn import IncompleteCholesky

X, NEW = np.random.default_rng(0).standard_normal((2, 60, 4))


@pytest.mark.filterwarnings("ignore:n_components is")
@parametrize_with_checks(
    [IncompleteCholesky(), IncompleteCholesky(n_components=3, pivoting="greedy")]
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
    ],
)
def test_at_full_rank_it_means_what_nystroem_does(options):
    ours, theirs = (
        kind(n_components=60, **options).fit(X) for kind in (IncompleteCholesky, Nystroem)
    )
    assert_alike(*(f.transform(NEW) @ f.transform(X).T for f in (ours, theirs)), atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "matern52", "linear"])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, sparse.csc_matrix, np.ndarray.tolist]
)
def test_transform_repeats_fit_transform(kernel, form):
    features = IncompleteCholesky(kernel, n_components=20, random_state=1)
    H = features.fit_transform(form(X))
    assert_allclose(features.transform(form(X)), H, atol=1e-12)
    assert_array_equal(features.components_, X[features.component_indices_])
    assert H.shape == (60, len(features.get_feature_names_out())) == (60, 20)


def test_in_a_grid_search():
    model = make_pipeline(IncompleteCholesky(n_components=300, random_state=0), RidgeClassifier())
    search = GridSearchCV(model, {"incompletecholesky__gamma": [1e-3, 1]}, cv=3)
    search.fit(*load_digits(return_X_y=True))
    assert search.best_params_ == {"incompletecholesky__gamma": 1e-3}
    assert search.best_score_ > 0.95


@pytest.mark.parametrize(
    "options", [{"kernel": "sigmoid"}, {"n_components": 0}, {"gamma": -1}, {"pivoting": "best"}]
)
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        IncompleteCholesky(**{"n_components": 5} | options).fit(X)
