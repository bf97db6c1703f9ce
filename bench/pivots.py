"""Residual against time for random pivots, greedy ones and Nystroem: pivots.py CHART.svg"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from sklearn.kernel_approximation import Nystroem
from timing import machine, print_header, print_row, race

from layerops.sklearn import IncompleteCholesky

N_ROWS, WIDTH, GAMMA, RANKS, N_SEEDS = 50_000, 10, 0.05, (50, 100, 200, 500), 3
METHODS: dict[str, Callable[..., Any]] = {
    "random": IncompleteCholesky,
    "greedy": partial(IncompleteCholesky, pivoting="greedy"),
    "Nystroem": Nystroem,
}


def data_sets() -> dict[str, Any]:
    rng, shape = np.random.default_rng(0), (N_ROWS, WIDTH)
    clustered = 0.3 * rng.standard_normal(shape)
    clustered[:4000] += 5 * rng.standard_normal((40, WIDTH)).repeat(100, 0)
    return {
        "Gaussian": rng.standard_normal(shape),
        "Student-t": rng.standard_t(3, shape),
        "small clusters": clustered,
    }


def measure(X: Any, rank: int) -> dict[str, tuple[float, float]]:
    """Each method's ms, and the share of the kernel's trace that it leaves."""

    def features(name: str, seed: int = 0) -> Any:
        return METHODS[name](gamma=GAMMA, n_components=rank, random_state=seed).fit_transform(X)

    times = race({name: partial(features, name) for name in METHODS}, 3)
    return {
        name: (
            1e3 * seconds,
            float(
                np.mean([1 - np.sum(features(name, seed) ** 2) / len(X) for seed in range(N_SEEDS)])
            ),
        )
        for name, seconds in times.items()
    }


def main() -> None:
    print(machine())
    print_header("ms (residual)", ["data", "rank", *METHODS, "random / Nystroem"])
    matplotlib.rcParams["svg.fonttype"] = "none"
    figure = Figure((9, 3), layout="constrained")
    for axes, (title, X) in zip(figure.subplots(1, 3), data_sets().items(), strict=True):
        rows = [measure(X, rank) for rank in RANKS]
        for rank, row in zip(RANKS, rows, strict=True):
            time, residual = np.divide(row["random"], row["Nystroem"])
            cells = [f"{ms:.0f} ({left:.2g})" for ms, left in row.values()]
            print_row(title, str(rank), *cells, f"{time:.2f} ({residual:.2g})")
        for name in METHODS:
            axes.loglog(*zip(*(row[name] for row in rows), strict=True), "o-", label=name)
        axes.set(title=title, xlabel="ms")
    figure.axes[0].set(ylabel="share of the trace left")
    figure.axes[0].legend()
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
