"""The work that the matrix units take, beside PyTorch. On a CPU with AMX, compare two runs:

LAYEROPS_ISA=amx PYTHONPATH=examples python bench/matrix_units.py TREEBANK.conllu[.gz]
LAYEROPS_ISA=avx512 PYTHONPATH=examples python bench/matrix_units.py TREEBANK.conllu[.gz]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from timing import machine, print_header, print_row, race
from train_tagger import Tagger, make_optimizer, read_corpus, train_step

import layerops.torch

Row = tuple[str, Callable[[], object], Callable[[], object]]  # ours, and then the peer's
SHAPES = [(8192, 288, 288), (512, 768, 3072), (16, 288, 288), (4, 288, 288), (1, 288, 288)]


def products(n_rows: int, n_in: int, n_out: int, dtype: torch.dtype) -> Iterator[Row]:
    X, W, dY = (
        torch.randn(shape).to(dtype) for shape in [(n_rows, n_in), (n_out, n_in), (n_rows, n_out)]
    )
    shape = f"{n_rows}×{n_in}×{n_out}, {str(dtype).removeprefix('torch.')}"
    yield (
        f"`affine`, {shape}",
        partial(layerops.torch.affine, X, W, dY[0]),
        partial(F.linear, X, W, dY[0]),
    )
    yield (
        "its backward",
        partial(layerops.torch.affine_backward, dY, X, W),
        lambda: (dY @ W, dY.T @ X, dY.sum(0)),
    )


def distances() -> Iterator[Row]:
    A, B, queries, rows = (
        torch.randn(shape) for shape in [(2000, 300), (2000, 300), (1000, 256), (100_000, 256)]
    )
    scores = torch.empty(len(queries), len(rows))
    yield (
        "cosines, 2000×2000×300",
        partial(layerops.torch.cosine_similarity, A, B),
        lambda: F.normalize(A) @ F.normalize(B).T,
    )
    yield (
        "Euclidean distances",
        partial(layerops.torch.euclidean_distance, A, B),
        partial(torch.cdist, A, B),
    )
    yield (
        "`nearest`, 1,000 among 100,000 × 256, beside the bare product",
        partial(layerops.torch.nearest, queries, rows, 10),
        partial(torch.mm, queries, rows.T, out=scores),
    )


def tagger(treebank: Path) -> Row:
    batches, _, n_tags = read_corpus(treebank)
    optimizer = make_optimizer(model := Tagger(n_tags))

    def train(casts: bool) -> None:
        for batch in batches[:20]:
            with torch.autocast("cpu", torch.bfloat16, enabled=casts):
                train_step(model, optimizer, batch)

    return (
        "the example's tagger under bfloat16 autocast, beside float32",
        partial(train, True),
        partial(train, False),
    )


def main() -> None:
    torch.set_num_threads(2)
    print(f"{machine()}; PyTorch {torch.__version__}")
    print_header("ms", ["work", "layerops", "the peer", "×"])
    rows = [
        row
        for dtype in (torch.float32, torch.bfloat16)
        for shape in SHAPES
        for row in products(*shape, dtype)
    ]
    for title, ours, peer in [*rows, *distances(), tagger(Path(sys.argv[1]))]:
        times = race({"ours": ours, "peer": peer}, 3)
        print_row(
            title,
            *(f"{1e3 * each:.3g}" for each in times.values()),
            f"{times['peer'] / times['ours']:.2f}",
        )


if __name__ == "__main__":
    main()
