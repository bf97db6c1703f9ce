"""Trains a kernel SVM by an interior-point method on a low-rank factor of the kernel.

python kernel_classifier.py [--rows N] [--rank R] [--compare], alone or under mpiexec

The method is Fine and Scheinberg's ("Efficient SVM Training Using Low-Rank Kernel Representations",
2001). With the kernel matrix as H @ H.T, each Newton step solves with a diagonal plus H @ H.T, in
time linear in the rows. Every process holds only its own rows of H.
"""

import argparse
import time
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from sklearn.datasets import make_hastie_10_2
from sklearn.svm import SVC

import layerops.mpi

GAMMA, C, TOLERANCE, MOST_STEPS, N_TEST = 0.1, 1.0, 1e-4, 100, 10_000
COMM = MPI.COMM_WORLD


class Point(NamedTuple):
    """The dual variables a, the bias, and the multipliers of a >= 0 and a <= C."""

    a: Any
    bias: float
    low: Any
    high: Any

    def moved(self, step: "Point", length: float) -> "Point":
        return Point._make(x + length * dx for x, dx in zip(self, step, strict=True))

    def gap(self) -> float:
        return float(COMM.allreduce(self.a @ self.low + (C - self.a) @ self.high))

    def room_along(self, step: "Point") -> float:
        """How much of the step keeps everything positive."""
        rates = [
            -step.a / self.a,
            step.a / (C - self.a),
            -step.low / self.low,
            -step.high / self.high,
        ]
        return float(1 / COMM.allreduce(max(rate.max(initial=1) for rate in rates), MPI.MAX))


def newton_step(H: Any, y: Any, at: Point, residual: Any, to_low: Any, to_high: Any) -> Point:
    """Toward a * low = to_low and (C - a) * high = to_high."""
    slack = C - at.a
    sides = np.column_stack([to_low / at.a - to_high / slack - residual, y])
    solved = layerops.mpi.woodbury_solve(COMM, H, at.low / at.a + at.high / slack, sides)
    free, along_y = COMM.allreduce(y @ solved)
    dbias = (free + COMM.allreduce(y @ at.a)) / along_y
    da = solved[:, 0] - dbias * solved[:, 1]
    dlow, dhigh = (to_low - at.low * da) / at.a - at.low, (to_high + at.high * da) / slack - at.high
    return Point(da, dbias, dlow, dhigh)


def solve_dual(H: Any, y: Any) -> Point:
    """Minimises |H.T @ a|² / 2 - sum(a) with y @ a = 0, by Mehrotra's predictor and corrector."""
    at = Point(np.full(len(y), C / 2), 0.0, np.ones(len(y)), np.ones(len(y)))
    n_bounds = 2 * COMM.allreduce(len(y))
    for _ in range(MOST_STEPS):
        residual = H @ COMM.allreduce(at.a @ H) + at.bias * y - 1
        infeasible = COMM.allreduce(np.abs(residual - at.low + at.high).max(initial=0), MPI.MAX)
        if at.gap() < TOLERANCE * COMM.allreduce(at.a.sum()) and infeasible < TOLERANCE:
            return at
        guess = newton_step(H, y, at, residual, 0, 0)
        target = (at.moved(guess, at.room_along(guess)).gap() / at.gap()) ** 3 * at.gap() / n_bounds
        step = newton_step(
            H, y, at, residual, target - guess.a * guess.low, target + guess.a * guess.high
        )
        at = at.moved(step, 0.99 * at.room_along(step))
    raise RuntimeError(f"no convergence in {MOST_STEPS} steps")


def train(X: Any, y: Any, max_rank: int) -> tuple[Any, Any, float]:
    """Returns landmarks, their weights in the decision function, and its bias."""
    rows = np.arange(COMM.rank, len(X), COMM.size)
    H, pivots, rank = layerops.mpi.incomplete_cholesky(
        COMM, X[rows], max_rank, gamma=GAMMA, row_ids=rows
    )
    H = H[:, :rank] * y[rows, None]
    solution, landmarks = solve_dual(H, y[rows]), X[pivots[:rank]]
    # A point's row of H is L⁻¹ times its kernel values at the landmarks.
    L = layerops.cholesky(layerops.kernel_matrix(landmarks, landmarks, gamma=GAMMA))
    weights = layerops.triangular_solve(L, COMM.allreduce(solution.a @ H), transpose=True)
    return landmarks, weights, solution.bias


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rank", type=int, default=200)
    parser.add_argument("--compare", action="store_true", help="also train scikit-learn's SVC")
    options = parser.parse_args()
    if options.rows < 20 or options.rank < 1:
        parser.error("it needs at least 20 rows and a rank of 1")
    X, y = make_hastie_10_2(N_TEST + options.rows, random_state=0)
    (X_test, X), (y_test, y) = np.split(X, [N_TEST]), np.split(y, [N_TEST])

    def report(name: str, seconds: float, scores: Any) -> None:
        print(f"{name}: {np.mean(np.sign(scores) == y_test):.2%} right, trained in {seconds:.1f} s")

    start = time.perf_counter()
    landmarks, weights, bias = train(X, y, options.rank)
    if COMM.rank == 0:
        seconds = time.perf_counter() - start
        report(
            f"rank {len(landmarks)}",
            seconds,
            layerops.kernel_matrix(X_test, landmarks, gamma=GAMMA) @ weights + bias,
        )
    if COMM.rank == 0 and options.compare:
        start = time.perf_counter()
        exact = SVC(C=C, gamma=GAMMA).fit(X, y)
        report("SVC", time.perf_counter() - start, exact.decision_function(X_test))


if __name__ == "__main__":
    main()
