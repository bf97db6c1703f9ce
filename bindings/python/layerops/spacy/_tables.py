"""Tokens as an Arrow table. They are read as numbers, and each distinct string is made once."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from spacy.attrs import IDS
from spacy.morphology import Morphology
from spacy.tokens import Doc, Token
from spacy.vocab import Vocab

from . import _native
from ._batches.batch import knows_structs, read

if TYPE_CHECKING:
    import pyarrow

DEFAULT = (
    "idx",
    "text",
    "lemma",
    "pos",
    "tag",
    "morph",
    "dep",
    "head",
    "is_sent_start",
    "ent_iob",
    "ent_type",
)
STRINGS = (
    "text",
    "lemma",
    "pos",
    "tag",
    "morph",
    "dep",
    "ent_type",
    "ent_id",
    "ent_kb_id",
    "norm",
    "lower",
    "shape",
    "prefix",
    "suffix",
)
FLAGS = tuple(
    name.lower()
    for name in IDS
    if name.startswith(("IS_", "LIKE_")) and hasattr(Token, name.lower())
)
NAMES = (*STRINGS, "ent_iob", "whitespace", "idx", "head", "is_sent_start", *FLAGS)
SPACYS_NAMES = {"text": "ORTH", "whitespace": "SPACY", "is_sent_start": "SENT_START"}
CHUNK_ROWS = 1 << 20  # that wait as 64-bit numbers, which bounds the working memory


class _Chunk:
    """The tokens of some documents, on their way into a record batch."""

    def __init__(self, names: list[str], first: int, capacity: int) -> None:
        self.names, self.first = names, first
        self.columns = [IDS[SPACYS_NAMES.get(name, name.upper())] for name in names]
        self.holds_strings = [name in STRINGS for name in names]
        self.values = np.empty((capacity, len(names)), np.uint64)
        self.lengths: list[int] = []
        self.n_rows = 0
        self.vocab: Any = None  # the last document's
        self.kept: dict[int, str] = {}  # the strings of the first `n_kept` rows
        self.n_kept = 0

    def add(self, doc: Doc) -> None:
        if doc.vocab is not self.vocab:
            self.keep_strings()
            self.vocab = doc.vocab
        if self.columns:
            self.values[self.n_rows : self.n_rows + len(doc)] = read([doc], self.columns)
        self.lengths.append(len(doc))
        self.n_rows += len(doc)

    def add_usual(self, docs: Iterator[Doc], minds_zones: bool) -> list[Any]:
        """Adds those that need nothing but reading. Returns the first that does, if any."""
        if not knows_structs():
            return list(islice(docs, 1))
        n_read, left = _native.drain_tokens(
            Doc,
            docs,
            self.vocab,
            minds_zones,
            self.columns,
            self.values[self.n_rows :],
            self.lengths,
        )
        self.n_rows += n_read
        return left

    def keep_strings(self) -> None:
        """Takes them out of a store that we leave, or that may lose them."""
        keys = self.values[self.n_kept : self.n_rows, self.holds_strings].ravel().tolist()
        self.kept.update({key: self.vocab.strings[key] for key in set(keys).difference(self.kept)})
        self.n_kept = self.n_rows

    def _strings(self, keys: list[int]) -> list[str]:
        return [self.kept.get(key) or self.vocab.strings[key] for key in keys]

    def _column(self, pa: Any, name: str, values: Any, i: Any) -> Any:
        if name in STRINGS:
            coded = pa.array(values).dictionary_encode()
            indices, strings = coded.indices, self._strings(coded.dictionary.to_numpy().tolist())
            if name == "morph":  # one that is not set and one that is empty read alike
                strings = ["" if each == Morphology.EMPTY_MORPH else each for each in strings]
                merged = pa.array(strings, pa.string()).dictionary_encode()
                indices, strings = merged.indices.take(indices), merged.dictionary
        elif name in ("ent_iob", "whitespace"):
            indices = values.astype(np.int32)
            strings = list(Token.iob_strings()) if name == "ent_iob" else ["", " "]
        elif name in ("idx", "head"):  # spaCy counts a head from its token
            return pa.array(values.astype(np.int32) + (i if name == "head" else 0))
        else:
            is_unknown = values == 0 if name == "is_sent_start" else None
            return pa.array(values.view(np.int64) > 0, mask=is_unknown)
        return pa.DictionaryArray.from_arrays(indices, pa.array(strings, pa.string()), safe=False)

    def arrays(self, pa: Any) -> list[Any]:
        lengths = np.array(self.lengths, np.int64)
        numbers = np.repeat(self.first + np.arange(len(lengths)), lengths)
        i = (np.arange(self.n_rows) - np.repeat(np.cumsum(lengths) - lengths, lengths)).astype(
            np.int32
        )
        columns = zip(self.names, self.values[: self.n_rows].T, strict=True)
        return [pa.array(numbers), pa.array(i)] + [
            self._column(pa, name, np.ascontiguousarray(values), i) for name, values in columns
        ]


def _chunks(docs: Iterable[Doc], names: list[str]) -> Iterator[_Chunk]:
    """Reads each document at once: before it gives the next, an iterator may change this one, or
    end the memory zone that has its strings."""
    minds_zones = hasattr(Vocab, "in_memory_zone") and not isinstance(docs, list | tuple)
    chunk, rest = _Chunk(names, 0, CHUNK_ROWS), iter(docs)
    while left := chunk.add_usual(rest, minds_zones):
        if not isinstance(doc := left[0], Doc):
            raise TypeError(f"to_arrow: docs must hold Docs, but has a {type(doc).__name__}")
        if chunk.n_rows + len(doc) > len(chunk.values):
            yield chunk
            chunk = _Chunk(names, chunk.first + len(chunk.lengths), max(CHUNK_ROWS, len(doc)))
        chunk.add(doc)
        if minds_zones and doc.vocab.in_memory_zone:
            chunk.keep_strings()
    yield chunk


def to_arrow(docs: Iterable[Doc], attrs: Iterable[str] | None = None) -> "pyarrow.Table":
    """A table with a row for each token. `doc` is its document's number, and `i` its own in that.

    `attrs` names the other columns, by attributes of `Token`. Strings are dictionary-encoded, and
    `head` is that token's `i`.
    """
    try:
        import pyarrow as pa
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{error}. to_arrow needs: pip install "layerops[arrow]"'
        ) from None
    if isinstance(docs, Doc):
        raise TypeError("to_arrow: docs must hold Docs, but is one: pass [doc]")
    given = DEFAULT if attrs is None else [attrs] if isinstance(attrs, str) else attrs
    titles = [title for title in dict.fromkeys(given) if title not in ("doc", "i")]
    names = [str(title).lower().removesuffix("_") for title in titles]
    if unknown := [title for title, name in zip(titles, names, strict=True) if name not in NAMES]:
        raise ValueError(f"to_arrow: attrs cannot have {unknown[0]!r}, only {', '.join(NAMES)}")
    return pa.Table.from_batches(
        pa.record_batch(chunk.arrays(pa), ["doc", "i", *titles]) for chunk in _chunks(docs, names)
    )
