"""Incomplete Cholesky of an RBF kernel at rank 256: beside peers, over MPI, and by size.
Then scikit-learn features of sparse rows, beside Nystroem's."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import machine, peak_megabytes, print_header, print_row, race

import layerops

WIDTH, RANK, GAMMA = 32, 256, 1 / 32


def points(n: int, dtype: Any = np.float64) -> Any:
    return np.random.default_rng(0).standard_normal((n, WIDTH), dtype)


def column_by_column(X: Any) -> list[int]:
    H, residuals, squares, pivots = (
        np.empty((RANK, len(X)), X.dtype),
        np.ones(len(X), X.dtype),
        (X * X).sum(1),
        [],
    )
    for c in range(RANK):
        pivots.append(p := int(residuals.argmax()))
        H[c] = (
            np.exp(GAMMA * (2 * (X @ X[p]) - squares - squares[p])) - H[:c, p] @ H[:c]
        ) / np.sqrt(residuals[p])
        residuals -= H[c] ** 2
    return pivots


def beside_peers() -> None:
    import torch

    vars(torch.jit).setdefault(
        "script", lambda function: function
    )  # gone, but GPyTorch's import asks
    from gpytorch import pivoted_cholesky
    from linear_operator.operators import KernelLinearOperator

    def rbf(x: Any, y: Any) -> Any:
        return (
            2 * GAMMA * (x @ y.mT)
            - GAMMA * (x.square().sum(-1)[..., None] + y.square().sum(-1)[..., None, :])
        ).exp()

    torch.set_num_threads(layerops.get_num_threads())
    print_header(
        "100,000×32, ms",
        ["type", "layerops", "NumPy loop", "GPyTorch", "× the loop", "equal pivots"],
    )
    for dtype in (np.float64, np.float32):
        X = points(100_000, dtype)
        kernel = KernelLinearOperator(
            *[torch.from_numpy(X)] * 2, rbf
        )  # RBFKernel would form it all
        ours = partial(layerops.incomplete_cholesky, X, RANK, gamma=GAMMA, pivoting="greedy")
        times = race({"ours": ours, "loop": partial(column_by_column, X)}, 3)
        times |= race(
            {"GPyTorch": partial(pivoted_cholesky, kernel, RANK, error_tol=0.0)},
            1,
        )
        cells = [f"{1e3 * seconds:.0f}" for seconds in times.values()]
        print_row(
            X.dtype.name,
            *cells,
            f"{times['loop'] / times['ours']:.1f}×",
            str(np.sum(ours()[1] == column_by_column(X))),
        )


def tf_idf(n: int, width: int, n_words: int) -> Any:
    """Of documents whose words follow Zipf's law."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    words = (width ** np.random.default_rng(0).random(n * n_words)).astype(int) - 1
    places = np.arange(n).repeat(n_words), words
    counts = sparse.csr_matrix((np.ones(len(words)), places), (n, width))
    return TfidfTransformer().fit_transform(counts)


def allocated_megabytes(work: Callable[[], object]) -> float:
    """The peak of NumPy's and Python's allocations."""
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def beside_nystroem() -> None:
    from sklearn.kernel_approximation import Nystroem

    from layerops.sklearn import IncompleteCholesky

    print_header(
        "fit_transform of TF-IDF rows, 100 components",
        ["rows × columns", "nonzeros", "kernel", "ms", "Nystroem's", "MB", "Nystroem's"],
    )
    for n, width, n_words, kernel in [
        (2000, 30_000, 80, "rbf"),
        (2000, 30_000, 80, "cosine"),
        (2000, 30_000, 80, "laplacian"),
        (2000, 30_000, 320, "rbf"),
        (2000, 2**20, 80, "rbf"),
        (20_000, 30_000, 80, "rbf"),
    ]:
        X = tf_idf(n, width, n_words)
        contenders = {
            kind.__name__: partial(kind(kernel, n_components=100, random_state=0).fit_transform, X)
            for kind in (IncompleteCholesky, Nystroem)
        }
        print_row(
            f"{n:,} × {width:,}",
            f"{X.nnz:,}",
            kernel,
            *(f"{1e3 * seconds:.0f}" for seconds in race(contenders, 3).values()),
            *(f"{allocated_megabytes(work):.1f}" for work in contenders.values()),
        )


def measure(n: int, n_threads: int) -> None:
    """In each process of an mpiexec: prints the best seconds, and the peak memory over X and H."""
    from mpi4py import MPI

    from layerops.mpi import incomplete_cholesky

    comm, times = MPI.COMM_WORLD, []
    layerops.set_num_threads(n_threads)
    before = peak_megabytes()
    X = np.ascontiguousarray(points(n)[comm.rank :: comm.size])
    for _ in range(7):
        comm.Barrier()
        start = time.perf_counter()
        incomplete_cholesky(comm, X, RANK, gamma=GAMMA, pivoting="greedy")
        times.append(time.perf_counter() - start)
    if comm.rank == 0:
        print(min(times), (peak_megabytes() - before) * 1e6 / (8 * len(X) * (WIDTH + RANK)))


def main() -> None:
    print(machine())
    beside_peers()
    beside_nystroem()
    print_header(
        "float64 under mpiexec",
        ["rows", "processes", "threads each", "ms", "peak memory / (X + H)"],
    )
    for n, n_processes, n_threads in [
        (100_000, 1, 1),
        (100_000, 2, 1),
        (100_000, 1, 2),
        (300_000, 1, 2),
        (1_000_000, 1, 2),
    ]:
        command = [
            Path(sys.executable).with_name("mpiexec"),
            "-n",
            n_processes,
            sys.executable,
            __file__,
            n,
            n_threads,
        ]
        seconds, memory = map(float, subprocess.check_output(list(map(str, command))).split())
        print_row(
            f"{n:,}", str(n_processes), str(n_threads), f"{1e3 * seconds:.0f}", f"{memory:.2f}"
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*map(int, sys.argv[1:]))
    else:
        main()
