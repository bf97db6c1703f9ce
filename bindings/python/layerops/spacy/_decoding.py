"""The parser and the entity recognizer, with all their transitions made in one call to the table.

`predict` and `set_annotations` exchange spaCy's own state objects, so they stay spaCy's, and so
does beam search.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
from spacy.attrs import DEP, ENT_IOB, ENT_KB_ID, ENT_TYPE, HEAD, IS_SPACE, SENT_START
from spacy.pipeline import DependencyParser, EntityRecognizer
from spacy.tokens import Doc

import layerops

from ..thinc import LayerOps, LayerOpsCuda
from . import _confidence
from ._arrays import Batched, read, write
from ._devices import to_host
from ._exploring import EntityExplorer, Exploring, ParseExplorer
from ._fusion import kind_of
from ._moves import ENTITY_KINDS, PARSE_KINDS, MoveTable, move_table
from ._outputs import outputs_in_blocks

TRAINING_NEEDS = frozenset(
    {"alignment", "parser_state", "parser_steps", "parser_update", "parser_loss"}
)


class _Decoding(Exploring, Batched):
    __slots__ = ()

    _label = "parser loop"
    _batch_size = 256
    _replaces = frozenset({"__call__", "pipe", "predict", "greedy_parse", "set_annotations"})
    _kinds: ClassVar[dict[str, int]]

    def _obstacle(self: Any) -> str:
        return super()._obstacle() or self._model_obstacle()

    def _model_obstacle(self: Any) -> str:
        model = self.model
        if self.cfg["beam_width"] != 1:
            return "it uses beam search"
        if type(self.moves) is not self._stock.TransitionSystem:
            return "it has a transition system of its own"
        if not isinstance(model.ops, LayerOps | LayerOpsCuda):
            return "its model is on another backend"
        if not (
            kind_of(model) == "parser"
            and kind_of(model.layers[1]) == "parser_affine"
            and (not model.attrs["has_upper"] or kind_of(model.layers[2]) == "linear")
        ):
            return "its model is not spaCy's TransitionBasedParser"
        return "" if model.layers[1].has_param("W") else "it is not initialized"

    def _move_table(self: Any) -> MoveTable:
        return move_table(self.moves, self._kinds)

    def _add_labels_of(self: Any, docs: list[Doc]) -> None:
        self._ensure_labels_are_added(docs)

    def pipe(self, docs: Iterable[Doc], *, batch_size: int | None = None) -> Iterator[Doc]:
        return super().pipe(docs, batch_size=batch_size)  # spaCy's parser names the stream `docs`

    def _output_layer(self: Any) -> tuple[Any, Any]:
        """On the model's device. spaCy keeps this layer's own weights on the CPU."""
        upper, n_moves, xp = self.model.layers[2], self.moves.n_moves, self.model.ops.xp
        if self.model.attrs["has_upper"]:
            return xp.asarray(upper.get_param("W")), xp.asarray(upper.get_param("b"))
        # The hidden units are the scores.
        return xp.eye(n_moves, dtype=np.float32), xp.zeros(n_moves, np.float32)

    def _network(self: Any, docs: list[Doc], table: MoveTable) -> tuple[Any, ...]:
        """The arguments that both decoders start with."""
        tok2vec, lower, _ = self.model.layers
        hidden = lower.get_param("W"), lower.get_param("b"), lower.get_param("pad")[0]
        (X,) = outputs_in_blocks(tok2vec, docs, sys.maxsize)
        return X, *hidden, *self._output_layer(), table.kinds

    def _unseen(self: Any, table: MoveTable) -> Any:
        return table.flags_of(self.model.attrs["unseen_classes"])


class Parsing(_Decoding):
    __slots__ = ()

    _stock = DependencyParser
    _needs = frozenset({"parser_loop", "parser_scores", "parser_state", "arc_eager"})
    _training_needs = TRAINING_NEEDS | {"arc_eager", "arc_eager_oracle"}
    _kinds, _explorer = PARSE_KINDS, ParseExplorer

    def _training_obstacle(self: Any) -> str:
        """spaCy's oracle takes such an arc to have any label that is wanted."""
        labels = self.moves.labels
        has_blank_arc = any("" in labels.get(PARSE_KINDS[side], ()) for side in "LR")
        return "one of its arcs has no label" if has_blank_arc else super()._training_obstacle()

    def _annotate(self: Any, docs: list[Doc]) -> bool:
        lengths = np.fromiter(map(len, docs), np.int64)
        tokens = read(docs, [HEAD, DEP, SENT_START])
        if not len(tokens):
            return False
        self._ensure_labels_are_added(docs)
        table, signed = self._move_table(), tokens.view(np.int64)
        inputs = *self._network(docs, table), lengths, self._unseen(table), signed[:, 2]
        heads, arcs = to_host(*layerops.arc_eager_decode(*inputs))
        # A token that gets no arc keeps any head that it had, and is otherwise a root.
        is_attached, positions = arcs >= 0, np.arange(len(tokens))
        if len(docs) > 1:
            positions -= np.repeat(lengths.cumsum() - lengths, lengths)
        np.copyto(signed[:, 0], heads - positions, where=is_attached)
        np.copyto(tokens[:, 1], table.hashes[table.labels[arcs]], where=is_attached)
        tokens[signed[:, 0] == 0, 1] = self.vocab.strings["ROOT"]
        write(docs, [HEAD, DEP], tokens[:, :2])
        for hook in self.postprocesses:
            for doc in docs:
                hook(doc)
        return True


