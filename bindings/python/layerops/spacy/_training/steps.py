"""The backward of all the steps that a parser took in a batch, at once."""

from typing import Any, NamedTuple

import numpy as np
from thinc.api import get_array_module

import layerops

from ..._adapter import trusting
from .._batches.batch import split_rows
from .._patching.fusion import add_gradients
from .._patching.insides import Node


class StateFeatures:
    """The precomputed affine layer: what each token adds to the hidden layer as each feature."""

    def __init__(self, layer: Node, X: Any) -> None:
        W = layer.get_param("W")
        self.layer, self.X, self.bias, self.n_features = layer, X, layer.get_param("b"), len(W)
        self.xp = layer.ops.xp
        self.added = self.xp.empty((1 + len(X), *W.shape[:-1]), W.dtype)  # the padding comes first
        self.added[0] = layer.get_param("pad")[0]
        rows = self.added.reshape(1 + len(X), -1)[1:]
        layerops.affine(X, W.reshape(-1, W.shape[-1]), out=rows)
        self.table = self.added.reshape(-1, self.bias.size)

    def rows_of(self, tokens: Any) -> Any:
        """Of the table, for each state's feature tokens."""
        return (tokens.astype(np.int64) + 1) * self.n_features + self.xp.arange(self.n_features)

    def hidden_at(self, rows: Any) -> tuple[Any, Any]:
        """And the winning pieces; with one piece, whether it was not negative."""
        pieces = trusting("gather_add")(self.table, rows).reshape(-1, *self.bias.shape)
        pieces += self.bias
        hidden, which = layerops.maxout(pieces)
        return (hidden, which) if pieces.shape[-1] > 1 else (hidden * (hidden >= 0), hidden >= 0)

    def backprop(self, dpieces: Any, rows: Any) -> Any:
        """A feature's products take only the tokens that some state has read as that feature."""
        W, X, xp = self.layer.get_param("W"), self.X, self.xp
        places = rows // self.n_features + len(self.added) * xp.arange(self.n_features)
        is_read = xp.ones((self.n_features, len(self.added)), bool)  # by feature, and 1 + token
        if xp is np:  # a GPU would have to wait to learn their number
            is_read[:, 1:] = False
            is_read.ravel()[places] = True
        counts = is_read.sum(axis=1).tolist() if xp is np else [len(self.added)] * self.n_features
        compact = is_read.ravel().cumsum() - 1
        dadded = trusting("gather_add_backward")(
            dpieces.reshape(len(rows), -1), compact[places], sum(counts)
        )
        dX, dW, dpad = xp.zeros_like(X), xp.empty_like(W), xp.empty_like(self.added[0])
        for feature, of_feature in enumerate(split_rows(dadded, counts)):
            tokens = np.flatnonzero(is_read[feature, 1:]) if xp is np else slice(None)
            own = W[feature].reshape(-1, X.shape[1])
            dread, down, _ = layerops.affine_backward(of_feature[1:], X[tokens], own)
            dX[tokens] += dread
            dW[feature], dpad[feature] = (
                down.reshape(W.shape[1:]),
                of_feature[0].reshape(W.shape[1:-1]),
            )
        dW += dpad[..., None] * X[-1]  # spaCy reads the padding as token -1 here, and so must we
        add_gradients(self.layer, W=dW, b=dpieces.sum(axis=0), pad=dpad[None])
        return dX


class Step(NamedTuple):
    rows: Any
    which: Any
    mask: Any
    hidden: Any
    dscores: Any


def backprop_upper(upper: Node | None, steps: Step) -> tuple[Any, ...]:
    """The gradient of the hidden layer, and those of the upper layer's W and b if there is one."""
    dscores = steps.dscores.astype(steps.hidden.dtype, copy=False)
    if not upper:
        return (dscores,)
    W = get_array_module(dscores).asarray(upper.get_param("W"))
    return tuple(layerops.affine_backward(dscores, steps.hidden, W))


def backprop_steps(
    features: StateFeatures, upper: Node | None, steps: Step, dhidden: Any, *of_upper: Any
) -> Any:
    """Takes what backprop_upper gave, and returns the gradient of the tokens' vectors."""
    if upper:
        dW, db = map(upper.ops.xp.asarray, of_upper)
        add_gradients(upper, W=dW, b=db)
    dhidden *= steps.mask
    n_pieces = features.bias.shape[-1]
    if n_pieces == 1:
        return features.backprop((dhidden * steps.which)[..., None], steps.rows)
    return features.backprop(
        trusting("maxout_backward")(dhidden, steps.which, n_pieces), steps.rows
    )
