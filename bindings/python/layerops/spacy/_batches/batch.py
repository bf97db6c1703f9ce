"""A batch of documents as one array, with a row for each token and a column for each attribute.

Working that way takes some things for granted that spaCy, going token by token, does not. They are
all checked here, and `LeftToSpacy` says that one does not hold.
"""

import functools
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from spacy.attrs import LEMMA
from spacy.strings import StringStore, get_string_id
from spacy.tokens import Doc, Span

from .. import _native
from .._patching.fingerprints import findings
from .._patching.insides import SET_CHILDREN
from .moves import MoveTable

ROOT = get_string_id("ROOT")
STRUCTS = frozenset({"doc", "structs"})  # the parts of spaCy that the `set_` methods need


class LeftToSpacy(Exception):
    """Raised before any document has changed."""


def require(assumption: object) -> None:
    if not assumption:
        raise LeftToSpacy


def require_strings(store: StringStore, hashes: Iterable[int]) -> None:
    """spaCy refuses to make a span with a label that the vocab lacks."""
    require(all(map(store.__contains__, hashes)))


def split_rows(rows: Any, lengths: Iterable[int]) -> list[Any]:
    end = 0
    return [rows[end : (end := end + length)] for length in lengths]


@functools.cache
def knows_structs() -> bool:
    """Whether spaCy lays out its documents as our C takes them to be."""
    return findings().trusted >= STRUCTS and Doc.__basicsize__ == _native.doc_bytes()


def read(docs: Sequence[Doc | Span], columns: list[Any]) -> Any:
    values = np.empty((sum(map(len, docs)), len(columns)), np.uint64)
    is_span = len(docs) == 1 and type(docs[0]) is Span
    whole, start = ((docs[0].doc,), docs[0].start) if is_span else (tuple(docs), 0)
    if knows_structs() and _native.read_tokens(Doc, whole, start, columns, values):
        return values
    return np.concatenate([doc.to_array(columns) for doc in docs]).reshape(-1, len(columns))


class Batch:
    """Distinct documents with one vocab, and at least one token among them.

    That vocab need not be the component's, and it is the one that has the tokens' strings. While
    a part is annotated, other threads use the component too, so it must not change.
    """

    def __init__(self, docs: list[Doc], is_part: bool = False) -> None:
        require(isinstance(docs[0], Doc))
        self.docs, self.vocab, self.is_part = docs, docs[0].vocab, is_part
        if len(docs) > 1:
            require(all(isinstance(doc, Doc) and doc.vocab is self.vocab for doc in docs))
            require(len(set(map(id, docs))) == len(docs))
        self.lengths, self.is_changed = list(map(len, docs)), False
        self.n_tokens = sum(self.lengths)
        require(self.n_tokens)

    def join_rows(self, output: Any, xp: Any) -> Any:
        """A model's output as one matrix. After a token is split, `doc.tensor` has a spare row."""
        if isinstance(output, list | tuple):
            require(list(map(len, output)) == self.lengths)
            output = output[0] if len(output) == 1 else xp.concatenate([*filter(len, output)])
        require(output.ndim == 2 and len(output) == self.n_tokens and output.dtype == np.float32)
        return output

    def read(self, columns: list[Any]) -> Any:
        return read(self.docs, columns)

    def _docs_to_change(self) -> tuple[Doc, ...]:
        require(knows_structs())
        self.is_changed = True
        return tuple(self.docs)

    def set_lemmas(self, lemmas: Any) -> None:
        if knows_structs():
            self.set_labels([LEMMA], None, lemmas.tobytes(), True)
            return
        self.is_changed = True
        for doc, rows in zip(self.docs, split_rows(lemmas, self.lengths), strict=True):
            if rows.size:
                doc.from_array([LEMMA], rows)

    def set_labels(self, columns: list[int], choices: Any, table: Any, overwrites: bool) -> None:
        """Each token gets its choice among the table's rows, or without choices its own row."""
        _native.set_labels(Doc, self._docs_to_change(), columns, choices, table, overwrites)

    def set_entities(self, iob: Any, choices: Any, types: Any) -> None:
        _native.set_entities(Doc, self._docs_to_change(), iob, choices, types)

    def set_parse(self, heads: Any, arcs: Any, moves: MoveTable) -> Iterable[Doc]:
        """Returns the documents in which a label may say that its arc was lifted."""
        docs, labels = self._docs_to_change(), moves.label_hashes
        may_lift = _native.set_parse(
            Doc, docs, heads, arcs, labels, moves.lifts, ROOT, SET_CHILDREN
        )
        return compress(docs, may_lift)
