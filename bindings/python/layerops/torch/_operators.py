"""Registers an entry with the dispatcher: schema, kernel, fake, autocast, vmap and autograd."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

import layerops

from .. import _core
from .._libraries import torch_dtype_name
from .._table import Argument, Entry, Kind, Presence, Trait
from . import _host
from ._derivatives import derivatives_of
from ._shapes import fake_results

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


class Mapped(NamedTuple):
    """An input under vmap, and its mapped axis if it has one."""

    arg: Argument
    value: Any
    dim: int | None

    @property
    def batch_rank(self) -> int:
        """That of one sample of a tensor, which is negative if it lacks an optional axis."""
        return int(self.value.ndim - (self.dim is not None) - len(self.arg.axes))

    def sample(self, i: int) -> Any:
        return self.value if self.dim is None else self.value.select(self.dim, i)

    def blank_sample(self) -> Any:
        if self.dim is None:
            return self.value
        return self.value.new_empty(self.value.movedim(self.dim, 0).shape[1:])

    def as_batch(self, n_samples: int, may_broadcast: bool) -> Any:
        """With the samples along a first batch axis."""
        if self.dim is not None:
            return self.value.movedim(self.dim, 0)
        is_shared = not self.arg.is_batched or (may_broadcast and self.arg.is_broadcast)
        if self.value is None or is_shared:
            return self.value
        return self.value.expand(n_samples, *self.value.shape)


def _can_be_one_batch(entry: Entry, inputs: list[Mapped]) -> bool:
    """Whether the mapped axis can be a batch axis of the op's own."""
    tensors = [x for x in inputs if x.arg.is_tensor and x.value is not None]
    return (
        all(result.is_batched for result in entry._results)
        and all(x.arg.is_batched for x in inputs if x.dim is not None)
        and all(x.batch_rank >= 0 for x in tensors)
        and len({x.batch_rank for x in tensors if x.arg.is_batched}) == 1
    )


class Operator:
    """A schema's results are fixed, so in `torch.ops` an absent one is an empty tensor.

    A compiled graph takes a float for a constant. So an entry with float options has a second
    overload, `tensor_options`, in which they are 0-d tensors.

    A CUDA graph would keep the values that the CPU had when it was recorded. So that overload is
    marked to stay out of such graphs, and so is `cpu_integers`, which is the default one for a call
    on a GPU whose lengths or indices are on the CPU.
    """

    op: Any
    with_tensor_options: "Operator"
    with_cpu_integers: "Operator"

    def __init__(self, entry: Entry, plain: Any, tensor_options: bool) -> None:
        self.entry, self.handle = entry, plain.__self__
        self.defaults = tuple(arg.default for arg in entry._inputs)
        self.floats = [i for i, arg in enumerate(entry._inputs) if arg.kind == Kind.FLOATS]
        self.reals = [i for i, arg in enumerate(entry._inputs) if arg.kind == Kind.REAL]
        self.integers = [
            i for i, arg in enumerate(entry._inputs) if arg.is_tensor and arg.kind != Kind.FLOATS
        ]
        self.states = [i for i, arg in enumerate(entry._inputs) if arg.is_state]
        names = [arg.name for arg in entry._inputs]
        self.flags = [names.index(arg.only_if) if arg.only_if else None for arg in entry._results]
        self.is_conditional = any(arg.only_if for arg in entry._results)
        self.derivatives = derivatives_of(entry, tensor_options)
        self.function = self._autograd_function()

    def complete(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """The dispatcher leaves off trailing defaults."""
        return inputs + self.defaults[len(inputs) :]

    def has_cpu_integers(self, inputs: tuple[Any, ...]) -> bool:
        """Beside floats on a GPU."""
        return getattr(inputs[self.floats[0]], "is_cuda", False) and any(
            inputs[i] is not None and inputs[i].is_cpu for i in self.integers
        )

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
        inputs = list(map(Mapped, self.entry._inputs, given, in_dims))
        if _can_be_one_batch(self.entry, inputs):
            results = self._map_as_batch(op, inputs, info.batch_size)
        elif info.batch_size == 0:
            results = self._map_no_samples(inputs)
        else:
            results = self._map_each_sample(op, inputs, info.batch_size)
        return results, as_results([0] * len(self.flags))

    def _map_as_batch(self, op: Any, inputs: list[Mapped], n_samples: int) -> Any:
        # An operand that broadcasts need not be repeated, unless a result is its gradient.
        may_broadcast = not any(result.is_broadcast for result in self.entry._results)
        return op(*[x.as_batch(n_samples, may_broadcast) for x in inputs])

    def _map_no_samples(self, inputs: list[Mapped]) -> Any:
        of_one = as_tuple(self.fake(*[x.blank_sample() for x in inputs]))
        return as_results([x.new_empty(0, *x.shape) for x in of_one])

    def _map_each_sample(self, op: Any, inputs: list[Mapped], n_samples: int) -> Any:
        samples = [as_tuple(op(*[x.sample(i) for x in inputs])) for i in range(n_samples)]
        return as_results([torch.stack(column) for column in zip(*samples, strict=True)])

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
    tensor_options, reads_cpu = overload == "tensor_options", overload != "default"
    operator, full_name = (
        Operator(entry, plain, tensor_options),
        f"{name}.{overload}".removesuffix(".default"),
    )
    parameters = ", ".join(_parameter(arg, tensor_options) for arg in entry._inputs)
    results = ", ".join(["Tensor"] * len(entry._results))
    tags = [torch.Tag.pt2_compliant_tag] + [torch.Tag.cudagraph_unsafe] * reads_cpu
    library.define(f"{full_name}({parameters}) -> ({results})", tags=tags)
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
    if operator.integers:
        operator.with_cpu_integers = _register(entry, name, plain, "cpu_integers")
    return operator
