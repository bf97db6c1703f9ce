"""layerops.torch.enable() under PyTorch's transforms, modes and compiler, and as a switch."""

import contextlib
import functools

import pytest
import torch
from torch.autograd import forward_ad, gradcheck
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch_samples import definite, floats
from torch_switching import (
    BOOLS,
    KERNELS,
    OPS,
    assert_alike,
    before_and_after,
    left_to_pytorch,
    solver,
    triangles,
)

import layerops.torch
from layerops.torch import _host

pytestmark = pytest.mark.usefixtures("torch_switched_off_after")


@pytest.mark.parametrize("is_on_at_first", BOOLS)
def test_a_checkpoint_that_is_repeated_by_the_other_side(is_on_at_first):
    A = definite(2).requires_grad_()
    wanted = torch.autograd.grad(solver(A).sum(), A)
    switches = [layerops.torch.disable, layerops.torch.enable]
    switches.pop(is_on_at_first)()
    Y = checkpoint(solver, A, use_reentrant=False)
    switches.pop()()
    assert_close(torch.autograd.grad(Y.sum(), A), wanted)


def test_transforms():
    A = definite(2)

    def dual():
        with forward_ad.dual_level():
            return tuple(forward_ad.unpack_dual(solver(forward_ad.make_dual(A, A.cos()))))

    for work in (
        dual,
        lambda: torch.vmap(solver)(A),
        lambda: torch.vmap(torch.func.grad(lambda A: solver(A).sum()))(A),
        lambda: torch.func.jacfwd(solver)(A[0]),
        lambda: torch.func.functionalize(solver)(A),
    ):
        assert_close(*before_and_after(work))


def test_batched_gradients():
    A = definite(2).requires_grad_()
    layerops.torch.enable()
    assert gradcheck(lambda A: solver(A + A.mT), A, check_batched_grad=True)
    assert_close(
        *before_and_after(
            lambda: torch.autograd.functional.jacobian(torch.linalg.cholesky, A, vectorize=True)
        )
    )


@pytest.mark.parametrize(
    "context",
    [
        contextlib.nullcontext,
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: torch.device("cpu"),
    ],
)
def test_contexts(context):
    A = definite(2).float()
    with context():
        assert_alike(lambda: torch.linalg.cholesky(A @ A))
        assert_alike(lambda: solver(A))
        assert solver(A).is_inference() == torch.is_inference_mode_enabled()
        assert not left_to_pytorch(lambda: solver(A))


def test_modes_subclasses_and_tracers_see_pytorchs_calls():
    seen, A = [], definite(2)

    class Functions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    class Kernels(TorchDispatchMode):
        __torch_dispatch__ = Functions.__torch_function__

    class Subclass(torch.Tensor):
        pass

    def calls(mode):
        seen.clear()
        with mode():
            solver(A)
        return seen.copy()

    for mode in Functions, Kernels:
        before, after = before_and_after(functools.partial(calls, mode))
        assert after == before
    assert type(torch.linalg.cholesky(A.as_subclass(Subclass))) is Subclass
    with torch.profiler.profile() as profile:
        solver(A)
    assert {event.name for event in profile.events()} >= {f"aten::{name}" for name in KERNELS}


def test_other_spellings():
    A, B, factor = triangles(3), floats(3, 2), torch.linalg.cholesky  # a reference from before
    for is_ours, work in [
        (True, lambda: factor(torch.nn.Parameter(A), out=None)),
        (True, lambda: B.cholesky_solve(A, True)),
        (True, lambda: A.cholesky_inverse(upper=True)),
        (False, lambda: torch.cholesky_solve(B, input2=A)),
    ]:
        assert_alike(work)
        assert bool(left_to_pytorch(work)) != is_ours
    out = A.new_empty(0)
    assert factor(A, out=out) is out


def test_tables_of_functions_still_find_them():
    """As those of the compiler and of a subclass's __torch_function__ must."""
    functions = [op.op for op in OPS.values()] + [torch.Tensor.cholesky_solve]
    before, after = before_and_after(lambda: list(map(hash, functions)))
    assert after == before


@pytest.mark.thorough
def test_compiled_and_on_other_devices():
    A = definite(2).requires_grad_()
    compiled = torch.compile(lambda A: torch.linalg.cholesky(A), fullgraph=True)
    assert_close(*before_and_after(lambda: torch.autograd.grad(torch.linalg.cholesky(A).sum(), A)))
    assert_close(*(torch.autograd.grad(f(A).sum(), A) for f in (compiled, torch.linalg.cholesky)))
    assert torch.linalg.cholesky(A.to("meta")).shape == A.shape


class Solver(torch.nn.Module):
    def forward(self, A):
        return solver(A)


def test_export_with_a_batch_of_any_size():
    layerops.torch.enable()
    shapes = ({0: torch.export.Dim("batch")},)
    exported = torch.export.export(Solver(), (definite(2),), dynamic_shapes=shapes).module()
    A = definite(2).repeat(500, 1, 1)
    assert_close(exported(A), Solver()(A))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("records", [False, True])
def test_a_graph_break_around_a_routed_call(records):
    def work(A):
        try:  # the compiler leaves a call that it cannot trace to the interpreter
            return torch.linalg.cholesky_ex(A)[0] * A.tolist()[0][0][0]
        finally:
            torch._dynamo.graph_break()

    A = definite(2).requires_grad_(records)
    assert_close(*before_and_after(lambda: torch.compile(work, backend="eager")(A)))
    assert not left_to_pytorch(lambda: work(A))


def test_the_compiler_traces_pytorchs_functions_and_not_our_backward():
    def backend(graph, inputs):
        targets.extend(node.target for node in graph.graph.nodes)
        return graph

    A, targets = definite(2).requires_grad_(), []
    layerops.torch.enable()
    torch.compiler.reset()
    assert_close(torch.compile(solver, backend=backend, fullgraph=True)(A), solver(A))
    assert torch.linalg.cholesky in targets
    loss, n_targets = solver(A).sum(), len(targets)
    torch.compile(lambda: loss.backward(), backend=backend)()
    assert len(targets) == n_targets


def test_compiled_after_the_switch_is_off_again():
    A, gradients = definite(2).requires_grad_(), []
    for switch in layerops.torch.enable, layerops.torch.disable:
        switch()
        torch.compiler.reset()
        compiled = torch.compile(lambda A: torch.linalg.cholesky(A) + A, backend="aot_eager")
        gradients.append(torch.autograd.grad(compiled(A).sum(), A))
    assert_close(*gradients)


def test_twice_is_harmless():
    A = definite(1).requires_grad_()
    pytorchs = type(torch.linalg.cholesky(A).grad_fn)
    for switch in layerops.torch.enable, layerops.torch.disable:
        switch()
        switch()
        is_off = type(torch.linalg.cholesky(A).grad_fn) is pytorchs
        assert is_off == (switch is layerops.torch.disable)


def test_a_function_that_cannot_be_hooked_stays_pytorchs(monkeypatch):
    monkeypatch.setattr(_host, "LINALG", None)
    with pytest.warns(UserWarning, match="cannot speed up .*linalg_cholesky_ex"):
        left = left_to_pytorch(lambda: solver(definite(2)))
    assert left == {"linalg_cholesky_ex", "linalg_solve_triangular"}
