"""After layerops.torch.enable(), PyTorch's own functions give the results and errors of before."""

import functools
import itertools

import gpytorch_regression
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils import _pytree
from torch_samples import definite, floats
from torch_switching import (
    BOOLS,
    NAMES,
    OPS,
    assert_alike,
    before_and_after,
    left_to_pytorch,
    solver,
    triangles,
)

import layerops.torch

pytestmark = pytest.mark.usefixtures("torch_switched_off_after")
LAYOUTS = {
    "rows": lambda X: X.contiguous(),
    "columns": lambda X: X.mT.contiguous().mT,
    "gaps": lambda X: torch.cat([X, X], -1)[..., : X.shape[-1]],
    "expanded": lambda X: X[:1].expand_as(X),
    "broadcast": lambda X: X[0],
}
# Each takes a triangle, a right-hand side and `upper`.
SOLVES = {
    "left": lambda T, B, upper: torch.linalg.solve_triangular(T, B, upper=upper),
    "right": lambda T, B, upper: torch.linalg.solve_triangular(T, B.mT, upper=upper, left=False),
    "unit": lambda T, B, upper: torch.linalg.solve_triangular(
        T, B, upper=upper, unitriangular=True
    ),
    "twice": lambda T, B, upper: torch.cholesky_solve(B, T, upper),
}


def derivatives(function, *inputs):
    """The result, and its first and second derivatives."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    Y = function(*inputs)
    first = torch.autograd.grad(Y.sin().sum(), inputs, create_graph=True)
    return Y, first, torch.autograd.grad(sum(x.sin().sum() for x in first), inputs)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex128])
@pytest.mark.parametrize("records", [False, True])
@pytest.mark.sampled(6)
def test_pytorchs_own_samples(name, dtype, records):
    close = {"rtol": 1e-3, "atol": 1e-4} if dtype == torch.float32 else {}
    for sample in OPS[name].sample_inputs("cpu", dtype, requires_grad=records):
        for given in sample, sample.noncontiguous():
            args = (given.input, *given.args)

            def results():
                return OPS[name].op(*args, **given.kwargs)  # noqa: B023

            def gradients():
                first = _pytree.tree_leaves(results())[0]
                leaves = [x for x in args if torch.is_tensor(x) and x.requires_grad]  # noqa: B023
                return torch.autograd.grad(first.sin().real.sum(), leaves)

            assert_alike(results, **close)
            if records and dtype != torch.float32:
                assert_close(*before_and_after(gradients))
            if not records and all(x.numel() for x in args if torch.is_tensor(x)):
                is_left = dtype.is_complex or given.kwargs.get("unitriangular", False)
                assert bool(left_to_pytorch(results)) == is_left


@pytest.mark.parametrize("solve", SOLVES)
@pytest.mark.parametrize(
    ("n", "k"), [(1, 1), (5, 3), (2, 700), (3, 700), (6, 700), (70, 1), (70, 41)]
)
def test_solves_in_every_layout(solve, n, k):
    T, B = triangles(3, n), floats(3, n, k)
    for of_T, of_B, upper in itertools.product(LAYOUTS.values(), LAYOUTS.values(), BOOLS):
        assert_alike(functools.partial(SOLVES[solve], of_T(T), of_B(B), upper))
    left = left_to_pytorch(lambda: [SOLVES[solve](of(T), of(B), True) for of in LAYOUTS.values()])
    assert bool(left) == (solve == "unit")


@pytest.mark.parametrize("n", [1, 5, 70])
def test_factors_and_inverses_in_every_layout(n):
    A = triangles(3, n)  # not symmetric, so it shows which triangle is read
    for function, layout, upper in itertools.product(
        (torch.linalg.cholesky, torch.linalg.cholesky_ex, torch.cholesky_inverse),
        LAYOUTS.values(),
        BOOLS,
    ):
        work = functools.partial(function, layout(A), upper=upper)
        assert_alike(work)
    assert not left_to_pytorch(work)


@pytest.mark.thorough
def test_a_wide_solve_copies_neither_layout(python):
    code = """
import torch, layerops.torch
from pathlib import Path
peak = lambda: 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
layerops.torch.enable()
T, B = torch.eye(16), torch.ones(2**20, 16)
torch.linalg.solve_triangular(T, B[:9999].T, upper=False)
before = peak()
for sides in B.T, B.view(16, -1):
    torch.linalg.solve_triangular(T, sides, upper=False)
    torch.cholesky_solve(sides, T)
