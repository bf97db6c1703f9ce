"""Low-rank kernel features for scikit-learn."""

import numbers
import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

import layerops

__all__ = ["IncompleteCholesky"]

_ROWS_AT_ONCE = 8192  # in `transform`, to bound its temporary memory


def _dense(X: Any) -> Any:
    return X.toarray() if sparse.issparse(X) else X


class IncompleteCholesky(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Features whose dot products approximate a kernel, in place of scikit-learn's `Nystroem`.

    `Nystroem` draws its landmarks uniformly. This draws each in proportion to how poorly the
    earlier ones explain it, so that it also finds small clusters.

    Args:
        kernel: "rbf", "laplacian", "linear", "polynomial" (or "poly"), "matern32" or "matern52".
        gamma: 1 / n_features by default.
        coef0: Of the polynomial kernel; 1 by default.
        degree: Of the polynomial kernel; 3 by default.
        n_components: The number of features. If fewer explain the kernel fully, the rest are 0.
        pivoting: "random", or "greedy" to take the worst-explained row each time.
        random_state: As everywhere in scikit-learn.

    Attributes:
        components_: The landmarks, which are rows of the training data.
        component_indices_: Their row numbers.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        gamma: float | None = None,
        coef0: float | None = None,
        degree: int | None = None,
        n_components: int = 100,
        pivoting: str = "random",
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.coef0 = coef0
        self.degree = degree
        self.n_components = n_components
        self.pivoting = pivoting
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32]
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        self._factor(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self._factor(X)

    def _factor(self, X: Any) -> Any:
        check_scalar(self.n_components, "n_components", numbers.Integral, min_val=1)
        X = _dense(self._checked(X, reset=True))
        if self.n_components > len(X):
            warnings.warn(
                f"n_components is {self.n_components}, but there are only {len(X)} samples, "
                "and so as many features",
                stacklevel=4,
            )
        degree: Any = 3 if self.degree is None else self.degree
        options: dict[str, Any] = {
            "kernel": "polynomial" if self.kernel == "poly" else self.kernel,
            "gamma": 1 / X.shape[1] if self.gamma is None else self.gamma,
            "coef0": 1 if self.coef0 is None else self.coef0,
            "degree": int(degree) if isinstance(degree, float) and degree.is_integer() else degree,
        }
        seed = check_random_state(self.random_state).randint(2**31)
        H, pivots, rank = layerops.incomplete_cholesky(
            X, min(self.n_components, len(X)), pivoting=self.pivoting, seed=seed, **options
        )
        self.component_indices_ = pivots[:rank]
        self.components_ = X[self.component_indices_]
        self._triangle = H[self.component_indices_, :rank]  # the Cholesky factor of their kernel
        self._options, self._n_features_out = options, H.shape[1]
        return H

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        features = np.zeros((X.shape[0], self._n_features_out), X.dtype)
        dtype = np.result_type(X.dtype, self.components_.dtype)
        landmarks, triangle = np.asarray(self.components_, dtype), np.asarray(self._triangle, dtype)
        for rows in gen_batches(X.shape[0], _ROWS_AT_ONCE):
            values = layerops.kernel_matrix(
                landmarks, np.asarray(_dense(X[rows]), dtype), **self._options
            )
            features[rows, : len(triangle)] = layerops.triangular_solve(triangle, values).T
        return features
