"""A GPU's figures: ops beside a copy, PyTorch and thinc's CuPy kernels, the fused layers, the
host's time, and spaCy from end to end.

With --rehearse it runs on small CPU tensors, to try this script where there is no GPU.
"""

import importlib.util
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import spacy
import torch
import torch.nn.functional as F
from layers import draw_lengths, gradient_of
from plain_tagger import maxout, windows
from spacy.training import Example
from thinc.api import get_ops, use_ops
from timing import print_header, print_row

import layerops.spacy
import layerops.torch
from layerops._compare.differences import count_differences
from layerops._compare.sample import train_sample_pipeline
from layerops._compare.texts import reference_texts

DEVICE, OPS, SHRINK, REPEATS = (
    ("cpu", "numpy", 256, 2) if "--rehearse" in sys.argv else ("cuda", "cupy", 1, 20)
)
WIDTH = 96
# A training batch, a batch to annotate, and 256 MB of float32, which no cache holds.
ROWS = {"1,000": 1000, "10,000": 10_000, "700,000": 700_000 // SHRINK}
Work = Callable[[], object]
thinc = get_ops(OPS)


class Case(NamedTuple):
    op: str
    args: tuple[Any, ...]
    pytorch: Work
    in_thinc: str = ""  # the method, if it has a kernel and takes the same arguments


def seconds(work: Work, repeats: int = REPEATS, waits: bool = True) -> float:
    wait = torch.get_device_module(DEVICE).synchronize
    work()
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    if waits:
        wait()
    return (time.perf_counter() - start) / repeats


def for_thinc(x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return x
    return thinc.xp.from_dlpack(x if x.is_floating_point() else x.int())


def lengths_for(n_rows: int) -> torch.Tensor:
    return torch.tensor(draw_lengths(n_rows, np.random.default_rng(0)), device=DEVICE).long()


def cases(X: torch.Tensor) -> Iterator[Case]:
    n_rows, dY, gain = len(X), torch.randn_like(X), X[0].clone()
    yield Case("relu", (X,), partial(torch.relu, X), "relu")
    yield Case("relu_backward", (dY, X), gradient_of(torch.relu, X, dY), "backprop_relu")
    yield Case("mish", (X,), partial(F.mish, X), "mish")
    yield Case("mish_backward", (dY, X), gradient_of(F.mish, X, dY), "backprop_mish")
    yield Case("argmax", (X,), partial(X.argmax, -1))
    pieces = X.view(n_rows, -1, 3)
    Y, which = layerops.maxout(pieces)
    yield Case("maxout", (pieces,), partial(pieces.max, -1), "maxout")
    peer = gradient_of(lambda x: x.max(-1).values, pieces, Y)
    yield Case("maxout_backward", (Y, which, 3), peer, "backprop_maxout")
    whole = torch.tensor([n_rows], device=DEVICE)
    for kind, lengths in ("sentences", lengths_for(n_rows)), ("all rows", whole):
        Y, which = layerops.reduce_max(X, lengths)
        for mode in ("sum", "mean", "max"):
            pool = partial(torch.segment_reduce, reduce=mode, lengths=lengths, unsafe=True)
            has_peer = kind == "sentences"  # on one long sequence, thinc's take seconds
            yield Case(
                f"reduce_{mode} of {kind}",
                (X, lengths),
                partial(pool, X),
                f"reduce_{mode}" * has_peer,
            )
            args = (Y, which, lengths) if mode == "max" else (Y, lengths)
            yield Case(
                f"reduce_{mode}_backward of {kind}",
                (*args, n_rows),
                gradient_of(pool, X, Y),
                f"backprop_reduce_{mode}" * has_peer,
            )

    def unfolded(x: torch.Tensor) -> torch.Tensor:
        return F.pad(x, (0, 0, 1, 1)).unfold(0, 3, 1).transpose(1, 2).flatten(1)

    Y = layerops.seq2col(X, 1)
    yield Case("seq2col", (X, 1), partial(unfolded, X), "seq2col")
    yield Case("seq2col_backward", (Y, 1), gradient_of(unfolded, X, Y), "backprop_seq2col")
    indices = torch.randint(n_rows, (n_rows // 4, 4), device=DEVICE)
    bags = partial(F.embedding_bag, indices, mode="sum")
    yield Case("gather_add", (X, indices), partial(bags, X), "gather_add")
    yield Case("gather_add_backward", (bags(X), indices, n_rows), gradient_of(bags, X, bags(X)))
    norm = partial(F.layer_norm, normalized_shape=(WIDTH,), weight=gain, bias=gain)
    yield Case("layer_norm", (X, gain, gain), partial(norm, X))
    yield Case("layer_norm_backward", (dY, X, gain), gradient_of(norm, X, dY))


def measure_ops(name: str, dtype: torch.dtype) -> None:
    X = torch.randn(ROWS[name], WIDTH, dtype=dtype, device=DEVICE)
    bandwidth = 2 * X.nbytes / seconds(partial(torch.empty_like(X).copy_, X))
    print_header(
        f"{name} rows of {WIDTH} in {dtype}: a copy moves {bandwidth / 1e9:.0f} GB/s",
        ["op", "µs", "µs with deferred checks", "of the copy's bandwidth", "× PyTorch", "× thinc"],
    )
    for case in cases(X):
        work = partial(getattr(layerops.torch, case.op.split()[0]), *case.args)
        results = work()
        operands = [*case.args, *(results if isinstance(results, tuple) else [results])]
        moved = sum(tensor.nbytes for tensor in operands if isinstance(tensor, torch.Tensor))
        checked, beside_thinc = seconds(work), ""
        with layerops.deferred_checks():
            deferred = seconds(work)
        if case.in_thinc and dtype == torch.float32:
            args = case.args[:-1] if "backprop_reduce" in case.in_thinc else case.args
            peer = partial(getattr(thinc, case.in_thinc), *map(for_thinc, args))
            beside_thinc = f"{seconds(peer, 3) / checked:.2f}"
        print_row(
            case.op,
            f"{1e6 * checked:.0f}",
            f"{1e6 * deferred:.0f}",
            f"{moved / deferred / bandwidth:.0%}",
            f"{seconds(case.pytorch, 3) / checked:.2f}",
            beside_thinc,
        )


def compare(title: str, ours: Work, pytorch: Work) -> None:
    own = seconds(ours)
    print_row(title, f"{1e6 * own:.0f}", f"{seconds(pytorch) / own:.2f}")


def measure_layers(name: str, dtype: torch.dtype) -> None:
    X = torch.randn(ROWS[name], WIDTH, dtype=dtype, device=DEVICE, requires_grad=True)
    encoder: Any = layerops.torch.nn.MaxoutWindowEncoder(WIDTH, 1, device=DEVICE, dtype=dtype)
    layer, lengths, dY = encoder.layers[0], lengths_for(len(X)), torch.randn_like(X)
    sequence_of_row, on_host = torch.repeat_interleave(lengths), lengths.cpu()
    W, b = layer.weight.flatten(0, 1)[:WIDTH, :WIDTH].contiguous(), layer.gain

    def plain() -> torch.Tensor:
        Y = maxout(windows(X, 1, sequence_of_row), layer.weight, layer.bias)
        return X + F.layer_norm(Y, (WIDTH,), layer.gain, layer.shift)

    def step(forward: Callable[[], torch.Tensor]) -> Work:
        inputs = [X, W, *layer.parameters()]
        return lambda: torch.autograd.grad(
            forward(), inputs, dY, allow_unused=True, retain_graph=True
        )

    size = f"{name} rows in {dtype}"
    with torch.no_grad():
        compare(f"encoder layer, {size}", partial(encoder, X, on_host), plain)
    compare(f"its training step, {size}", step(partial(encoder, X, on_host)), step(plain))
    compare(
        f"affine's training step, {size}",
        step(partial(layerops.torch.affine, X, W, b)),
        step(partial(F.linear, X, W, b)),
    )


def measure_factorizations() -> None:
    print_header("Factorizations in float32", ["work", "µs", "× PyTorch"])
    for batch, n in [(65536, 8), (16384, 32), (8, 128), (256, 128), (1, 2048)]:
        M = torch.randn(max(batch // SHRINK, 1), n, n, device=DEVICE)
        A = (M @ M.mT / n + torch.eye(n, device=DEVICE)).requires_grad_()

        def step(factor: Callable[..., Any], A: torch.Tensor = A, dL: torch.Tensor = M) -> object:
            return torch.autograd.grad(factor(A)[0], A, dL)

        compare(
            f"cholesky and its backward, {len(M)} of {n}",
            partial(step, layerops.torch.try_cholesky),
            partial(step, torch.linalg.cholesky_ex),
        )
    X, rank = torch.randn(200_000 // SHRINK, 32, device=DEVICE), 256

    def by_columns() -> None:
        H, residuals = X.new_zeros(rank, len(X)), X.new_ones(len(X))
        for k in range(rank):
            pivot = residuals.argmax(0, keepdim=True)
            column = (X - X[pivot]).square().sum(1).div(-32).exp() - H[:k, pivot][:, 0] @ H[:k]
            H[k] = column / residuals[pivot].sqrt()
            residuals -= H[k].square()

    compare(
        f"incomplete_cholesky, {len(X):,} rows to rank {rank}",
        partial(layerops.incomplete_cholesky, X, rank, gamma=1 / 32, pivoting="greedy"),
        by_columns,
    )


def measure_host() -> None:
    """Nothing waits, so this is the time to make the results and queue the work."""
    print_header(
        f"The host's time for a tiny call from {OPS}", ["call", "µs", "µs beyond negative(X)"]
    )
    X, calls = thinc.xp.ones((2, 4), "f"), 200
    bare = seconds(partial(thinc.xp.negative, X), calls, waits=False)
    for name, args in ("relu", (X,)), ("maxout", (X,)), ("reduce_sum", (X, [1, 1])):
        own = seconds(partial(getattr(layerops, name), *args), calls, waits=False)
        print_row(name, f"{1e6 * own:.1f}", f"{1e6 * (own - bare):.1f}")


def measure_spacy() -> None:
    """Each side is newly loaded, warms up on a third of the text, and is timed on the rest."""
    model = "en_core_web_sm"
    trained = spacy.load(model) if importlib.util.find_spec(model) else train_sample_pipeline()
    texts = reference_texts(60_000 // min(SHRINK, 20))
    warm_up, timed = texts[::3], [text for i, text in enumerate(texts) if i % 3]
    gold, rates, docs = list(trained.pipe(texts[:96])), {}, {}
    sides: dict[str, Any] = {"stock": lambda nlp: nlp, "layerops": layerops.spacy.accelerate}
    for side, prepare in sides.items():
        with use_ops(OPS):
            nlp = prepare(
                spacy.util.load_model_from_config(trained.config).from_bytes(trained.to_bytes())
            )
            list(nlp.pipe(warm_up))
            start = time.perf_counter()
            docs[side] = list(nlp.pipe(timed))
            annotating = sum(map(len, docs[side])) / (time.perf_counter() - start)
            examples = [Example(nlp.make_doc(doc.text), doc) for doc in gold]
            update = partial(nlp.update, examples, drop=0.1, sgd=nlp.create_optimizer())
            rates[side] = annotating, sum(map(len, examples)) / seconds(update, 3)
    differences = count_differences(docs["stock"], docs["layerops"]).total()
    print_header(
        f"spaCy, words a second; {differences} annotations differ",
        ["work", "stock", "layerops", "× stock"],
    )
    for work, stock, ours in zip(["annotating", "training"], *rates.values(), strict=True):
        print_row(work, f"{stock:,.0f}", f"{ours:,.0f}", f"{ours / stock:.2f}")


def main() -> None:
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "A rehearsal on the CPU"
    print(f"{card}; PyTorch {torch.__version__}. Ratios are with checks on.")
    measure_host()
    measure_spacy()
    print_header("Layers", ["work", "µs", "× PyTorch"])
    for name in list(ROWS)[:2]:
        for dtype in (torch.float32, torch.bfloat16):
            measure_layers(name, dtype)
    measure_factorizations()
    for name in ROWS:
        measure_ops(name, torch.float32)
    measure_ops("700,000", torch.float16)


if __name__ == "__main__":
    main()
