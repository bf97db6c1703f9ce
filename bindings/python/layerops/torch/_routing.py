"""`enable()`: PyTorch's own Cholesky factorization and solves, computed by us on the CPU.

Our kernels take the place of PyTorch's in its dispatcher, below autograd, autocast and the
transforms, so those all work as before. They are in the extension's torch_linalg.c. What they
decline goes to the kernel that they replaced, and that includes every call with an error.
"""

import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet, Tensor

import layerops

from .. import _core
from . import _host

Kernel = Callable[..., Any]
NAMES = ("linalg_cholesky_ex", "linalg_solve_triangular", "cholesky_solve", "cholesky_inverse")
OPS = {name: getattr(torch.ops.aten, name).default for name in NAMES}
DENSE_ON_CPU = DispatchKeySet(DispatchKey.CPU)
BELOW_SELECTION = _host.keys_below(DispatchKey.BackendSelect)
# As bits, which are quicker to compare than sets.
CPU_BITS = DENSE_ON_CPU.raw_repr()
BITS_BELOW_AUTOGRAD = _host.BELOW_AUTOGRAD.remove(DispatchKey.BackendSelect).raw_repr()

_libraries: list[Any] = []
_changing = threading.Lock()


def _replace_kernel(library: Any, op: Any, ours: Kernel) -> None:
    pytorchs = torch.library.get_kernel(op, "CPU").call_boxed

    @_host.never_compiled
    def kernel(*args: Any, **options: bool) -> Any:
        results = ours(*args, **options)
        return pytorchs(DENSE_ON_CPU, *args, **options) if results is None else results

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        library.impl(op, kernel, "CPU")


def _precede_kernel(library: Any, op: Any, ours: Kernel) -> None:
    """For PyTorch 2.8, in which a kernel that is replaced cannot be called."""

    @_host.never_compiled
    def kernel(keys: Any, *args: Any, **options: bool) -> Any:
        keys &= BELOW_SELECTION
        results = ours(*args, **options) if keys.raw_repr() == CPU_BITS else None
        return op.redispatch(keys, *args, **options) if results is None else results

    library.impl(op, kernel, "BackendSelect", with_keyset=True)


def _backward_by_solves(dL: Tensor, L: Tensor) -> Tensor:
    """Murray, "Differentiation of the Cholesky decomposition" (2016)."""
    P = (L.mT @ dL).tril()
    P = torch.linalg.solve_triangular(L.mT, (P + P.tril(-1).mT) / 2, upper=True)
    return torch.linalg.solve_triangular(L, P, upper=False, left=False)


class LinalgCholeskyEx(torch.autograd.Function):
    """Gives a factor our backward, which takes a fifth of the multiplications of PyTorch's."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, options: dict[str, bool]) -> Any:
        L, info = _core.linalg_cholesky_ex(A, **options) or torch.linalg.cholesky_ex(A, **options)
        ctx.save_for_backward(L)
        ctx.set_materialize_grads(False)
        ctx.upper = options.get("upper", False)
        return L, info

    @staticmethod
    def backward(ctx: Any, dL: Tensor | None, _: Any) -> Any:
        if dL is None:
            return None, None
        dL, (L,) = dL.to_dense(), ctx.saved_tensors
        try:
            dA = layerops.torch.cholesky_backward(dL.mT, L.mT, not ctx.upper)
        except (ValueError, MemoryError):
            dA = _backward_by_solves(dL.mT, L.mT) if ctx.upper else _backward_by_solves(dL, L)
        return dA, None


def _can_record(A: Tensor) -> bool:
    is_plain = type(A) in (Tensor, torch.nn.Parameter) and A.dtype in (torch.float32, torch.float64)
    return is_plain and not _core.is_torch_watched()


@_host.never_compiled
def _record_cholesky_ex(keys: Any, A: Tensor, **options: bool) -> Any:
    """Stands in for autograd's kernel. Where nothing lies between, it goes straight to ours."""
    if keys.raw_repr() & BITS_BELOW_AUTOGRAD == CPU_BITS and not _host.has_dual_level():
        if not (A.requires_grad and torch.is_grad_enabled()):
            if results := _core.linalg_cholesky_ex(A, **options):
                return results
        elif _can_record(A):
            return LinalgCholeskyEx.apply(A, options)
    # PyTorch's own derivatives stay registered for other devices, and serve any device's tensors.
    keys = (keys & _host.BELOW_AUTOGRAD).add(DispatchKey.AutogradOther)
    return OPS["linalg_cholesky_ex"].redispatch(keys, A, **options)


def enable() -> None:
    """Speeds up PyTorch's Cholesky factorization and solves on the CPU, in the whole process.

    That is `torch.linalg.cholesky`, `cholesky_ex` and `solve_triangular`, and
    `torch.cholesky_solve` and `cholesky_inverse`. Their results differ only by rounding.
    """
    with _changing:
        if _libraries:
            return
        library = torch.library.Library("aten", "IMPL")
        route = _replace_kernel if hasattr(torch.library, "get_kernel") else _precede_kernel
        for name, op in OPS.items():
            route(library, op, getattr(_core, name))
        library.impl("linalg_cholesky_ex", _record_cholesky_ex, "AutogradCPU", with_keyset=True)
        _libraries.append(library)


def disable() -> None:
    """Undoes `enable`."""
    with _changing:
        _libraries.clear()  # a library's kernels go with it
        for op in OPS.values():
            _host.forget_kernels(op)
