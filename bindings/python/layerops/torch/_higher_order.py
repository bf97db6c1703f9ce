"""Derivatives that no kernel computes, from a backward's formula."""

import inspect
from typing import Any

import torch

from .._table import Entry
from ._formulas import FORMULAS, Gradients
from ._shapes import absent_axes, sizes_of

Named = dict[str, Any]


def extra_inputs(backward: Entry) -> list[str]:
    """The gradients that the formula takes and the kernel does not."""
    if backward.name not in FORMULAS:
        return []
    return list(inspect.signature(FORMULAS[backward.name]).parameters)[len(backward._inputs) :]


def evaluate(backward: Entry, known: Named) -> Gradients:
    """The formula's results, in the shapes and the type that the kernel gives."""
    inputs: list[Any] = [
        arg.default if known.get(arg.name) is None else known[arg.name] for arg in backward._inputs
    ]
    sizes, like = sizes_of(backward, inputs), inputs[0]
    given = {name: known[name] for name in extra_inputs(backward) if known.get(name) is not None}
    for arg, x in zip(backward._inputs, inputs, strict=True):
        for axis in absent_axes(arg, sizes) if x is not None else ():
            x = x.unsqueeze(axis)
        given[arg.name] = x
    wide = torch.promote_types(like.dtype, torch.float32)
    for name, x in given.items():
        if torch.is_tensor(x) and x.is_floating_point() and x.ndim:
            given[name] = x.to(wide)
    with torch.autocast("cuda" if like.is_cuda else "cpu", enabled=False):
        made = FORMULAS[backward.name](**given)
    for arg in backward._results:
        if arg.is_broadcast:
            made[arg.name] = made[arg.name].sum_to_size(given[arg.name[1:]].shape)
        made[arg.name] = made[arg.name].squeeze(absent_axes(arg, sizes))
    return {name: x.to(like.dtype) for name, x in made.items()}


def pull_back(backward: Entry, known: Named, names: list[str], cotangents: Named) -> Gradients:
    """The gradients of the named inputs, given those of some results."""

    def results(inputs: Named) -> Named:
        made = evaluate(backward, known | inputs)
        return {name: made[name] for name in cotangents}

    _, pull = torch.func.vjp(results, {name: known[name] for name in names})
    gradients: Gradients = pull(cotangents)[0]
    return gradients


def push_forward(backward: Entry, known: Named, tangents: Named) -> Gradients:
    """The tangents of the results. Forward mode does not nest, so this transposes `pull_back`."""
    made = evaluate(backward, known)
    _, pull = torch.func.vjp(
        lambda cotangents: pull_back(backward, known, list(tangents), cotangents),
        {arg.name: torch.zeros_like(made[arg.name]) for arg in backward._results},
    )
    pushed: Gradients = pull(tangents)[0]
    return pushed
