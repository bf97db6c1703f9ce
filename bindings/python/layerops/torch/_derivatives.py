"""An entry's derivatives, from the names and traits in the table."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

import layerops

from .._table import Entry, Kind, Presence, Trait
from . import _host
from ._formulas import FORMULAS
from ._higher_order import Named, evaluate, extra_inputs, pull_back, push_forward
from ._shapes import axes_of, is_broadcast, sizes_of

# By name, each entry's function for derivatives. They are differentiated in their turn.
functions: dict[str, Callable[..., Any]] = {}


def _call(entry: Entry, known: Named) -> tuple[Any, ...]:
    results = functions[entry.name](*[known.get(arg.name, arg.default) for arg in entry._inputs])
    return results if type(results) is tuple else (results,)


def _first_floats(args: Sequence[Any]) -> str:
    return str(next(arg.name for arg in args if arg.kind == Kind.FLOATS))


def _tangent_of_selection(
    backward: Entry, known: Named, tangent: torch.Tensor, shape: torch.Size
) -> torch.Tensor:
    """Sent numbers for gradients, the backward tells each input which result it became."""
    numbers = torch.arange(1, shape.numel() + 1, dtype=torch.float64, device=tangent.device)
    wide = {
        name: x.detach().double() if torch.is_tensor(x) and x.is_floating_point() else x
        for name, x in known.items()
    }
    places = _call(backward, wide | {backward._inputs[0].name: numbers.view(shape)})[0].long()
    sums = tangent.new_zeros(shape.numel() + 1).scatter_add(0, places.flatten(), tangent.flatten())
    return sums[1:].view(shape)


def _tangent_of_linear(
    forward: Entry, known: Named, tangent: torch.Tensor, shape: torch.Size
) -> Any:
    if forward._traits & Trait.LINEAR:
        return _call(forward, known | {_first_floats(forward._inputs): tangent})[0]
    return _tangent_of_selection(layerops.table()[forward.backward or ""], known, tangent, shape)


def _is_linear(entry: Entry) -> bool:
    """At least piece by piece."""
    return bool(entry._traits & (Trait.LINEAR | Trait.SELECTING))


class Derivatives:
    """The methods of an autograd Function. Its results are a tuple, without the absent ones.

    This class is for an entry without derivatives. `wanted` are the arguments to keep for them.
    """

    def __init__(self, entry: Entry, tensor_options: bool, wanted: Sequence[Any] = ()) -> None:
        self.entry = entry
        self.args = entry._inputs + entry._results
        self.names = [arg.name for arg in entry._inputs]
        is_tensor = [a.is_tensor or (tensor_options and a.kind == Kind.REAL) for a in self.args]
        kept = {arg.name for arg in wanted}
        self.saved = [i for i, arg in enumerate(self.args) if is_tensor[i] and arg.name in kept]
        self.saved_names = [self.args[i].name for i in self.saved]
        self.options = [(name, i) for i, name in enumerate(self.names) if not is_tensor[i]]
        self.sizes = [
            (arg.name, self._size_reader(arg.name))
            for arg in wanted
            if arg.kind == Kind.INTEGER and arg.name not in self.names
        ]
        self.constants: list[int] = []

    def _size_reader(self, name: str) -> Callable[[Sequence[Any]], Any]:
        """Straight from an axis where it can be, for the sake of small calls."""
        for i, arg in enumerate(self.entry._inputs):
            if (
                arg.presence == Presence.REQUIRED
                and "?" not in (arg.shape or "")
                and name in axes_of(arg)
            ):
                from_end = axes_of(arg).index(name) - len(axes_of(arg))
                return lambda inputs: inputs[i].shape[from_end]
        return lambda inputs: sizes_of(self.entry, inputs)[name]

    def keep(self, ctx: Any, inputs: tuple[Any, ...], results: tuple[Any, ...]) -> None:
        everything = inputs + results
        if self.saved:
            ctx.save_for_backward(*[everything[i] for i in self.saved])
        known = ctx.known = {}
        for name, i in self.options:
            known[name] = inputs[i]
        for name, read in self.sizes:
            known[name] = read(inputs)
        if len(results) > 1:
            ctx.set_materialize_grads(False)
            ctx.mark_non_differentiable(*[results[i] for i in self.constants])

    def keep_for_tangents_too(
        self, ctx: Any, inputs: tuple[Any, ...], results: tuple[Any, ...]
    ) -> None:
        self.keep(ctx, inputs, results)
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(*[(inputs + results)[i] for i in self.saved])
        ctx.result_forms = [(x.shape, x.dtype) for x in results]

    def _known(self, ctx: Any) -> Named:
        known: Named = ctx.known.copy()
        known.update(zip(self.saved_names, ctx.saved_tensors, strict=True))
        return known

    def _refusal(self, name: str) -> RuntimeError:
        return RuntimeError(f"layerops.torch.{self.entry.name} has no derivative for {name}")

    def backward(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        given = {
            arg.name: x
            for arg, x in zip(self.entry._results, gradients, strict=True)
            if x is not None and arg.kind == Kind.FLOATS
        }
        needs = [
            name
            for name, is_needed in zip(self.names, ctx.needs_input_grad, strict=True)
            if is_needed
        ]
        made = self.gradients(ctx, self._known(ctx), given, needs) if given else {}
        return tuple([made.get(name) if name in needs else None for name in self.names])

    def jvp(self, ctx: Any, *tangents: Any) -> Any:
        given = {
            arg.name: x
            for arg, x in zip(self.entry._inputs, tangents, strict=True)
            if x is not None and arg.kind == Kind.FLOATS
        }
        with _host.forward_mode():  # or an outer transform's tangent would be dropped
            known = {
                name: forward_ad.unpack_dual(x).primal if torch.is_tensor(x) else x
                for name, x in self._known(ctx).items()
            }
            made = self.tangents(ctx, known, given)
        return tuple(made.get(arg.name) for arg in self.entry._results)

    def gradients(self, ctx: Any, known: Named, given: Named, needs: list[str]) -> Named:
        """Of the inputs that need one, from those of the results. Both go by their names."""
        raise self._refusal(needs[0])

    def tangents(self, ctx: Any, known: Named, given: Named) -> Named:
        """Of the results, from those of the inputs."""
        if given and any(arg.kind == Kind.FLOATS for arg in self.entry._results):
            raise self._refusal(next(iter(given)))
        return {}


class OfForward(Derivatives):
    """Gradients come from the backward entry, and from its formula where that knows more."""

    def __init__(self, entry: Entry, tensor_options: bool, backward: Entry) -> None:
        super().__init__(
            entry, tensor_options, backward._inputs + entry._inputs[1:] * _is_linear(entry)
        )
        self.backward_entry = backward
        read = [arg.name for arg in backward._inputs]
        self.taken = {arg.name for arg in entry._results if f"d{arg.name}" in read}
        self.made = [arg.name[1:] for arg in backward._results]
        varying = self.taken | {name[1:] for name in extra_inputs(backward)}
        self.varying = [i for i, arg in enumerate(entry._results) if arg.name in varying]
        self.constants = [i for i in range(len(entry._results)) if i not in self.varying]
        self.sides = [
            arg for arg in backward._inputs + backward._results if (arg.shape or "").endswith("?")
        ]
        self.vector = next(
            (
                i
                for i, arg in enumerate(entry._inputs)
                if is_broadcast(arg) and axes_of(arg)[-1].endswith("?")
            ),
            None,
        )

    def keep(self, ctx: Any, inputs: tuple[Any, ...], results: tuple[Any, ...]) -> None:
        super().keep(ctx, inputs, results)
        if len(self.varying) > 1:
            ctx.result_forms = [(x.shape, x.dtype) for x in results]
        if self.vector is not None:
            ctx.lacks_last_axis = inputs[self.vector].ndim < len(axes_of(self.args[self.vector]))

    def _reshaped(self, ctx: Any, named: Named, reshape: Callable[..., Any]) -> Named:
        """The solutions for a batch and one vector look like a matrix, until they get an axis."""
        if self.vector is None or not ctx.lacks_last_axis:
            return named
        return named | {
            arg.name: reshape(named[arg.name], -1) for arg in self.sides if arg.name in named
        }

    def _zeros(self, ctx: Any, like: torch.Tensor) -> Named:
        forms = {self.entry._results[i].name: ctx.result_forms[i] for i in self.varying}
        return {
            f"d{name}": torch.zeros(shape, dtype=dtype, device=like.device)
            for name, (shape, dtype) in forms.items()
        }

    def _by_formula(self, known: Named, needs: list[str]) -> Named:
        made = evaluate(self.backward_entry, known) if self.backward_entry.name in FORMULAS else {}
        for name in needs:
            if f"d{name}" not in made:
                raise self._refusal(name)
        return made

    def gradients(self, ctx: Any, known: Named, given: Named, needs: list[str]) -> Named:
        if not self.taken <= given.keys():
            known |= self._zeros(ctx, next(iter(given.values())))
        known = self._reshaped(
            ctx, known | {f"d{name}": x for name, x in given.items()}, torch.unsqueeze
        )
        if given.keys() <= self.taken:
            made = dict(
                zip(
                    [f"d{name}" for name in self.made],
                    _call(self.backward_entry, known),
                    strict=True,
                )
            )
            if lacking := [name for name in needs if name not in self.made]:
                made = self._by_formula(known, lacking) | made
        else:
            made = self._by_formula(known, needs)
        return {name[1:]: x for name, x in self._reshaped(ctx, made, torch.squeeze).items()}

    def tangents(self, ctx: Any, known: Named, given: Named) -> Named:
        if not given:
            return {}
        like = next(iter(given.values()))
        if _is_linear(self.entry):
            return {
                self.entry._results[0].name: _tangent_of_linear(
                    self.entry, known, like, ctx.result_forms[0][0]
                )
            }
        zeros = self._zeros(ctx, like)
        known = self._reshaped(ctx, known | zeros, torch.unsqueeze)
        made = self._by_formula(known, list(given))
        tangents = self._reshaped(
            ctx, {f"d{name}": x for name, x in given.items()}, torch.unsqueeze
        )
        tangents = {name: x.expand_as(made[name]) for name, x in tangents.items()}
        pulled = pull_back(self.backward_entry, known, list(zeros), tangents)
        return {name[1:]: x for name, x in self._reshaped(ctx, pulled, torch.squeeze).items()}


class OfLinearBackward(Derivatives):
    """A backward is linear in its gradient. If its forward is linear too, then its own backward
    is the forward's tangent, and nothing else has a slope."""

    def __init__(self, entry: Entry, tensor_options: bool, forward: Entry) -> None:
        super().__init__(entry, tensor_options, entry._inputs[1:] + forward._inputs)
        self.forward_entry = forward

    def keep(self, ctx: Any, inputs: tuple[Any, ...], results: tuple[Any, ...]) -> None:
        super().keep(ctx, inputs, results)
        ctx.first_shape = inputs[0].shape

    def gradients(self, ctx: Any, known: Named, given: Named, needs: list[str]) -> Named:
        if self.names[0] not in needs:
            return {}
        (gradient,) = given.values()
        return {
            self.names[0]: _tangent_of_linear(self.forward_entry, known, gradient, ctx.first_shape)
        }

    def tangents(self, ctx: Any, known: Named, given: Named) -> Named:
        first, result = self.names[0], self.entry._results[0].name
        if first not in given:
            shape, dtype = ctx.result_forms[0]
            return {
                result: torch.zeros(shape, dtype=dtype, device=x.device) for x in given.values()
            }
        return {result: _call(self.entry, known | {first: given[first]})[0]}


class OfFormula(Derivatives):
    """Of a nonlinear backward."""

    def __init__(self, entry: Entry, tensor_options: bool) -> None:
        super().__init__(entry, tensor_options, entry._inputs)

    def gradients(self, ctx: Any, known: Named, given: Named, needs: list[str]) -> Named:
        return pull_back(self.entry, known, needs, given)

    def tangents(self, ctx: Any, known: Named, given: Named) -> Named:
        return push_forward(self.entry, known, given)


def derivatives_of(entry: Entry, tensor_options: bool) -> Derivatives:
    table = layerops.table()
    if entry.backward:
        return OfForward(entry, tensor_options, table[entry.backward])
    if entry.name in FORMULAS:
        return OfFormula(entry, tensor_options)
    for forward in table.values():
        if forward.backward == entry.name and _is_linear(forward):
            return OfLinearBackward(entry, tensor_options, forward)
    return Derivatives(entry, tensor_options)
