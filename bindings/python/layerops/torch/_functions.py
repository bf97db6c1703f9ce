"""The functions that users call. In plain eager mode they go straight to the extension, since
the dispatcher's round trips through Python cost several times what a small op does."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.fx import Proxy

import layerops

from .. import _core
from .._adapter import from_list, refuse_losses
from .._libraries import Torch, torch_dtype_name
from .._table import Argument, Kind, documentation, signature
from . import _host
from ._operators import Operator, as_results, autograd_function

# Written out for each entry, so that it has its real signature and no argument is repacked.
# No argument's name starts with an underscore.
TEMPLATE = """
def {signature}:
    if out is not None:
        return _plain({inputs} out=out)
    if not _is_compiling():
        _results = _call_on_torch(_handle, True, {inputs})
        if _results is None:
            return _record({inputs})
        if _results is not NotImplemented:
            return _results
        if _tracer := _tracer_of(({inputs})):
            return _tracer.create_proxy("call_function", _itself, ({inputs}), {{}})
    return _dispatch(*_for_schema(({inputs})))
"""


def tracer_of(values: Iterable[Any]) -> Any:
    """That of `torch.fx.symbolic_trace`, if it has made one of the values."""
    for x in values:
        if isinstance(x, Proxy):
            return x.tracer
    return None


def _make_recorder(operator: Operator) -> Callable[..., Any]:
    handle, keep, call_on_torch = operator.handle, operator.derivatives.keep, _core.call_on_torch

    def forward(ctx: Any, *inputs: Any) -> Any:
        results = call_on_torch(handle, False, *inputs)
        keep(ctx, inputs + results if type(results) is tuple else inputs + (results,))  # noqa: RUF005
        return results

    function = autograd_function(
        operator.entry, {"forward": forward, "backward": operator.derivatives.backward}
    )
    apply = function.apply
    if not operator.is_conditional:
        return apply  # type: ignore[no-any-return]
    return lambda *inputs: as_results(
        operator.existing(inputs, apply(*operator.with_all_results(inputs)))
    )


def as_tensor(x: Any, arg: Argument, like: torch.Tensor | None) -> Any:
    if hasattr(x, "__dlpack__"):
        refuse_losses(x)
        return torch.as_tensor(x.copy())  # PyTorch has no negative strides
    like = torch.empty(0, dtype=torch.float64) if like is None else like
    dtype = like.dtype if like.is_floating_point() else torch.float64
    if not torch.compiler.is_compiling():
        return torch.as_tensor(from_list(x, arg, torch_dtype_name(dtype), Torch(like)))
    refuse_losses(x)  # the compiler would follow from_list into NumPy
    tensor = torch.tensor(x, dtype=dtype if arg.kind == Kind.FLOATS else None, device=like.device)
    return tensor if arg.kind == Kind.FLOATS or tensor.numel() else tensor.long()


def _check_option(x: torch.Tensor, label: str) -> None:
    if x.requires_grad or torch.autograd.forward_ad.unpack_dual(x).tangent is not None:
        raise TypeError(f"{label} requires a gradient, but an option has none: detach it")
    if x.numel() != 1:
        raise TypeError(f"{label} must be one number, but has the shape {list(x.shape)}")


def _as_option(x: Any) -> Any:
    """As a product, since that is what keeps a float variable in a compiled graph."""
    if isinstance(x, torch.Tensor):
        return x.reshape(())
    return None if x is None else torch.ones((), dtype=torch.float64, device="cpu") * x


def make_function(operator: Operator) -> Callable[..., Any]:
    entry = operator.entry
    # Plain tuples, which every version of the compiler can read.
    args = [(arg.name, arg.is_tensor, arg.default, arg) for arg in entry._inputs]
    tensors = operator.floats + [i for i, arg in enumerate(entry._inputs) if arg.is_tensor]
    options = [i for i, arg in enumerate(entry._inputs) if not arg.is_tensor]
    numbers = [i for i in options if entry._inputs[i].kind in (Kind.REAL, Kind.INTEGER)]

    def for_schema(inputs: tuple[Any, ...]) -> list[Any]:
        """Lists and other libraries' arrays become tensors. Floats go beside the first real one."""
        like = [*[inputs[i] for i in tensors if isinstance(inputs[i], torch.Tensor)], None][0]
        values = list(inputs)
        for i, (name, is_tensor, default, arg) in enumerate(args):
            if inputs[i] is None:
                values[i] = default
            elif is_tensor and not isinstance(inputs[i], torch.Tensor):
                try:
                    values[i] = as_tensor(inputs[i], arg, like)
                except (TypeError, ValueError) as error:
                    raise type(error)(f"{entry.name}: {name} {error}") from None
        return values

    def dispatch(*given: Any) -> Any:
        chosen, inputs = operator, given
        for i in options:
            if isinstance(given[i], torch.Tensor):
                _check_option(given[i], f"{entry.name}: {args[i][0]}")
            elif isinstance(given[i], bool) and i in numbers:  # the dispatcher would convert it
                raise TypeError(f"{entry.name}: {args[i][0]} cannot be {given[i]}")
        if any(isinstance(given[i], torch.Tensor | torch.SymFloat) for i in operator.reals):
            chosen = operator.with_tensor_options
            inputs = tuple(_as_option(x) if i in operator.reals else x for i, x in enumerate(given))
        elif operator.has_cpu_integers(given):
            chosen = operator.with_cpu_integers
        # The transforms of torch.func must meet the autograd Function before the dispatcher.
        results = (
            chosen.differentiable(chosen.cast(inputs))
            if _host.is_transformed()
            else chosen.op(*inputs)
        )
        return as_results(chosen.existing(inputs, results))

    names = {
        "_plain": getattr(layerops, entry.name),
        "_is_compiling": torch.compiler.is_dynamo_compiling,
        "_call_on_torch": _core.call_on_torch,
        "_handle": operator.handle,
        "_record": _make_recorder(operator),
        "_dispatch": torch.compiler.allow_in_graph(dispatch),
        "_for_schema": for_schema,
        "_tracer_of": tracer_of,
    }
    exec(
        TEMPLATE.format(
            signature=signature(entry), inputs="".join(f"{arg.name}, " for arg in entry._inputs)
        ),
        names,
    )
    function: Callable[..., Any] = names[entry.name]
    names["_itself"] = function
    # Only now, since the compiler would look for the function's globals in the module.
    function.__module__ = "layerops.torch"
    function.__doc__ = documentation(entry)
    return function
