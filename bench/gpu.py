"""Memory-bound ops on 256 MB of a GPU, beside a copy and PyTorch's equivalents.

With --rehearse it runs on small CPU tensors, to try this script where there is no GPU.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from layers import gradient_of
from timing import print_header, print_row

import layerops.torch

WIDTH, REPEATS = 128, 20
DEVICE, SHRINK = ("cpu", 256) if "--rehearse" in sys.argv else ("cuda", 1)
Case = tuple[str, tuple[Any, ...], Callable[[], object]]


def seconds(work: Callable[[], object]) -> float:
    wait = torch.get_device_module(DEVICE).synchronize
    work()
    wait()
    start = time.perf_counter()
    for _ in range(REPEATS):
        work()
    wait()
    return (time.perf_counter() - start) / REPEATS


def cases(X: torch.Tensor) -> Iterator[Case]:
    n_rows, dY, gain = len(X), torch.randn_like(X), X[0].clone()
    yield "relu", (X,), partial(torch.relu, X)
    yield "relu_backward", (dY, X), gradient_of(torch.relu, X, dY)
    yield "mish", (X,), partial(F.mish, X)
    yield "mish_backward", (dY, X), gradient_of(F.mish, X, dY)
    yield "argmax", (X,), partial(X.argmax, -1)
    pieces = X.view(n_rows, -1, 4)
    Y, which = layerops.maxout(pieces)
    yield "maxout", (pieces,), partial(pieces.max, -1)
    yield "maxout_backward", (Y, which, 4), gradient_of(lambda x: x.max(-1).values, pieces, Y)
    for length in (16, n_rows):
        lengths = torch.full((n_rows // length,), length, device=X.device)
        for mode in ("sum", "mean", "max"):
            pool = partial(torch.segment_reduce, reduce=mode, lengths=lengths, unsafe=True)
            Y, which = layerops.reduce_max(X, lengths)
            yield f"reduce_{mode} of {length} rows", (X, lengths), partial(pool, X)
            saved = (which,) if mode == "max" else ()
            yield (
                f"reduce_{mode}_backward of {length} rows",
                (Y, *saved, lengths, n_rows),
                gradient_of(pool, X, Y),
            )
    yield (
        "seq2col",
        (X, 1),
        lambda: F.pad(X, (0, 0, 1, 1)).unfold(0, 3, 1).transpose(1, 2).flatten(1),
    )
    indices = torch.randint(n_rows, (n_rows // 4, 4), device=X.device)
    bags = partial(F.embedding_bag, indices, mode="sum")
    yield "gather_add", (X, indices), partial(bags, X)
    yield "gather_add_backward", (bags(X), indices, n_rows), gradient_of(bags, X, bags(X))
    norm = partial(F.layer_norm, normalized_shape=(WIDTH,), weight=gain, bias=gain)
    yield "layer_norm", (X, gain, gain), partial(norm, X)
    yield "layer_norm_backward", (dY, X, gain), gradient_of(norm, X, dY)


def measure_cholesky() -> None:
    print_header("cholesky and its backward, float32", ["matrices", "µs", "× PyTorch"])
    for batch, n in [(65536 // SHRINK, 8), (16384 // SHRINK, 32), (256 // SHRINK, 128), (1, 2048)]:
        M = torch.randn(batch, n, n, device=DEVICE)
        A = (M @ M.mT / n + torch.eye(n, device=DEVICE)).requires_grad_()

        def step(factor: Callable[..., Any], A: torch.Tensor = A, dL: torch.Tensor = M) -> object:
            return torch.autograd.grad(factor(A)[0], A, dL)

        ours, peer = (
            seconds(partial(step, f))
            for f in (layerops.torch.try_cholesky, torch.linalg.cholesky_ex)
        )
        print_row(f"{batch} of {n}", f"{1e6 * ours:.0f}", f"{peer / ours:.2f}")


def main() -> None:
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "A rehearsal on the CPU"
    print(f"{card}; PyTorch {torch.__version__}; checks deferred")
    measure_cholesky()
    for dtype in (torch.float32, torch.float16):
        X = torch.randn(
            (256 << 20) // SHRINK // dtype.itemsize // WIDTH, WIDTH, dtype=dtype, device=DEVICE
        )
        bandwidth = 2 * X.nbytes / seconds(partial(torch.empty_like(X).copy_, X))
        print_header(
            f"{dtype}: a copy moves {bandwidth / 1e9:.0f} GB/s",
            ["op", "µs", "of the copy's bandwidth", "× PyTorch"],
        )
        for title, args, pytorch in cases(X):
            work = partial(getattr(layerops, title.split()[0]), *args)
            results = work()
            operands = [*args, *(results if isinstance(results, tuple) else [results])]
            moved = sum(tensor.nbytes for tensor in operands if isinstance(tensor, torch.Tensor))
            with layerops.deferred_checks():
                ours = seconds(work)
            print_row(
                title,
                f"{1e6 * ours:.0f}",
                f"{moved / ours / bandwidth:.0%}",
                f"{seconds(pytorch) / ours:.2f}",
            )


if __name__ == "__main__":
    main()
