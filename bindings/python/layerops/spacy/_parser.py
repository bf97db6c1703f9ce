"""Scoring parser states, and training on them with one backward a batch instead of one a step.

`ParserTraining` serves spaCy's own loops, such as beam search. `_exploring` has the greedy one.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from spacy.ml.parser_model import ParserStepModel
from thinc.api import get_array_module

import layerops

from .._adapter import trusting
from ._fusion import Forwarded, Fusion, Node, add_gradients, kind_of

STEP_DROPOUT = 0.1  # spaCy's, whatever the training's rate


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
        W, X = self.layer.get_param("W"), self.X
        dadded = trusting("gather_add_backward")(
            dpieces.reshape(len(rows), -1), rows, len(self.table)
        )
        dadded = dadded.reshape(len(X) + 1, -1)
        dX, dW, _ = layerops.affine_backward(dadded[1:], X, W.reshape(-1, W.shape[-1]))
        dW += dadded[0][:, None] * X[-1]  # spaCy reads the padding as token -1 here, and so must we
        add_gradients(
            self.layer,
            W=dW.reshape(W.shape),
            b=dpieces.sum(axis=0),
            pad=dadded[0].reshape(1, *W.shape[:-1]),
        )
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


class Trainer:
    """Stands in for the precomputed layer as spaCy builds its step model, then for the steps."""

    features: StateFeatures

    def __init__(self, lower: Node, upper: Node | None) -> None:
        self.lower, self.upper = lower, upper
        self.ops, self.get_param, self.has_dim, self.get_dim = (
            lower.ops,
            lower.get_param,
            lower.has_dim,
            lower.get_dim,
        )
        self.reader = SimpleNamespace(state2vec=SimpleNamespace(nF=lower.get_dim("nF")))
        self.steps: list[Step] = []

    def __call__(self, X: Any, is_train: bool) -> tuple[Any, None]:
        self.features = StateFeatures(self.lower, X)
        return self.features.added, None

    def step(self, model: Any, states: Any, is_train: bool) -> Forwarded:
        rows = self.features.rows_of(ParserStepModel.get_token_ids(self.reader, states))
        hidden, which = self.features.hidden_at(rows)
        drops = self.upper and is_train and model.attrs["dropout_rate"] > 0
        mask = self.ops.get_dropout_mask(hidden.shape, STEP_DROPOUT if drops else 0)
        hidden *= mask
        scores = (
            layerops.affine(hidden, self.upper.get_param("W"), self.upper.get_param("b"))
            if self.upper
            else hidden
        )
        if not model._class_mask.all():
            scores[:, model._class_mask == 0] = np.nanmin(scores)

        def record(dscores: Any) -> None:
            self.steps.append(Step(rows, which, mask, hidden, dscores * model._class_mask))

        return scores, record

    def backprop(self) -> Any:
        if not self.steps:
            return np.zeros_like(self.features.X)
        steps = Step(*map(np.concatenate, zip(*self.steps, strict=True)))
        return backprop_steps(self.features, self.upper, steps, *backprop_upper(self.upper, steps))


class ParserTraining(Fusion):
    label = "parser training"
    kinds = ("parser",)
    needs = frozenset({"parser_scores", "parser_steps"})

    def match(self, node: Node) -> Node | None:
        _, lower, upper = node._layers
        is_known = kind_of(lower) == "parser_affine" and (
            not node.attrs["has_upper"] or kind_of(upper) == "linear"
        )
        return node if is_known and node.ops.xp is np else None

    def run(self, layers: Node, X: Any, is_train: bool) -> Forwarded | None:
        if not is_train:
            return None
        (tok2vec, lower, upper), attrs = layers._layers, layers.attrs
        trainer = Trainer(lower, upper if attrs["has_upper"] else None)
        model = ParserStepModel(
            X,
            [tok2vec, trainer, upper],
            unseen_classes=attrs["unseen_classes"],
            has_upper=attrs["has_upper"],
        )
        backprop_tokens = model.bp_tokvecs

        def finish_steps(golds: Any) -> None:
            backprop_tokens(trainer.backprop())

        model._func, model.finish_steps = trainer.step, finish_steps
        return model, finish_steps
