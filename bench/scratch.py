"""The memory that a call takes beyond its operands, beside the size of those."""

import ctypes
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from timing import machine, peak_megabytes, print_header, print_row

import layerops


def cases() -> Iterator[tuple[str, tuple[Any, ...]]]:
    rng = np.random.default_rng(0)
    X, table = rng.random((200_000, 96), np.float32), rng.random((100_000, 300), np.float32)
    W, L = rng.random((96, 3, 288), np.float32), np.eye(2048, dtype=np.float32)
    yield "reduce_sum", (X, [len(X)])
    yield "gather_add_backward", (X, rng.integers(5000, size=(len(X), 4)), 5000)
    yield "affine_backward", (X, X, X[:96])
    yield "encoder_block", (X, W, X[:96, :3], X[0], X[0], 1)
    yield "cholesky", (np.tile(L[:32, :32], (16384, 1, 1)),)
    yield "cholesky_backward", (L, L)
    yield "cholesky_backward", (L.astype(np.float16),) * 2
    yield "euclidean_distance", (table[:2000], table[:2000])
    yield "euclidean_distance_backward", (L, table[:2048], table[:2048])
    yield "nearest", (table[:1000], table, 10)
    yield "woodbury_solve", (X, 1 + X[:, 0], X[:, :1].copy())


def main() -> None:
    print(machine())
    print_header("MB", ["op", "type", "operands", "scratch"])
    for name, args in cases():
        results = getattr(layerops, name)(*args)
        ctypes.CDLL(None).malloc_trim(0)  # or the next call would reuse that one's pages unseen
        Path("/proc/self/clear_refs").write_text("5")
        before = peak_megabytes()
        getattr(layerops, name)(*args, out=results)
        operands = [*args, *(results if isinstance(results, tuple) else [results])]
        size = sum(x.nbytes for x in operands if isinstance(x, np.ndarray)) / 1e6
        print_row(name, args[0].dtype.name, f"{size:.0f}", f"{peak_megabytes() - before:.1f}")


if __name__ == "__main__":
    main()
