"""Unchanged PyTorch, GPyTorch and BoTorch code, before and after layerops.torch.enable().

PYTHONPATH=examples python bench/enabled.py [jobs] [calls] [sweep] [--only TEXT]
"""

import argparse
import itertools
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from gpytorch_regression import gpytorch, make_step  # type: ignore[attr-defined]
from timing import machine, print_header, print_row
from torch import Tensor
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal

import layerops.torch

THREADS = 2
DTYPES = torch.float32, torch.float64
Work = Callable[[], object]


def definite(*shape: int, dtype: torch.dtype) -> Tensor:
    A = torch.randn(*shape, shape[-1], dtype=dtype)
    return A @ A.mT / shape[-1] + torch.eye(shape[-1])


def before_and_after(work: Work, rounds: int, seconds: float) -> tuple[float, float]:
    """The median times of the round with the median ratio. Both sides run on PyTorch's threads, so
    they can take short turns, between which the machine has little time to drift."""
    pairs = []
    for _ in range(rounds):
        pair = []
        for switch in layerops.torch.disable, layerops.torch.enable:
            switch()
            times: list[float] = []
            end = time.perf_counter() + seconds
            while not times or time.perf_counter() < end:
                start = time.perf_counter()
                work()
                times.append(time.perf_counter() - start)
            pair.append(statistics.median(times))
        pairs.append((pair[0], pair[1]))
    layerops.torch.disable()
    return sorted(pairs, key=lambda pair: pair[0] / pair[1])[rounds // 2]


# ---- Whole jobs ----


def kalman_filter(n_states: int, n_measured: int, dtype: torch.dtype) -> Work:
    """The likelihood of 50 steps, and its gradient."""
    F = (0.9 * torch.eye(n_states, dtype=dtype)).requires_grad_()
    H = torch.randn(n_measured, n_states, dtype=dtype).requires_grad_()
    Q, R = (definite(n, dtype=dtype).requires_grad_() for n in (n_states, n_measured))
    measurements = torch.randn(50, n_measured, 1, dtype=dtype)

    def step() -> object:
        x, P, losses = torch.zeros(n_states, 1, dtype=dtype), Q, []
        for y in measurements:
            x, P = F @ x, F @ P @ F.T + Q
            innovation, HP = y - H @ x, H @ P
            L = torch.linalg.cholesky(HP @ H.T + R)
            gain = torch.cholesky_solve(HP, L).T
            x, P = x + gain @ innovation, P - gain @ HP
            whitened = torch.linalg.solve_triangular(L, innovation, upper=False)
            losses.append(whitened.square().sum() / 2 + L.diagonal().log().sum())
        return torch.autograd.grad(torch.stack(losses).sum(), (F, H, Q, R))

    return step


def mixture(n_points: int, d: int, n_components: int, dtype: torch.dtype) -> Work:
    X = torch.randn(n_points, d, dtype=dtype)
    logits = torch.zeros(n_components, dtype=dtype, requires_grad=True)
    means = torch.randn(n_components, d, dtype=dtype, requires_grad=True)
    covariances = definite(n_components, d, dtype=dtype).requires_grad_()

    def step() -> object:
        model = MixtureSameFamily(
            Categorical(logits=logits), MultivariateNormal(means, covariances)
        )
        return torch.autograd.grad(model.log_prob(X).mean(), (logits, means, covariances))

    return step


def normal(*shape: int, dtype: torch.dtype) -> Work:
    covariance, x = definite(*shape, dtype=dtype).requires_grad_(), torch.randn(shape, dtype=dtype)
    return lambda: torch.autograd.grad(
        MultivariateNormal(0 * x, covariance).log_prob(x).sum(), covariance
    )


def wave(n_points: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    X = torch.rand(n_points, 6, dtype=dtype)
    return X, (3 * X.sum(-1)).sin() + 0.1 * torch.randn(n_points, dtype=dtype)


def bayesian_optimization(n_points: int, dtype: torch.dtype) -> Work:
    """What BoTorch's optimizers evaluate in a round: the model's likelihood, and the acquisition
    function at 10 restarts of 4 candidates, each with its gradient. Their number is fixed here,
    since rounding would change it."""
    from botorch.acquisition.logei import qLogExpectedImprovement
    from botorch.models import SingleTaskGP

    X, y = wave(n_points, dtype)
    model = SingleTaskGP(X, y[:, None])
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    candidates = torch.rand(10, 4, X.shape[1], dtype=dtype, requires_grad=True)

    def step() -> None:
        model.train()
        for _ in range(3):
            likelihood(model(*model.train_inputs), model.train_targets).backward()
        acquisition = qLogExpectedImprovement(model.eval(), best_f=y.max())
        for _ in range(3):
            torch.autograd.grad(acquisition(candidates).sum(), candidates)

    return step


class Variational(gpytorch.models.ApproximateGP):
    def __init__(self, inducing: Tensor) -> None:
        posterior = gpytorch.variational.CholeskyVariationalDistribution(len(inducing))
        super().__init__(gpytorch.variational.VariationalStrategy(self, inducing, posterior))
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())

    def forward(self, X: Tensor) -> Any:
        return gpytorch.distributions.MultivariateNormal(self.mean(X), self.kernel(X))


def variational(n_inducing: int, n_points: int, dtype: torch.dtype) -> Work:
    X, y = wave(n_points, dtype)
    model = Variational(X[:n_inducing].clone())
    likelihood = gpytorch.likelihoods.GaussianLikelihood()
    bound = gpytorch.mlls.VariationalELBO(likelihood, model, n_points).to(dtype)
    return lambda: bound(model(X), y).backward()


JOBS: dict[str, Callable[..., Work]] = {
    "GPyTorch, an exact GP on 1,500 points": partial(make_step, 1500),
    "GPyTorch, 256 exact GPs on 24 points": partial(make_step, 256, 24),
    "GPyTorch, a variational GP: 500 inducing points, batches of 1,024": partial(
        variational, 500, 1024
    ),
    "BoTorch, 40 points": partial(bayesian_optimization, 40),
    "BoTorch, 400 points": partial(bayesian_optimization, 400),
    "a Kalman filter with 8 states": partial(kalman_filter, 8, 4),
    "a mixture of 8 `MultivariateNormal`s, d = 16, 5,000 points": partial(mixture, 5000, 16, 8),
    "`MultivariateNormal.log_prob`, d = 1,000": partial(normal, 1000),
    "the same for 256 of d = 24": partial(normal, 256, 24),
}

# ---- Single calls ----

LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "rows": lambda X: X.contiguous(),
    "columns": lambda X: X.mT.contiguous().mT,
    "gaps": lambda X: torch.cat([X, X], -1)[..., : X.shape[-1]],
    "expanded": lambda X: X[:1].expand_as(X),
}
SOLVES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "solve_triangular": lambda L, B: torch.linalg.solve_triangular(L, B, upper=False),
    "solve_triangular, right": lambda L, B: torch.linalg.solve_triangular(
        L, B, upper=False, left=False
    ),
    "cholesky_solve": lambda L, B: torch.cholesky_solve(B, L),
}


