"""The parser and the entity recognizer, with all their transitions made in one call to the table.

`predict` and `set_annotations` exchange spaCy's own state objects, so they stay spaCy's, and so
does beam search.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from spacy.attrs import DEP, ENT_IOB, ENT_KB_ID, ENT_TYPE, HEAD, IS_SPACE, SENT_START
from spacy.pipeline import DependencyParser, EntityRecognizer
from spacy.strings import get_string_id
from spacy.tokens import Doc

import layerops

from .._batches.batch import Batch, require, require_strings
from .._batches.devices import to_host
from .._batches.moves import MoveTable
from .._layers import transitions
from .._layers.outputs import outputs_in_blocks
from .._patching.insides import deprojectivize, weights_of
from . import confidence
from .annotator import Annotator

NEEDS = frozenset({"parser_loop", "parser_scores", "parser_state"})
ROOT = get_string_id("ROOT")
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

    def _postprocess(self, batch: Batch, with_lifts: list[Doc] | None = None) -> None:
        """spaCy's undoing of lifted arcs visits every token, so it gets only `with_lifts`."""
        for hook in self.component.postprocesses:
            is_skipped = hook is deprojectivize and with_lifts is not None
            for doc in with_lifts or () if is_skipped else batch.docs:
                hook(doc)


class Parsing(_Decoding):
    stock = DependencyParser
    needs = NEEDS | {"arc_eager", "deprojectivize"}

    def annotate(self, batch: Batch) -> None:
        tokens, lengths = batch.read([HEAD, DEP, SENT_START]), batch.lengths
        table, signed = transitions.move_table_of(self.component), tokens.view(np.int64)
        heads, arcs = self._decode(
            layerops.arc_eager_decode, batch, table, lengths, self._unseen(table), signed[:, 2]
        )
        # Any label but ours, or any vocab but ours, might hold a lift or make spaCy raise.
        is_plain = batch.vocab is self.component.vocab and not np.count_nonzero(tokens[:, :2])
        # A token that gets no arc keeps any head that it had, and is otherwise a root.
        is_attached, positions = arcs >= 0, np.arange(len(tokens))
        if len(lengths) > 1:
            positions -= np.repeat(np.cumsum(lengths) - lengths, lengths)
        np.copyto(signed[:, 0], heads - positions, where=is_attached)
        np.copyto(tokens[:, 1], table.label_hashes[arcs], where=is_attached)
        tokens[signed[:, 0] == 0, 1] = ROOT
        batch.write([HEAD, DEP], tokens[:, :2])
        self._postprocess(batch, batch.docs_with(table.lifts[arcs]) if is_plain else None)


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
        tokens = batch.read([ENT_IOB, ENT_TYPE, ENT_KB_ID, SENT_START, IS_SPACE])
        iob, types, links, starts, is_space = tokens.T
        if has_presets := np.count_nonzero(tokens[:, :3]):
            require(_has_whole_entities(batch, iob, types))
            transitions.add_labels_of(self.component, batch.docs)
        table = transitions.move_table_of(self.component)
        new_iob, places, *probabilities = self._decode(
            layerops.biluo_decode,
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
        is_preset = np.isin(iob, (INSIDE, START)) if probabilities else None
        iob[:], types[:] = new_iob, table.hashes[places]
        require_strings(batch.vocab.strings, set(types.tolist()))
        columns = [ENT_IOB, ENT_TYPE]
        if has_presets and links.any():  # all of an entity gets its first token's link
            links[:] = links[np.maximum.accumulate(np.arange(len(iob)) * (iob != INSIDE))]
            columns.append(ENT_KB_ID)
        batch.write(columns, tokens[:, : len(columns)])
        if probabilities:
            confidence.store(batch, is_preset, *probabilities)
        self._postprocess(batch)


class RecognizingWithConfidence(Recognizing):
    has_confidence = True
