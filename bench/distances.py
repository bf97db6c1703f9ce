"""Distances in float32 beside scikit-learn, PyTorch, SimSIMD and faiss, with their errors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import faiss
import numpy as np
import simsimd
import torch
import torch.nn.functional as F
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise
from timing import machine, print_header, print_row, race

import layerops

THREADS, WIDTH = layerops.get_num_threads(), 300
Contenders = dict[str, Callable[[], Any]]


def contenders(metric: str, A: Any, B: Any) -> Contenders:
    a, b = torch.from_numpy(A), torch.from_numpy(B)
    simd = partial(simsimd.cdist, A, B, threads=THREADS, out_dtype="float32")
    if metric == "euclidean":
        return {
            "layerops": partial(layerops.euclidean_distance, A, B),
            "scikit-learn": partial(pairwise.euclidean_distances, A, B),
            "PyTorch": partial(torch.cdist, a, b),
            "SimSIMD": lambda: np.sqrt(simd(metric="sqeuclidean")),
        }
    return {
        "layerops": partial(layerops.cosine_similarity, A, B),
        "scikit-learn": partial(pairwise.cosine_similarity, A, B),
        "PyTorch": lambda: F.normalize(a) @ b.T / b.norm(dim=1),
        "SimSIMD": lambda: 1 - np.asarray(simd(metric="cosine")),
    }


def compare(title: str, metric: str, A: Any, B: Any, limit: Callable[[], object]) -> None:
    works = contenders(metric, A, B)
    times, exact = race(works | {"limit": limit}), cdist(A[:100], B, metric)
    cells = []
    for name, work in works.items():
        got = np.asarray(work())[:100]
        error = (
            abs(1 - got - exact)
            if metric == "cosine"
            else abs(got - exact) / np.maximum(exact, 1e-30)
        )
        cells.append(f"{1e3 * times[name]:.1f} ({error.max():.0e})")
    peer = min(times["scikit-learn"], times["PyTorch"])
    print_row(
        f"{title}, {metric}",
        *cells,
        f"{peer / times['layerops']:.1f}×",
        f"{times['layerops'] / times['limit']:.2f}",
    )


def search(metric: str, A: Any, B: Any) -> None:
    index, queries, rows = faiss.IndexFlatL2(WIDTH), A, B
    if metric == "cosine":  # normalised ahead of the clock
        index, queries, rows = (
            faiss.IndexFlatIP(WIDTH),
            *(X / np.linalg.norm(X, axis=1)[:, None] for X in (A, B)),
        )
    index.add(rows)
    works: Contenders = {
        "layerops": partial(layerops.nearest, A, B, 10, metric),
        "faiss": partial(index.search, queries, 10),
    }
    times, exact = race(works, 3), np.argsort(cdist(A[:50], B, metric))[:, :10]
    cells = [
        f"{1e3 * times[name]:.0f} ({np.sum(work()[1][:50] != exact)})"
        for name, work in works.items()
    ]
    print_row(metric, *cells, f"{times['faiss'] / times['layerops']:.1f}×")


def main() -> None:
    torch.set_num_threads(THREADS)
    faiss.omp_set_num_threads(THREADS)
    print(machine())
    rng = np.random.default_rng(0)
    table = rng.standard_normal((100_000, WIDTH), np.float32)
    A, B = rng.standard_normal((2, 2000, WIDTH), np.float32)
    print_header(
        "ms (worst error: relative for distances, absolute for cosines)",
        [
            "work",
            "layerops",
            "scikit-learn",
            "PyTorch",
            "SimSIMD",
            "× the faster of the first two peers",
            "ours / the limit",
        ],
    )
    product = partial(np.matmul, A, B.T)
    for metric in ("euclidean", "cosine"):
        compare("2000×2000", metric, A, B, product)
        compare("1×100,000", metric, A[:1], table, partial(np.matmul, table, A[0]))
    compare("2000×2000, offset by 1000", "euclidean", A + 1000, B + 1000, product)
    print_header(
        "nearest: 1000 queries in 100,000, k = 10; ms (wrong among 500)",
        ["metric", "layerops", "faiss", "× faiss"],
    )
    for metric in ("cosine", "euclidean"):
        search(metric, A[:1000], table)


if __name__ == "__main__":
    main()