print((peak() - before) / B.nbytes)
"""
    assert float(python("-c", code).stdout) < 1.25  # the result alone is 1


@pytest.mark.parametrize("solve", SOLVES)
@pytest.mark.parametrize(("n", "k"), [(3, 2), (40, 3), (20, 500)])
def test_derivatives_of_solves(solve, n, k):
    T, B = triangles(2, n), floats(2, n, k)
    inputs = (T, B), (T[0], B), (T, B[0]), (LAYOUTS["expanded"](T), LAYOUTS["columns"](B))
    for (T, B), upper in itertools.product(inputs, BOOLS):
        function = functools.partial(SOLVES[solve], upper=upper)
        for given in (function, T, B), (functools.partial(function, T), B):
            assert_close(*before_and_after(functools.partial(derivatives, *given)))


@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.parametrize("upper", BOOLS)
def test_derivatives_of_factors_and_inverses(n, upper):
    for function in (
        lambda A: torch.linalg.cholesky(A, upper=upper),
        lambda A: torch.linalg.cholesky_ex(A, upper=upper).L,
        lambda L: torch.cholesky_inverse(L, upper) @ L,
    ):
        work = functools.partial(derivatives, function, triangles(2, n))
        assert_close(*before_and_after(work))


@pytest.mark.parametrize("solve", SOLVES)
@pytest.mark.parametrize("upper", BOOLS)
def test_a_singular_triangle_spoils_only_its_own_gradient(solve, upper):
    T, B = triangles(2, 3).requires_grad_(), floats(2, 3, 2).requires_grad_()
    T.detach()[1, 1, 1] = 0

    def work():
        return [x[0] for x in torch.autograd.grad(SOLVES[solve](T, B, upper).sum(), (T, B))]

    assert_close(*before_and_after(work))


@pytest.mark.parametrize(("upper", "left"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.sampled(1)
def test_every_order_of_derivative(upper, left):
    def work(A, B):
        L = torch.linalg.cholesky(A + A.mT, upper=upper)
        X = torch.linalg.solve_triangular(L, B, upper=upper, left=left)
        return torch.cholesky_solve(X, L, upper)

    leaves = definite(2).requires_grad_(), floats(3, 3).requires_grad_()
    assert_close(
        *before_and_after(lambda: torch.func.hessian(lambda A: work(A, leaves[1]).sum())(leaves[0]))
    )
    assert gradcheck(work, leaves, check_forward_ad=True)
    assert gradgradcheck(work, leaves, check_fwd_over_rev=True)
    assert left_to_pytorch(lambda: work(*leaves)) == (
        set() if torch.__version__ >= "2.16" else {"cholesky_solve"}
    )


@pytest.mark.parametrize(
    "work",
    [
        lambda: torch.linalg.cholesky(-torch.eye(3, requires_grad=True)),
        lambda: torch.linalg.cholesky_ex(-torch.eye(3), check_errors=True),
        lambda: torch.linalg.cholesky(
            torch.diag_embed(torch.tensor([[1.0, 1], [1, 0]])), upper=True
        ),
        lambda: torch.linalg.cholesky_ex(-torch.ones(1, 1, 1).requires_grad_(), check_errors=True),
        lambda: torch.linalg.cholesky(torch.ones(2, 3)),
        lambda: torch.linalg.cholesky(torch.eye(3), True),
        lambda: torch.linalg.cholesky(torch.eye(3), upper=1),
        lambda: torch.linalg.cholesky(torch.eye(3), left=True),
        lambda: torch.linalg.solve_triangular(torch.eye(3), torch.eye(3)),
        lambda: torch.linalg.solve_triangular(floats(3, 3), floats(3, 2), upper=True, left=False),
        lambda: torch.cholesky_solve(torch.eye(3), torch.eye(3), True, upper=True),
        lambda: torch.eye(3).cholesky_inverse(out=None),
        lambda: torch.cholesky_inverse(torch.zeros(3, 3)),
        lambda: torch.linalg.cholesky(torch.eye(3).half()),
        lambda: torch.cholesky_solve(torch.ones(3), torch.eye(3)),
        lambda: torch.cholesky_solve(floats(3, 1), torch.eye(3)),
        lambda: torch.linalg.solve_triangular(floats(2, 3, 3), floats(5, 3, 1), upper=True),
        lambda: torch.linalg.solve_triangular(
            torch.eye(3).to_sparse_csr(), torch.eye(3), upper=True
        ),
        lambda: torch.linalg.cholesky(torch.eye(3).to_sparse().requires_grad_()),
    ],
)
def test_errors_are_pytorchs(work):
    def error():
        with pytest.raises((RuntimeError, TypeError)) as caught:
            work()
        return caught.type, str(caught.value)

    before, after = before_and_after(error)
    assert before == after


def test_failures_without_an_error_are_pytorchs():
    A = definite(3) * torch.tensor([1, -1, torch.nan])[:, None, None]
    assert_alike(lambda: torch.linalg.cholesky_ex(A.clone().requires_grad_()))
    assert_alike(lambda: torch.linalg.solve_triangular(0 * A[0], A[0], upper=False))


@pytest.mark.parametrize("n", [1, 5, 70])
@pytest.mark.parametrize("upper", BOOLS)
def test_a_failed_factorization_is_not_repeated(n, upper):
    A = triangles(4, n).requires_grad_()
    for index, row in enumerate([0, n // 2, n - 1]):
        A.detach()[index, row, row] = -index

    def work():
        L, info = torch.linalg.cholesky_ex(A, upper=upper)
        return info, L[3], torch.autograd.grad(L[3].sum(), A)[0][3]

    assert_close(*before_and_after(work))
    assert not left_to_pytorch(work)
    L, info = torch.linalg.cholesky_ex(A, upper=upper)
    (masked,) = torch.autograd.grad((L.sum((1, 2)) * (info == 0)).sum(), A)
    assert L.isfinite().all()
    assert not masked[:3].any()
    assert L[:3].diagonal(0, 1, 2).log().sum(1).isnan().all()


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_info_for_values_that_are_not_finite(value):
    for row, column, upper in itertools.product(range(3), range(3), BOOLS):
        A = triangles(3)
        A[row, column] = value
        work = functools.partial(torch.linalg.cholesky_ex, A, upper=upper)
        before, after = before_and_after(work)
        assert after.info == before.info


def test_tensors_whose_memory_is_not_their_value():
    A = definite(2)
    assert_alike(lambda: solver(torch._neg_view(-A)))
    zeros = torch._efficientzerotensor(A.shape, dtype=A.dtype)
    assert_alike(lambda: torch.cholesky_solve(zeros, A))


def test_a_subnormal_diagonal():
    T, B = 1e-39 * torch.eye(64), torch.full((64, 64), 1e-39)
    assert not left_to_pytorch(lambda: torch.linalg.solve_triangular(T, B, upper=False))
    assert (torch.linalg.solve_triangular(T, B, upper=False) == 1).all()


@pytest.mark.parametrize("cholesky", [torch.linalg.cholesky, layerops.torch.cholesky])
def test_a_sparse_gradient(cholesky):
    layerops.torch.enable()
    A = torch.eye(2, requires_grad=True)
    torch.gather(cholesky(A), 0, torch.tensor([[0, 1]]), sparse_grad=True).sum().backward()
    assert_close(A.grad, torch.eye(2) / 2)


@pytest.mark.parametrize("upper", [False, True])
def test_without_memory_pytorch_finds_the_gradients(monkeypatch, upper):
    def fail(*inputs):
        raise MemoryError

    def work(A, B):
        L = torch.linalg.cholesky(A, upper=upper)
        return SOLVES["left"](L, B, upper) + SOLVES["twice"](L, B, upper)

    for name in "cholesky", "triangular_solve", "cholesky_solve":
        monkeypatch.setattr(layerops.torch, f"{name}_backward", fail)
    assert_close(*before_and_after(functools.partial(derivatives, work, definite(2), floats(3, 2))))


@pytest.mark.thorough
def test_without_memory_pytorch_factors(python):
    """There is room for the result, and none for OpenBLAS."""
    code = """
import resource, torch, layerops.torch
torch.set_num_threads(1)
A = 4 * torch.eye(300)
torch.linalg.cholesky(A)
layerops.torch.enable()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (10 << 20), resource.RLIM_INFINITY))
print(torch.linalg.cholesky(A).sum().item())
"""
    assert python("-c", code).stdout.split() == ["600.0"]


@pytest.mark.parametrize("shape", [(90,), (5, 12)])
def test_gpytorch_trains_alike(shape):
    def losses():
        step = gpytorch_regression.make_step(*shape, dtype=torch.float64)
        return [step() for _ in range(5)]

    before, after = before_and_after(losses)
    assert after == pytest.approx(before, rel=1e-9)
    assert "linalg_cholesky_ex" not in left_to_pytorch(losses)


@pytest.mark.thorough
def test_the_example(python):
    lines = python(gpytorch_regression.__file__, "--points", 100, "--steps", 3).stdout.splitlines()
    before, after = (float(line.split()[2]) for line in lines)
    assert after == pytest.approx(before, abs=2e-4)
