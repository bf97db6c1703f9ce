"""The table's shapes over symbolic sizes. Their text is Python, with exact division."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from .._table import Argument, Entry, Kind

RESULT_DTYPES = {Kind.INT32S: torch.int32, Kind.INT64S: torch.int64}


def axes_of(arg: Argument) -> list[str]:
    parts = [part.strip() for part in (arg.shape or "").split(",")]
    return [axis for axis in parts if axis and not axis.startswith("...")]


def is_batched(arg: Argument) -> bool:
    return (arg.shape or "").lstrip().startswith("...")


def is_broadcast(arg: Argument) -> bool:
    return (arg.shape or "").lstrip().startswith("...?")


def absent_axes(arg: Argument, sizes: dict[str, Any]) -> list[int]:
    """Counted from the end, the last first."""
    axes = reversed(axes_of(arg))
    return [-i for i, axis in enumerate(axes, 1) if axis.endswith("?") and axis in sizes]


def _chosen(axis: str, sizes: dict[str, Any]) -> str:
    choice = re.fullmatch(r"(.+?) if (\w+) else (.+)", axis)
    return _chosen(choice[1] if sizes[choice[2]] else choice[3], sizes) if choice else axis


def sizes_of(entry: Entry, inputs: Sequence[Any]) -> dict[str, Any]:
    """Each size that the inputs give, with "..." for the batch axes and "N?" if N is absent."""
    pairs = [
        (arg, value) for arg, value in zip(entry._inputs, inputs, strict=True) if value is not None
    ]
    sizes = {arg.name: value for arg, value in pairs if not arg.is_tensor}
    batches = []
    for arg, tensor in pairs:
        axes = axes_of(arg)
        # Where several axes are optional, the other inputs say which are there.
        if not arg.is_tensor or sum(axis.endswith("?") for axis in axes) > 1:
            continue
        if tensor.ndim == len(axes) - 1 and (
            absent := next((a for a in axes if a.endswith("?")), None)
        ):
            sizes |= {absent: True, absent[:-1]: 1}
            axes.remove(absent)
        n_batch_axes = tensor.ndim - len(axes)
        if n_batch_axes < 0 or (n_batch_axes and not is_batched(arg)):
            raise ValueError(
                f"{entry.name}: {arg.name} must have the shape [{arg.shape}], "
                f"but has {list(tensor.shape)}"
            )
        if is_broadcast(arg):
            batches.append(tensor.shape[:n_batch_axes])
        elif is_batched(arg):
            sizes.setdefault("...", tuple(tensor.shape[:n_batch_axes]))
        for axis, size in zip(axes, tensor.shape[n_batch_axes:], strict=True):
            if (symbol := _chosen(axis, sizes).rstrip("?")).isidentifier():
                sizes.setdefault(symbol, size)
    if batches and "..." not in sizes:
        sizes["..."] = tuple(torch.broadcast_shapes(*batches))
    return sizes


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
            axes = [
                axis.rstrip("?").replace("/", "//")
                for axis in axes_of(arg)
                if not (axis.endswith("?") and axis in sizes)
            ]
            shape = [
                *(sizes["..."] if is_batched(arg) else ()),
                *(eval(axis, {}, sizes) for axis in axes),
            ]
            if is_broadcast(arg):  # a gradient, in the shape of its input
                shape = next(x.shape for primal, x in tensors if primal.name == arg.name[1:])
            dtype = state_dtype if arg.is_state else RESULT_DTYPES.get(arg.kind, like.dtype)
            results.append(like.new_empty(shape, dtype=dtype))
    return results
