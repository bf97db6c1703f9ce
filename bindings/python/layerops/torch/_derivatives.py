"""An entry's derivatives, from the names and traits in the table."""

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

import layerops

from .._table import Argument, Entry, Kind, Presence, Trait
from . import _host
from ._formulas import FORMULAS
from ._higher_order import Named, evaluate, extra_inputs, pull_back, push_forward
from ._shapes import sizes_of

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


def _may_be_vector(arg: Argument) -> bool:
    return bool(arg.axes) and arg.axes[-1] in arg.optional_axes


def _picker(places: list[int]) -> Callable[[Sequence[Any]], Any]:
    """Of a tuple, however many they are."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def _named_floats(args: Sequence[Argument], values: Sequence[Any]) -> Named:
    pairs = zip(args, values, strict=True)
    return {arg.name: x for arg, x in pairs if x is not None and arg.kind == Kind.FLOATS}


def _as_gradients(named: Named) -> Named:
    return {f"d{name}": x for name, x in named.items()}


class Derivatives:
    """The methods of an autograd Function, here for an entry that has no derivatives.

    A call's inputs and results are its `values`. Those that are `wanted` become `known` by name,
    along with the options and some `facts`, whose names start with an underscore if no argument's.
    """

    def __init__(self, entry: Entry, tensor_options: bool, wanted: Sequence[Argument] = ()) -> None:
        self.entry = entry
        self.names = [arg.name for arg in entry._inputs]
        args, kept = entry._inputs + entry._results, {arg.name for arg in wanted}
        is_tensor = [a.is_tensor or (tensor_options and a.kind == Kind.REAL) for a in args]
        saved = [i for i, arg in enumerate(args) if is_tensor[i] and arg.name in kept]
        self.saved_names, self.pick_saved = [args[i].name for i in saved], _picker(saved)
        options = [i for i in range(len(args)) if not is_tensor[i]]
        self.option_names, self.pick_options = [args[i].name for i in options], _picker(options)
        self.facts = {
            arg.name: self._size_reader(arg.name)
            for arg in wanted
            if arg.kind == Kind.INTEGER and arg.name not in self.names
        }
        self.constants: list[int] = []  # floating results that have no derivative
        self.has_several_results = len(entry._results) > 1

    def _size_reader(self, name: str) -> Callable[[Sequence[Any]], Any]:
        """Straight from an axis where it can be, for the sake of small calls."""
        for i, arg in enumerate(self.entry._inputs):
            if arg.presence == Presence.REQUIRED and not arg.optional_axes and name in arg.axes:
                from_end = arg.axes.index(name) - len(arg.axes)
                return lambda values: values[i].shape[from_end]
        return lambda values: sizes_of(self.entry, values[: len(self.names)])[name]

    def _forms(self, values: Sequence[Any]) -> Named:
        results = _named_floats(self.entry._results, values[len(self.names) :])
        return {name: (x.shape, x.dtype, x.device) for name, x in results.items()}

    def keep(self, ctx: Any, values: tuple[Any, ...]) -> None:
        if self.saved_names:
            ctx.save_for_backward(*self.pick_saved(values))
        if self.option_names:
            ctx.options = self.pick_options(values)
        if self.facts:
            ctx.facts = [read(values) for read in self.facts.values()]
        if self.has_several_results:
            ctx.set_materialize_grads(False)
        if self.constants:
            ctx.mark_non_differentiable(*[values[i] for i in self.constants])

    def keep_for_tangents_too(
        self, ctx: Any, inputs: tuple[Any, ...], results: tuple[Any, ...]
    ) -> None:
        self.keep(ctx, inputs + results)
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(*self.pick_saved(inputs + results))
        ctx.forms = self._forms(inputs + results)

    def _known(self, ctx: Any) -> Named:
        known = dict(zip(self.saved_names, ctx.saved_tensors, strict=True))
        if self.option_names:
            known.update(zip(self.option_names, ctx.options, strict=True))
        if self.facts:
            known.update(zip(self.facts, ctx.facts, strict=True))
        return known

    def _refusal(self, name: str) -> RuntimeError:
        return RuntimeError(f"layerops.torch.{self.entry.name} has no derivative for {name}")

    def backward(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        given = _named_floats(self.entry._results, gradients)
        for name, gradient in given.items():
            if gradient.layout is not torch.strided:  # as from an embedding with sparse=True
                given[name] = gradient.to_dense()
        needs = list(itertools.compress(self.names, ctx.needs_input_grad))
        made = self.gradients(self._known(ctx), given, needs) if given else {}
        return tuple([made.get(f"d{name}") if name in needs else None for name in self.names])

    def jvp(self, ctx: Any, *tangents: Any) -> Any:
        given = _named_floats(self.entry._inputs, tangents)
        with _host.forward_mode():  # or an outer transform's tangent would be dropped
            known = {
                name: forward_ad.unpack_dual(x).primal if torch.is_tensor(x) else x
                for name, x in self._known(ctx).items()
            }
            made = (
                self.tangents(known | {"_forms": ctx.forms}, given) if given and ctx.forms else {}
            )
        return tuple(made.get(arg.name) for arg in self.entry._results)

    def gradients(self, known: Named, given: Named, needs: list[str]) -> Named:
        """dX for each input X that needs one, from the gradients that are given for results."""
        raise self._refusal(needs[0])

    def tangents(self, known: Named, given: Named) -> Named:
        """Those of the results, from those that are given for inputs."""
        raise self._refusal(next(iter(given)))


def _zeros(known: Named, names: Iterable[str]) -> Named:
    """For the named results."""
    forms = {name: known["_forms"][name] for name in names}
    return {
        name: torch.zeros(shape, dtype=dtype, device=device)
        for name, (shape, dtype, device) in forms.items()
    }


class OfForward(Derivatives):
    """Gradients come from the backward entry, and from its formula where that knows more."""

    def __init__(self, entry: Entry, tensor_options: bool, backward: Entry) -> None:
        for_tangents = entry._inputs[1:] if _is_linear(entry) else ()
        super().__init__(entry, tensor_options, backward._inputs + for_tangents)
        self.backward_entry = backward
        self.made = [arg.name for arg in backward._results]
        read = [arg.name for arg in backward._inputs]
        # The results whose gradients the kernel takes, and those that the formula does.
        self.taken = {arg.name for arg in entry._results if f"d{arg.name}" in read}
        self.varying = self.taken | {name[1:] for name in extra_inputs(backward)}
        self.constants = [
            i
            for i, arg in enumerate(entry._results, len(self.names))
            if arg.kind == Kind.FLOATS and arg.name not in self.varying
        ]
        if len(self.varying) > 1:
            self.facts["_forms"] = self._forms
        for i, arg in enumerate(entry._inputs):
            if arg.is_broadcast and _may_be_vector(arg):
                self.facts["_is_vector"] = lambda values, i=i: values[i].ndim == 1  # type: ignore[misc]

    def _reshaped(self, known: Named, named: Named, reshape: Callable[..., Any]) -> Named:
        """The solutions for a batch and one vector look like a matrix, until they get an axis."""
        if not known.get("_is_vector"):
            return named
        args = self.backward_entry._inputs + self.backward_entry._results
        vectors = [arg.name for arg in args if _may_be_vector(arg) and arg.name in named]
        return named | {name: reshape(named[name], -1) for name in vectors}

    def _by_formula(self, known: Named, needs: Iterable[str]) -> Named:
        made = evaluate(self.backward_entry, known) if self.backward_entry.name in FORMULAS else {}
        for name in needs:
            if f"d{name}" not in made:
                raise self._refusal(name)
        return made

    def gradients(self, known: Named, given: Named, needs: list[str]) -> Named:
        if absent := self.taken - given.keys():
            given |= _zeros(known, absent)
        known = self._reshaped(known, known | _as_gradients(given), torch.unsqueeze)
        made = {}
        if given.keys() == self.taken:
            made = dict(zip(self.made, _call(self.backward_entry, known), strict=True))
        if lacking := [name for name in needs if f"d{name}" not in made]:
            made = self._by_formula(known, lacking) | made
        return self._reshaped(known, made, torch.squeeze)

    def tangents(self, known: Named, given: Named) -> Named:
        if _is_linear(self.entry):
            name, tangent = self.entry._results[0].name, given[_first_floats(self.entry._inputs)]
            return {name: _tangent_of_linear(self.entry, known, tangent, known["_forms"][name][0])}
        zeros = _as_gradients(_zeros(known, sorted(self.varying)))
        known = self._reshaped(known, known | zeros, torch.unsqueeze)
        made = self._by_formula(known, given)
        given = self._reshaped(known, _as_gradients(given), torch.unsqueeze)
        given = {name: x.expand_as(made[name]) for name, x in given.items()}
        pulled = pull_back(self.backward_entry, known, list(zeros), given)
        return {name[1:]: x for name, x in self._reshaped(known, pulled, torch.squeeze).items()}


class OfLinearBackward(Derivatives):
    """A backward is linear in its gradient. If its forward is linear too, then its own backward
    is the forward's tangent, and nothing else has a slope."""

    def __init__(self, entry: Entry, tensor_options: bool, forward: Entry) -> None:
        super().__init__(entry, tensor_options, entry._inputs[1:] + forward._inputs)
        self.forward_entry = forward
        self.facts["_shape"] = lambda values: values[0].shape

    def gradients(self, known: Named, given: Named, needs: list[str]) -> Named:
        if self.names[0] not in needs:
            return {}
        (gradient,) = given.values()
        tangent = _tangent_of_linear(self.forward_entry, known, gradient, known["_shape"])
        return {f"d{self.names[0]}": tangent}

    def tangents(self, known: Named, given: Named) -> Named:
        first, result = self.names[0], self.entry._results[0].name
        if first not in given:
            return _zeros(known, [result])
        return {result: _call(self.entry, known | {first: given[first]})[0]}


class OfFormula(Derivatives):
    """Of a nonlinear backward."""

    def __init__(self, entry: Entry, tensor_options: bool) -> None:
        super().__init__(entry, tensor_options, entry._inputs)

    def gradients(self, known: Named, given: Named, needs: list[str]) -> Named:
        return _as_gradients(pull_back(self.entry, known, needs, given))

    def tangents(self, known: Named, given: Named) -> Named:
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
