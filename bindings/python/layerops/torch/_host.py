"""Introduces PyTorch to the extension, and holds every use of its private names."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _core
from .._libraries import RESULT_DTYPES, torch_allows_tf32


def _shim_addresses() -> tuple[int, int]:
    """Of the stable C functions that lend PyTorch's threads, which came with 2.10."""
    try:
        library = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"))
        loop, count = library.torch_parallel_for, library.torch_get_num_threads
    except (OSError, AttributeError):
        return 0, 0
    return ctypes.cast(loop, ctypes.c_void_p).value or 0, ctypes.cast(
        count, ctypes.c_void_p
    ).value or 0


_core.meet_torch(
    torch.Tensor,
    torch.nn.Parameter,
    torch.Tensor.is_neg,
    torch.Tensor.new_empty,
    "requires_grad",
    torch.is_grad_enabled,
    torch.get_num_threads,
    tuple({"dtype": getattr(torch, name)} for name in RESULT_DTYPES),
    torch.utils.dlpack.to_dlpack,
    lambda device: torch.cuda.current_stream(device).cuda_stream,
    torch_allows_tf32,
    getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
    *_shim_addresses(),
)


def keys_below(key: Any) -> Any:
    """The dispatch keys that come after this one. A set's bits are in the order of priority."""
    return torch.DispatchKeySet.from_raw_repr(torch.DispatchKeySet(key).raw_repr() - 1)


BELOW_AUTOGRAD = keys_below(torch.DispatchKey.AutogradOther)


@contextlib.contextmanager
def forward_mode() -> Iterator[None]:
    """Turns it on again inside a Function's jvp. Leaving inference mode is the public way."""
    records = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(records):
        yield


def keep_even_if_unused(op: Any) -> None:
    torch.fx.node.has_side_effect(op)
    if torch.__version__ < "2.16":  # whose Inductor may heed only an effect
        with contextlib.suppress(ImportError):
            from torch._higher_order_ops.effects import _EffectType, _register_effectful_op

            _register_effectful_op(op, _EffectType.ORDERED)


def has_dual_level() -> bool:
    return bool(getattr(forward_ad, "_current_level", 0) >= 0)


def _make_watch() -> Callable[[], object]:
    """These checks are private. Without any one of them, every call takes the dispatcher."""
    try:
        transforms, autocast = (
            torch._C._are_functorch_transforms_active,
            torch._C._is_any_autocast_enabled,
        )
        dispatch_modes, function_modes = (
            torch._C._len_torch_dispatch_stack,
            torch._C._len_torch_function_stack,
        )
        tracing, level = torch._C._get_tracing_state, vars(forward_ad)
        profiling = torch._C._autograd._profiler_enabled
        level["_current_level"]
    except (AttributeError, KeyError):
        return lambda: True
    return lambda: (
        transforms()
        or dispatch_modes()
        or function_modes()
        or autocast()
        or tracing()
        or profiling()
        or level["_current_level"] >= 0
    )


# Whether anything is looking on that must see a call.
is_watched = _make_watch()
is_transformed: Callable[[], bool] = getattr(
    torch._C, "_are_functorch_transforms_active", lambda: True
)
