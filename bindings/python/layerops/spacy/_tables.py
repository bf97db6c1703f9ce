"""Tokens as an Arrow table. They are read as numbers, and each distinct string is made once."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from spacy.attrs import IDS
from spacy.morphology import Morphology
from spacy.strings import StringStore
from spacy.tokens import Doc, Token

from ._batches.batch import read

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

    def __init__(self, names: list[str], first: int) -> None:
        self.names, self.first = names, first
        self.columns = [IDS[SPACYS_NAMES.get(name, name.upper())] for name in names]
        self.holds_strings = [name in STRINGS for name in names]
        self.values = [np.empty((0, len(names)), np.uint64)]
        self.lengths: list[int] = []
        self.n_rows = 0
        self.stores: dict[int, StringStore] = {}
        self.rescued: dict[int, str] = {}  # from memory zones, whose end may come before ours

    def add(self, docs: list[Doc]) -> None:
        """They have one vocab."""
        vocab = docs[0].vocab
        self.lengths += map(len, docs)
        self.values.append(values := read(docs, self.columns))
        self.n_rows += len(values)
        store = vocab.strings
        self.stores[id(store)] = store
        if getattr(vocab, "in_memory_zone", False):
            keys = set(values[:, self.holds_strings].ravel().tolist()).difference(self.rescued)
            self.rescued.update({key: store[key] for key in keys})

    def _strings(self, keys: list[int]) -> list[str]:
        first, *others = self.stores.values() or [StringStore()]
        if not (others or self.rescued):
            return list(map(first.__getitem__, keys))
        return [
            self.rescued.get(key) or next((each for each in others if key in each), first)[key]
            for key in keys
        ]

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
        columns = zip(self.names, np.concatenate(self.values).T, strict=True)
        return [pa.array(numbers), pa.array(i)] + [
            self._column(pa, name, np.ascontiguousarray(values), i) for name, values in columns
        ]


def _groups(docs: Iterable[Doc]) -> Iterator[list[Doc]]:
    """Documents that can be read together. One from an iterator may not outlast the next."""
    most = 256 if isinstance(docs, list | tuple) else 1
    group: list[Doc] = []
    for doc in docs:
        if not isinstance(doc, Doc):
            raise TypeError(f"to_arrow: docs must hold Docs, but has a {type(doc).__name__}")
        if group and doc.vocab is not group[0].vocab:
            yield group
            group = []
        group.append(doc)
        if len(group) == most:
            yield group
            group = []
    if group:
        yield group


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
    batches, chunk = [], _Chunk(names, 0)
    for group in _groups(docs):
        if chunk.n_rows >= CHUNK_ROWS:
            batches.append(chunk.arrays(pa))
            chunk = _Chunk(names, chunk.first + len(chunk.lengths))
        chunk.add(group)
    batches.append(chunk.arrays(pa))
    return pa.Table.from_batches(pa.record_batch(each, ["doc", "i", *titles]) for each in batches)
