"""Registers an entry with the dispatcher: schema, kernel, fake, autocast, vmap and autograd."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

import layerops

from .. import _core
from .._libraries import torch_dtype_name
from .._table import Argument, Entry, Kind, Presence, Trait
from . import _host
from ._derivatives import derivatives_of
from ._shapes import axes_of, fake_results, is_batched, is_broadcast

SCHEMA_TYPES = {Kind.INTEGER: "SymInt", Kind.REAL: "float", Kind.FLAG: "bool", Kind.CHOICE: "str"}

library = torch.library.Library("layerops", "DEF")


def _parameter(arg: Argument, tensor_options: bool) -> str:
    mark = "?" if arg.presence == Presence.OPTIONAL else ""
    kind = (
        "Tensor"
        if tensor_options and arg.kind == Kind.REAL
        else SCHEMA_TYPES.get(arg.kind, "Tensor")
    )
    has_default = arg.presence != Presence.REQUIRED and not tensor_options
    return f"{kind}{mark} {arg.name}" + f"={arg.default!r}" * has_default


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if type(results) is tuple else (results,)


def as_results(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


class Operator:
    """A schema's results are fixed, so in `torch.ops` an absent one is an empty tensor.

    A compiled graph takes a float for a constant. So an entry with float options has a second
    overload, `tensor_options`, in which they are 0-d tensors.
    """

    op: Any
    with_tensor_options: "Operator"

    def __init__(self, entry: Entry, plain: Any, tensor_options: bool) -> None:
        self.entry, self.handle = entry, plain.__self__
        self.defaults = tuple(arg.default for arg in entry._inputs)
        self.floats = [i for i, arg in enumerate(entry._inputs) if arg.kind == Kind.FLOATS]
        self.reals = [i for i, arg in enumerate(entry._inputs) if arg.kind == Kind.REAL]
        self.states = [i for i, arg in enumerate(entry._inputs) if arg.is_state]
        names = [arg.name for arg in entry._inputs]
        self.flags = [names.index(arg.only_if) if arg.only_if else None for arg in entry._results]
        self.is_conditional = any(arg.only_if for arg in entry._results)
        self.derivatives = derivatives_of(entry, tensor_options)
        self.function = self._autograd_function()

    def complete(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """The dispatcher leaves off trailing defaults."""
        return inputs + self.defaults[len(inputs) :]

    def with_all_results(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(True if i in self.flags else value for i, value in enumerate(inputs))

    def existing(self, inputs: tuple[Any, ...], results: Any) -> list[Any]:
        return [
            x
            for x, flag in zip(as_tuple(results), self.flags, strict=True)
            if flag is None or inputs[flag]
        ]

    def padded(self, inputs: tuple[Any, ...], existing: Sequence[Any]) -> Any:
        rest = iter(existing)
        return as_results(
            [
                next(rest) if flag is None or inputs[flag] else existing[0].new_empty(0)
                for flag in self.flags
            ]
        )

    def kernel(self, *given: Any) -> Any:
        inputs = self.complete(given)
        results = _core.call_on_torch(self.handle, False, *inputs)
        if results is NotImplemented:  # a subclass has had its say by now
            plain = [x.as_subclass(torch.Tensor) if torch.is_tensor(x) else x for x in inputs]
            results = _core.call_on_torch(self.handle, False, *plain)
        if results is NotImplemented:
            raise TypeError(
                f"{self.entry.name}: the tensors must be dense, and on the CPU or a CUDA device"
            )
        return self.padded(inputs, as_tuple(results))

    def fake(self, *given: Any) -> Any:
        inputs = self.complete(given)
        return self.padded(inputs, fake_results(self.entry, inputs))

    def cast(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """Products take autocast's type, sensitive ops float32 and the others their widest.

        A call with float64 is left alone. States in float32 stay so, and widen nothing.
        """
        kept = [
            i for i in self.states if inputs[i] is not None and inputs[i].dtype == torch.float32
        ]
        changed = [i for i in self.floats if inputs[i] is not None and i not in kept]
        floats = [inputs[i] for i in changed]
        device = floats[0].device.type if floats else ""
        if device not in ("cpu", "cuda") or not torch.is_autocast_enabled(device):
            return inputs
        if any(x.dtype == torch.float64 or not x.is_floating_point() for x in floats):
            return inputs
        widest = functools.reduce(torch.promote_types, [x.dtype for x in floats])
        dtype = torch.get_autocast_dtype(device) if self.entry._traits & Trait.PRODUCT else widest
        if self.entry._traits & Trait.SENSITIVE or torch_dtype_name(dtype) not in self.entry.dtypes:
            dtype = torch.float32
        return tuple(x.to(dtype) if i in changed else x for i, x in enumerate(inputs))

    def autocast(self, device: str, *given: Any) -> Any:
        inputs = self.cast(self.complete(given))
        with torch.autocast(device, enabled=False):
            return self.op(*inputs)

    def vmap(self, op: Any, info: Any, in_dims: tuple[Any, ...], *given: Any) -> tuple[Any, Any]:
        """One call if the new axis can be a batch axis of the op's own, or else one a sample."""
        mapped = list(zip(self.entry._inputs, given, in_dims, strict=False))
        lacks_an_axis = any(
            torch.is_tensor(x) and x.ndim - (dim is not None) < len(axes_of(arg))
            for arg, x, dim in mapped
        )
        if (
            not lacks_an_axis
            and len(
                {
                    x.ndim - (dim is not None) - len(axes_of(arg))
                    for arg, x, dim in mapped
                    if is_batched(arg) and x is not None
                }
            )
            == 1
            and all(map(is_batched, self.entry._results))
            and all(dim is None or is_batched(arg) for arg, _, dim in mapped)
        ):
            # An operand that broadcasts need not be repeated, unless a result is its gradient.
            is_shared = not any(map(is_broadcast, self.entry._results))
            results = op(
                *[
                    x.movedim(dim, 0)
                    if dim is not None
                    else x.expand(info.batch_size, *x.shape)
                    if is_batched(arg) and x is not None and not (is_shared and is_broadcast(arg))
                    else x
                    for arg, x, dim in mapped
                ]
            )
        elif info.batch_size == 0:
            sample = [
                x if dim is None else x.new_empty(x.movedim(dim, 0).shape[1:])
                for _, x, dim in mapped
            ]
            results = as_results([x.new_empty(0, *x.shape) for x in as_tuple(self.fake(*sample))])
        else:
            samples = [
                as_tuple(op(*[x if dim is None else x.select(dim, i) for _, x, dim in mapped]))
                for i in range(info.batch_size)
            ]
            results = as_results([torch.stack(column) for column in zip(*samples, strict=True)])
        return results, as_results([0] * len(self.flags))

    def differentiable(self, inputs: tuple[Any, ...]) -> Any:
        results = self.function.apply(*self.with_all_results(inputs))
        return self.padded(inputs, self.existing(inputs, results))

    def autograd(self, keys: Any, *given: Any) -> Any:
        inputs = self.complete(given)
        records = torch.is_grad_enabled() and any(
            inputs[i] is not None and inputs[i].requires_grad for i in self.floats
        )
        has_tangent = _host.has_dual_level() and any(
            inputs[i] is not None
            and torch.autograd.forward_ad.unpack_dual(inputs[i]).tangent is not None
            for i in self.floats
        )
        if records or has_tangent:
            return self.differentiable(inputs)
        return self.op.redispatch(keys & _host.BELOW_AUTOGRAD, *inputs)

    def _autograd_function(self) -> Any:
        def vmap(info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[Any, Any]:
            results, out_dims = self.vmap(self.function.apply, info, in_dims, *inputs)
            return as_tuple(results), as_tuple(out_dims)

        methods = {
            "vmap": vmap,
            "forward": lambda *inputs: as_tuple(self.op(*inputs)),
            "setup_context": self.derivatives.keep_for_tangents_too,
            "backward": self.derivatives.backward,
            "jvp": self.derivatives.jvp,
        }
        return autograd_function(self.entry, methods)


def autograd_function(entry: Entry, methods: dict[str, Any]) -> Any:
    """Named so that a result's grad_fn reads ReduceSumBackward."""
    members = {name: staticmethod(method) for name, method in methods.items()}
    return type(entry.name.title().replace("_", ""), (torch.autograd.Function,), members)


def _register(entry: Entry, name: str, plain: Any, overload: str) -> Operator:
    tensor_options = overload != "default"
    operator, full_name = (
        Operator(entry, plain, tensor_options),
        f"{name}.{overload}".removesuffix(".default"),
    )
    parameters = ", ".join(_parameter(arg, tensor_options) for arg in entry._inputs)
    results = ", ".join(["Tensor"] * len(entry._results))
    library.define(f"{full_name}({parameters}) -> ({results})", tags=[torch.Tag.pt2_compliant_tag])
    operator.op = getattr(getattr(torch.ops.layerops, name), overload)
    for device in ("CPU", "CUDA"):
        library.impl(full_name, operator.kernel, device)
        library.impl(
            full_name, functools.partial(operator.autocast, device.lower()), f"Autocast{device}"
        )
    library.impl(full_name, operator.autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(operator.op, operator.fake, lib=library)
    torch.library.register_vmap(
        operator.op, functools.partial(operator.vmap, operator.op), lib=library
    )
    if all(other.backward != entry.name for other in layerops.table().values()):
        _host.keep_even_if_unused(operator.op)  # for the sake of its checks
    return operator


def register(entry: Entry, name: str, plain: Any) -> Operator:
    """`plain` is the function for other arrays, whose way of checking it shares."""
    operator = _register(entry, name, plain, "default")
    if operator.reals:
        operator.with_tensor_options = _register(entry, name, plain, "tensor_options")
    return operator
