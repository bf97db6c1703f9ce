"""The parser and the entity recognizer, with all their transitions made in one call to the table.

Only annotating is replaced. `predict` and `set_annotations` exchange spaCy's own state objects, so
they stay spaCy's, and so does beam search.
"""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from spacy.attrs import DEP, ENT_IOB, ENT_KB_ID, ENT_TYPE, HEAD, IS_SPACE, SENT_START
from spacy.pipeline import DependencyParser, EntityRecognizer
from spacy.strings import get_string_id
from spacy.tokens import Doc

import layerops

from ..thinc import LayerOps
from . import _confidence
from ._arrays import Batched, read, write
from ._fusion import kind_of
from ._outputs import outputs_in_blocks

MOST_MOVE_TABLES = 64


class MoveTable(NamedTuple):
    source: Any  # spaCy's own table of labels, which is a new object whenever moves are loaded
    kinds: Any
    labels: Any  # each move's, as a place in `hashes`
    hashes: Any  # of the labels, in ascending order from 0, which is none


_move_tables: dict[int, MoveTable] = {}  # a compiled component has no place of its own for one


def move_table(moves: Any, kinds: dict[str, int]) -> MoveTable:
    """A move's kind is looked up by its whole name, such as "L-subtok", and then by its letter."""
    table = _move_tables.get(id(moves.labels))
    if table is None or len(table.kinds) != moves.n_moves:
        names = [moves.get_class_name(i) for i in range(moves.n_moves)]
        of_moves = np.array([0, *(get_string_id(name[2:]) for name in names)], np.uint64)
        hashes, labels = np.unique(of_moves, return_inverse=True)
        codes = np.array([kinds.get(name, kinds[name[0]]) for name in names], np.int32)
        if len(_move_tables) >= MOST_MOVE_TABLES:
            _move_tables.clear()
        table = MoveTable(moves.labels, codes, labels[1:].astype(np.int32), hashes)
        _move_tables[id(moves.labels)] = table
    return table


class _Decoding(Batched):
    __slots__ = ()

    _label = "parser loop"
    _batch_size = 256
    _replaces = frozenset({"__call__", "pipe", "predict", "greedy_parse", "set_annotations"})
    _kinds: ClassVar[dict[str, int]]

    def _applies(self: Any) -> bool:
        model = self.model
        return (
            super()._applies()
            and self.cfg["beam_width"] == 1
            and type(self.moves) is self._stock.TransitionSystem
            and kind_of(model) == "parser"
            and isinstance(model.ops, LayerOps)
            and kind_of(model.layers[1]) == "parser_affine"
            and (not model.attrs["has_upper"] or kind_of(model.layers[2]) == "linear")
            and model.layers[1].has_param("W")
        )

    def pipe(self, docs: Iterable[Doc], *, batch_size: int | None = None) -> Iterator[Doc]:
        return super().pipe(docs, batch_size=batch_size)  # spaCy's parser names the stream `docs`

    def _network(self: Any, docs: list[Doc], table: MoveTable) -> tuple[Any, ...]:
        """The arguments that both decoders start with."""
        tok2vec, lower, upper = self.model.layers
        n_moves = len(table.kinds)
        if self.model.attrs["has_upper"]:
            output = upper.get_param("W"), upper.get_param("b")
        else:  # the hidden units are the scores
            output = np.eye(n_moves, dtype=np.float32), np.zeros(n_moves, np.float32)
        hidden = lower.get_param("W"), lower.get_param("b"), lower.get_param("pad")[0]
        (X,) = outputs_in_blocks(tok2vec, docs, np.inf)
        return X, *hidden, *output, table.kinds

    def _unseen(self: Any, table: MoveTable) -> Any:
        if not (classes := self.model.attrs["unseen_classes"]):
            return None
        unseen = np.zeros(len(table.kinds), np.int32)
        unseen[list(classes)] = 1
        return unseen


class Parsing(_Decoding):
    __slots__ = ()

    _stock = DependencyParser
    _needs = frozenset({"parser_loop", "parser_scores", "parser_state", "arc_eager"})
    _kinds: ClassVar = {"S": 0, "D": 1, "L": 2, "R": 3, "B": 4, "L-subtok": 5, "R-subtok": 6}

    def _annotate(self: Any, docs: list[Doc]) -> bool:
        lengths = np.fromiter(map(len, docs), np.int64)
        tokens = read(docs, [HEAD, DEP, SENT_START])
        if not len(tokens):
            return False
        self._ensure_labels_are_added(docs)
        table, signed = move_table(self.moves, self._kinds), tokens.view(np.int64)
        inputs = *self._network(docs, table), lengths, self._unseen(table), signed[:, 2]
        heads, arcs = layerops.arc_eager_decode(*inputs)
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
    _kinds: ClassVar = {"M": 0, "B": 1, "I": 2, "L": 3, "U": 4, "O": 5}
    _has_confidence: ClassVar[bool] = False

    def _annotate(self: Any, docs: list[Doc]) -> bool:
        tokens = read(docs, [ENT_IOB, ENT_TYPE, ENT_KB_ID, SENT_START, IS_SPACE])
        if not len(tokens):
            return False
        iob, types, links, starts, is_space = tokens.T
        has_presets = tokens[:, :3].any()
        if has_presets:
            self._add_preset_labels(docs, types)
        table = move_table(self.moves, self._kinds)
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
        new_iob, places, *probabilities = layerops.biluo_decode(*inputs)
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

    def _add_preset_labels(self: Any, docs: list[Doc], types: Any) -> None:
        """spaCy's method looks at every token, so it runs only if some label lacks a move."""
        table = move_table(self.moves, self._kinds)
        complete = table.hashes[np.bincount(table.labels, minlength=1) == len("BILU")]
        if not np.isin(types[types != 0], complete).all():
            self._ensure_labels_are_added(docs)


class RecognizingWithConfidence(Recognizing):
    __slots__ = ()

    _has_confidence = True
