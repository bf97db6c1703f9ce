"""The Cholesky family beside PyTorch, NumPy and SciPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import torch
from timing import machine, print_header, print_row, race

import layerops

HEADLINE = [(4096, 8), (1024, 32), (1, 512), (1, 2048)]
SWEEP = [2, 3, 4, 6, 12, 16, 24, 48, 64, 96, 128, 192, 256, 384, 768, 1024, 1536]
Contenders = dict[str, Callable[[], object]]


def definite(batch: int, n: int, dtype: type) -> Any:
    M = np.random.default_rng(0).standard_normal((batch, n, n))
    return (M @ M.mT / n + np.eye(n)).astype(dtype)


def factoring(A: Any) -> Contenders:
    return {
        "layerops": partial(layerops.cholesky, A),
        "PyTorch": partial(torch.linalg.cholesky, torch.from_numpy(A)),
        "NumPy": partial(np.linalg.cholesky, A),
        "SciPy": partial(scipy.linalg.cholesky, A, lower=True, check_finite=False),
    }


def differentiating(A: Any) -> Contenders:
    leaf = torch.tensor(A, requires_grad=True)
    L = torch.linalg.cholesky(leaf)
    return {
        "layerops": partial(layerops.cholesky_backward, A, layerops.cholesky(A)),
        "PyTorch": partial(torch.autograd.grad, L, leaf, torch.from_numpy(A), retain_graph=True),
    }


def solving(A: Any) -> Contenders:
    L, B = layerops.cholesky(A), torch.from_numpy(A)
    return {
        "layerops": partial(layerops.triangular_solve, L, A),
        "PyTorch": partial(torch.linalg.solve_triangular, torch.linalg.cholesky(B), B, upper=False),
        "SciPy": partial(scipy.linalg.solve_triangular, L, A, lower=True, check_finite=False),
    }


def solving_twice(A: Any) -> Contenders:
    L, b = layerops.cholesky(A), A[..., :1].copy()
    return {
        "layerops": partial(layerops.cholesky_solve, L, b),
        "PyTorch": partial(
            torch.cholesky_solve, torch.from_numpy(b), torch.linalg.cholesky(torch.from_numpy(A))
        ),
        "SciPy": partial(scipy.linalg.cho_solve, (L, True), b, check_finite=False),
    }


def inverting(A: Any) -> Contenders:
    L, identity = layerops.cholesky(A), torch.from_numpy(np.eye(A.shape[-1], dtype=A.dtype))
    trtri = scipy.linalg.get_lapack_funcs("trtri", [L])
    return {
        "layerops": partial(layerops.triangular_inverse, L),
        "PyTorch": partial(
            torch.linalg.solve_triangular, torch.from_numpy(L), identity, upper=False
        ),
        "SciPy": lambda: [trtri(M.T) for M in L],
    }


def outcome(contenders: Contenders, rounds: int) -> str:
    times = race(contenders, rounds)
    ours = times.pop("layerops")
    peer = min(times, key=times.__getitem__)
    return f"{1e3 * ours:.3g} ms, {times[peer] / ours:.2f}× {peer}"


def main() -> None:
    torch.set_num_threads(layerops.get_num_threads())
    print(machine())
    works = [factoring, differentiating, solving, solving_twice, inverting]
    titles = [
        "cholesky",
        "its backward",
        "triangular_solve, N sides",
        "cholesky_solve, 1 side",
        "inverse",
    ]
    print_header("Our time, and the ratio to the fastest peer", ["matrices", *titles])
    for dtype in (np.float64, np.float32):
        for batch, n in HEADLINE:
            A = definite(batch, n, dtype)
            print_row(f"{batch} of {n}, {A.dtype}", *(outcome(work(A), 3) for work in works))
    print_header("A sweep in float64", ["N", "one", "its backward", "a batch", "its backward"])
    for n in SWEEP:
        batches = [
            definite(batch, n, np.float64) for batch in (1, min(4096, max(2**20 // n**2, 2)))
        ]
        print_row(str(n), *(outcome(work(A), 1) for A in batches for work in works[:2]))


if __name__ == "__main__":
    main()
