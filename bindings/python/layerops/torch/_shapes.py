"""The table's shapes over symbolic sizes."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._table import Argument, Entry, Kind, Size

RESULT_DTYPES = {Kind.INT32S: torch.int32, Kind.INT64S: torch.int64}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    ">": operator.ge,
    "<": operator.le,
    "=": operator.eq,
}


def _is_absent(axis: Size, arg: Argument, sizes: dict[str, Any]) -> bool:
    return axis in arg.optional_axes and f"{axis}?" in sizes


def absent_axes(arg: Argument, sizes: dict[str, Any]) -> list[int]:
    """Counted from the end, the last first."""
    return [-i for i, axis in enumerate(reversed(arg.axes), 1) if _is_absent(axis, arg, sizes)]


def _chosen(size: Size, sizes: dict[str, Any]) -> Size:
    match size:
        case "?", if_true, if_false, flag:
            return _chosen(if_true if sizes[flag] else if_false, sizes)
    return size


def evaluate_size(size: Size, sizes: dict[str, Any]) -> Any:
    size = _chosen(size, sizes)
    if isinstance(size, tuple):
        sign, left, right = size
        return OPERATORS[sign](evaluate_size(left, sizes), evaluate_size(right, sizes))
    return sizes[size] if isinstance(size, str) else size


def sizes_of(entry: Entry, inputs: Sequence[Any]) -> dict[str, Any]:
    """Each size that the inputs give, with "..." for the batch axes and "N?" if N is absent."""
    pairs = [
        (arg, value) for arg, value in zip(entry._inputs, inputs, strict=True) if value is not None
    ]
    sizes = {arg.name: value for arg, value in pairs if not arg.is_tensor}
    batches = []
    for arg, tensor in pairs:
        # Where several axes are optional, the other inputs say which are there.
        if not arg.is_tensor or len(arg.optional_axes) > 1:
            continue
        axes = list(arg.axes)
        if arg.optional_axes and tensor.ndim == len(axes) - 1:
            (absent,) = arg.optional_axes
            sizes |= {f"{absent}?": True, absent: 1}
            axes.remove(absent)
        n_batch_axes = tensor.ndim - len(axes)
        if n_batch_axes < 0 or (n_batch_axes and not arg.is_batched):
            raise ValueError(
                f"{entry.name}: {arg.name} must have the shape [{arg.shape}], "
                f"but has {list(tensor.shape)}"
            )
        if arg.is_broadcast:
            batches.append(tensor.shape[:n_batch_axes])
        elif arg.is_batched:
            sizes.setdefault("...", tuple(tensor.shape[:n_batch_axes]))
        for axis, size in zip(axes, tensor.shape[n_batch_axes:], strict=True):
            if isinstance(name := _chosen(axis, sizes), str):
                sizes.setdefault(name, size)
    if batches and "..." not in sizes:
        sizes["..."] = tuple(torch.broadcast_shapes(*batches))
    return sizes


def _result_shape(arg: Argument, sizes: dict[str, Any]) -> list[Any]:
    own = [evaluate_size(axis, sizes) for axis in arg.axes if not _is_absent(axis, arg, sizes)]
    return [*sizes["..."], *own] if arg.is_batched else own


def fake_results(entry: Entry, inputs: Sequence[Any]) -> list[torch.Tensor]:
    """The results that exist for these inputs, without values."""
    sizes = sizes_of(entry, inputs)
    tensors = [(arg, x) for arg, x in zip(entry._inputs, inputs, strict=True) if torch.is_tensor(x)]
    first, device = tensors[0][0], tensors[0][1].device
    for arg, x in tensors:  # a call with just one meta tensor comes here too
        is_checked_on_host = arg.kind != Kind.FLOATS and x.is_cpu
        if x.device != device and not is_checked_on_host:
            raise TypeError(
                f"{entry.name}: {arg.name} is on {x.device}, but {first.name} is on {device}"
            )
    like = next(x for arg, x in tensors if arg.kind == Kind.FLOATS)
    state_dtype = torch.float64 if like.dtype == torch.float64 else torch.float32
    for arg in entry._inputs:
        if arg.total and arg.total not in sizes:  # only the lengths' values say
            sizes[arg.total] = torch.library.get_ctx().new_dynamic_size()
    results = []
    for arg in entry._results:
        if not arg.only_if or sizes[arg.only_if]:
            shape = _result_shape(arg, sizes)
            if arg.is_broadcast:  # a gradient, in the shape of its input
                shape = next(list(x.shape) for primal, x in tensors if primal.name == arg.name[1:])
            dtype = state_dtype if arg.is_state else RESULT_DTYPES.get(arg.kind, like.dtype)
            results.append(like.new_empty(shape, dtype=dtype))
    return results
