"""For every entry, arguments to try it on and the same thing written in plain PyTorch.

A backward's are derived from its forward's. An entry that has no line here gets arguments drawn
from its declaration, and is its own twin. gradcheck still holds it to finite differences.
"""

from collections import defaultdict

import torch
import torch.nn.functional as F
from plain_tagger import hashed_rows, maxout, windows

import layerops.torch
from layerops._table import Kind, Presence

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


def definite(n):
    """n matrices whose triangles are well-conditioned too."""
    A = floats(n, 3, 3) / 2
    return A @ A.mT + 2 * torch.eye(3)


def plain_try_cholesky(A):
    return *torch.linalg.cholesky_ex(A), A.new_zeros(len(A))


def plain_solve(T, B, upper, transpose):
    return torch.linalg.solve_triangular(T.mT, B, upper=not upper)


def plain_unpack(flat, n):
    L = flat.new_zeros(len(flat), n, n)
    L[:, *torch.tril_indices(n, n)] = flat
    return L


def pairs(n):
    return {"A": floats(n, 3), "B": floats(5, 3), "weights": floats(3).abs()}


def plain_cosine(A, B, weights=1):
    return F.cosine_similarity(A[:, None] * weights**0.5, B * weights**0.5, -1)


def plain_pivoted(Q, max_rank):
    H, pivots = Q.new_zeros(len(Q), max_rank), torch.full((max_rank,), -1)
    for c in range(rank := min(len(Q), max_rank)):
        pivots[c] = p = (Q.diagonal() - H.square().sum(1)).argmax()
        H[:, c] = (Q[p] - H @ H[p]) / (Q[p, p] - H[p] @ H[p]).sqrt()
    return H, pivots, torch.tensor(rank)


def gram(X):
    return X @ X.T + torch.eye(len(X))


