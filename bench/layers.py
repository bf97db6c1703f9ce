"""Each layer op beside thinc, PyTorch, and a plain copy of as many bytes.

python bench/layers.py [OP ...]
"""

import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from thinc.api import NumpyOps
from timing import machine, print_header, print_row, race

import layerops

THREADS, WIDTH, PIECES, TABLE_ROWS, BAG = 2, 96, 3, 5000, 4
aten = torch.ops.aten


class Case(NamedTuple):
    op: str
    args: tuple[Any, ...]
    thinc: Callable[[], object]
    pytorch: list[Callable[[], object]]  # the fastest of these counts
    moved: int = 0  # bytes read and written, where they are not those of the operands
    out: Any = None


def gradient_of(
    forward: Callable[..., Any], x: torch.Tensor, dy: torch.Tensor
) -> Callable[[], object]:
    x = x.detach().requires_grad_()
    return partial(torch.autograd.grad, forward(x), x, dy, retain_graph=True)


def draw_lengths(n_rows: int, rng: np.random.Generator) -> Any:
    ends = np.cumsum(rng.integers(1, 32, n_rows))
    return np.diff([0, *ends[ends < n_rows], n_rows]).astype(np.int32)


def cases(n_rows: int) -> Iterator[Case]:
    rng, ops, t = np.random.default_rng(0), NumpyOps(), torch.from_numpy

    def floats(*shape: int) -> Any:
        return rng.standard_normal(shape, np.float32)

    X, dY, lengths = floats(n_rows, WIDTH), floats(n_rows, WIDTH), draw_lengths(n_rows, rng)
    x, dy, counts, Y = t(X), t(dY), t(lengths).long(), layerops.relu(X)
    yield Case("relu", (X,), lambda: ops.relu(X), [lambda: torch.relu(x)])
    yield Case(
        "relu_backward",
        (dY, Y),
        lambda: ops.backprop_relu(dY, Y),
        [partial(aten.threshold_backward, dy, t(Y), 0)],
    )
    yield Case("mish", (X,), lambda: ops.mish(X), [lambda: F.mish(x)])
    yield Case(
        "mish_backward",
        (dY, X),
        lambda: ops.backprop_mish(dY, X),
        [lambda: aten.mish_backward(dy, x)],
    )

    Z = floats(n_rows, WIDTH, PIECES)
    which = layerops.argmax(Z)
    yield Case("argmax", (X,), lambda: X.argmax(-1), [lambda: x.argmax(-1)])
    yield Case("maxout", (Z,), lambda: ops.maxout(Z), [lambda: t(Z).max(-1)])
    yield Case(
        "maxout_backward",
        (dY, which, PIECES),
        lambda: ops.backprop_maxout(dY, which, PIECES),
        [gradient_of(lambda z: z.max(-1).values, t(Z), dy)],
    )

    dP = floats(len(lengths), WIDTH)
    rows, starts = torch.arange(n_rows), counts.cumsum(0) - counts
    for mode in ("sum", "mean", "max"):
        ways: list[Callable[..., Any]] = [
            partial(torch.segment_reduce, reduce=mode, lengths=counts),
            partial(F.embedding_bag, rows, offsets=starts, mode=mode),
        ]
        yield Case(
            f"reduce_{mode}",
            (X, lengths),
            partial(getattr(ops, f"reduce_{mode}"), X, lengths),
            [partial(way, x) for way in ways],
        )
        args = (dP, layerops.reduce_max(X, lengths)[1], lengths) if mode == "max" else (dP, lengths)
        backward = [gradient_of(way, x, t(dP)) for way in ways]
        if mode != "max":
            backward.append(
                lambda mode=mode: (  # type: ignore[misc]
                    t(dP) / counts[:, None] if mode == "mean" else t(dP)
                ).repeat_interleave(counts, 0, output_size=n_rows)
            )
        yield Case(
            f"reduce_{mode}_backward",
            args,
            partial(getattr(ops, f"backprop_reduce_{mode}"), *args),
            backward,
        )

    def windows(x: torch.Tensor) -> torch.Tensor:  # spared the ends of the sequences
        padded = F.pad(x, (0, 0, 1, 1))
        return torch.cat([padded[:-2], x, padded[2:]], 1)

    dC = floats(n_rows, 3 * WIDTH)
    yield Case(
        "seq2col", (X, 1, lengths), lambda: ops.seq2col(X, 1, lengths=lengths), [lambda: windows(x)]
    )
    yield Case(
        "seq2col_backward",
        (dC, 1, lengths),
        lambda: ops.backprop_seq2col(dC, 1, lengths=lengths),
        [gradient_of(windows, x, t(dC))],
    )

    table, keys = floats(TABLE_ROWS, WIDTH), rng.integers(0, TABLE_ROWS, (n_rows, BAG), np.int32)
    columns, bags = keys.T.copy(), t(keys).long()

    def thinc_gather_backward() -> None:  # as its HashEmbed does it
        gradient = np.zeros_like(table)
        for column in columns:
            ops.scatter_add(gradient, column, dY)

    bag_sum = partial(F.embedding_bag, bags, mode="sum")
    yield Case(
        "gather_add",
        (table, keys),
        lambda: ops.gather_add(table, keys),
        [lambda: bag_sum(t(table))],
        (BAG + 1) * X.nbytes,
    )
    yield Case(
        "gather_add_backward",
        (dY, keys, TABLE_ROWS),
        thinc_gather_backward,
        [gradient_of(bag_sum, t(table), dy)],
        BAG * X.nbytes + table.nbytes,
    )
    yield Case(
        "scatter_add",
        (table, columns[0], X),
        lambda: ops.scatter_add(table, columns[0], X),
        [partial(t(table).index_add_, 0, t(columns[0]).long(), x)],
        out=table,
    )


def measure(case: Case) -> float:
    ours = partial(getattr(layerops, case.op), *case.args)
    out = ours(out=case.out)
    operands = [*case.args, *(out if isinstance(out, tuple) else [out])]
    moved = case.moved or sum(a.nbytes for a in operands if isinstance(a, np.ndarray))
    source = torch.rand(moved // 8)  # half of the bytes are read, and half written
    times = race(
        {
            "ours": partial(ours, out=case.out),
            "thinc": case.thinc,
            **{f"torch {i}": way for i, way in enumerate(case.pytorch)},
            "ours, out=": partial(ours, out=out),
            "copy": partial(torch.zeros_like(source).copy_, source),
        }
    )
    pytorch = min(time for name, time in times.items() if name.startswith("torch"))
    speedup = min(times["thinc"], pytorch) / times["ours"]
    print_row(
        case.op,
        *(f"{1e6 * time:.0f}" for time in (times["ours"], times["thinc"], pytorch)),
        f"{speedup:.1f}",
        f"{1e6 * times['ours, out=']:.0f}",
        f"{1e6 * times['copy']:.0f}",
        f"{times['ours, out='] / times['copy']:.2f}",
    )
    return speedup


def main() -> None:
    layerops.set_num_threads(THREADS)
    torch.set_num_threads(THREADS)
    print(f"{machine()}; PyTorch {torch.__version__}; times in µs")
    for n_rows in (8192, 81920):
        print_header(
            f"{n_rows} rows of {WIDTH}",
            ["op", "layerops", "thinc", "PyTorch", "speed-up", "with `out=`", "copy", "over copy"],
        )
        speedups = [
            measure(case) for case in cases(n_rows) if case.op in sys.argv[1:] or not sys.argv[1:]
        ]
        print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speedups):.1f}")


if __name__ == "__main__":
    main()
