"""A parser or an entity recognizer, as the table's entries for decoding and exploring take it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from spacy.attrs import ENT_TYPE
from spacy.pipeline import DependencyParser, EntityRecognizer
from spacy.tokens import Doc

from .._batches.batch import read
from .._batches.moves import ENTITY_KINDS, PARSE_KINDS, MoveTable, move_table
from .._patching.backend import is_ours
from .._patching.fusion import kind_of
from .._patching.insides import weights_of


def obstacle(component: Any) -> str:
    model = component.model
    stock = EntityRecognizer if isinstance(component, EntityRecognizer) else DependencyParser
    if component.cfg["beam_width"] != 1:
        return "it uses beam search"
    if type(component.moves) is not stock.TransitionSystem:
        return "it has a transition system of its own"
    if not is_ours(model.ops):
        return "its model is on another backend"
    if not (
        kind_of(model) == "parser"
        and kind_of(model.layers[1]) == "parser_affine"
        and (not model.attrs["has_upper"] or kind_of(model.layers[2]) == "linear")
    ):
        return "its model is not spaCy's TransitionBasedParser"
    return "" if model.layers[1].has_param("W") else "it is not initialized"


def move_table_of(component: Any) -> MoveTable:
    kinds = ENTITY_KINDS if isinstance(component, EntityRecognizer) else PARSE_KINDS
    return move_table(component.moves, kinds)


def lacks_labels_of(component: Any, docs: list[Doc]) -> bool:
    """Whether some entity's label lacks a move. spaCy's way to add it looks at every token."""
    if not isinstance(component, EntityRecognizer):  # a parser adds none
        return False
    table, types = move_table_of(component), read(docs, [ENT_TYPE])
    complete = table.hashes[np.bincount(table.labels, minlength=1) == len("BILU")]
    return not set(types[types != 0].tolist()) <= set(complete.tolist())


def output_layer(component: Any) -> tuple[Any, Any]:
    """On the model's device. spaCy keeps this layer's own weights on the CPU."""
    model, n_moves = component.model, component.moves.n_moves
    upper, xp = model.layers[2], model.ops.xp
    if model.attrs["has_upper"]:
        W, b = weights_of(upper, "W", "b")
        return xp.asarray(W), xp.asarray(b)
    # The hidden units are the scores.
    return xp.eye(n_moves, dtype=np.float32), xp.zeros(n_moves, np.float32)


def call(component: Any, entry: Callable[..., Any], *inputs: Any) -> Any:
    """An entry's error, as for scores that are not finite, also gets the component's name."""
    try:
        return entry(*inputs)
    except ValueError as error:
        raise ValueError(f"in the component {component.name!r}: {error}") from None
