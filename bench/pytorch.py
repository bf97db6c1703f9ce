"""layerops.torch: the cost of a call, and the example tagger beside plain PyTorch.

PYTHONPATH=examples python bench/pytorch.py TREEBANK.conllu[.gz]
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from plain_tagger import PlainTagger
from timing import machine, print_header, print_row, race
from train_tagger import Batch, Tagger, accuracy, make_optimizer, read_corpus, train_step

import layerops.torch

THREADS, EPOCHS, REPEATS = 2, 5, 1000
CALLS = [
    "torch.relu(X)",
    "relu(X)",
    "maxout(X)",
    "reduce_sum(X, lengths)",
    "seq2col(X, 1)",
    "affine(X, X)",
]


def measure_calls() -> None:
    scopes = [
        vars(layerops.torch)
        | {
            "torch": torch,
            "X": torch.ones(2, 3, requires_grad=records),
            "lengths": torch.ones(2, dtype=torch.long),
        }
        for records in (False, True)
    ]
    rounds = torch.tensor(
        [
            [
                [timeit.timeit(call, number=REPEATS, globals=scope) for scope in scopes]
                for call in CALLS
            ]
            for _ in range(60)
        ]
    )
    print_header(
        "µs a call on a 2×3 tensor, kernel included", ["call", "plain", "recording a gradient"]
    )
    for call, times in zip(CALLS, rounds.amin(0), strict=True):
        print_row(f"`{call}`", *(f"{1e6 * time / REPEATS:.1f}" for time in times))


def measure_sparse_steps() -> None:
    def step(module: torch.nn.Module) -> Callable[[], None]:
        optimizer = torch.optim.SGD(module.parameters(), lr=0.1)

        def run() -> None:
            optimizer.zero_grad()
            module(torch.randint(500_000, (1000,))).sum().backward()
            optimizer.step()

        return run

    modules = {
        "HashEmbed": layerops.torch.nn.HashEmbed(500_000, 96),
        "HashEmbed(sparse=True)": layerops.torch.nn.HashEmbed(500_000, 96, sparse=True),
        "Embedding(sparse=True)": torch.nn.Embedding(500_000, 96, sparse=True),
    }
    print_header("A step of SGD on 1,000 ids and 500,000 rows of 96", ["module", "ms"])
    for name, time in race({name: step(module) for name, module in modules.items()}).items():
        print_row(f"`{name}`", f"{1e3 * time:.2f}")


def epoch(model: Any, optimizer: torch.optim.Optimizer, batches: list[Batch]) -> float:
    return sum(train_step(model, optimizer, batch) for batch in batches) / len(batches)


def measure_tagger(path: Path) -> None:
    training, held_out, n_tags = read_corpus(path)
    epochs: dict[str, Callable[[], float]] = {}
    results = {}
    for name in ("layerops", "PyTorch", "torch.compile"):
        torch.manual_seed(0)
        model = (Tagger if name == "layerops" else PlainTagger)(n_tags)
        run = (
            torch.compile(model, dynamic=True, fullgraph=True) if name == "torch.compile" else model
        )
        epochs[name] = partial(epoch, run, make_optimizer(model), training)
        results[name] = [
            *(f"{epochs[name]():.4f}" for _ in range(EPOCHS)),
            f"{accuracy(model, held_out):.1%}",
        ]
    times = race(epochs)
    print_header(
        "Training the tagger",
        [
            "",
            *(f"loss, epoch {i + 1}" for i in range(EPOCHS)),
            "accuracy",
            "ms a step",
            "layerops is faster by",
        ],
    )
    for name, time in times.items():
        print_row(
            name,
            *results[name],
            f"{1e3 * time / len(training):.1f}",
            f"{time / times['layerops']:.2f}×",
        )


def main() -> None:
    torch.set_num_threads(THREADS)
    print(f"{machine()}; PyTorch {torch.__version__}")
    measure_calls()
    measure_sparse_steps()
    measure_tagger(Path(sys.argv[1]))


if __name__ == "__main__":
    main()