class Recognizing(_Decoding):
    __slots__ = ()

    _stock = EntityRecognizer
    _needs = frozenset({"parser_loop", "parser_scores", "parser_state", "biluo", "set_ents"})
    _replaces = _Decoding._replaces | {"_ensure_labels_are_added"}
    _training_needs = TRAINING_NEEDS | {"biluo", "biluo_oracle"}
    _kinds, _explorer = ENTITY_KINDS, EntityExplorer
    _has_confidence: ClassVar[bool] = False

    def _annotate(self: Any, docs: list[Doc]) -> bool:
        tokens = read(docs, [ENT_IOB, ENT_TYPE, ENT_KB_ID, SENT_START, IS_SPACE])
        if not len(tokens):
            return False
        iob, types, links, starts, is_space = tokens.T
        has_presets = tokens[:, :3].any()
        if has_presets:
            self._add_labels_of(docs)
        table = self._move_table()
        inputs: Any = (
            *self._network(docs, table),
            table.labels,
            np.fromiter(map(len, docs), np.int64),
            self._unseen(table),
            starts.view(np.int64),
            is_space,
            iob if has_presets else None,
            table.hashes.searchsorted(types) if has_presets else None,
            self._has_confidence,
        )
        new_iob, places, *probabilities = to_host(*layerops.biluo_decode(*inputs))
        preset_iob = iob.copy()
        iob[:], types[:] = new_iob, table.hashes[places]
        columns = [ENT_IOB, ENT_TYPE]
        if has_presets and links.any():  # all of an entity gets its first token's link
            links[:] = links[np.maximum.accumulate(np.arange(len(iob)) * (iob != 1))]
            columns.append(ENT_KB_ID)
        write(docs, columns, tokens[:, : len(columns)])
        if probabilities:
            _confidence.store(docs, preset_iob, *probabilities)
        for hook in self.postprocesses:
            for doc in docs:
                hook(doc)
        return True

    def _add_labels_of(self: Any, docs: list[Doc]) -> None:
        """spaCy's method looks at every token, so it runs only if some label lacks a move."""
        table, types = self._move_table(), read(docs, [ENT_TYPE])
        complete = table.hashes[np.bincount(table.labels, minlength=1) == len("BILU")]
        if not set(types[types != 0].tolist()) <= set(complete.tolist()):
            self._ensure_labels_are_added(docs)


class RecognizingWithConfidence(Recognizing):
    __slots__ = ()

    _has_confidence = True
