"""The parser's and the entity recognizer's greedy loop.

spaCy's own loop gives up the GIL, but as Cython 3 compiles it, it then takes the GIL back for each
look at a parser state, about a thousand times a token. That is most of a pipeline's time. This
loop makes the same transitions through the same spaCy code, with the GIL held.
"""

from typing import Any

import numpy as np
from spacy.pipeline import DependencyParser, EntityRecognizer
from thinc.api import set_dropout_rate

import layerops

from .. import _core
from ..thinc import LayerOps
from ._fusion import kind_of
from ._internals import findings
from ._parser import StateFeatures

NEEDS = frozenset({"parser_loop", "parser_scores"})


def _run_to_the_end(parser: Any, docs: Any, states: list[Any]) -> None:
    model = parser.model
    tok2vec, lower, upper = model.layers
    features = StateFeatures(lower, tok2vec.predict(docs))
    output = (upper.get_param("W"), upper.get_param("b")) if model.attrs["has_upper"] else None
    unseen = np.fromiter(model.attrs["unseen_classes"], np.intp)
    while states:
        scores = layerops.maxout(features.pieces_at(features.rows_of(states)))[0]
        if output:
            scores = layerops.affine(scores, *output)
        if len(unseen):
            scores[:, unseen] = scores.min()
        states = parser.transition_states(states, scores)


class _GreedyLoop:
    __slots__ = ()

    def greedy_parse(self: Any, docs: Any, drop: float = 0.0) -> Any:
        if not is_taken_over(self):
            return super().greedy_parse(docs, drop)  # type: ignore[misc]
        self._ensure_labels_are_added(docs)
        set_dropout_rate(self.model, drop)
        batch = self.moves.init_batch(docs)
        _run_to_the_end(self, docs, [state for state in batch if not state.is_final()])
        return batch


class AcceleratedParser(_GreedyLoop, DependencyParser):
    __slots__ = ()


class AcceleratedRecognizer(_GreedyLoop, EntityRecognizer):
    __slots__ = ()


def take_over(component: Any) -> None:
    """A user's own subclass is left as it is; its loop still runs on our BLAS hooks."""
    subclass = {DependencyParser: AcceleratedParser, EntityRecognizer: AcceleratedRecognizer}.get(
        type(component)
    )
    if subclass and findings().trusted >= NEEDS:
        _core.become_subclass(component, subclass)


def is_taken_over(component: Any) -> bool:
    if not isinstance(component, _GreedyLoop) or not findings().trusted >= NEEDS:
        return False
    model = component.model  # type: ignore[attr-defined]
    return (
        isinstance(model.ops, LayerOps)
        and kind_of(model) == "parser"
        and kind_of(model.layers[1]) == "parser_affine"
    )
