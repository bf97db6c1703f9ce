"""Sums over pairs of sparse rows, in time and memory that grow with the nonzeros.

Each takes a few `landmarks` and many `rows`, and gives an array [landmarks, rows].
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.utils.extmath import row_norms

NONZEROS_AT_ONCE = 2**15
PAIRS_AT_ONCE = 512
DENSE_ROWS_AT_ONCE = 64
CANCELLED = 2.0**-10  # of the squared norms: a smaller squared distance has lost too many bits


def dense(X: Any) -> Any:
    return X.toarray() if sparse.issparse(X) else X


def is_better_dense(X: Any, n_landmarks: int) -> bool:
    """The ops are faster on rows that take little more room than their nonzeros and features."""
    n, width = X.shape
    return not sparse.issparse(X) or bool(n * width <= 8 * X.nnz + n * n_landmarks)


class Rows:
    """A sparse matrix, in whose rows the indices may be in any order and may repeat."""

    def __init__(self, X: Any) -> None:
        self.X = X if sparse.issparse(X) else sparse.csr_matrix(X)
        self.shape = X.shape
        self.whole: Rows | None = None  # from which these were taken
        self.numbers = np.arange(X.shape[0])  # of the rows there

    def __getitem__(self, chosen: Any) -> "Rows":
        assert self.whole is None
        part = Rows(self.X[chosen])
        part.whole, part.numbers = self, self.numbers[chosen]
        return part

    @functools.cached_property
    def canonical(self) -> Any:
        """In float64, with sorted and distinct indices, and those in int32 if they fit."""
        X = sparse.csr_matrix((self.X.data, self.X.indices, self.X.indptr), self.shape, np.float64)
        if not X.has_canonical_format:
            X = X.copy()  # the arrays are still the caller's
            X.sum_duplicates()
        return X

    @functools.cached_property
    def transposed(self) -> Any:
        """An inverted index, with which a product visits only the landmarks' own columns."""
        T = self.X.T.tocsr()
        T.data = T.data.astype(np.float64, copy=False)
        T.sum_duplicates()
        return T

    @functools.cached_property
    def squared_norms(self) -> Any:
        if self.whole is not None:
            return self.whole.squared_norms[self.numbers]
        T, sums = self.transposed, np.zeros(self.shape[0])
        for block in _blocks(T.nnz, max(NONZEROS_AT_ONCE, len(sums))):
            sums += np.bincount(T.indices[block], T.data[block] ** 2, len(sums))
        return sums


def _blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def products(landmarks: Rows, rows: Rows) -> Any:
    return (landmarks.X @ rows.transposed).toarray()


def cosines(landmarks: Rows, rows: Rows) -> Any:
    """0 for a row of zeros, as in scikit-learn."""
    a, b = (np.sqrt(each.squared_norms + (each.squared_norms == 0)) for each in (landmarks, rows))
    result = products(landmarks, rows)
    result /= a[:, None]
    result /= b
    return result


def squared_distances(landmarks: Rows, rows: Rows) -> Any:
    """As |a|² + |b|² - 2a·b, and from the differences where that cancels or overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = products(landmarks, rows)
        norms = np.add.outer(landmarks.squared_norms, rows.squared_norms)
        squares *= -2
        squares += norms
        norms *= CANCELLED
        i, j = np.divmod(np.flatnonzero(~(squares > norms) & (norms != 0)), rows.shape[0])
    if (landmarks.whole or landmarks) is (rows.whole or rows):  # each landmark meets itself
        squares[i, j] = 0
        are_two = landmarks.numbers[i] != rows.numbers[j]
        i, j = i[are_two], j[are_two]
    for block in _blocks(len(i), PAIRS_AT_ONCE):
        a, b = i[block], j[block]
        squares[a, b] = row_norms(landmarks.canonical[a] - Rows(rows.X[b]).canonical, squared=True)
    return squares


def absolute_distances(landmarks: Rows, rows: Rows) -> Any:
    return manhattan_distances(rows.canonical, landmarks.canonical).T


def _in_used_columns(*matrices: Any) -> list[Any]:
    used = np.unique(np.concatenate([[0], *(X.indices for X in matrices)]))  # never none
    return [
        sparse.csr_matrix((X.data, used.searchsorted(X.indices), X.indptr), (X.shape[0], len(used)))
        for X in matrices
    ]


def by_dense_blocks(kernel: Callable[[Any, Any], Any], landmarks: Rows, rows: Rows) -> Any:
    """For a kernel that takes only dense rows, and to which a column of zeros adds nothing."""
    blocks = (rows.canonical[block] for block in _blocks(rows.shape[0], DENSE_ROWS_AT_ONCE))
    pairs = (_in_used_columns(landmarks.canonical, block) for block in blocks)
    return np.hstack([kernel(A.toarray(), B.toarray()) for A, B in pairs])
