"""A model's outputs for a batch, as one matrix with a row for each token."""

from collections.abc import Iterator
from typing import Any

import layerops

from .._batches.batch import Batch
from .._batches.devices import at_once
from .._patching.backend import is_ours
from .._patching.fusion import kind_of
from .._patching.insides import Node


def _last_affine(model: Node) -> Node | None:
    """The layer that does all that follows the model's first layer, if that is one product."""
    layers = model.layers[1:] if kind_of(model) == "chain" else []
    kinds = list(map(kind_of, layers))
    if kinds == ["list2array", "linear"]:
        return layers[1]
    if kinds == ["with_array"] and kind_of(inner := layers[0].layers[0]) == "softmax":
        return None if inner.attrs["softmax_normalize"] else inner
    return None


def outputs_in_blocks(model: Node, batch: Batch, most: int) -> Iterator[Any]:
    """Blocks of rows, with about `most` values in each on a CPU, if the model allows that."""
    last = _last_affine(model)
    if not (last and is_ours(last.ops)):
        yield batch.join_rows(model.predict(batch.docs), model.ops.xp)
        return
    X = batch.join_rows(model.layers[0].predict(batch.docs), model.ops.xp)
    W, b = last.get_param("W"), last.get_param("b")
    n_rows = int(max(min(len(X), at_once(last.ops.xp, most) / len(W)), 1))
    for start in range(0, len(X), n_rows):
        yield layerops.affine(X[start : start + n_rows], W, b)
