"""After layerops.torch.enable(), PyTorch's own functions behave as they did before."""

import contextlib
import functools
import itertools

import gpytorch_regression
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch_samples import definite, floats

import layerops.torch
from layerops.torch import _host

NAMES = [
    "linalg.cholesky",
    "linalg.cholesky_ex",
    "cholesky_solve",
    "cholesky_inverse",
    "linalg.solve_triangular",
]
OPS = {op.name: op for op in op_db if op.name in NAMES}


KERNELS = ["linalg_cholesky_ex", "cholesky_solve", "cholesky_inverse", "linalg_solve_triangular"]
BOOLS = False, True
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


@pytest.fixture(autouse=True)
def _switch_off():
    yield
    layerops.torch.disable()


def left_to_pytorch(work):
    """The kernels of PyTorch's that the work still reaches after enable()."""
    names = set()

    def note(name, keys, *args, **options):
        names.add(name)
        keys &= _host.keys_below(torch.DispatchKey.BackendSelect)
        return getattr(torch.ops.aten, name).default.redispatch(keys, *args, **options)

    layerops.torch.enable()
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name in KERNELS:
            library.impl(name, functools.partial(note, name), "BackendSelect", with_keyset=True)
        work()
    return names


def triangles(*shape):
    """Well conditioned, whichever triangle is read, and with or without the diagonal."""
    return floats(*shape, shape[-1]) / shape[-1] + 2 * torch.eye(shape[-1])


def derivatives(function, *inputs):
    """The result, and its first and second derivatives."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    Y = function(*inputs)
    first = torch.autograd.grad(Y.sin().sum(), inputs, create_graph=True)
    return Y, first, torch.autograd.grad(sum(x.sin().sum() for x in first), inputs)


def solver(A):
    L = torch.linalg.cholesky(A)
    X = torch.linalg.solve_triangular(L, torch.cholesky_solve(A, L), upper=False)
    return X + torch.cholesky_inverse(L)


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


@pytest.mark.parametrize("is_on_at_first", BOOLS)
def test_a_checkpoint_that_is_repeated_by_the_other_side(is_on_at_first):
    A = definite(2).requires_grad_()
    wanted = torch.autograd.grad(solver(A).sum(), A)
    switches = [layerops.torch.disable, layerops.torch.enable]
    switches.pop(is_on_at_first)()
    Y = checkpoint(solver, A, use_reentrant=False)
    switches.pop()()
    assert_close(torch.autograd.grad(Y.sum(), A), wanted)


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


def test_tensors_whose_memory_is_not_their_value():
    A = definite(2)
    assert_alike(lambda: solver(torch._neg_view(-A)))
    zeros = torch._efficientzerotensor(A.shape, dtype=A.dtype)
    assert_alike(lambda: torch.cholesky_solve(zeros, A))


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
