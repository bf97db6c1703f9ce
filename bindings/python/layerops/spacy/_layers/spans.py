"""A span categorizer's rows for each of its candidates."""

from typing import Any

import numpy as np
from thinc.api import to_numpy
from thinc.types import Ragged

import layerops

from .._patching.fusion import Forwarded, Fusion
from .._patching.insides import Node


class SpanRows(Fusion):
    label = "span extraction"
    kinds = ("spans",)

    def match(self, node: Node) -> Node:
        return node

    def run(self, layers: Node, X: Any, is_train: bool) -> Forwarded | None:
        tokens, spans = X
        vectors, bounds = tokens.dataXd, to_numpy(spans.dataXd)
        n_tokens, n_spans = to_numpy(tokens.lengths), to_numpy(spans.lengths)
        is_plain = bounds.shape == (n_spans.sum(), 2) and n_spans.shape == n_tokens.shape
        if not (is_plain and len(bounds) and vectors.ndim == 2 and vectors.dtype.char in "fd"):
            return None
        starts, ends = bounds.T + (n_tokens.cumsum() - n_tokens).repeat(n_spans)
        if starts.min() < 0 or ends.max() > len(vectors) or (lengths := ends - starts).min() <= 0:
            return None
        rows = (np.arange(lengths.sum()) + (ends - lengths.cumsum()).repeat(lengths))[:, None]

        def backprop(dY: Ragged) -> Any:
            dX = layerops.gather_add_backward(dY.dataXd, rows, len(vectors))
            return Ragged(dX, tokens.lengths), spans

        Y = layerops.gather_add(vectors, rows)
        return Ragged(Y, spans.dataXd[:, 1] - spans.dataXd[:, 0]), backprop
