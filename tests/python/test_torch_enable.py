"""After layerops.torch.enable(), PyTorch's own functions behave as they did before."""

import contextlib
import itertools

import gpytorch_regression
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree
from torch_samples import definite, floats

import layerops.torch
from layerops.torch import _routing

NAMES = [
    "linalg.cholesky",
    "linalg.cholesky_ex",
    "cholesky_solve",
    "cholesky_inverse",
    "linalg.solve_triangular",
]
OPS = {op.name: op for op in op_db if op.name in NAMES}


@pytest.fixture(autouse=True)
def served(monkeypatch):
    """The entries that have given a result. They are offered even the smallest inputs."""
    names, run = [], _routing._run

    def counted(name, *inputs):
        results = run(name, *inputs)
        names.extend([name] * (results is not None))
        return results

    monkeypatch.setattr(_routing, "_run", counted)
    for limit in ("FEWEST_TO_FACTOR", "FEWEST_TO_SOLVE_ONCE", "FEWEST_TO_SOLVE_TWICE"):
        monkeypatch.setattr(_routing, limit, 0)
    yield names
    layerops.torch.disable()


def before_and_after(work):
    layerops.torch.disable()
    before = work()
    layerops.torch.enable()
    return before, work()


def assert_alike(work, **tolerances):
    before, after = before_and_after(work)
    assert type(after) is type(before)
    assert_close(after, before, equal_nan=True, **tolerances)
    for old, new in zip(*map(_pytree.tree_leaves, (before, after)), strict=True):
        assert (new.requires_grad, new._base is None) == (old.requires_grad, old._base is None)
        assert new.stride() == old.stride()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex128])
@pytest.mark.parametrize("records", [False, True])
@pytest.mark.sampled(6)
def test_pytorchs_own_samples(name, dtype, records, served):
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
    assert bool(served) == dtype.is_floating_point