def factor(*shape: int, dtype: torch.dtype, fails_at: int | None = None) -> Work:
    A = definite(*shape, dtype=dtype)
    if fails_at is not None:
        A.view(-1, *A.shape[-2:])[0, fails_at, fails_at] = -1
    return partial(torch.linalg.cholesky_ex, A)


def solve(n: int, k: int, dtype: torch.dtype) -> Work:
    L = torch.linalg.cholesky(definite(n, dtype=dtype))
    return partial(SOLVES["solve_triangular"], L, torch.randn(k, n, dtype=dtype).T)


def unit_solve(dtype: torch.dtype) -> Work:
    L, B = torch.eye(64, dtype=dtype), torch.ones(64, 1, dtype=dtype)
    return lambda: torch.linalg.solve_triangular(L, B, upper=False, unitriangular=True)


CALLS: dict[str, Callable[..., Work]] = {
    "`cholesky_ex`, n = 4": partial(factor, 4),
    "the same in complex numbers, which stay with PyTorch": lambda dtype: partial(
        torch.linalg.cholesky_ex, torch.eye(4, dtype=dtype.to_complex())
    ),
    "`solve_triangular`, n = 64, unitriangular, which stays with PyTorch": unit_solve,
    "`cholesky_ex`, n = 1,000": partial(factor, 1000),
    "`cholesky_ex`, n = 500, failing at the first row": partial(factor, 500, fails_at=0),
    "`cholesky_ex`, n = 500, failing at the last row": partial(factor, 500, fails_at=-1),
    "`cholesky_ex`, 1,000 of n = 16, of which one fails": partial(factor, 1000, 16, fails_at=8),
    "`solve_triangular`, n = 16, 100,000 columns, column-major": partial(solve, 16, 100_000),
    "`solve_triangular`, n = 200, 10,000 columns, column-major": partial(solve, 200, 10_000),
    "`solve_triangular`, n = 1,500, 1,500 columns": partial(solve, 1500, 1500),
}


