"""Unchanged PyTorch and GPyTorch code, before and after layerops.torch.enable().

PYTHONPATH=examples python bench/enabled.py
"""

from collections.abc import Callable
from functools import partial

import torch
from gpytorch_regression import make_step
from timing import machine, print_header, print_row, race

import layerops.torch

THREADS = 2
Work = Callable[[], object]


def definite(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    A = torch.randn(*shape, shape[-1], dtype=dtype)
    return A @ A.mT + shape[-1] * torch.eye(shape[-1])


def normal_step(*shape: int, dtype: torch.dtype) -> Work:
    covariance, x = definite(*shape, dtype=dtype).requires_grad_(), torch.randn(shape, dtype=dtype)

    def step() -> object:
        normal = torch.distributions.MultivariateNormal(0 * x, covariance)
        return torch.autograd.grad(normal.log_prob(x).sum(), covariance)

    return step


def factor(*shape: int, dtype: torch.dtype) -> Work:
    return partial(torch.linalg.cholesky, definite(*shape, dtype=dtype))


def solve(*shape: int, dtype: torch.dtype) -> Work:
    L = torch.linalg.cholesky(definite(*shape, dtype=dtype))
    return partial(torch.cholesky_solve, torch.randn(*shape, 16, dtype=dtype), L)


def product(n: int, dtype: torch.dtype) -> Work:
    A = definite(n, dtype=dtype)
    return partial(torch.mm, A, A)


WORKS: dict[str, Callable[..., Work]] = {
    "GPyTorch, a step on 1,500 points": partial(make_step, 1500),
    "GPyTorch, a step of 256 Gaussian processes on 24 points": partial(make_step, 256, 24),
    "`MultivariateNormal.log_prob` and its gradient, n = 1,000": partial(normal_step, 1000),
    "the same for 256 of n = 24": partial(normal_step, 256, 24),
    "`cholesky`, n = 1,000": partial(factor, 1000),
    "`cholesky_solve`, n = 1,000, 16 columns": partial(solve, 1000),
    "`cholesky`, n = 4, which stays with PyTorch": partial(factor, 4),
    "`mm`, n = 4, which is not touched": partial(product, 4),
}


def before_and_after(make: Callable[[], Work]) -> tuple[float, float]:
    works, times = (make(), make()), [float("inf")] * 2
    for _ in range(4):
        for i, switch in enumerate((layerops.torch.disable, layerops.torch.enable)):
            switch()
            times[i] = min(times[i], race({"": works[i]}, rounds=1, seconds=0.5)[""])
    return times[0], times[1]


def main() -> None:
    torch.set_num_threads(THREADS)
    print(f"{machine()}; PyTorch {torch.__version__}")
    print_header(
        "ms before and after `enable()`", ["work", "float32", "faster by", "float64", "faster by"]
    )
    for name, make in WORKS.items():
        pairs = [before_and_after(partial(make, dtype=t)) for t in (torch.float32, torch.float64)]
        print_row(
            name,
            *(
                cell
                for a, b in pairs
                for cell in (f"{1e3 * a:.3g} → {1e3 * b:.3g}", f"{a / b:.2f}×")
            ),
        )


if __name__ == "__main__":
    main()
