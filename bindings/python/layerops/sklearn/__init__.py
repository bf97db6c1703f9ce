"""Low-rank kernel features for scikit-learn."""

import numbers
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

import layerops

from ._kernels import INDEFINITE, NAMES, Kernel, float_type_of
from ._pivoting import factor, not_semidefinite
from ._sparse import dense

__all__ = ["IncompleteCholesky"]

_ROWS_AT_ONCE = 8192  # in `transform`, to bound its temporary memory


def _finite_number(name: str, value: Any, least: float | None) -> float:
    check_scalar(value, name, numbers.Real, min_val=least)
    if not np.isfinite(value):
        raise ValueError(f"{name} must be finite, but is {value}")
    return float(value)


def _factor_by_op(kernel: Kernel, X: Any, max_rank: int, pivoting: str, seed: int) -> Any:
    try:
        H, pivots, rank = layerops.incomplete_cholesky(
            X, max_rank, pivoting=pivoting, seed=seed, **kernel.options
        )
    except ValueError as error:
        if "not positive semidefinite" in str(error):
            raise not_semidefinite(f"coef0 is {kernel.coef0}") from error
        raise
    return H, pivots[:rank]


class IncompleteCholesky(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Features whose dot products approximate a kernel, in place of scikit-learn's `Nystroem`.

    `Nystroem` draws its landmarks uniformly. This draws each in proportion to how poorly the
    earlier ones explain it, so that it also finds small clusters.

    Args:
        kernel: "rbf", "laplacian", "linear", "polynomial" (or "poly"), "cosine", "chi2",
            "matern32", "matern52", "precomputed", or a function of two rows. It must be positive
            semidefinite.
        gamma: 1 / n_features by default, and 1 for "chi2".
        coef0: Of the polynomial kernel; 1 by default.
        degree: Of the polynomial kernel; 3 by default.
        kernel_params: A function's further arguments, or defaults for the three above.
        n_components: The number of features. If fewer explain the kernel fully, the rest are 0.
        pivoting: "random", or "greedy" to take the worst-explained row each time.
        random_state: As everywhere in scikit-learn.
        n_jobs: For the kernels that `pairwise_kernels` computes: "cosine", "chi2" and functions.

    Attributes:
        components_: The landmarks, which are rows of the training data.
        component_indices_: Their row numbers.
        normalization_: The features are `kernel(X, components_) @ normalization_.T`.
    """

    def __init__(
        self,
        kernel: str | Callable[..., Any] = "rbf",
        *,
        gamma: float | None = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict[str, Any] | None = None,
        n_components: int = 100,
        pivoting: str = "random",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.coef0 = coef0
        self.degree = degree
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.pivoting = pivoting
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"kernel_params": None, "n_jobs": None} | state)  # 0.2.0 had neither

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        """A function may need the integers or flags that it was written for."""
        dtype = "numeric" if callable(self.kernel) else [np.float64, np.float32]
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=dtype)

    def _check_parameters(self) -> None:
        check_scalar(self.n_components, "n_components", numbers.Integral, min_val=1)
        check_scalar(self.kernel_params, "kernel_params", (dict, type(None)))
        check_scalar(self.n_jobs, "n_jobs", (numbers.Integral, type(None)))
        if self.pivoting not in ("random", "greedy"):
            raise ValueError(f"pivoting must be 'random' or 'greedy', but is {self.pivoting!r}")
        if callable(self.kernel) or self.kernel == "precomputed":
            if any(value is not None for value in (self.gamma, self.coef0, self.degree)):
                raise ValueError(
                    "Don't pass gamma, coef0 or degree with a callable or precomputed kernel: "
                    "a callable's arguments go in kernel_params"
                )
        elif self.kernel in INDEFINITE:
            raise not_semidefinite(f"it is {self.kernel!r}")
        elif self.kernel not in NAMES:
            raise ValueError(f"kernel must be a callable or one of {NAMES}, but is {self.kernel!r}")

    def _resolved_options(self) -> dict[str, Any]:
        """The fields of a `Kernel`, with `Nystroem`'s defaults and order of precedence."""
        params, is_function = dict(self.kernel_params or {}), callable(self.kernel)

        def number(name: str, default: float, least: float | None = None) -> float:
            choices = getattr(self, name), None if is_function else params.get(name), default
            return _finite_number(name, next(x for x in choices if x is not None), least)

        degree = number("degree", 3, least=1) if self.kernel in ("poly", "polynomial") else 3.0
        return {
            "kernel": "polynomial" if self.kernel == "poly" else self.kernel,
            "gamma": number("gamma", 1 if self.kernel == "chi2" else 1 / self.n_features_in_, 0),
            "coef0": number("coef0", 1),
            "degree": int(degree) if degree.is_integer() else degree,
            "kernel_params": params if is_function else None,
        }

    def fit(self, X: Any, y: Any = None) -> Self:
        self._factor(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return np.ascontiguousarray(self._factor(X), float_type_of(self.components_))

    def _factor(self, X: Any) -> Any:
        self._check_parameters()
        X = self._checked(X, reset=True)
        options, max_rank = self._resolved_options(), min(self.n_components, X.shape[0])
        if max_rank < self.n_components:
            warnings.warn(
                f"n_components is {self.n_components}, but there are only {max_rank} samples, "
                "and so as many features",
                stacklevel=4,
            )
        kernel = Kernel(**options, n_jobs=self.n_jobs)
        seed = check_random_state(self.random_state).randint(2**31)
        if kernel.suits_ops(X, max_rank):
            H, pivots = _factor_by_op(kernel, dense(X), max_rank, self.pivoting, seed)
        else:
            H, pivots = factor(kernel.matrix(X), max_rank, self.pivoting, seed)
        self.component_indices_, self.components_ = pivots, X[pivots]
        self._triangle = H[pivots, : len(pivots)]  # the Cholesky factor of their kernel
        self._options, self._n_features_out = options, max_rank
        return H

    @property
    def normalization_(self) -> Any:
        n_unused = self._n_features_out - len(self._triangle)
        return np.pad(layerops.triangular_inverse(self._triangle), [(0, n_unused), (0, 0)])

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        kernel, rank = Kernel(**self._options, n_jobs=self.n_jobs), len(self._triangle)
        features = np.zeros((X.shape[0], self._n_features_out), float_type_of(X))
        if rank == 0:
            return features
        dtype = np.result_type(features.dtype, self._triangle.dtype)
        triangle = np.asarray(self._triangle, dtype)
        for batch in gen_batches(X.shape[0], _ROWS_AT_ONCE):
            rows = X if X.shape[0] <= _ROWS_AT_ONCE else X[batch]  # a sparse slice is a copy
            if kernel.is_precomputed:
                values = np.asarray(dense(rows[:, self.component_indices_]).T, dtype)
            else:
                values = kernel.between(self.components_, rows, dtype)
            features[batch, :rank] = layerops.triangular_solve(triangle, values).T
        return features
