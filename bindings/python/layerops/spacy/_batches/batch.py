"""A batch of documents as one array, with a row for each token and a column for each attribute.

Working that way takes some things for granted that spaCy, going token by token, does not. They are
all checked here, and `LeftToSpacy` says that one does not hold.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from spacy.attrs import MORPH
from spacy.strings import StringStore
from spacy.tokens import Doc

from .._patching.insides import set_morph_key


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


def read(docs: Sequence[Doc], columns: list[Any]) -> Any:
    if len(docs) == 1 and len(columns) > 1:
        return docs[0].to_array(columns)
    return np.concatenate([doc.to_array(columns) for doc in docs]).reshape(-1, len(columns))


class Batch:
    """Distinct documents with one vocab, and at least one token among them.

    That vocab need not be the component's, and it is the one that has the tokens' strings.
    """

    def __init__(self, docs: list[Doc]) -> None:
        require(isinstance(docs[0], Doc))
        self.docs, self.vocab = docs, docs[0].vocab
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

    def docs_with(self, flags: Any) -> list[Doc]:
        """Those in which some token's flag is set."""
        if not np.count_nonzero(flags):
            return []
        places = np.cumsum(self.lengths).searchsorted(np.flatnonzero(flags), "right")
        return [self.docs[place] for place in sorted(set(places.tolist()))]

    def read(self, columns: list[Any]) -> Any:
        return read(self.docs, columns)

    def write(self, columns: list[int], values: Any) -> None:
        self.is_changed = True
        if MORPH in columns and not self._has_analyses(values[:, (at := columns.index(MORPH))]):
            # An analysis of another vocab has to stay unknown to this one, as it does in spaCy.
            for token, key in zip(chain(*self.docs), values[:, at].tolist(), strict=True):
                set_morph_key(token, key)
            columns, values = columns[:at] + columns[at + 1 :], np.delete(values, at, axis=1)
        parts = split_rows(values, self.lengths) if len(self.docs) > 1 else [values]
        for doc, rows in zip(self.docs, parts, strict=True):
            if rows.size:
                doc.from_array(columns, rows)

    def _has_analyses(self, keys: Any) -> bool:
        return all(map(self.vocab.morphology.get, set(keys.tolist()) - {0}))
