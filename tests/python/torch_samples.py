"""For every entry, arguments to try it on and the same thing written in plain PyTorch.

A backward's are derived from its forward's. A new forward entry needs a line here.
"""

import torch
import torch.nn.functional as F
from plain_tagger import hashed_rows, maxout, windows

import layerops.torch
from layerops._table import Kind

TABLE = layerops.table()
FORWARD_OF = {entry.backward: name for name, entry in TABLE.items() if entry.backward}


def floats(*shape):
    return torch.randn(shape, dtype=torch.float64)


def ragged(n, **options):
    """Sequences that add up to 2n + 1 rows."""
    return {"X": floats(2 * n + 1, 3), "lengths": torch.tensor([n, 1, n])} | options


def plain_pool(pool):
    return lambda X, lengths: torch.stack([pool(rows, 0) for rows in X.split(lengths.tolist())])


def plain_encoder_block(X, W, b, gain, shift, window, residual, mask, lengths):
    Y = maxout(windows(X, window, torch.repeat_interleave(lengths)), W, b)
    return X + mask * F.layer_norm(Y, gain.shape, gain, shift, 1e-8)


def plain_adam(weights, gradient, mom1, mom2, learn_rate):
    mom1, mom2 = mom1.lerp(gradient, 0.1), mom2.lerp(gradient**2, 0.001)
    return weights - learn_rate * mom1 / (mom2.sqrt() + 1e-8), mom1, mom2


# name: (n → the arguments, for sizes that grow with n; the plain function)
SAMPLES = {
    "argmax": (lambda n: {"X": floats(n, 5)}, lambda X: X.argmax(-1)),
    "maxout": (lambda n: {"X": floats(n, 2, 3)}, lambda X: tuple(X.max(-1))),
    "relu": (lambda n: {"X": floats(n, 5)}, lambda X: X.relu()),
    "mish": (lambda n: {"X": floats(n, 5)}, lambda X: F.mish(X)),
    "reduce_sum": (ragged, plain_pool(torch.sum)),
    "reduce_mean": (ragged, plain_pool(torch.mean)),
    "reduce_max": (
        ragged,
        lambda **args: (plain_pool(torch.amax)(**args), plain_pool(torch.argmax)(**args)),
    ),
    "seq2col": (
        lambda n: ragged(n, window=1),
        lambda X, window, lengths: windows(X, window, torch.repeat_interleave(lengths)),
    ),
    "gather_add": (
        lambda n: {"table": floats(5, 3), "indices": torch.randint(5, (n, 2))},
        lambda table, indices: table[indices].sum(1),
    ),
    "scatter_add": (
        lambda n: {
            "table": floats(5, 3),
            "indices": torch.randint(5, (n,)),
            "values": floats(n, 3),
        },
        lambda table, indices, values: table.index_add(0, indices, values),
    ),
    "hash_embed": (
        lambda n: {"table": floats(7, 3), "ids": torch.randint(-(2**62), 2**62, (n,)), "seed": 3},
        lambda table, ids, seed: table[hashed_rows(ids, seed, len(table))].sum(1),
    ),
    "gemm": (
        lambda n: {"A": floats(3, n), "B": floats(3, 2), "trans_a": True},
        lambda A, B, trans_a: A.T @ B,
    ),
    "affine": (
        lambda n: {"X": floats(n, 3), "W": floats(2, 3), "b": floats(2)},
        lambda X, W, b: X @ W.T + b,
    ),
    "layer_norm": (
        lambda n: {"X": floats(n, 5), "gain": floats(5), "shift": floats(5)},
        lambda X, gain, shift: F.layer_norm(X, (5,), gain, shift, 1e-8),
    ),
    "encoder_block": (
        lambda n: ragged(
            n,
            W=floats(3, 2, 9),
            b=floats(3, 2),
            gain=floats(3),
            shift=floats(3),
            window=1,
            residual=True,
            mask=floats(2 * n + 1, 3),
        ),
        plain_encoder_block,
    ),
    "adam": (
        lambda n: {
            "weights": floats(n),
            "gradient": floats(n),
            "mom1": floats(n),
            "mom2": floats(n).abs(),
            "learn_rate": 0.5,
        },
        plain_adam,
    ),
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def differentiable(name):
    """The inputs for which the entry's backward has a result."""
    entry = TABLE[name]
    made = [arg.name for arg in TABLE[entry.backward]._results] if entry.backward else []
    return [arg.name for arg in entry._inputs if f"d{arg.name}" in made]


def _backward_sample(name, n):
    forward = TABLE[FORWARD_OF[name]]
    args, plain = sample(forward.name, n)
    flags = {arg.only_if: True for arg in forward._results if arg.only_if}
    results = as_tuple(getattr(layerops.torch, forward.name)(**args, **flags))
    known = args | {arg.name: result for arg, result in zip(forward._results, results, strict=True)}
    known |= {f"d{arg.name}": floats(*known[arg.name].shape) for arg in forward._results}
    known |= layerops.torch._shapes.sizes_of(
        forward, [args.get(arg.name, arg.default) for arg in forward._inputs]
    )

    def plain_backward(**given):
        leaves = {key: args[key].clone().requires_grad_() for key in differentiable(forward.name)}
        first = as_tuple(plain(**args | leaves))[0]
        return torch.autograd.grad(first, list(leaves.values()), given[TABLE[name]._inputs[0].name])

    return {
        arg.name: known[arg.name] for arg in TABLE[name]._inputs if arg.name in known
    }, plain_backward


def sample(name, n=4):
    torch.manual_seed(n)
    if name in FORWARD_OF:
        return _backward_sample(name, n)
    draw, plain = SAMPLES[name]
    return draw(n), plain


def float_names(name, args):
    return [arg.name for arg in TABLE[name]._inputs if arg.kind == Kind.FLOATS and arg.name in args]
