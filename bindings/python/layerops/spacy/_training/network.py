"""A parser's network in training: its weights for the table's entries, and its backward.

A linear layer lies between the tokens' vectors and the feature layer. Their product is a feature
layer too, which is the cheaper one for a large batch if the vectors are narrower than its input.
"""

from typing import Any

from spacy.tokens import Doc

import layerops

from ..._adapter import trusting
from .._batches.batch import split_rows
from .._layers import transitions
from .._layers.outputs import last_affine
from .._patching.backend import is_ours
from .._patching.fusion import add_gradients, kind_of
from .._patching.insides import Node

SHARE_READ = 0.5  # of all pairs of a token and a feature, at the least


def pays_to_fold(n_tokens: int, n_weights: int, n_in: int, width: int) -> bool:
    """Whether that saves more multiplications than it takes."""
    saved = n_tokens * (SHARE_READ * n_weights * (1 - width / n_in) + n_in * width)
    return saved > n_weights * width


def _linear_to_fold(tokens: Node, lower: Node, n_tokens: int) -> Node | None:
    linear = last_affine(tokens) if kind_of(tokens) == "chain" else None
    if not (linear and kind_of(linear) == "linear" and is_ours(linear.ops)):
        return None
    sizes = n_tokens, lower.get_param("W").size, *linear.get_param("W").shape
    return linear if pays_to_fold(*sizes) else None


class Network:
    """For one batch. `inputs` are the first of arc_eager_learn and biluo_learn."""

    def __init__(self, component: Any, docs: list[Doc]) -> None:
        model = component.model
        tokens, self.lower, upper = model.layers
        self.xp, self.upper = model.ops.xp, upper if model.attrs["has_upper"] else None
        self.linear = _linear_to_fold(tokens, self.lower, sum(map(len, docs)))
        W, b, padding = (self.lower.get_param(name) for name in ("W", "b", "pad"))
        if self.linear:
            vectors, self.backprop_tokens = tokens.layers[0](docs, is_train=True)
            self.X = model.ops.flatten(vectors)
            self.lengths, rows = list(map(len, vectors)), W.reshape(-1, W.shape[-1])
            W = layerops.gemm(rows, self.linear.get_param("W")).reshape(*W.shape[:-1], -1)
            # Every token brings the linear layer's bias along, and the padding does not.
            brought = layerops.affine(self.linear.get_param("b")[None], rows).reshape(padding.shape)
            b, padding = b + brought[0].sum(axis=0), padding - brought
        else:
            self.X, self.backprop_tokens = tokens(docs, is_train=True)
        self.W, self.n_hidden = W, len(b)
        self.move_W, move_b = transitions.output_layer(component)
        self.inputs = self.X, W, b, padding[0], self.move_W, move_b

    def backprop_upper(self, dscores: Any, hidden: Any) -> tuple[Any, ...]:
        """The hidden layer's gradient, and those of the upper layer's W and b if there is one."""
        if not self.upper:
            return (dscores,)
        return tuple(layerops.affine_backward(dscores, hidden, self.move_W))

    def backprop(self, dhidden: Any, which: Any, features: Any, *of_upper: Any) -> None:
        """Adds to all the gradients. The upper layer's may have come to the host meanwhile."""
        if self.upper:
            dW, db = map(self.upper.ops.xp.asarray, of_upper)
            add_gradients(self.upper, W=dW, b=db)
        n_features, n_hidden, n_pieces, width = self.W.shape
        if n_pieces == 1:
            dpieces = dhidden * (which == 0)
        else:
            dpieces = trusting("maxout_backward")(dhidden, which, n_pieces)
        dX, dW, db, dpadding = trusting("feature_gradients")(
            dpieces.reshape(len(dhidden), -1),
            self.X,
            self.W.reshape(n_features, -1, width),
            features,
        )
        # In the gradient of W, spaCy reads the padding as the batch's last token, and so must we.
        dW, factors, inputs = dW.reshape(-1, width), dpadding.reshape(1, -1), self.X[-1:]
        if self.linear:
            dW, factors, inputs = self._unfold(dW, (db - dpadding).reshape(1, -1), factors)
            dX = split_rows(dX, self.lengths)
        dW += layerops.gemm(factors, inputs, True)
        add_gradients(
            self.lower,
            W=dW.reshape(n_features, n_hidden, n_pieces, -1),
            b=db.reshape(n_hidden, n_pieces),
            pad=dpadding.reshape(1, n_features, n_hidden, n_pieces),
        )
        self.backprop_tokens(dX)

    def _unfold(self, dfolded: Any, dbrought: Any, dpadding: Any) -> tuple[Any, Any, Any]:
        """Adds to the linear layer's gradients. Returns that of the feature layer's W, less the
        outer products of the rows of the other two."""
        assert self.linear
        A, bias = self.linear.get_param("W"), self.linear.get_param("b")
        rows = self.lower.get_param("W").reshape(-1, len(A))
        add_gradients(
            self.linear, W=layerops.gemm(rows, dfolded, True), b=layerops.gemm(dbrought, rows)[0]
        )
        factors = self.xp.concatenate([dpadding, dbrought])
        inputs = self.xp.concatenate([layerops.affine(self.X[-1:], A, bias), bias[None]])
        return layerops.affine(dfolded, A), factors, inputs
