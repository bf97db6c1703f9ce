"""A model's outputs for a batch, as one matrix with a row for each token."""

from collections.abc import Iterator
from typing import Any

from spacy.tokens import Doc

import layerops

from ..thinc import LayerOps, LayerOpsCuda
from ._devices import at_once
from ._fusion import Node, kind_of


def _last_affine(model: Node) -> Node | None:
    """The layer that does all that follows the model's first layer, if that is one product."""
    layers = model._layers[1:] if kind_of(model) == "chain" else []
    kinds = list(map(kind_of, layers))
    if kinds == ["list2array", "linear"]:
        return layers[1]
    if kinds == ["with_array"] and kind_of(inner := layers[0]._layers[0]) == "softmax":
        return None if inner.attrs["softmax_normalize"] else inner
    return None


def _joined(model: Node, rows: Any) -> Any:
    if not isinstance(rows, list | tuple):
        return rows
    return rows[0] if len(rows) == 1 else model.ops.xp.concatenate([x for x in rows if len(x)])


def outputs_in_blocks(model: Node, docs: list[Doc], most: int) -> Iterator[Any]:
    """Blocks of rows, with about `most` values in each on a CPU, if the model allows that."""
    last = _last_affine(model)
    if not (last and isinstance(last.ops, LayerOps | LayerOpsCuda)):
        yield _joined(model, model.predict(docs))
        return
    X = _joined(model, model._layers[0].predict(docs))
    W, b = last.get_param("W"), last.get_param("b")
    n_rows = int(max(min(len(X), at_once(last.ops.xp, most) / len(W)), 1))
    for start in range(0, len(X), n_rows):
        yield layerops.affine(X[start : start + n_rows], W, b)
