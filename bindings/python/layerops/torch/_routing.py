"""`enable()`: PyTorch's own Cholesky factorization and solves, computed by us on the CPU.

Our kernels sit just above PyTorch's in its dispatcher, below autograd, autocast and the transforms.
So those all work as before, and a call that we leave alone simply goes on down. That includes
every call with an error, so that the exception is PyTorch's.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import layerops

from .. import _core
from . import _host

aten = torch.ops.aten
BELOW_US = _host.keys_below(torch.DispatchKey.BackendSelect)
DENSE_ON_CPU = torch.DispatchKeySet(torch.DispatchKey.CPU).raw_repr()
# With fewer elements than these in the matrix, or in a solve's B, PyTorch is as fast.
FEWEST_TO_FACTOR, FEWEST_TO_SOLVE_ONCE, FEWEST_TO_SOLVE_TWICE = 8192, 4096, 1024

_libraries: list[Any] = []
_changing = threading.Lock()


def _run(name: str, *inputs: Any) -> Any:
    """The entry's results, or None if it refuses the inputs or lacks the memory."""
    try:
        results = _core.call_on_torch(getattr(layerops, name).__self__, False, *inputs)
    except (TypeError, ValueError, MemoryError):  # a LinAlgError is a ValueError
        return None
    return None if results is NotImplemented else results


def _is_dense_on_cpu(keys: Any) -> bool:
    """Whether PyTorch's plain kernel comes next. Only then are the sizes sure to be numbers."""
    return bool(keys.raw_repr() == DENSE_ON_CPU)


def _is_covered(*matrices: Tensor) -> bool:
    return all(
        x.dtype in (torch.float32, torch.float64) and x.ndim >= 2 and x.numel() for x in matrices
    )


def _by_rows(T: Tensor) -> tuple[Tensor, bool]:
    """T or its transpose, whichever needs no copy, and whether it is the transpose."""
    return (T, False) if T.is_contiguous() else (T.mT, True)


def _by_columns(X: Tensor) -> Tensor:
    """In the layout of PyTorch's results."""
    *batch, n, k = X.shape
    return X.new_empty(*batch, k, n).mT.copy_(X).detach()


def _factor(A: Tensor, upper: bool) -> Any:
    L = _run("cholesky", A.mT, not upper) if _is_covered(A) else None
    return None if L is None else (L.mT.detach(), L.new_zeros(L.shape[:-2], dtype=torch.int32))


def _cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    return _factor(A, upper) if A.numel() >= FEWEST_TO_FACTOR else None


def _cholesky_solve(B: Tensor, L: Tensor, upper: bool = False) -> Any:
    if B.numel() < FEWEST_TO_SOLVE_TWICE or not _is_covered(B, L):
        return None
    L, is_transposed = _by_rows(L)
    X = _run("cholesky_solve", L, B, upper != is_transposed)
    return None if X is None else _by_columns(X)


def _cholesky_inverse(L: Tensor, upper: bool = False) -> Any:
    if L.numel() < FEWEST_TO_SOLVE_ONCE or not _is_covered(L):
        return None
    L, is_transposed = _by_rows(L)
    Y = _run("cholesky_inverse", L, upper != is_transposed)
    return None if Y is None else Y.mT.detach()


def _solve_triangular(
    T: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Any:
    if B.numel() < FEWEST_TO_SOLVE_ONCE or unitriangular or not _is_covered(T, B):
        return None
    T, is_transposed = _by_rows(T)
    B = B if left else B.mT  # X·T = B is Tᵀ·Xᵀ = Bᵀ
    X = _run("triangular_solve", T, B, upper != is_transposed, left == is_transposed)
    return None if X is None else _by_columns(X) if left else X.mT.detach()


@_host.never_compiled
def _or_pytorchs(op: Any, ours: Callable[..., Any], keys: Any, *args: Any, **options: Any) -> Any:
    keys &= BELOW_US
    results = ours(*args, **options) if _is_dense_on_cpu(keys) else None
    return op.redispatch(keys, *args, **options) if results is None else results


def _backward_by_solves(dL: Tensor, L: Tensor) -> Tensor:
    """Murray, "Differentiation of the Cholesky decomposition" (2016)."""
    P = (L.mT @ dL).tril()
    P = torch.linalg.solve_triangular(L.mT, (P + P.tril(-1).mT) / 2, upper=True)
    return torch.linalg.solve_triangular(L, P, upper=False, left=False)


class LinalgCholeskyEx(torch.autograd.Function):
    """Gives a factor our backward, which takes a fifth of the multiplications of PyTorch's."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, upper: bool, results: tuple[Tensor, Tensor]) -> Any:
        ctx.save_for_backward(results[0])
        ctx.upper = upper
        return results

    @staticmethod
    def backward(ctx: Any, dL: Tensor, _: Any) -> Any:
        dL, (L,) = dL.to_dense(), ctx.saved_tensors
        try:
            dA = layerops.torch.cholesky_backward(dL.mT, L.mT, not ctx.upper)
        except (ValueError, MemoryError):
            dA = _backward_by_solves(dL.mT, L.mT) if ctx.upper else _backward_by_solves(dL, L)
        return dA, None, None


@_host.never_compiled
def _record_cholesky_ex(keys: Any, A: Tensor, **options: bool) -> Any:
    if A.requires_grad and torch.is_grad_enabled() and not _core.is_torch_watched():
        upper = options.get("upper", False)
        is_plain = type(A) in (Tensor, torch.nn.Parameter) and _is_dense_on_cpu(keys & BELOW_US)
        if is_plain and (results := _factor(A.detach(), upper)):
            return LinalgCholeskyEx.apply(A, upper, results)
    # PyTorch's own derivatives stay registered for other devices, and serve any device's tensors.
    keys = (keys & _host.BELOW_AUTOGRAD).add(torch.DispatchKey.AutogradOther)
    return aten.linalg_cholesky_ex.default.redispatch(keys, A, **options)


ROUTES: dict[Any, Callable[..., Any]] = {
    aten.linalg_cholesky_ex.default: _cholesky_ex,
    aten.cholesky_solve.default: _cholesky_solve,
    aten.cholesky_inverse.default: _cholesky_inverse,
    aten.linalg_solve_triangular.default: _solve_triangular,
}


def enable() -> None:
    """Speeds up PyTorch's Cholesky factorization and solves on the CPU, in the whole process.

    That is `torch.linalg.cholesky`, `cholesky_ex` and `solve_triangular`, and
    `torch.cholesky_solve` and `cholesky_inverse`. Their results differ only by rounding.
    """
    with _changing:
        if _libraries:
            return
        library = torch.library.Library("aten", "IMPL")
        for op, ours in ROUTES.items():
            library.impl(
                op, functools.partial(_or_pytorchs, op, ours), "BackendSelect", with_keyset=True
            )
        library.impl(
            aten.linalg_cholesky_ex.default, _record_cholesky_ex, "AutogradCPU", with_keyset=True
        )
        _libraries.append(library)


def disable() -> None:
    """Undoes `enable`."""
    with _changing:
        _libraries.clear()  # a library's kernels go with it
        for op in ROUTES:
            _host.forget_kernels(op)
