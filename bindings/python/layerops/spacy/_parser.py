"""Scoring parser states, and training on them with one backward a batch instead of one a step."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from spacy.ml.parser_model import ParserStepModel

import layerops

from ._fusion import Forwarded, Fusion, Node, add_gradients, dropout_mask, kind_of

STEP_DROPOUT = 0.1  # spaCy's, whatever the training's rate


class StateFeatures:
    """The precomputed affine layer: what each token adds to the hidden layer as each feature."""

    def __init__(self, layer: Node, X: Any) -> None:
        self.layer, self.X, self.bias = layer, X, layer.get_param("b")
        self.added = layer.predict(X)  # [1 + tokens, features, hidden, pieces], padding first
        n_features = self.added.shape[1]
        self.table = self.added.reshape(-1, self.bias.size)
        self.stride, self.first_rows = np.array(n_features), np.arange(n_features, 2 * n_features)
        self.reader = SimpleNamespace(state2vec=SimpleNamespace(nF=n_features))

    def rows_of(self, states: Any) -> Any:
        rows = ParserStepModel.get_token_ids(self.reader, states) * self.stride
        rows += self.first_rows
        return rows

    def pieces_at(self, rows: Any) -> Any:
        pieces = layerops.gather_add(self.table, rows).reshape(-1, *self.bias.shape)
        pieces += self.bias
        return pieces

    def backprop(self, dpieces: Any, rows: Any) -> Any:
        W, X = self.layer.get_param("W"), self.X
        dadded = layerops.gather_add_backward(dpieces.reshape(len(rows), -1), rows, len(self.table))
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
    which: Any  # the winning piece; with one piece, whether it was not negative
    mask: Any
    hidden: Any
    dscores: Any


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
        self.n_pieces = lower.get_dim("nP")
        self.steps: list[Step] = []

    def __call__(self, X: Any, is_train: bool) -> tuple[Any, None]:
        self.features = StateFeatures(self.lower, X)
        return self.features.added, None

    def step(self, model: Any, states: Any, is_train: bool) -> Forwarded:
        rows = self.features.rows_of(states)
        hidden, which = layerops.maxout(self.features.pieces_at(rows))
        if self.n_pieces == 1:
            which = hidden >= 0
            hidden *= which
        drops = self.upper and is_train and model.attrs["dropout_rate"] > 0
        mask = (
            dropout_mask(self.lower, hidden.shape, STEP_DROPOUT) if drops else np.ones_like(hidden)
        )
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
        """The gradient of the tokens' vectors, from all the steps."""
        if not self.steps:
            return np.zeros_like(self.features.X)
        rows, which, mask, hidden, dscores = map(np.concatenate, zip(*self.steps, strict=True))
        dhidden = dscores.astype(hidden.dtype, copy=False)
        if self.upper:
            dhidden, dW, db = layerops.affine_backward(dhidden, hidden, self.upper.get_param("W"))
            add_gradients(self.upper, W=dW, b=db)
        dhidden *= mask
        if self.n_pieces == 1:
            return self.features.backprop((dhidden * which)[..., None], rows)
        return self.features.backprop(layerops.maxout_backward(dhidden, which, self.n_pieces), rows)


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
