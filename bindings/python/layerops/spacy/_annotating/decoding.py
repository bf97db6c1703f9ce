"""The parser and the entity recognizer, with all their transitions made in one call to the table.

`predict` and `set_annotations` exchange spaCy's own state objects, so they stay spaCy's, and so
does beam search.
"""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from spacy.attrs import ENT_IOB, ENT_TYPE, IS_SPACE, SENT_START
from spacy.pipeline import DependencyParser, EntityRecognizer
from spacy.tokens import Doc

from ..._adapter import coarse
from .._batches.batch import STRUCTS, Batch, require, require_strings
from .._batches.devices import to_host
from .._batches.moves import MoveTable
from .._layers import transitions
from .._layers.outputs import outputs_in_blocks
from .._patching.insides import add_missing_labels, deprojectivize, weights_of
from . import confidence
from .annotator import Annotator

NEEDS = STRUCTS | {"parser_loop", "parser_scores", "parser_state"}
INSIDE, START = 1, 3  # values of ENT_IOB


class _Decoding(Annotator):
    label = "parser loop"
    replaces = (
        "__call__",
        "pipe",
        "predict",
        "greedy_parse",
        "set_annotations",
        "_ensure_labels_are_added",
    )
    default_batch_size = 256
    size_types = (int, np.integer)

    def obstacle(self) -> str:
        return super().obstacle() or transitions.obstacle(self.component)

    def _decode(self, entry: Any, batch: Batch, table: MoveTable, *inputs: Any) -> Sequence[Any]:
        tok2vec, lower, _ = self.component.model.layers
        (X,) = outputs_in_blocks(tok2vec, batch)
        W, b, pad = weights_of(lower, "W", "b", "pad")
        network = X, W, b, pad[0], *transitions.output_layer(self.component), table.kinds
        return to_host(*transitions.call(self.component, entry, *network, *inputs))

    def _unseen(self, table: MoveTable) -> Any:
        return table.flags_of(self.component.model.attrs["unseen_classes"])

    def _postprocess(self, batch: Batch, with_lifts: Iterable[Doc]) -> None:
        """spaCy's undoing of lifted arcs visits every token, so it gets only `with_lifts`."""
        for hook in self.component.postprocesses:
            for doc in with_lifts if hook is deprojectivize else batch.docs:
                hook(doc)
            with_lifts = batch.docs  # a hook may have set any label


class Parsing(_Decoding):
    stock = DependencyParser
    needs = NEEDS | {"arc_eager", "deprojectivize"}

    def annotate(self, batch: Batch) -> None:
        table, starts = transitions.move_table_of(self.component), batch.read([SENT_START])
        inputs = batch.lengths, self._unseen(table), starts.view(np.int64)[:, 0]
        heads, arcs = self._decode(coarse("arc_eager_decode"), batch, table, *inputs)
        with_lifts = batch.set_parse(heads, arcs, table)
        # Another vocab may lack a label, and then spaCy's undoing raises.
        self._postprocess(batch, with_lifts if batch.vocab is self.component.vocab else batch.docs)


def _has_whole_entities(batch: Batch, iob: Any, types: Any) -> bool:
    """Whether each token inside an entity follows another of it. An array can say otherwise."""
    inside = np.flatnonzero(iob == INSIDE)
    follows = np.isin(iob[inside - 1], (INSIDE, START)) & (types[inside - 1] == types[inside])
    return bool(follows.all()) and not np.isin(inside, np.cumsum([0, *batch.lengths])).any()


class Recognizing(_Decoding):
    stock = EntityRecognizer
    needs = NEEDS | {"biluo", "set_ents"}
    has_confidence: ClassVar[bool] = False

    def annotate(self, batch: Batch) -> None:
        tokens = batch.read([ENT_IOB, ENT_TYPE, SENT_START, IS_SPACE])
        iob, types, starts, is_space = tokens.T
        if has_presets := np.count_nonzero(tokens[:, :2]):
            require(_has_whole_entities(batch, iob, types))
            if transitions.lacks_labels_of(self.component, batch.docs):
                require(not batch.is_part)
                add_missing_labels(self.component, batch.docs)
        table = transitions.move_table_of(self.component)
        new_iob, places, *probabilities = self._decode(
            coarse("biluo_decode"),
            batch,
            table,
            table.labels,
            batch.lengths,
            self._unseen(table),
            starts.view(np.int64),
            is_space,
            iob if has_presets else None,
            table.hashes.searchsorted(types) if has_presets else None,
            self.has_confidence,
        )
        require_strings(batch.vocab.strings, map(table.hashes.item, set(places.tolist())))
        batch.set_entities(new_iob, places, table.hashes)
        if probabilities:
            confidence.store(batch, np.isin(iob, (INSIDE, START)), *probabilities)
        self._postprocess(batch, batch.docs)


class RecognizingWithConfidence(Recognizing):
    has_confidence = True
