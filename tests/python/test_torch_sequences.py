"""Random programs of the functions that `enable()` takes over give what PyTorch alone gives."""

import os
import random

import pytest
import torch
from torch.testing import assert_close

import layerops.torch
from layerops.torch import _routing

pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning"),
    pytest.mark.usefixtures("torch_switched_off_after"),
]
N_SEEDS = int(os.environ.get("LAYEROPS_TEST_SEQUENCES", "20"))
SIZES = [1, 3, 17, 70]  # on both sides of where the method changes
LAYOUTS = {
    "rows": lambda X: X.contiguous(),
    "columns": lambda X: X.mT.contiguous().mT,
    "strided": lambda X: torch.stack([X, X], -1)[..., 0],
    "offset": lambda X: torch.cat([X, X], -1)[..., X.shape[-1] :],
    "expanded": lambda X: X[:1].expand_as(X),
    "broadcast": lambda X: X[0],
}
# Each takes a definite matrix, one of its factors and a right-hand side, and gives the last anew.
STEPS = {
    "factor": lambda A, T, B, upper: torch.linalg.cholesky(A, upper=upper) @ B,
    "factor_ex": lambda A, T, B, upper: torch.linalg.cholesky_ex(A, upper=upper).L @ B,
    "solve": lambda A, T, B, upper: torch.cholesky_solve(B, T, upper),
    "inverse": lambda A, T, B, upper: torch.cholesky_inverse(T, upper) @ B,
    "left": lambda A, T, B, upper: torch.linalg.solve_triangular(T, B, upper=upper),
    "right": lambda A, T, B, upper: (
        torch.linalg.solve_triangular(T, B.mT, upper=upper, left=False).mT
    ),
    "unit": lambda A, T, B, upper: torch.linalg.solve_triangular(
        T, B, upper=upper, unitriangular=True
    ),
}


class Program(torch.nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.steps = [
            (rng.choice(list(STEPS)), rng.random() < 0.5, *rng.choices(list(LAYOUTS), k=3))
            for _ in range(3)
        ]

    def forward(self, A, B):
        A, made = (A + A.mT) / 2, []
        for name, upper, of_A, of_T, of_B in self.steps:
            T = torch.linalg.cholesky(A, upper=upper)
            made += T, STEPS[name](LAYOUTS[of_A](A), LAYOUTS[of_T](T), LAYOUTS[of_B](B), upper)
            B = B + made[-1]
        return B, *made


def eager(program, A, B):
    return program(A, B)


def gradients(program, A, B):
    A, B = A.clone().requires_grad_(), B.clone().requires_grad_()
    first = torch.autograd.grad(program(A, B)[0].square().mean(), (A, B), create_graph=True)
    return first, torch.autograd.grad(first[0].square().sum(), (A, B))


def sparse_gradient(program, A, B):
    A = A[0].clone().requires_grad_()  # PyTorch takes none for a batch
    T = torch.linalg.cholesky(A, upper=program.steps[0][1])
    index = torch.zeros_like(T[..., :1], dtype=torch.int64)
    return torch.autograd.grad(T.gather(-1, index, sparse_grad=True).sum(), A)


def tangents(program, A, B):
    return torch.func.jvp(program, (A, B), (A.cos(), B.cos()))


def mapped(program, A, B):
    return torch.vmap(program)(torch.stack([A, 2 * A]), torch.stack([B, -B]))


def inference(program, A, B):
    with torch.inference_mode():
        return program(A, B)


def indefinite(program, A, B):
    return program(torch.cat([A[:1], -A[1:]]), B)


def sparse(program, A, B):
    return torch.linalg.solve_triangular(A[0].tril().to_sparse_csr(), B[0], upper=False)


def exported(program, A, B):
    shapes = [{0: torch.export.Dim("batch")}] * 2
    return torch.export.export(program, (A, B), dynamic_shapes=shapes).module()(A[:2], B[:2])


def compiled(program, A, B):
    torch.compiler.reset()
    A = A.clone().requires_grad_()
    Y = torch.compile(program, backend="aot_eager")(A, B)[0]
    return Y, torch.autograd.grad(Y.square().mean(), A)


QUICK = [eager, gradients, sparse_gradient, tangents, mapped, inference, indefinite, sparse]
SLOW = [exported, compiled]


def outcome(switch, use, *inputs):
    switch()
    try:
        return use(*inputs), None
    except RuntimeError as error:
        return None, (type(error), str(error).partition("\n")[0])


def check_sequence(seed):
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    n, k, program = rng.choice(SIZES), rng.choice(SIZES), Program(rng)
    dtype, tolerance = rng.choice([(torch.float32, 1e-4), (torch.float64, 1e-11)])
    X, B = (torch.randn(3, n, m, dtype=dtype, generator=generator) for m in (n, k))
    A = X @ X.mT / n + torch.eye(n)
    for use in rng.sample(QUICK + SLOW[seed % 5 :][:1], k=len(QUICK) + (seed % 5 < len(SLOW))):
        wanted, wanted_error = outcome(layerops.torch.disable, use, program, A, B)
        got, error = outcome(layerops.torch.enable, use, program, A, B)
        assert error == wanted_error, (use.__name__, program.steps)
        for ours, theirs in zip(*map(leaves, (got, wanted)), strict=True):
            assert_close(ours, theirs, rtol=0, atol=tolerance * theirs.abs().max().item())
            assert ours.stride() == theirs.stride() or use not in (eager, inference)


def leaves(results):
    if isinstance(results, tuple):
        return [leaf for part in results for leaf in leaves(part)]
    return [] if results is None else [results]


@pytest.mark.parametrize("seed", range(N_SEEDS))
@pytest.mark.sampled(8)
def test_random_programs(seed):
    check_sequence(seed)


# Each takes out one precaution.
FAULTS = {
    "sparse gradients": (_routing, "_dense", lambda gradient: gradient),
    "solves from the right": (
        _routing,
        "_gradients_in_one_op",
        lambda *inputs, original=_routing._gradients_in_one_op: original(*inputs[:-1], True),
    ),
}


@pytest.mark.large
@pytest.mark.parametrize("fault", FAULTS)
def test_the_programs_find_a_fault(fault, monkeypatch):
    list(map(check_sequence, range(N_SEEDS)))  # so that only the fault can fail them
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(AssertionError):
        list(map(check_sequence, range(N_SEEDS)))
