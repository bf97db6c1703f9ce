"""affine and gemm beside NumPy's OpenBLAS and PyTorch.

To compare on AVX2, hold all three to it:

    LAYEROPS_ISA=avx2 OPENBLAS_CORETYPE=Haswell MKL_ENABLE_INSTRUCTIONS=AVX2 \\
        python bench/products.py
"""

from functools import partial

import numpy as np
import threadpoolctl
import torch
from timing import machine, print_header, print_row, race

import layerops

THREADS = 2
SHAPES = [
    (8192, 288, 288),
    (81920, 288, 288),
    (8192, 96, 64),
    (2048, 2048, 2048),
    (256, 768, 3072),
    (24, 288, 288),
    (4, 768, 3072),
    (1, 768, 3072),
]


def measure(n_rows: int, n_in: int, n_out: int) -> None:
    rng, t = np.random.default_rng(0), torch.from_numpy
    X, W, Y = (
        rng.standard_normal(shape, np.float32)
        for shape in [(n_rows, n_in), (n_out, n_in), (n_rows, n_out)]
    )
    dX, dW, db = layerops.affine_backward(Y, X, W)
    out = np.empty_like(Y)
    times = race(
        {
            "affine": partial(layerops.affine, X, W, db, out=out),
            "gemm": partial(layerops.gemm, X, W, trans_b=True, out=out),
            "OpenBLAS": partial(np.matmul, X, W.T, out=out),
            "PyTorch": partial(torch.mm, t(X), t(W).T, out=t(out)),
        }
    )
    backward = race(
        {
            "affine": partial(layerops.affine_backward, Y, X, W, out=(dX, dW, db)),
            "OpenBLAS": lambda: (np.matmul(Y, W, out=dX), np.matmul(Y.T, X, out=dW), Y.sum(0)),
            "PyTorch": lambda: (
                torch.mm(t(Y), t(W), out=t(dX)),
                torch.mm(t(Y).T, t(X), out=t(dW)),
                t(Y).sum(0),
            ),
        }
    )
    flops = 2 * n_rows * n_in * n_out / 1e9
    print_row(
        f"{n_rows}×{n_in}×{n_out}",
        *(f"{flops / time:.0f}" for time in times.values()),
        f"{times['OpenBLAS'] / times['affine']:.0%}",
        *(f"{2 * flops / time:.0f}" for time in backward.values()),
    )


def main() -> None:
    layerops.set_num_threads(THREADS)
    torch.set_num_threads(THREADS)
    threadpoolctl.threadpool_limits(THREADS)
    core = next(
        pool["architecture"]
        for pool in threadpoolctl.threadpool_info()
        if pool["internal_api"] == "openblas"
    )
    print(f"{machine()}; OpenBLAS's {core} kernels")
    print_header(
        "GFLOP/s in float32",
        [
            "rows×in×out",
            "affine",
            "gemm",
            "OpenBLAS",
            "PyTorch",
            "affine of OpenBLAS",
            "affine_backward",
            "OpenBLAS",
            "PyTorch",
        ],
    )
    for shape in SHAPES:
        measure(*shape)


if __name__ == "__main__":
    main()