def print_table(
    title: str, works: dict[str, Callable[..., Work]], only: str, seconds: float
) -> None:
    print_header(
        f"{title}, in ms before and after `enable()`",
        ["work", "float32", "faster by", "float64", "faster by"],
    )
    for name, make in works.items():
        if only not in name:
            continue
        cells: list[str] = []
        for dtype in DTYPES:
            work = make(dtype=dtype)
            work()
            before, after = before_and_after(work, rounds=7, seconds=seconds)
            cells += f"{1e3 * before:.3g} → {1e3 * after:.3g}", f"{before / after:.2f}×"
        print_row(name, *cells)


# ---- The sweep ----

SIZES = [1, 2, 4, 8, 16, 24, 32, 64, 100, 128, 256, 512, 900, 1400]
BATCHES = [1, 3, 64, 2000]
SIDES = [1, 4, 24, 200, 5000]
MOST_ELEMENTS, MOST_PRODUCTS = 2**21, 2**31
OF_ONE_MATRIX: dict[str, Callable[[Tensor], Tensor]] = {
    "cholesky_ex": lambda A: torch.linalg.cholesky_ex(A)[0],
    "cholesky_inverse": torch.cholesky_inverse,
}
Cells = Iterator[tuple[str, list[Tensor]]]


def cells_of(function: str, n: int, batch: int, dtype: torch.dtype, every_layout: bool) -> Cells:
    A = definite(batch, n, dtype=dtype)
    L = torch.linalg.cholesky(A)
    layouts = [name for name in LAYOUTS if batch > 1 or name != "expanded"]
    if function in OF_ONE_MATRIX:
        for name in layouts if every_layout else ["columns"]:
            yield name, [LAYOUTS[name](L if "inverse" in function else A)]
        return
    pairs = [("columns", "rows"), ("rows", "columns"), ("gaps", "gaps"), ("expanded", "rows")]
    for k, (of_L, of_B) in itertools.product(SIDES, pairs if every_layout else pairs[:1]):
        if of_L in layouts and batch * n * k <= min(MOST_ELEMENTS, MOST_PRODUCTS // n):
            B = torch.rand(batch, *((k, n) if "right" in function else (n, k)), dtype=dtype)
            yield f"{of_L}; {k} side{'s' * (k > 1)}, {of_B}", [LAYOUTS[of_L](L), LAYOUTS[of_B](B)]


def with_gradient(call: Callable[..., Tensor], *inputs: Tensor) -> Work:
    leaves = [x.detach().requires_grad_() for x in inputs]
    gradient = torch.ones_like(call(*inputs))
    return lambda: torch.autograd.grad(call(*leaves), leaves, gradient)


def ratio_of(work: Work) -> float:
    """A quick look, and longer ones while the cell could be the worst. The last one counts."""
    work()
    for rounds, seconds, is_clear_above in (1, 0.0003, 1.3), (3, 0.001, 0.98), (15, 0.002, 0):
        before, after = before_and_after(work, rounds, seconds)
        if before / after > is_clear_above:
            break
    return before / after


def sweep(function: str, dtype: torch.dtype, has_gradient: bool) -> dict[str, float]:
    call, make = (OF_ONE_MATRIX | SOLVES)[function], with_gradient if has_gradient else partial
    return {
        f"{batch} of {n}, {cell}": ratio_of(make(call, *inputs))
        for n, batch in itertools.product(SIZES, BATCHES)
        if batch * n * n <= MOST_ELEMENTS
        for cell, inputs in cells_of(function, n, batch, dtype, every_layout=not has_gradient)
    }


def print_sweep(only: str) -> None:
    print_header(
        "The sweep: how many times as fast, over sizes, batches and layouts",
        ["function", "cells", "median", "worst", "where"],
    )
    for has_gradient, function in itertools.product((False, True), OF_ONE_MATRIX | SOLVES):
        name = f"`{function}`{' and its gradient' * has_gradient}"
        if only not in name:
            continue
        ratios = {
            f"{str(dtype).removeprefix('torch.')}, {cell}": ratio
            for dtype in DTYPES
            for cell, ratio in sweep(function, dtype, has_gradient).items()
        }
        worst = min(ratios, key=ratios.__getitem__)
        median = statistics.median(ratios.values())
        print_row(name, str(len(ratios)), f"{median:.2f}×", f"{ratios[worst]:.2f}×", worst)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["jobs", "calls", "sweep"])
    parser.add_argument("--only", default="", help="the rows whose names have this text")
    options = parser.parse_args()
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "The model inputs are of type")  # BoTorch prefers float64
    print(f"{machine()}; PyTorch {torch.__version__}")
    if "jobs" in options.tables:
        print_table("A step with its gradient", JOBS, options.only, seconds=0.1)
    if "calls" in options.tables:
        print_table("One call", CALLS, options.only, seconds=0.02)
    if "sweep" in options.tables:
        print_sweep(options.only)


if __name__ == "__main__":
    main()
