"""A model's outputs for a batch, as one matrix with a row for each token."""

from collections.abc import Iterable
from typing import Any

import layerops

from .._batches.batch import Batch
from .._batches.devices import at_once
from .._patching.backend import is_ours
from .._patching.fusion import kind_of
from .._patching.insides import Node, weights_of


def _last_affine(model: Node) -> Node | None:
    """The layer that does all that follows the model's first layer, if that is one product."""
    layers = model.layers[1:] if kind_of(model) == "chain" else []
    kinds = list(map(kind_of, layers))
    if kinds == ["list2array", "linear"]:
        return layers[1]
    if kinds == ["with_array"] and kind_of(inner := layers[0].layers[0]) == "softmax":
        return None if inner.attrs["softmax_normalize"] else inner
    return None


def outputs_in_blocks(model: Node, batch: Batch, most: int | None = None) -> Iterable[Any]:
    """Blocks of rows, with about `most` values in each on a CPU, if the model allows that."""
    last, xp = _last_affine(model), model.ops.xp
    if not (last and is_ours(last.ops)):
        return [batch.join_rows(model.predict(batch.docs), xp)]
    X = batch.join_rows(model.layers[0].predict(batch.docs), xp)
    W, b = weights_of(last, "W", "b")
    n_rows = len(X) if most is None else at_once(xp, most) // len(W) + 1
    if n_rows >= len(X):
        return [layerops.affine(X, W, b)]
    return (layerops.affine(X[start : start + n_rows], W, b) for start in range(0, len(X), n_rows))
