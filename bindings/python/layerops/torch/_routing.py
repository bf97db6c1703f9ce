"""`enable()`: PyTorch's own Cholesky factorization and solves, computed by us on the CPU.

The extension hooks PyTorch's functions, and decides which calls to take. Those that need a gradient
come here. A Function's forward calls PyTorch's function again, which then needs none.
"""

import warnings
from typing import Any

import torch
from torch import Tensor

import layerops

from .. import _core
from . import _host

# Results lie by columns. Up to this many elements, a copy by rows costs less than a view does.
MOST_COPIED = 1024
# Up to this many, copying a solution by rows costs less than further calls do.
MOST_IN_ONE_OP = 16384
# Our ops refuse a singular triangle, with which PyTorch goes on to infinities.
REFUSALS = ValueError, MemoryError


def _dense(gradient: Tensor) -> Tensor:
    return gradient if gradient.layout is torch.strided else gradient.to_dense()


def _negated_triangle(A: Tensor, upper: bool) -> Tensor:
    return (A.triu() if upper else A.tril()).neg_()


def _backward_by_solves(dL: Tensor, L: Tensor) -> Tensor:
    """Murray, "Differentiation of the Cholesky decomposition" (2016)."""
    P = (L.mT @ dL).tril()
    P = torch.linalg.solve_triangular(L.mT, (P + P.tril(-1).mT) / 2, upper=True)
    return torch.linalg.solve_triangular(L, P, upper=False, left=False)


# Each Function saves what PyTorch's own would, in its order. A checkpoint pairs them by position,
# and may repeat the forward pass where we decline it.


class LinalgCholesky(torch.autograd.Function):
    """Our backward takes a fifth of the multiplications of PyTorch's."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, upper: bool, check_errors: bool | None) -> Any:
        """Without `check_errors`, it is `cholesky` and not `cholesky_ex`."""
        ctx.upper = upper
        if check_errors is None:
            L = torch.linalg.cholesky(A, upper=upper)
            ctx.save_for_backward(L)
            return L
        L, info = torch.linalg.cholesky_ex(A, upper=upper, check_errors=check_errors)
        ctx.save_for_backward(L)
        return L, info

    @staticmethod
    @_host.never_compiled
    def backward(ctx: Any, dL: Tensor, *_: Any) -> Any:
        dL, (L,) = _dense(dL), ctx.saved_tensors
        try:
            if L.numel() <= MOST_COPIED:
                dA = layerops.torch.cholesky_backward(dL, L, ctx.upper)
            else:
                dA = layerops.torch.cholesky_backward(dL.mT, L.mT, not ctx.upper)
        except REFUSALS:
            dA = _backward_by_solves(dL.mT, L.mT) if ctx.upper else _backward_by_solves(dL, L)
        return dA, None, None


def _gradients_in_one_op(dX: Tensor, T: Tensor, X: Tensor, upper: bool, left: bool) -> Any:
    is_turned = T.numel() > MOST_COPIED and not T.is_contiguous()
    T = T.mT if is_turned else T
    dX, X = (dX, X) if left else (dX.mT, X.mT)  # X·T = B is Tᵀ·Xᵀ = Bᵀ
    dT, dB = layerops.torch.triangular_solve_backward(
        dX, T, X, upper != is_turned, left == is_turned
    )
    return dT.mT if is_turned else dT, dB if left else dB.mT, None, None


class LinalgSolveTriangular(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, T: Tensor, B: Tensor, upper: bool, left: bool) -> Any:
        X = torch.linalg.solve_triangular(T, B, upper=upper, left=left)
        ctx.save_for_backward(T, X)
        ctx.options = upper, left
        return X

    @staticmethod
    @_host.never_compiled
    def backward(ctx: Any, dX: Tensor) -> Any:
        dX, (T, X), (upper, left) = _dense(dX), ctx.saved_tensors, ctx.options
        needs_dT = ctx.needs_input_grad[0]
        if needs_dT and X.numel() <= MOST_IN_ONE_OP:
            try:
                return _gradients_in_one_op(dX, T, X, upper, left)
            except REFUSALS:
                pass
        dB = torch.linalg.solve_triangular(T.mT, dX, upper=not upper, left=left)
        dT = _negated_triangle(dB @ X.mT if left else X.mT @ dB, upper) if needs_dT else None
        return dT, dB, None, None


class CholeskySolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, B: Tensor, L: Tensor, upper: bool) -> Any:
        X = torch.cholesky_solve(B, L, upper)
        ctx.save_for_backward(L, B, X)
        ctx.upper = upper
        return X

    @staticmethod
    @_host.never_compiled
    def backward(ctx: Any, dX: Tensor) -> Any:
        dX, (L, B, X), upper = _dense(dX), ctx.saved_tensors, ctx.upper
        needs_dL = ctx.needs_input_grad[1]
        if needs_dL and (X.numel() <= MOST_IN_ONE_OP or X.shape[-1] <= max(X.shape[-2], 256)):
            try:
                dL, dB = layerops.torch.cholesky_solve_backward(dX, L, B, X, upper)
                return dB, dL, None
            except REFUSALS:
                pass
        dB = torch.cholesky_solve(dX, L, upper)
        if not needs_dL:
            return dB, None, None
        S = dB @ X.mT
        S = S + S.mT
        return dB, _negated_triangle(L.triu() @ S if upper else S @ L.tril(), upper), None


_factor, _solve_once, _solve_twice = map(
    _host.bare_apply, (LinalgCholesky, LinalgSolveTriangular, CholeskySolve)
)


@_host.never_compiled
def _cholesky(A: Tensor, _: None, upper: bool, *unused: bool) -> Any:
    return _factor(A, upper, None)


@_host.never_compiled
def _cholesky_ex(A: Tensor, _: None, upper: bool, unused: bool, check_errors: bool) -> Any:
    return torch.return_types.linalg_cholesky_ex(_factor(A, upper, check_errors))


@_host.never_compiled
def _solve_triangular(T: Tensor, B: Tensor, upper: bool, left: bool, unused: bool) -> Any:
    return _solve_once(T, B, upper, left)


@_host.never_compiled
def _cholesky_solve(B: Tensor, L: Tensor, upper: bool, *unused: bool) -> Any:
    return _solve_twice(B, L, upper)


def enable() -> None:
    """Speeds up PyTorch's Cholesky factorization and solves on the CPU, in the whole process.

    That is `torch.linalg.cholesky`, `cholesky_ex` and `solve_triangular`, and
    `torch.cholesky_solve` and `cholesky_inverse`. Their results differ only by rounding.
    """
    # The gradients of cholesky_inverse, and of cholesky_solve in earlier versions, reach the other
    # triangle of the factor. Ours would not.
    solve = _cholesky_solve if torch.__version__ >= "2.16" else None
    hooks = [
        (_host.LINALG, "linalg_cholesky", _cholesky),
        (_host.LINALG, "linalg_cholesky_ex", _cholesky_ex),
        (_host.LINALG, "linalg_solve_triangular", _solve_triangular),
        (_host.FUNCTIONS, "cholesky_solve", solve),
        (_host.FUNCTIONS, "cholesky_inverse", None),
        (_host.METHODS, "cholesky_solve", solve),
        (_host.METHODS, "cholesky_inverse", None),
    ]
    missed = [
        name
        for owner, name, recorder in hooks
        if not _core.hook_torch(getattr(owner, name, None), name, recorder)
    ]
    if missed:
        warnings.warn(f"layerops cannot speed up {missed} in this PyTorch", stacklevel=2)


def disable() -> None:
    """Undoes `enable`."""
    _core.unhook_torch()
