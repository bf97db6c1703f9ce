"""An entry's derivatives, from the names and traits in the table."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

import layerops

from .._table import Entry, Kind, Presence, Trait
from ._shapes import axes_of, sizes_of

Named = dict[str, Any]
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
    # A Function's jvp runs with forward mode off, which would drop an outer transform's tangent.
    with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
        sums = tangent.new_zeros(shape.numel() + 1).scatter_add(
            0, places.flatten(), tangent.flatten()
        )
        return sums[1:].view(shape)


class Derivatives:
    """The methods of an autograd Function. Its results are a tuple, without the absent ones."""

    def __init__(self, entry: Entry) -> None:
        table = layerops.table()
        self.entry = entry
        self.backward_entry = table[entry.backward] if entry.backward else None
        # A backward is linear in its gradient. If its forward is linear too, at least piece by
        # piece, then its own backward is the forward's tangent, and nothing else has a slope.
        forwards = (
            e
            for e in table.values()
            if e.backward == entry.name and e._traits & (Trait.LINEAR | Trait.SELECTING)
        )
        self.forward_entry = next(forwards, None)
        self.args = entry._inputs + entry._results
        self.n_inputs = len(entry._inputs)

        reader = self.backward_entry or (entry if self.forward_entry else None)
        wanted = {arg.name: arg for arg in reader._inputs} if reader else {}
        if self.forward_entry:
            del wanted[entry._inputs[0].name]
        self.saved = [i for i, arg in enumerate(self.args) if arg.is_tensor and arg.name in wanted]
        self.saved_names = [self.args[i].name for i in self.saved]
        self.options = [(arg.name, i) for i, arg in enumerate(entry._inputs) if not arg.is_tensor]
        own_names = {arg.name for arg in self.args}
        asked = [*wanted.values(), *(self.forward_entry._inputs if self.forward_entry else ())]
        self.sizes = [
            (arg.name, self._size_reader(arg.name))
            for arg in asked
            if arg.kind == Kind.INTEGER and arg.name not in own_names
        ]
        self.gradients_in = [
            (f"d{arg.name}", i) for i, arg in enumerate(entry._results) if f"d{arg.name}" in wanted
        ]
        self.constants = [
            i
            for i, arg in enumerate(entry._results)
            if self.backward_entry and arg.kind == Kind.FLOATS and f"d{arg.name}" not in wanted
        ]
        made = [arg.name for arg in self.backward_entry._results] if self.backward_entry else []
        self.gradients_out = [
            made.index(f"d{arg.name}") if f"d{arg.name}" in made else None for arg in entry._inputs
        ]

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
        if self.constants:
            ctx.mark_non_differentiable(*[results[i] for i in self.constants])
        if self.forward_entry:
            ctx.first_shape = inputs[0].shape

    def keep_for_tangents_too(
        self, ctx: Any, inputs: tuple[Any, ...], results: tuple[Any, ...]
    ) -> None:
        self.keep(ctx, inputs, results)
        ctx.save_for_forward(*[(inputs + results)[i] for i in self.saved])
        ctx.result_shape = results[0].shape

    def _known(self, ctx: Any) -> Named:
        known: Named = ctx.known.copy()
        known.update(zip(self.saved_names, ctx.saved_tensors, strict=True))
        return known

    @staticmethod
    def _tangent(forward: Entry, known: Named, tangent: torch.Tensor, shape: torch.Size) -> Any:
        if forward._traits & Trait.LINEAR:
            return _call(forward, known | {_first_floats(forward._inputs): tangent})[0]
        return _tangent_of_selection(
            layerops.table()[forward.backward or ""], known, tangent, shape
        )

    def backward(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        known, needs = self._known(ctx), ctx.needs_input_grad
        if self.forward_entry:
            first = (
                self._tangent(self.forward_entry, known, gradients[0], ctx.first_shape)
                if needs[0]
                else None
            )
            return first, *[None] * (self.n_inputs - 1)
        for arg, is_needed, place in zip(self.args, needs, self.gradients_out, strict=False):
            if is_needed and place is None:
                raise RuntimeError(
                    f"layerops.torch.{self.entry.name} has no derivative for {arg.name}"
                )
        assert self.backward_entry
        for name, i in self.gradients_in:
            known[name] = gradients[i]
        made = _call(self.backward_entry, known)
        return tuple(
            [
                made[place] if is_needed and place is not None else None
                for is_needed, place in zip(needs, self.gradients_out, strict=True)
            ]
        )

    def jvp(self, ctx: Any, *tangents: Any) -> Any:
        named = {arg.name: tangent for arg, tangent in zip(self.args, tangents, strict=False)}
        tangent, known = named[_first_floats(self.args)], self._known(ctx)
        if self.forward_entry:
            first = _call(self.entry, known | {self.args[0].name: tangent})[0]
        elif self.entry._traits & (Trait.LINEAR | Trait.SELECTING):
            first = self._tangent(self.entry, known, tangent, ctx.result_shape)
        elif all(arg.kind != Kind.FLOATS for arg in self.entry._results):
            first = None
        else:
            raise RuntimeError(f"layerops.torch.{self.entry.name} has no forward-mode derivative")
        return first, *[None] * (len(self.entry._results) - 1)
