"""Shapes at which a peer comes closest: corners.py [WORD], for the rows that have that word."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import faiss
import numpy as np
import torch
import torch.nn.functional as F
from cholesky import definite, factoring, inverting, outcome, solving
from threadpoolctl import threadpool_limits
from timing import machine, print_header, print_row

import layerops

Contenders = dict[str, Callable[[], object]]
rng, t = np.random.default_rng(0), torch.from_numpy


def normal(*shape: int) -> Any:
    return rng.standard_normal(shape, np.float32)


def one_row(n_in: int, n_out: int) -> Contenders:
    x, W = normal(1, n_in), normal(n_out, n_in)
    return {
        "layerops": partial(layerops.affine, x, W),
        "NumPy": partial(np.matmul, x, W.T),
        "PyTorch": partial(F.linear, t(x), t(W)),
    }


def bags(n_rows: int) -> Contenders:
    table, indices = normal(n_rows, 128), rng.integers(n_rows, size=(7000, 4))
    return {
        "layerops": partial(layerops.gather_add, table, indices),
        "PyTorch": partial(F.embedding_bag, t(indices), t(table), mode="sum"),
    }


def norms(n_rows: int, backward: bool) -> Contenders:
    X, dY, (gain, shift) = normal(n_rows, 768), normal(n_rows, 768), normal(2, 768)
    forward = partial(torch.native_layer_norm, t(X), [768], t(gain), t(shift), 1e-5)
    if not backward:
        return {"layerops": partial(layerops.layer_norm, X, gain, shift), "PyTorch": forward}
    saved = t(dY), t(X), [768], *forward()[1:], t(gain), t(shift), [True] * 3
    return {
        "layerops": partial(layerops.layer_norm_backward, dY, X, gain),
        "PyTorch": partial(torch.ops.aten.native_layer_norm_backward, *saved),
    }


def among_few(width: int, k: int) -> Contenders:
    A, B, index = normal(100_000, width), normal(16, width), faiss.IndexFlatL2(width)
    index.add(B)
    return {
        "layerops": partial(layerops.nearest, A, B, k, "euclidean"),
        "faiss": partial(index.search, A, k),
    }


def beside_the_product(A: Any, B: Any) -> Contenders:
    return {
        "layerops": partial(layerops.euclidean_distance, A, B),
        "the bare product": partial(np.matmul, A, B.T),
    }


def clusters(count: int) -> Contenders:
    centres = 1000 * normal(count, 300)
    A, B = (normal(2000, 300) + centres[rng.integers(count, size=2000)] for _ in range(2))
    return beside_the_product(A, B)


def misleading_outliers() -> Contenders:
    A, B = normal(2000, 300), normal(2000, 300)
    B[np.arange(27) * len(B) // 27] += 1e6  # just the rows that the centre is taken from
    return beside_the_product(A, B)


def of_one_matrix(work: Callable[[Any], Contenders], n: int) -> Contenders:
    return work(definite(1, n, np.float64))


def corners() -> Iterator[tuple[str, int, Callable[[], Contenders]]]:
    for shape in (2048, 2048), (768, 3072), (4096, 4096):
        yield f"`affine`, one row against {shape[1]}×{shape[0]}", 2, partial(one_row, *shape)
    for n in 5000, 100_000:
        yield f"`gather_add`, 7,000 × 4 of {n:,} rows of 128", 2, partial(bags, n)
    for n in 512, 8192:
        yield f"`layer_norm`, {n:,} rows of 768", 2, partial(norms, n, False)
        yield f"`layer_norm_backward`, {n:,} rows of 768", 2, partial(norms, n, True)
    for width, k in (16, 1), (128, 1), (128, 4):
        yield (
            f"`nearest`, 100,000 among 16 rows of {width}, k = {k}",
            1,
            partial(among_few, width, k),
        )
    for count in 2, 4, 20:
        yield f"`euclidean_distance`, {count} far clusters", 2, partial(clusters, count)
    yield "`euclidean_distance`, a centre among outliers", 2, misleading_outliers
    for name, work in (
        ("cholesky", factoring),
        ("triangular_solve", solving),
        ("triangular_inverse", inverting),
    ):
        for n in 700, 1024, 1500, 2048:
            yield f"`{name}`, float64, n = {n}", 2, partial(of_one_matrix, work, n)


def main() -> None:
    print(machine())
    print_header("Our time, and the ratio to the fastest peer", ["work", "threads", "result"])
    for name, n_threads, make in corners():
        if all(word in name for word in sys.argv[1:]):
            torch.set_num_threads(n_threads)
            with threadpool_limits(n_threads):
                print_row(name, str(n_threads), outcome(make(), 5))


if __name__ == "__main__":
    main()
