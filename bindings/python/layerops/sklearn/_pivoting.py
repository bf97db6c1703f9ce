"""`incomplete_cholesky` for a matrix whose entries only Python can compute.

It takes the op's passes and runs the op's race, so a seed gives the same pivots in both.
docs/design.md and kernels/shared/low_rank.h explain them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import layerops

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


class Matrix(NamedTuple):
    diagonal: Floats
    rows: Callable[[Indices], Floats]
    submatrix: Callable[[Indices], Floats]  # of those rows and the same columns
    precision: Any  # the type to which its entries were rounded
    is_semidefinite: bool  # for certain, so it needs no check


class _Block(NamedTuple):
    """The pivots of one pass."""

    pivots: Indices
    triangle: Floats  # their rows of the new columns
    waits: Floats  # the race's time from each pivot's predecessor to it


def not_semidefinite(reason: str) -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        f"the kernel is not positive semidefinite: {reason}. IncompleteCholesky cannot factor it, "
        "but scikit-learn's Nystroem takes such a kernel"
    )


def _avalanche(bits: Any) -> Any:
    for factor in 0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53:
        bits = (bits ^ bits >> 33) * np.uint64(factor)
    return bits ^ bits >> 33


def _first_budgets(seed: int, n: int) -> Floats:
    start = _avalanche(np.array([seed + 1], np.uint64))
    bits = _avalanche(start + np.arange(1, n + 1, dtype=np.uint64))
    uniform: Floats = ((bits >> 12) + 0.5) * 2.0**-52
    return -np.log1p(-uniform)


class _Factoring:
    """Greedy pivots are a race too: one in which the budgets are equal, and no time passes."""

    def __init__(self, matrix: Matrix, max_rank: int, is_random: bool, seed: int) -> None:
        n = len(matrix.diagonal)
        self.matrix, self.is_random = matrix, is_random
        self.columns = np.zeros((max_rank, n))  # of H
        self.pivots: Indices = np.empty(0, np.int64)
        self.residuals = matrix.diagonal.copy()
        self.budgets = _first_budgets(seed, n) if is_random else np.ones(n)
        self.scale = max(matrix.diagonal.max(), np.finfo(np.float64).tiny)
        self.tolerance = self.scale * (2.0**-10 if matrix.precision == np.float32 else 2.0**-20)
        self.eps = float(np.finfo(matrix.precision).eps)

    def _waits(self, budgets: Floats, residuals: Floats, diagonal: Floats, rank: int) -> Floats:
        """Until each row runs out. One whose residual is at rounding level never does."""
        is_open = residuals > (16 + 4 * rank) * self.eps * np.abs(diagonal)
        waits = np.full(len(budgets), np.inf)
        np.divide(budgets, residuals / self.scale, out=waits, where=is_open)
        return waits

    def choose(self, most: int) -> _Block:
        """Factors the rows that would run out first, while they beat the best row outside."""
        rank, diagonal = len(self.pivots), self.matrix.diagonal
        waits = self._waits(self.budgets, self.residuals, diagonal, rank)
        order = np.argsort(waits, kind="stable")
        rows = np.sort(order[: 2 * most])
        rival = min(((waits[row], row) for row in order[2 * most :][:1]), default=(np.inf, -1))

        entries, old = self.matrix.submatrix(rows), self.columns[:rank, rows]
        self._check_candidates(entries)
        schur = entries - old.T @ old
        budgets, residuals, diagonal = self.budgets[rows], self.residuals[rows], diagonal[rows]
        new, elapsed = np.zeros((most, len(rows))), 0.0
        slots: list[int] = []
        waited = []
        for j in range(most):
            waits = self._waits(budgets, residuals, diagonal, rank + j)
            slot = int(waits.argmin())
            if waits[slot] == np.inf or (elapsed + waits[slot], rows[slot]) > rival:
                break
            wait = waits[slot] if self.is_random else 0.0
            elapsed += wait
            budgets = np.maximum(budgets - wait * (residuals / self.scale), 0)
            root = np.sqrt(residuals[slot])
            new[j] = (schur[slot] - new[:j, slot] @ new[:j]) / root
            residuals -= new[j] ** 2
            new[j, slot], residuals[slot] = root, 0
            slots.append(slot)
            waited.append(wait)
        triangle = np.tril(new[: len(slots), slots].T)
        return _Block(pivots=rows[slots], triangle=triangle, waits=np.array(waited))

    def extend(self, block: _Block) -> None:
        """Gives every row the block's columns."""
        rank = len(self.pivots)
        old, new = self.columns[:rank], self.columns[rank : rank + len(block.pivots)]
        schur = old[:, block.pivots].T @ old
        np.subtract(self.matrix.rows(block.pivots), schur, out=schur)
        layerops.triangular_solve(block.triangle, schur, out=new)
        new[:, self.pivots], new[:, block.pivots] = 0, block.triangle.T
        for column, wait in zip(new, block.waits / self.scale, strict=True):
            self.budgets -= wait * self.residuals
            self.residuals -= column**2
        np.maximum(self.budgets, 0, out=self.budgets)
        self.residuals[block.pivots] = 0
        self.pivots = np.concatenate([self.pivots, block.pivots])

    def _check_candidates(self, entries: Floats) -> None:
        if self.matrix.is_semidefinite:
            return
        if np.abs(entries - entries.T).max() > self.tolerance:
            raise not_semidefinite("it is not symmetric")
        roots = np.sqrt(np.abs(entries.diagonal()))
        if (np.abs(entries) - np.outer(roots, roots)).max() > self.tolerance:
            raise not_semidefinite("two rows are more like each other than like themselves")

    def check_residuals(self) -> None:
        if not self.matrix.is_semidefinite and self.residuals.min() < -self.tolerance:
            raise not_semidefinite(f"the residual of row {self.residuals.argmin()} is negative")


def factor(matrix: Matrix, max_rank: int, pivoting: str, seed: int) -> tuple[Floats, Indices]:
    """H and the pivots, of which there are as many as the rank."""
    try:
        return _factor(matrix, max_rank, pivoting, seed)
    except np.linalg.LinAlgError:
        # Entries that were computed in float32 and then widened are semidefinite only that far.
        row = matrix.rows(matrix.diagonal.argmax(0, keepdims=True))
        if matrix.precision == np.float32 or (row != row.astype(np.float32)).any():
            raise
    return _factor(matrix._replace(precision=np.float32), max_rank, pivoting, seed)


def _factor(matrix: Matrix, max_rank: int, pivoting: str, seed: int) -> tuple[Floats, Indices]:
    job = _Factoring(matrix, max_rank, pivoting == "random", seed)
    # A pass holds a few arrays of its columns' size, so it takes only a part of H's.
    most = min(max(max_rank // 3, 16), 128)
    while n_left := max_rank - len(job.pivots):
        block = job.choose(min(most, n_left))
        if not len(block.pivots):
            break
        job.extend(block)
    job.check_residuals()
    return job.columns.T, job.pivots
