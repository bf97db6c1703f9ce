"""A model's outputs for a batch, as one matrix with a row for each token.

What to call for them is decided once, as a plan, and again only when the model has changed.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import layerops

from .._batches.batch import Batch
from .._batches.devices import at_once
from .._patching.backend import is_ours
from .._patching.fusion import Planner, fusion_of, kind_of, starts_with_nan
from .._patching.insides import Node, weights_of
from .embedding import Embedder, WordEmbedding
from .encoder import Encoder, Stack


@dataclass
class Plan:
    body: Node  # the model, or its first layer if the rest is one product
    last: list[Any]  # that product's W and b, or nothing
    tok2vec: tuple[Embedder, Stack] | None  # if that is all of the body

    def fused_rows(self, batch: Batch) -> Any:
        """The body's outputs in two calls, or None."""
        if not self.tok2vec:
            return None
        embedder, stack = self.tok2vec
        words = embedder.words_of(batch.docs)
        X = None if words is None else embedder.predict(words, batch.vocab.vectors)
        Y = stack.predict(X, batch.lengths) if stack.takes(X) else None
        return None if starts_with_nan(Y) else Y


def last_affine(model: Node) -> Node | None:
    """The layer that does all that follows the model's first layer, if that is one product."""
    layers = model.layers[1:]
    kinds = list(map(kind_of, layers))
    if kinds == ["list2array", "linear"]:
        return layers[1]
    if kinds == ["with_array"] and kind_of(inner := layers[0].layers[0]) == "softmax":
        return None if inner.attrs["softmax_normalize"] else inner
    return None


def _tok2vec(node: Node) -> tuple[Embedder, Stack] | None:
    match list(map(fusion_of, node.layers)) if kind_of(node) == "chain" else []:
        case [WordEmbedding() as embedding, Encoder() as encoder]:
            embedder, stack = embedding.match(node.layers[0]), encoder.match(node.layers[1])
            return (embedder, stack) if embedder and stack else None
    return None


class _Planning(Planner):
    kinds = ("chain",)
    needs = WordEmbedding.needs | Encoder.needs

    def match(self, node: Node) -> Plan:
        last = last_affine(node)
        if not (last and is_ours(last.ops)):
            return Plan(node, [], _tok2vec(node))
        return Plan(node.layers[0], weights_of(last, "W", "b"), _tok2vec(node.layers[0]))


def plan_of(model: Node) -> Plan:
    return _Planning.plan_of(model) or Plan(model, [], None)


def outputs_in_blocks(model: Node, batch: Batch, most: int | None = None) -> Iterable[Any]:
    """Blocks of rows, with about `most` values in each on a CPU, if the model allows that."""
    plan, xp = plan_of(model), model.ops.xp
    X = plan.fused_rows(batch)
    X = batch.join_rows(plan.body.predict(batch.docs) if X is None else X, xp)
    if not plan.last:
        return [X]
    W, b = plan.last
    n_rows = len(X) if most is None else at_once(xp, most) // len(W) + 1
    if n_rows >= len(X):
        return [layerops.affine(X, W, b)]
    return (layerops.affine(X[start : start + n_rows], W, b) for start in range(0, len(X), n_rows))
