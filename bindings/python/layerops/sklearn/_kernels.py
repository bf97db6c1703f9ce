"""The kernels that `Nystroem` takes, and the Matérn ones, on dense or sparse rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

import layerops

from . import _sparse
from ._pivoting import Floats, Indices, Matrix

OF_THE_OPS = ("linear", "polynomial", "rbf", "laplacian", "matern32", "matern52")
NAMES = (*OF_THE_OPS, "poly", "cosine", "chi2", "precomputed")
INDEFINITE = ("sigmoid", "additive_chi2")


def float_type_of(X: Any) -> Any:
    return np.float32 if X.dtype == np.float32 else np.float64


def _finite(values: Any) -> Floats:
    if not np.isfinite(values).all():
        raise ValueError("the kernel's values must be finite, but one is a NaN or an infinity")
    return np.asarray(values, np.float64)


class Kernel(NamedTuple):
    """Fitted estimators store these fields by name, but for `n_jobs`."""

    kernel: Any  # a name or a function
    gamma: float
    coef0: float
    degree: float
    kernel_params: dict[str, Any] | None = None  # of a function
    n_jobs: int | None = None

    @property
    def options(self) -> dict[str, Any]:
        """For the ops."""
        return {name: getattr(self, name) for name in ("kernel", "gamma", "coef0", "degree")}

    @property
    def is_precomputed(self) -> bool:
        return bool(self.kernel == "precomputed")

    @property
    def _is_users(self) -> bool:
        return callable(self.kernel) or self.is_precomputed

    @property
    def _has_whole_degree(self) -> bool:
        return not isinstance(self.degree, float)

    def suits_ops(self, X: Any, n_landmarks: int) -> bool:
        is_known = not self._is_users and self.kernel in OF_THE_OPS and self._has_whole_degree
        return is_known and _sparse.is_better_dense(X, n_landmarks)

    def between(self, landmarks: Any, X: Any, dtype: Any) -> Any:
        """The values [landmarks, rows of X]."""
        if all(self.suits_ops(rows, landmarks.shape[0]) for rows in (landmarks, X)):
            A, B = (np.asarray(_sparse.dense(rows), dtype) for rows in (landmarks, X))
            return layerops.kernel_matrix(A, B, **self.options)
        is_sparse = sparse.issparse(landmarks) or sparse.issparse(X)
        values = self._values(self._prepared(landmarks, is_sparse), self._prepared(X, is_sparse))
        return values.astype(dtype, copy=False)

    def matrix(self, X: Any) -> Matrix:
        """Between all rows of X."""
        if self.is_precomputed:
            return _stored_matrix(X)
        rows = self._prepared(X, sparse.issparse(X))

        def submatrix(chosen: Indices) -> Floats:
            few = rows[chosen]
            return self._values(few, few)

        is_doubtful_polynomial = self.kernel == "polynomial" and (
            self.coef0 < 0 or not self._has_whole_degree
        )
        return Matrix(
            diagonal=_finite(self._diagonal(rows)),
            rows=lambda chosen: self._values(rows[chosen], rows),
            submatrix=submatrix,
            precision=float_type_of(X) if callable(self.kernel) else np.float64,
            is_semidefinite=not (self._is_users or is_doubtful_polynomial),
        )

    def _prepared(self, X: Any, is_sparse: bool) -> Any:
        """A function gets the user's rows. Others are in float64, as the formulas lose digits."""
        if callable(self.kernel):
            return X
        return _sparse.Rows(X) if is_sparse else np.asarray(X, np.float64)

    def _values(self, landmarks: Any, rows: Any) -> Floats:
        compute = self._of_sparse if isinstance(rows, _sparse.Rows) else self._by_scikit_learn
        return _finite(compute(landmarks, rows))

    def _of_sparse(self, landmarks: _sparse.Rows, rows: _sparse.Rows) -> Any:
        match self.kernel:
            case "linear" | "polynomial":
                return self._of_products(_sparse.products(landmarks, rows))
            case "cosine":
                return _sparse.cosines(landmarks, rows)
            case "chi2":
                return _sparse.by_dense_blocks(self._by_scikit_learn, landmarks, rows)
            case "laplacian":
                return self._of_distances(_sparse.absolute_distances(landmarks, rows))
        return self._of_distances(_sparse.squared_distances(landmarks, rows))

    def _by_scikit_learn(self, landmarks: Any, rows: Any) -> Any:
        named = {"gamma": self.gamma, "coef0": self.coef0, "degree": self.degree}
        params = (self.kernel_params or {}) if callable(self.kernel) else named
        return pairwise_kernels(
            rows, landmarks, self.kernel, filter_params=True, n_jobs=self.n_jobs, **params
        ).T

    def _of_products(self, products: Any) -> Any:
        if self.kernel == "linear":
            return products
        with np.errstate(over="ignore", invalid="ignore"):
            return (self.gamma * products + self.coef0) ** self.degree

    def _of_distances(self, sums: Any) -> Any:
        """`sums` are of the differences' sizes or squares, and are overwritten."""
        if self.kernel in ("rbf", "laplacian"):
            sums *= -self.gamma
            return np.exp(sums, out=sums)
        order = 3 if self.kernel == "matern32" else 5
        s = np.sqrt(sums, out=sums)
        s *= self.gamma * np.sqrt(order)
        np.minimum(s, 1000, out=s)  # the value is 0 by then, and the polynomial still finite
        return np.exp(-s) * (1 + s if order == 3 else 1 + s * (1 + s / 3))

    def _diagonal(self, rows: Any) -> Any:
        if callable(self.kernel):
            # In blocks, since a call of pairwise_kernels costs as much as dozens of pairs.
            alone = self._replace(n_jobs=None)
            blocks = (rows[block] for block in gen_batches(rows.shape[0], 8))
            return np.concatenate([alone._values(few, few).diagonal() for few in blocks])
        if self.kernel not in ("linear", "polynomial", "cosine"):
            return np.ones(rows.shape[0])
        is_sparse = isinstance(rows, _sparse.Rows)
        squares = _finite(rows.squared_norms if is_sparse else row_norms(rows, squared=True))
        if self.kernel != "cosine":
            return self._of_products(squares)
        # scikit-learn leaves a tiny dense row as it is, so its cosines are as good as 0.
        return squares > (0 if is_sparse else (10 * np.finfo(np.float64).eps) ** 2)


def _stored_matrix(K: Any) -> Matrix:
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"a precomputed kernel must be square, but has the shape {K.shape}")
    return Matrix(
        diagonal=_finite(K.diagonal()),
        rows=lambda chosen: _finite(_sparse.dense(K[chosen])),
        submatrix=lambda chosen: _finite(_sparse.dense(K[np.ix_(chosen, chosen)])),
        precision=K.dtype,
        is_semidefinite=False,
    )