@pytest.mark.parametrize(("upper", "left"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.sampled(1)
def test_every_order_of_derivative(upper, left, served):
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
    assert set(served) == {"cholesky", "triangular_solve", "cholesky_solve"}


def test_batched_gradients():
    A = definite(2).requires_grad_()
    assert gradcheck(lambda A: torch.linalg.cholesky(A + A.mT), A, check_batched_grad=True)
    assert_close(
        *before_and_after(
            lambda: torch.autograd.functional.jacobian(torch.linalg.cholesky, A, vectorize=True)
        )
    )


@pytest.mark.parametrize(
    "work",
    [
        lambda: torch.linalg.cholesky(-torch.eye(3, requires_grad=True)),
        lambda: torch.linalg.cholesky_ex(-torch.eye(3), check_errors=True),
        lambda: torch.linalg.cholesky(torch.ones(2, 3)),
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
        with pytest.raises(RuntimeError) as caught:
            work()
        return caught.type, str(caught.value).partition("\n")[0]  # the rest may list our kernels

    before, after = before_and_after(error)
    assert before == after


def test_failures_without_an_error_are_pytorchs():
    A = definite(3) * torch.tensor([1, -1, torch.nan])[:, None, None]
    assert_alike(lambda: torch.linalg.cholesky_ex(A.clone().requires_grad_()))
    assert_alike(lambda: torch.linalg.solve_triangular(0 * A[0], A[0], upper=False))


@pytest.mark.parametrize(
    "context", [contextlib.nullcontext, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_contexts(context, served):
    A = definite(2).float()
    with context():
        assert_alike(lambda: torch.linalg.cholesky(A @ A))
    assert served


@pytest.mark.thorough
def test_compiled_and_on_other_devices():
    A = definite(2).requires_grad_()
    compiled = torch.compile(lambda A: torch.linalg.cholesky(A), fullgraph=True)
    assert_close(*before_and_after(lambda: torch.autograd.grad(torch.linalg.cholesky(A).sum(), A)))
    assert_close(*(torch.autograd.grad(f(A).sum(), A) for f in (compiled, torch.linalg.cholesky)))
    assert torch.linalg.cholesky(A.to("meta")).shape == A.shape


class Solver(torch.nn.Module):
    def forward(self, A):
        L = torch.linalg.cholesky(A)
        X = torch.linalg.solve_triangular(L, torch.cholesky_solve(A, L), upper=False)
        return X + torch.cholesky_inverse(L)


def test_export_with_a_batch_of_any_size(monkeypatch):
    monkeypatch.undo()  # the usual thresholds
    layerops.torch.enable()
    shapes = ({0: torch.export.Dim("batch")},)
    exported = torch.export.export(Solver(), (definite(2),), dynamic_shapes=shapes).module()
    A = definite(2).repeat(500, 1, 1)
    assert_close(exported(A), Solver()(A))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("records", [False, True])
def test_a_graph_break_around_a_routed_call(records, served):
    def work(A):
        try:  # the compiler leaves a call that it cannot trace to the interpreter
            return torch.linalg.cholesky_ex(A)[0] * A.tolist()[0][0][0]
        finally:
            torch._dynamo.graph_break()

    A = definite(2).requires_grad_(records)
    assert_close(*before_and_after(lambda: torch.compile(work, backend="eager")(A)))
    assert served


def test_a_subnormal_diagonal(served):
    T, B = 1e-39 * torch.eye(64), torch.full((64, 64), 1e-39)
    layerops.torch.enable()
    assert (torch.linalg.solve_triangular(T, B, upper=False) == 1).all()
    assert served


@pytest.mark.parametrize("cholesky", [torch.linalg.cholesky, layerops.torch.cholesky])
def test_a_sparse_gradient(cholesky):
    layerops.torch.enable()
    A = torch.eye(2, requires_grad=True)
    torch.gather(cholesky(A), 0, torch.tensor([[0, 1]]), sparse_grad=True).sum().backward()
    assert_close(A.grad, torch.eye(2) / 2)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("failing", ["forward", "backward"])
def test_without_memory_pytorch_does_the_work(monkeypatch, failing, upper):
    def fail(*inputs):
        raise MemoryError

    def work():
        return torch.autograd.grad(torch.linalg.cholesky(A, upper=upper).cos().sum(), A)

    A = definite(2).requires_grad_()
    if failing == "forward":
        monkeypatch.setattr(_routing._core, "call_on_torch", fail)
    monkeypatch.setattr(layerops.torch, "cholesky_backward", fail)
    assert_close(*before_and_after(work))


def test_compiled_after_the_switch_is_off_again():
    A, gradients = definite(2).requires_grad_(), []
    for switch in layerops.torch.enable, layerops.torch.disable:
        switch()
        torch.compiler.reset()
        compiled = torch.compile(lambda A: torch.linalg.cholesky(A) + A, backend="aot_eager")
        gradients.append(torch.autograd.grad(compiled(A).sum(), A))
    assert_close(*gradients)


def test_twice_is_harmless(served):
    for switch, n_served in (layerops.torch.enable, 1), (layerops.torch.disable, 1):
        switch()
        switch()
        torch.linalg.cholesky(definite(1))
        assert len(served) == n_served


@pytest.mark.parametrize("shape", [(90,), (5, 12)])
def test_gpytorch_trains_alike(shape, served):
    def losses():
        step = gpytorch_regression.make_step(*shape, dtype=torch.float64)
        return [step() for _ in range(5)]

    before, after = before_and_after(losses)
    assert after == pytest.approx(before, rel=1e-9)
    assert "cholesky" in served


@pytest.mark.thorough
def test_the_example(python):
    lines = python(gpytorch_regression.__file__, "--points", 100, "--steps", 3).stdout.splitlines()
    before, after = (float(line.split()[2]) for line in lines)
    assert after == pytest.approx(before, abs=2e-4)
