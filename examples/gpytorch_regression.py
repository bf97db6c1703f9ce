"""Fits an exact Gaussian process in GPyTorch, which one line makes faster.

python examples/gpytorch_regression.py [--points N] [--steps N]
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch

import layerops.torch

# GPyTorch 1.15 calls this on import, and PyTorch 2.16 no longer has it.
vars(torch.jit).setdefault("script", lambda function: function)

import gpytorch  # noqa: E402


class Regression(gpytorch.models.ExactGP):
    def __init__(self, X: torch.Tensor, y: torch.Tensor) -> None:
        batch = X.shape[:-2]
        super().__init__(X, y, gpytorch.likelihoods.GaussianLikelihood(batch_shape=batch))
        self.mean = gpytorch.means.ConstantMean(batch_shape=batch)
        rbf = gpytorch.kernels.RBFKernel(batch_shape=batch)
        self.kernel = gpytorch.kernels.ScaleKernel(rbf, batch_shape=batch)

    def forward(self, X: torch.Tensor) -> Any:
        return gpytorch.distributions.MultivariateNormal(self.mean(X), self.kernel(X))


def make_step(*shape: int, dtype: torch.dtype = torch.float32) -> Callable[[], float]:
    """A step of Adam for a process on noisy points of a wave, or for a batch of them."""
    torch.manual_seed(0)
    X = torch.rand(*shape, 3, dtype=dtype)
    y = (6 * X.sum(-1)).sin() + 0.1 * torch.randn(shape, dtype=dtype)
    model = Regression(X, y).to(dtype)
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)

    def step() -> float:
        optimizer.zero_grad()
        # Above 800 points GPyTorch would turn to conjugate gradients, and factor nothing.
        with gpytorch.settings.max_cholesky_size(5000):
            loss = -likelihood(model(X), y).mean()
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1500)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    if min(options.points, options.steps) < 1:
        parser.error("it needs at least one point and one step")
    for name in ("PyTorch", "layerops"):
        if name == "layerops":
            layerops.torch.enable()
        step, start = make_step(options.points), time.perf_counter()
        losses = [step() for _ in range(options.steps)]
        print(f"{name}: loss {losses[-1]:.4f} after {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