# name: (n → the arguments, for sizes that grow with n; the plain function)
SAMPLES = {
    "argmax": (lambda n: {"X": floats(n, 5)}, lambda X: X.argmax(-1)),
    "maxout": (lambda n: {"X": floats(n, 2, 3)}, lambda X: tuple(X.max(-1))),
    "relu": (lambda n: {"X": floats(n, 5)}, lambda X: X.relu()),
    "mish": (lambda n: {"X": floats(n, 5)}, lambda X: F.mish(X)),
    "dropout": (
        lambda n: {"X": floats(n, 5), "rate": 0.25, "seed": 3},
        lambda X, rate, seed: X * layerops.dropout(torch.ones_like(X), rate, seed),
    ),
    "reduce_sum": (ragged, plain_pool(torch.sum)),
    "reduce_mean": (ragged, plain_pool(torch.mean)),
    "reduce_max": (
        ragged,
        lambda **args: (plain_pool(torch.amax)(**args), plain_pool(torch.argmax)(**args)),
    ),
    "ragged_softmax": (
        ragged,
        lambda X, lengths: torch.cat([rows.softmax(0) for rows in X.split(lengths.tolist())]),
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
    "hash_rows": (
        lambda n: {"table": floats(7, 3), "ids": torch.randint(-(2**62), 2**62, (n,)), "seed": 3},
        lambda table, ids, seed: hashed_rows(ids, seed, len(table)),
    ),
    "multi_hash_embed": (
        lambda n: {
            "W": floats(4, 2, 3),
            "b": floats(4, 2),
            "gain": floats(4),
            "shift": floats(4),
            "ids": torch.randint(-(2**62), 2**62, (n, 1)),
            "seeds": torch.tensor([3]),
            "table1": floats(7, 3),
        },
        lambda W, b, gain, shift, ids, seeds, table1: F.layer_norm(
            maxout(table1[hashed_rows(ids[:, 0], 3, 7)].sum(1), W, b), (4,), gain, shift, 1e-8
        ),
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
    "cholesky": (lambda n: {"A": definite(n)}, lambda A: torch.linalg.cholesky(A)),
    "try_cholesky": (lambda n: {"A": definite(n)}, plain_try_cholesky),
    "triangular_solve": (
        lambda n: {"T": definite(n), "B": floats(n, 3, 2), "upper": True, "transpose": True},
        plain_solve,
    ),
    "cholesky_solve": (
        lambda n: {"L": definite(n), "B": floats(n, 3, 2)},
        lambda L, B: torch.cholesky_solve(B, L.tril()),
    ),
    "triangular_inverse": (lambda n: {"T": definite(n)}, lambda T: T.tril().inverse()),
    "cholesky_inverse": (
        lambda n: {"L": definite(n)},
        lambda L: (L.tril() @ L.tril().mT).inverse(),
    ),
    "cholesky_update": (
        lambda n: {"L": definite(n), "V": floats(n, 3, 2)},
        lambda L, V: torch.linalg.cholesky(L.tril() @ L.tril().mT + V @ V.mT),
    ),
    "kernel_matrix": (
        lambda n: {"A": floats(n, 3), "B": floats(5, 3), "gamma": 0.25},
        lambda A, B, gamma: (-gamma * (A[:, None] - B).square().sum(-1)).exp(),
    ),
    "pack_triangle": (lambda n: {"L": definite(n)}, lambda L: L[:, *torch.tril_indices(3, 3)]),
    "unpack_triangle": (lambda n: {"flat": floats(n, 6), "n": 3}, plain_unpack),
    "cosine_similarity": (pairs, plain_cosine),
    "euclidean_distance": (
        pairs,
        lambda A, B, weights: ((A[:, None] - B).square() @ weights).sqrt(),
    ),
    "nearest": (
        lambda n: {"A": floats(n, 3), "B": floats(5, 3), "k": 2},
        lambda A, B, k: tuple(plain_cosine(A, B).topk(k)),
    ),
    "pivoted_cholesky": (lambda n: {"Q": gram(floats(n, 3)), "max_rank": 2}, plain_pivoted),
    "incomplete_cholesky": (
        lambda n: {"X": floats(n, 3), "max_rank": 2, "kernel": "linear", "pivoting": "greedy"},
        lambda X, max_rank, kernel, pivoting: plain_pivoted(X @ X.T, max_rank),
    ),
    "capacitance": (
        lambda n: {"H": floats(n, 3), "d": floats(n)},
        lambda H, d: torch.eye(3) + H.T * d @ H,
    ),
    "woodbury_solve": (
        lambda n: {"H": floats(n, 3), "diagonal": floats(n).abs() + 1, "B": floats(n, 2)},
        lambda H, diagonal, B: torch.linalg.solve(diagonal.diag() + H @ H.T, B),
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


def _declared_sample(name, n):
    """The first size is n and the others 3. Integers are 0, and lengths give one sequence."""
    inputs = [
        arg for arg in TABLE[name]._inputs if arg.is_tensor or arg.presence == Presence.REQUIRED
    ]
    sizes = defaultdict(
        lambda: 3, {arg.name: arg.default for arg in TABLE[name]._inputs if arg not in inputs}
    )
    sizes |= {arg.total: n for arg in inputs if arg.total}
    args = {}
    for arg in inputs:
        axes = ("batch",) * arg.is_batched + arg.axes
        sizes.setdefault(axes[0] if axes else "", 1 if arg.total else 3 if args else n)
        shape = [layerops.torch._shapes.evaluate_size(axis, sizes) for axis in axes]
        if arg.kind == Kind.FLOATS:
            args[arg.name] = floats(*shape)
        elif arg.is_tensor:
            args[arg.name] = torch.full(shape, sizes[arg.total] if arg.total else 0)
        else:
            args[arg.name] = sizes[arg.name]
    return args, getattr(layerops.torch, name)


def sample(name, n=4):
    torch.manual_seed(n)
    if name in FORWARD_OF:
        return _backward_sample(name, n)
    if name not in SAMPLES:
        return _declared_sample(name, n)
    draw, plain = SAMPLES[name]
    return draw(n), plain


def float_names(name, args):
    return [arg.name for arg in TABLE[name]._inputs if arg.kind == Kind.FLOATS and arg.name in args]
