"""Fits a Gaussian process to scikit-learn's diabetes data, through layerops and through PyTorch.

python gaussian_process.py [PLOT.png]
"""

import math
import sys
import time
from collections.abc import Callable

import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes
from torch import Tensor

import layerops.torch

Algebra = tuple[Callable[..., Tensor], Callable[..., Tensor]]  # factor(A) and solve(L, B)
OURS: Algebra = (layerops.torch.cholesky, layerops.torch.triangular_solve)
PLAIN: Algebra = (
    torch.linalg.cholesky,
    lambda L, B: torch.linalg.solve_triangular(L, B, upper=False),
)


def covariance(logs: Tensor, X: Tensor) -> Tensor:
    """An RBF kernel with a length for each feature, plus noise."""
    signal, noise, scaled = logs[0].exp(), logs[1].exp(), X / logs[2:].exp()
    products = scaled @ scaled.T
    halves = products.diagonal() / 2
    return signal * (products - halves - halves[:, None]).exp() + noise * torch.eye(len(X))


def log_likelihood(algebra: Algebra, logs: Tensor, X: Tensor, y: Tensor) -> Tensor:
    factor, solve = algebra
    L = factor(covariance(logs, X))
    return (
        -(solve(L, y).square().sum() + len(y) * math.log(2 * math.pi)) / 2
        - L.diagonal().log().sum()
    )


def fit(name: str, algebra: Algebra, X: Tensor, y: Tensor) -> Tensor:
    logs = torch.zeros(2 + X.shape[1], dtype=X.dtype, requires_grad=True)
    optimizer, start = torch.optim.Adam([logs], lr=0.1, maximize=True), time.perf_counter()
    for _ in range(150):
        optimizer.zero_grad()
        likelihood = log_likelihood(algebra, logs, X, y)
        torch.autograd.backward(likelihood)
        optimizer.step()
    print(
        f"{name}: log marginal likelihood {likelihood.item():.4f} "
        f"in {time.perf_counter() - start:.1f} s"
    )
    return logs.detach()


def plot(logs: Tensor, X: Tensor, y: Tensor, path: str) -> None:
    """Each patient's prediction from all the others, which the inverse gives at once."""
    half = layerops.torch.triangular_inverse(layerops.torch.cholesky(covariance(logs, X)))
    variance = 1 / half.square().sum(0)
    mean = (y - variance[:, None] * (half.T @ (half @ y)))[:, 0]
    figure = Figure(layout="constrained")
    axes, order = figure.subplots(), mean.argsort()
    line, spread = mean[order], 2 * variance[order].sqrt()
    axes.fill_between(
        line, line - spread, line + spread, alpha=0.2, label="two standard deviations"
    )
    axes.plot(line, line)
    axes.scatter(mean, y, s=8, color="black", label="patients")
    axes.set(
        xlabel="predicted, leaving the patient out", ylabel="disease progression, standardised"
    )
    axes.legend()
    figure.savefig(path)
    print(f"plotted the fit in {path}")


if __name__ == "__main__":
    features, target = map(torch.tensor, load_diabetes(return_X_y=True))
    X, y = features / features.std(0), ((target - target.mean()) / target.std())[:, None]
    fit("PyTorch", PLAIN, X, y)
    plot(fit("layerops", OURS, X, y), X, y, sys.argv[1] if sys.argv[1:] else "gaussian_process.png")
